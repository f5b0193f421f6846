"""The CPU kernels that the RoI operators share."""
