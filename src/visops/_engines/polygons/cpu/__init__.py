"""Shapes in CPU kernels, one in each lane."""
