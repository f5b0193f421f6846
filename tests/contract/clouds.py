"""Point clouds and 3D boxes for the families' cases and generators."""

from math import inf, nan

import torch


def surface(*shape):
    """Points on a wave above the unit square. `shape` lacks the last dimension."""
    x, y, noise = torch.rand(3, *shape, dtype=torch.float64)
    return torch.stack([x, y, (6 * x).sin() * (4 * y).cos() / 8 + noise / 100], dim=-1)


def cuboids(*shape):
    scales, lowest = torch.tensor([1, 1, 0.1, 0.6, 0.6, 0.3, 7]), torch.tensor([0, 0, -0.15, 0.1, 0.1, 0.1, -3])
    return torch.rand(*shape, 7, dtype=torch.float64) * scales + lowest


def _with_outliers(points):
    points[::37] *= 1e9
    return points


# What breaks a grid or a tree, as functions of an (N, 3) cloud.
AWKWARD = {
    "scan": lambda points: points,
    "duplicates": lambda points: points[torch.randint(5, (len(points),)) % max(len(points), 1)],
    "one place": lambda points: torch.ones_like(points),
    "collinear": lambda points: points[:, :1] * torch.tensor([1, 0.5, 0]),
    "in order": lambda points: points[points[:, 0].argsort()],
    "lattice": lambda points: (points * 8).round() / 8,
    "outliers": _with_outliers,
    "map coordinates": lambda points: points * 4 + torch.tensor([4e5, 5e6, 100]),
    "all scales": lambda points: points * 2.0 ** -torch.randint(50, (len(points), 1)),
}


def drawn_cloud(draw, *shape, columns=3):
    points = draw.choice(*AWKWARD.values())(surface(*shape).view(-1, 3))
    points = torch.cat([points, torch.rand(len(points), max(columns - 3, 0))], dim=1)[:, :columns]
    return draw.sprinkled(points, nan, inf, -inf, 3e38, -1e19, chance=0.3).reshape(*shape, columns)


def drawn_count(draw):
    return draw.size(1, 2, 15, 17, draw.channels, 70, large=[257, 1100, 4200])


def drawn_lengths(draw, clouds, rows):
    """Lengths that add up to `rows`, unless they are wild."""
    ends = torch.randint(rows + 1, (clouds,)).sort().values
    ends[-1] = rows
    lengths = ends.diff(prepend=ends.new_zeros(1)).to(draw.choice(torch.int32, torch.int64))
    # A GPU cannot refuse them.
    return lengths if draw.small else draw.sprinkled(lengths, -1, 10**6, chance=0.03)


def drawn_indices(draw, count, *shape):
    indices = torch.randint(max(count, 1), shape, dtype=draw.choice(torch.int32, torch.int64))
    return draw.sprinkled(indices, -1, count, 2**31 - 1, chance=0.05)


def drawn_scene(draw, *batch):
    """Some boxes are upright with their faces on the points' lattice."""
    points, boxes = surface(*batch, drawn_count(draw)), cuboids(*batch, draw.size(1, 3, 17, large=[40]))
    if draw.chance(0.3):
        points, boxes = (points * 8).round() / 8, (boxes * 4).round() / 4 * (torch.arange(7) < 6)
    return (draw.sprinkled(part, nan, inf, -inf, -1, 0, 1e9, chance=0.3) for part in (points, boxes))


def with_flaws(name):
    """A `Case.odd_inputs` with points that are not finite, and with many that are equal."""

    def odd_inputs(inputs):
        flawed, equal = inputs[name].clone(), inputs[name].clone()
        flawed[..., 0, 0], flawed[..., 3, 1], equal[..., 1::2, :] = nan, inf, equal[..., :1, :]
        return {"not finite": inputs | {name: flawed}, "duplicates": inputs | {name: equal}}

    return odd_inputs
