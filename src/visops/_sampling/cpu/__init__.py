"""The engines that several families' CPU kernels share."""
