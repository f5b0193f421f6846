"""RoI pooling in plain PyTorch, in bounded memory, and with few calls and waits: GPUs without Triton run it."""
