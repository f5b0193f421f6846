"""The CPU kernels that the masked and deformable convolutions share."""
