"""Reading ``(B, C, N)`` features at listed points, singly or as weighted sums, and the transpose of that."""
