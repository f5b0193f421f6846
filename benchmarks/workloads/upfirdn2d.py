from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d

import visops

from ..workload import (
    BACKWARD_TARGETS,
    CHANNELS_LAST,
    NCHW,
    Options,
    Peer,
    Trial,
    Workload,
    beside_its_forward,
    forward,
)

_LAYOUTS = {NCHW: torch.contiguous_format, CHANNELS_LAST: torch.channels_last}
_Form = Callable[[Tensor, Tensor], Tensor]


def _depthwise(input: Tensor, filter: Tensor, stride: int = 1) -> Tensor:
    return conv2d(input, filter.repeat(input.shape[1], 1, 1, 1), None, stride, 1, groups=input.shape[1])


def _transposed(input: Tensor, filter: Tensor) -> Tensor:
    return conv_transpose2d(input, 4 * filter.repeat(input.shape[1], 1, 1, 1), None, 2, 1, groups=input.shape[1])


def _by_phase(input: Tensor, filter: Tensor) -> Tensor:
    phases = torch.pixel_unshuffle(torch.nn.functional.pad(4 * filter, [1] * 4)[None], 2).flip(0)[:, None]
    return torch.pixel_shuffle(conv2d(input, phases.repeat(input.shape[1], 1, 1, 1), None, 1, 1, 1, input.shape[1]), 2)


def transposed_twice(input: Tensor, filter: Tensor) -> Tensor:
    taps = filter.repeat(input.shape[1], 1, 1, 1)
    wide = conv_transpose2d(input, 4 * taps, None, (1, 2), (0, 2), groups=input.shape[1])
    return conv_transpose2d(wide, taps.mT, None, (2, 1), (2, 0), groups=input.shape[1])


def _filter(options: Options, separable: bool) -> Tensor:
    taps = torch.kaiser_window(12, False) if separable else torch.tensor([1.0, 3, 3, 1])
    taps = taps.to(options.place) / taps.sum()
    return taps if separable else taps.outer(taps)


def _forward(
    options: Options, layout: str, shape: Sequence[int], ours: _Form, forms: Sequence[_Form], separable: bool
) -> Trial:
    input = options.noise(shape, (1, 3, 8, 8)).contiguous(memory_format=_LAYOUTS[layout])
    filter = _filter(options, separable)
    peers = [Peer("plain PyTorch", forward(form, input, filter)) for form in forms]
    return Trial({layout: forward(ours, input, filter)}, peers, [input])


def _backward(options: Options, shape: Sequence[int], ours: _Form, separable: bool) -> Trial:
    input, filter = options.noise(shape, (1, 3, 8, 8)), _filter(options, separable)
    return beside_its_forward(
        lambda input: ours(input, filter), [input], [], ours(input.to("meta"), filter.to("meta")).shape
    )


def _workloads(
    name: str, target: float | None, shape: Sequence[int], ours: _Form, *forms: _Form, separable: bool = False
) -> list[Workload]:
    """A peer takes our layout, so each layout is a workload."""
    settings = {"shape": shape, "ours": ours, "separable": separable}
    builds = [partial(_forward, layout=layout, forms=forms, **settings) for layout in _LAYOUTS]
    forwards = [Workload(f"upfirdn2d, {name}", build, {"cpu": target, "cuda": None}) for build in builds]
    return [*forwards, Workload(f"upfirdn2d, {name}, backward", partial(_backward, **settings), BACKWARD_TARGETS)]


_first_step = partial(visops.upfirdn2d, up=2, padding=(9, 8, 9, 8), gain=4)
WORKLOADS = [
    *_workloads("blur", 3, (1, 128, 257, 257), partial(visops.upfirdn2d, padding=1), _depthwise),
    *_workloads("down", 1.2, (1, 128, 256, 256), visops.downsample2d, partial(_depthwise, stride=2)),
    *_workloads("up", 5, (1, 3, 512, 512), visops.upsample2d, _transposed, _by_phase),
    *_workloads("StyleGAN3", 5, (1, 128, 278, 278), _first_step, transposed_twice, separable=True),
]
