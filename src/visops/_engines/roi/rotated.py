"""The conventions of rotated RoIs, which all back ends follow.

Along each side of a box, samples lie at ``place * step`` from the centre, and neighbouring places differ by 1. Counted
from the centre, those on the map stay exact however large the box is, and a bin visits only those that can be on it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..._runtime.dispatch.schema import Call
from .boxes import MAX_FREE_SIDE, Form, example_rois

ROTATED = Form("rois", 5, MAX_FREE_SIDE)
# Rotated samples do not separate by axis, so each is listed on its own.
MAX_SAMPLES = 1 << 20
# Multiples of the first part are exact, so the float32 angle that is nearest a whole orientation counts as that.
FULL_TURN, TURN_HIGH, TURN_LOW = 2 * math.pi, 6.28125, 0.001935307179586477
# An angle times the orientations is clamped to this, so that its whole turns fit an integer.
LARGEST_ANGLE = 1e9


class Settings(NamedTuple):
    sampling_ratio: int
    aligned: int
    turn: int  # The factor that makes angles clockwise.


def settings_of(call: Call) -> Settings:
    return Settings(max(call.sampling_ratio, 0), int(call.aligned), 1 if call.clockwise else -1)


def check_samples(op: str, bins: Sequence[int], sampling_ratio: int) -> None:
    if sampling_ratio > 0 and bins[0] * bins[1] * sampling_ratio**2 > MAX_SAMPLES:
        raise ValueError(
            f"{op}: a box may have at most {MAX_SAMPLES} samples, got {sampling_ratio}x{sampling_ratio} in each of"
            f" {bins[0]}x{bins[1]} bins"
        )


def example_rotated_rois(features: Tensor) -> Tensor:
    image, near, far = example_rois(features).split([1, 2, 2], dim=1)
    return torch.cat([image, (near + far) / 2, far - near, 3 * torch.randn_like(image)], dim=1)
