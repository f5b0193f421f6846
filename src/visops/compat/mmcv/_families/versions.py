"""What mmcv's ``collect_env`` reports about the build."""

import torch


def get_compiler_version() -> str:
    return "visops (Numba and Triton, compiled at run time)"


def get_compiling_cuda_version() -> str:
    return torch.version.cuda or torch.version.hip or "not available"
