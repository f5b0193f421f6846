"""What a family's `GENERATORS` are written with. Each takes a `Draw` and returns a `Case`."""

import random
from functools import partial
from math import inf, nan

import torch

from .cases import Case, random_rois

# Below and around every vector width and block size.
CHANNELS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 100, 128, 129, 150]
WILD_INTEGERS = [0, -1, 2**31, 2**63, -(2**63) - 1, 1.5, None]
WILD_FLOATS = [0.0, -1.0, 1e-30, 1e30, 1e300, nan, inf, "1"]


class Draw:
    """Seeded choices.

    Args:
        small: Keep sizes within what Triton's interpreter finishes.
        wild: Let some values and settings be extreme or invalid, and some sizes 0.
    """

    def __init__(self, seed, small=False, wild=True, channels=None):
        self._random = random.Random(seed)
        torch.manual_seed(seed)
        self.small, self.wild = small, wild
        self._farthest = 3e38
        self.channels = channels or self.size(*CHANNELS[: 11 if small else None])

    def choice(self, *options):
        return self._random.choice(options)

    def chance(self, probability):
        return self._random.random() < probability

    def setting(self, *usual, wild):
        return self.choice(*(wild if self.wild and self.chance(0.03) else usual))

    def integer(self, *usual):
        return self.setting(*usual, wild=WILD_INTEGERS)

    def number(self, *usual):
        return self.setting(*usual, wild=WILD_FLOATS)

    def size(self, *usual, large=()):
        return self.setting(*usual, *(() if self.small else large), wild=[0])

    def map_shape(self):
        sides = [1, 2, 3, 5, 8, 11], [17, 40, 150] if self.channels <= 9 else [17, 33]
        return self.size(1, 2, 3), self.channels, *(self.size(*sides[0], large=sides[1]) for _ in range(2))

    def features(self, *shape):
        values = self.sprinkled(torch.randn(shape, dtype=torch.float64), nan, inf, -inf, chance=0.1)
        if not values.isfinite().all():
            # A larger box's weights underflow, and the order of a product then decides whether a NaN has any.
            self._farthest = 1e10
        return values

    def clamp(self, *features):
        """PyTorch's gradient of a clamped NaN depends on the layout."""
        return self.number(None, 1) if all(tensor.isfinite().all() for tensor in features) else None

    def positions(self, tensor, grid=0.5):
        """Coordinates, at times on a grid, where formulas change, and at times beyond all maps."""
        tensor = (tensor / grid).round() * grid if self.chance(0.3) else tensor
        far = 1e9, -1e9, self._farthest, -self._farthest, 2.0**31
        return self.sprinkled(tensor, nan, inf, -inf, *far, 1e-30, chance=0.3)

    def sprinkled(self, tensor, *values, chance):
        if self.wild and tensor.numel() and self.chance(chance):
            for _ in range(self.choice(1, 2, 5)):
                tensor[tuple(map(self._random.randrange, tensor.shape))] = self.choice(*values)
        return tensor

    def rois(self, batch, height, width, scale):
        rois = random_rois(self.size(1, 3, large=[10, 70]), max(batch, 1), height, width, scale)
        # These two read the first and the last pixel in memory.
        whole = [[image, 0, 0, width / scale, height / scale] for image in (0, batch - 1)]
        if not self.wild or self.chance(0.3):
            rois = torch.cat([rois, torch.tensor(whole, dtype=rois.dtype)])
        inverted = torch.rand(len(rois)) < 0.1 * self.wild
        rois[inverted] = rois[inverted][:, [0, 3, 2, 1, 4]]
        images = self.sprinkled(rois[:, :1], -1, batch, 1e8, nan, chance=0.03)
        return torch.cat([images, self.positions(rois[:, 1:], 0.5 / scale)], dim=1)

    def output_size(self):
        return tuple(self.integer(1, 2, 3, *(() if self.small else (7, 14, 19))) for _ in range(2))

    def convolution(self):
        """The map's shape, the weight's, the output's size, and the settings that agree with them."""
        groups, kernel = self.choice(1, 1, 2, 3), (self.choice(1, 2, 3), self.choice(1, 2, 3))
        batch, channels, *size = self.map_shape()
        pairs = {"padding": (0, 0, 1, 3), "stride": (1, 1, 2, 3), "dilation": (1, 1, 2)}
        settings = {name: (self.choice(*usual), self.choice(*usual)) for name, usual in pairs.items()}
        output = []
        for axis, (taps, padding, stride, dilation) in enumerate(zip(kernel, *settings.values(), strict=True)):
            span = dilation * (taps - 1) + 1 - 2 * padding
            size[axis] = max(min(size[axis], 40), span)
            output.append((size[axis] - span) // stride + 1)
        filters = groups * self.size(1, 2, 5, large=[8, 17, 70])
        settings = {name: self.setting(value, wild=WILD_INTEGERS) for name, value in settings.items()}
        settings["groups"] = self.integer(groups)
        return (batch, groups * channels, *size), (filters, channels, *kernel), output, settings


def drawn_case(function, inputs, features, gradients=None, **settings):
    """A `Case` on inputs that are already drawn. Its gradients are those of its features, unless they are given."""
    features = tuple(name for name in features if name in inputs)
    gradients = features if gradients is None else tuple(name for name in gradients if name in inputs)
    return Case("", partial(function, **settings), lambda: inputs, features, gradients)


def drawn_pooling(draw, function, name="input", gradients=None, **settings):
    shape, scale = draw.map_shape(), draw.choice(1.0, 0.5, 0.0625, 0.3)
    inputs = {name: draw.features(*shape), "rois": draw.rois(shape[0], *shape[2:], scale)}
    settings |= {"output_size": draw.output_size(), "spatial_scale": draw.number(scale)}
    return drawn_case(function, inputs, [name], gradients, **settings)
