from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import visops

from ..workload import CHANNELS_LAST, NCHW, Call, Options, Peer, Trial, Workload, both_passes, forward

GROUPS = 4


def _clips(options: Options, shape: tuple[int, int, int, int]) -> dict[str, Tensor]:
    sizes = [options.size(full, tiny) for full, tiny in zip(shape, (1, 3, 8, 9), strict=True)]
    clips = torch.randn(sizes, device=options.place)
    return {NCHW: clips, CHANNELS_LAST: clips.mT.contiguous().mT}


def _frame_by_frame(clips: Tensor, shift: Tensor) -> Tensor:
    frames, output = clips.shape[1], torch.zeros_like(clips)
    for clip, shifted, steps in zip(clips, output, shift.tolist(), strict=True):
        for source, target, step in zip(clip.chunk(GROUPS, 1), shifted.chunk(GROUPS, 1), steps, strict=True):
            target[max(step, 0) : frames + min(step, 0)] = source[max(-step, 0) : frames - max(step, 0)]
    return output


def _two_shifts_and_a_blend(clips: Tensor, shift: Tensor) -> Tensor:
    whole = shift.detach().floor()
    fraction = (shift - whole).repeat_interleave(clips.shape[2] // GROUPS, dim=1)[:, None, :, None]
    return torch.lerp(visops.tin_shift(clips, whole.int()), visops.tin_shift(clips, whole.int() + 1), fraction)


def _whole(options: Options, shape: tuple[int, int, int, int]) -> Trial:
    layouts = _clips(options, shape)
    clips = layouts[NCHW]
    shift = torch.randint(-2, 3, (len(clips), GROUPS), dtype=torch.int32, device=options.place)
    ours = {layout: partial(visops.tin_shift, tensor, shift) for layout, tensor in layouts.items()}
    clone = Peer("clone()", clips.clone, same_result=False)
    return Trial(ours, [clone], [clips, shift], expected=partial(_frame_by_frame, clips, shift))


def _floating(options: Options, shape: tuple[int, int, int, int], direction: Callable[..., Call] = forward) -> Trial:
    layouts = _clips(options, shape)
    clips = layouts[NCHW]
    shift = torch.rand(len(clips), GROUPS, device=options.place) * 4 - 2
    ours = {layout: direction(visops.tin_shift, tensor, shift) for layout, tensor in layouts.items()}
    composed = Peer("two of our shifts and a blend", direction(_two_shifts_and_a_blend, clips, shift))
    return Trial(ours, [composed], [clips, shift] + [clips] * (direction is both_passes))


_EARLY, _LATE = (8, 8, 64, 3136), (6, 8, 512, 49)
WORKLOADS = [
    Workload("tin_shift, 8x8x64x3136", partial(_whole, shape=_EARLY), {"cpu": 1, "cuda": 0.9}, headline=True),
    Workload("tin_shift, 6x8x512x49", partial(_whole, shape=_LATE), {"cpu": 1, "cuda": 0.9}),
    Workload("tin_shift, floating, 8x8x64x3136", partial(_floating, shape=_EARLY), {"cpu": 2.5, "cuda": None}),
    Workload("tin_shift, floating, 6x8x512x49", partial(_floating, shape=_LATE), {"cpu": 2.5, "cuda": None}),
    Workload(
        "tin_shift, floating, 8x8x64x3136, both passes",
        partial(_floating, shape=_EARLY, direction=both_passes),
        {"cpu": 2.5, "cuda": None},
    ),
]
