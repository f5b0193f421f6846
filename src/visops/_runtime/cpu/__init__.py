"""Kernels for the CPU: plain loops over views and SIMD vectors, compiled by Numba and run on PyTorch's threads.

Kernel files import `language`. Nothing is imported here, so that `cache` works without Numba.
"""
