"""A tree of bounding boxes over each cloud, with sixteen children to a node, and the search for the nearest points."""
