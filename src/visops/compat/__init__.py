"""Other libraries' names and conventions, on visops' kernels: `mmcv`, `torchvision`, `upsnet` and `prroi`."""
