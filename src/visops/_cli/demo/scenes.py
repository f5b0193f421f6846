"""What the demo computes."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ... import masked_conv2d, nms_rotated, prroi_pool, roi_align, roi_align_rotated, roi_pool, tin_shift

BINS = 16
# In shares of the photo's sides. The last has fewer pixels than bins, which sets the poolings apart.
_BOXES = [[0.25, 0.21, 0.52, 0.56], [0.51, 0.71, 0.66, 0.92], [0.364, 0.32, 0.39, 0.36]]
_START = [0.16, 0.12, 0.47, 0.50]
_FRAMES = 6
# Centres in shares of the photo's sides, sizes in shares of the shorter one, and clockwise angles.
_TURNED = [[0.485, 0.59, 0.8, 0.3, 0.9], [0.71, 0.44, 0.24, 0.17, -0.6], [0.2, 0.72, 0.46, 0.16, -0.3]]
_GUESSES = 20

Report = Callable[[str, float, float], None]


class Pull(NamedTuple):
    path: Tensor  # The box after each step, (steps, 4).
    target: Tensor

    def overlaps(self) -> list[float]:
        """The first and last box's intersection over union with the target."""
        ends = self.path[[0, -1]]
        common = (ends[:, 2:].minimum(self.target[2:]) - ends[:, :2].maximum(self.target[:2])).clamp(min=0).prod(dim=1)
        areas = (ends[:, 2:] - ends[:, :2]).prod(dim=1) + (self.target[2:] - self.target[:2]).prod()
        return (common / (areas - common)).tolist()


class Turned(NamedTuple):
    box: Tensor
    crop: Tensor
    guesses: Tensor
    kept: Tensor


class Results(NamedTuple):
    photo: Tensor
    boxes: Tensor
    crops: dict[str, Tensor]
    pull: Pull
    mask: Tensor
    edges: Tensor
    clip: Tensor
    shifted: Tensor
    turned: Turned


def run_all(photo: Tensor, report: Report) -> Results:
    """`report` is told each operator's name and the seconds of its first call and of a later one."""

    def timed(name: str, call: Callable[[], Tensor]) -> Tensor:
        seconds = []
        for _ in range(4):
            start = time.perf_counter()
            result = call()
            seconds.append(time.perf_counter() - start)
        report(name, seconds[0], min(seconds[1:]))
        return result

    sides = torch.tensor([photo.shape[3], photo.shape[2]] * 2)
    boxes, start = torch.tensor(_BOXES) * sides, torch.tensor(_START) * sides
    poolings: list[Callable[..., Tensor]] = [roi_align, roi_pool, prroi_pool]
    crops = {pool.__name__: timed(pool.__name__, partial(pool, photo, [boxes], BINS)) for pool in poolings}
    timed("prroi_pool, box gradient", partial(_mismatch_gradient, photo, start, crops["prroi_pool"][:1]))
    pull = _pull(photo, start, boxes[0])
    mask = _disc(photo)
    edges = timed("masked_conv2d", partial(masked_conv2d, photo, mask, _sobel(), padding=1))
    clip = _pan(photo, boxes[0])
    shifted = timed("tin_shift", partial(tin_shift, clip[None], torch.tensor([[1, 0, -1]])))
    objects = torch.tensor(_TURNED) * torch.tensor([*sides[:2], sides.min(), sides.min(), 1])
    crop = timed("roi_align_rotated", partial(roi_align_rotated, photo, [objects[:1]], (90, 240), 1, clockwise=True))
    guesses, scores = _guesses(objects)
    turned = Turned(objects[0], crop[0], guesses, timed("nms_rotated", lambda: nms_rotated(guesses, scores, 0.2)[0]))
    return Results(photo[0], boxes, crops, pull, mask[0], edges[0].norm(dim=0), clip, shifted[0], turned)


def _guesses(objects: Tensor) -> tuple[Tensor, Tensor]:
    """Boxes around each object, as a detector gives them, and scores that fall with their errors."""
    errors = torch.randn(_GUESSES, *objects.shape, generator=torch.Generator().manual_seed(0))
    guesses = objects + 0.1 * errors * torch.cat([objects[:, [3, 3, 2, 3]], torch.ones(len(objects), 1)], dim=1)
    return guesses.flatten(0, 1), 1 / (1 + errors.norm(dim=2).flatten())


def _mismatch_gradient(photo: Tensor, box: Tensor, template: Tensor) -> Tensor:
    box = box.detach().requires_grad_()
    mismatch = (prroi_pool(photo, [box[None]], template.shape[2]) - template).square().mean()
    return torch.autograd.grad(mismatch, box)[0]


def _pull(photo: Tensor, start: Tensor, target: Tensor) -> Pull:
    """Move a box until it pools what the target does. Few, large bins see far; more then place it exactly."""
    path, velocity, size = [start], torch.zeros(4), (target[2:] - target[:2]).repeat(2)
    for bins, step in ((2, 0.03), (4, 0.02), (8, 0.02), (BINS, 0.005)):
        template = prroi_pool(photo, [target[None]], bins)
        for _ in range(25):
            downhill = -torch.nn.functional.normalize(_mismatch_gradient(photo, path[-1], template) * size, dim=0)
            velocity = velocity.lerp(downhill, 0.3)
            path.append(path[-1] + step * size * velocity)
    return Pull(torch.stack(path), target)


def _disc(photo: Tensor) -> Tensor:
    height, width = photo.shape[2:]
    y, x = torch.arange(height)[:, None] - 0.5 * height, torch.arange(width) - 0.53 * width
    return (torch.hypot(y, x) < 0.44 * min(height, width))[None]


def _sobel() -> Tensor:
    across = torch.outer(torch.tensor([1.0, 2, 1]), torch.tensor([-1.0, 0, 1]))
    return torch.stack([across, across.T])[:, None].repeat(1, 3, 1, 1) / 3


def _pan(photo: Tensor, box: Tensor) -> Tensor:
    """The frames of a square window that moves across a box."""
    centre, half = (box[:2] + box[2:]) / 2, 0.3 * min(photo.shape[2:])
    centres = centre + torch.linspace(-0.4, 0.4, _FRAMES)[:, None] * torch.tensor([half, 0])
    return roi_align(photo, [torch.cat([centres - half, centres + half], dim=1)], 160)
