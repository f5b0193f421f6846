"""Which of equally far points is sampled: the one that wins mmcv's reduction over the threads of a GPU's block.

Point ``k`` belongs to thread ``k % threads``. The thread whose number is lowest when read backwards wins, and within a
thread the lowest index.
"""

import torch
from torch import Tensor

MMCV_WIDTH = 1024


def thread_bits(count: int, tie_width: int) -> int:
    return min(count, tie_width).bit_length() - 1


def tie_ranks(count: int, tie_width: int, device: torch.device) -> Tensor:
    """For each point, a number of which the lowest wins."""
    index = torch.arange(count, device=device)
    threads, backwards = torch.ones_like(index), torch.zeros_like(index)
    for bit in range(tie_width.bit_length() - 1):
        # The count may be symbolic.
        exists = torch.full_like(index, count) >= 2 << bit
        backwards = torch.where(exists, 2 * backwards + index // (1 << bit) % 2, backwards)
        threads = threads * (1 + exists)
    return backwards * count + index // threads
