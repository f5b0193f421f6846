"""Kernels for the CPU: plain loops over views and SIMD vectors, compiled by Numba and run on PyTorch's threads."""
