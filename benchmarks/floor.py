"""The least time that a workload could take on this machine."""

from functools import cache, partial
from statistics import median

import torch

from visops._runtime.memory import TensorSpec, allocate

from .measure import Effort, interleaved
from .workload import Call, Options, in_both_layouts


def moving(bytes_read: int, bytes_written: int, options: Options) -> Call:
    """Reads that much, and writes that much into a fresh tensor."""
    source = torch.ones(bytes_read // 4, device=options.place)
    copied = min(bytes_read, bytes_written) // 4
    head, tail = source[:copied], source[copied:]
    spec = TensorSpec([bytes_written // 4], torch.float32)

    def call() -> None:
        output = allocate(spec, source.device)
        output[:copied] = head
        if len(tail):
            tail.sum()
        else:
            output[copied:] = 1

    return call


@cache
def dense_flops_per_millisecond(options: Options, threads: int) -> float:
    """The rate of a large 3x3 convolution in its faster layout, at the thread count now set."""
    channels, batch = options.size(256, 4), 8 if options.place == "cuda" else 1
    features = torch.randn(batch, channels, 100, 168, device=options.place)
    weight = torch.randn(channels, channels, 3, 3, device=options.place)
    calls = in_both_layouts(lambda maps: partial(torch.conv2d, maps, weight, padding=1), features)
    for call in calls.values():
        call()
    fastest = min(map(median, interleaved(calls, options, Effort(0.1, 0.5)).values()))
    return 2 * weight.numel() * features[:, 0].numel() / fastest
