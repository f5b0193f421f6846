"""Pooling the boxes of a feature map into bins."""
