"""Shapes in Triton kernels, one in each lane. A shape is a tuple of its fields."""
