"""The parts of the RoI operators' Triton kernels that two or more families use."""
