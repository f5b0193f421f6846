"""The areas that rotated boxes, quadrilaterals and convex hulls share.

No back end collects or sorts the points where edges cross, since rounding loses or doubles them wherever two edges lie
on one line. Each has one `geometry` module with two sums that are continuous in the coordinates and have no branches:

- Rectangles: the larger is moved into the frame of the smaller, and its outline is clamped to that. What the clamped
  outline encloses is what they share.
- Polygons, convex or not: a polygon is a signed sum of the strips under its edges. So two share a signed sum, over all
  pairs of edges, of the area between the two edges.
"""
