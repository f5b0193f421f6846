"""Point clouds that lie on surfaces, as those of scanners do."""

import math

import torch
from torch import Tensor

# Of the table of growth.
SIZES = 10_000, 100_000, 1_000_000


def room(count: int) -> Tensor:
    """``(count, 3)`` points in no order, on the floor, the walls and some furniture of a room of 8 by 6 metres."""
    sizes = torch.cat([torch.tensor([[8.0, 6.0, 2.6]]), 0.4 + torch.rand(14, 3) * torch.tensor([1.4, 1.0, 0.9])])
    corners = torch.rand(15, 3) * (sizes[0] - sizes) * torch.tensor([1.0, 1.0, 0.0])
    # A box shows its four sides, and its top or, for the room, its floor.
    across = torch.tensor([0, 0, 1, 1, 2])
    areas = sizes.prod(1, keepdim=True) / sizes[:, across]
    chosen = torch.multinomial(areas.flatten(), count, replacement=True)
    box, face, shares = chosen // 5, chosen % 5, torch.rand(count, 3)
    shares[torch.arange(count), across[face]] = torch.where(face == 4, box > 0, face % 2 == 1).float()
    return corners[box] + shares * sizes[box] + 0.005 * torch.randn(count, 3)


def street(count: int) -> Tensor:
    """``(count, 4)`` returns of a car's lidar, beam by beam, from the road and what is on it, with intensities."""
    beams = max(round(math.sqrt(count / 7)), 1)
    ray = torch.arange(count) * (beams / count)
    azimuth, elevation = (ray % 1 - 0.5) * 1.4, 0.03 - ray.floor() / beams * 0.28
    distance = (-1.73 / elevation.tan()).where(elevation < 0, torch.inf)
    distance = distance.minimum(14 / azimuth.sin().abs()).clamp(max=66)
    for middle, away, height, roughness in torch.rand(24, 4).tolist():
        away = 8 + 40 * away
        is_hit = ((azimuth - (middle - 0.5) * 1.4).abs() < 1.2 / away) & (away * elevation.tan() < 2 * height - 0.6)
        distance = distance.minimum((away + roughness**4 * 1.5 * torch.rand(count)).where(is_hit, torch.inf))
    distance = distance + 0.02 * torch.randn(count)
    places = distance * azimuth.cos(), distance * azimuth.sin(), distance * elevation.tan()
    return torch.stack([*places, torch.rand(count)], dim=1)
