"""Inputs and peers that the rotated operators share. The scenes are mmrotate's: tiles of 1024 pixels."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .workload import Options, Peer, on_the_reference

TILE = 1024


def objects(count: int, sides: tuple[float, float] = (16, 160), room: float = TILE) -> Tensor:
    """Boxes at any angle, with sizes log-uniform in a range and aspect ratios up to 4."""
    side = torch.empty(count, 1).uniform_(math.log(sides[0]), math.log(sides[1])).exp()
    stretch, angle = 2 ** torch.rand(count, 1), (torch.rand(count, 1) - 0.5) * math.pi
    return torch.cat([room * torch.rand(count, 2), side * stretch, side / stretch, angle], dim=1)


def near(boxes: Tensor, spread: float = 0.08) -> Tensor:
    """A detector's guesses at some boxes."""
    scale = torch.cat([boxes[:, 3:4], boxes[:, 3:4], boxes[:, 2:4], torch.ones(len(boxes), 1)], dim=1)
    return boxes + spread * torch.randn_like(boxes) * scale


def centres(options: Options) -> tuple[Tensor, Tensor]:
    """The 21,824 cells of a pyramid, and their strides."""
    strides = [8, 16, 32, 64, 128] if not options.tiny else [256]
    cells = [torch.cartesian_prod(*[torch.arange(0.0, TILE, stride)] * 2).flip(1) for stride in strides]
    return torch.cat(cells), torch.cat([torch.full((len(c), 1), float(s)) for c, s in zip(cells, strides, strict=True)])


def anchors(options: Options) -> Tensor:
    """RetinaNet's 196,416."""
    points, strides = centres(options)
    shapes = torch.tensor(
        [[4 * 2 ** (k / 3) * r, 4 * 2 ** (k / 3) / r] for r in (1, 2**0.5, 0.5**0.5) for k in range(3)]
    )
    sides = (strides[:, None] * shapes).flatten(0, 1)
    return torch.cat([points.repeat_interleave(9, 0), sides, torch.zeros(len(sides), 1)], dim=1)


def corners(boxes: Tensor) -> Tensor:
    x, y, w, h, angle = boxes[:, :, None].unbind(1)
    u, v = w * torch.tensor([0.5, 0.5, -0.5, -0.5]), h * torch.tensor([-0.5, 0.5, 0.5, -0.5])
    return torch.stack([x + u * angle.cos() - v * angle.sin(), y + u * angle.sin() + v * angle.cos()], 2).flatten(1)


def pointsets(points: Tensor, sizes: Tensor) -> Tensor:
    return (points[:, None] + sizes[:, None] * torch.randn(len(points), 9, 2)).flatten(1)


def in_degrees(boxes: Tensor) -> Any:
    """As powerboxes takes them."""
    return (boxes.cpu().double() * torch.tensor([1, 1, 1, 1, 180 / math.pi], dtype=torch.float64)).numpy()


def powerboxes(options: Options, call: Callable[[Any], Tensor], same_result: bool = True) -> list[Peer]:
    """``call(module)``, or nothing off the CPU."""

    def run() -> Tensor:
        import powerboxes

        return call(powerboxes)

    return [Peer("powerboxes", run, "powerboxes", same_result)] if options.device == "cpu" else []


def plain_pytorch(function: Callable[..., Any], *inputs: Any) -> Peer:
    """Where no library has the operator: our own reference."""
    return Peer("plain PyTorch", lambda: on_the_reference(function, *inputs))
