import torch

import visops

from ..cases import Case, Recording

_VARIABLES = ("value", "sampling_locations", "attention_weights")


def attention_inputs(shapes, batch, queries, heads, channels, points):
    """The arguments of `ms_deform_attn` in float64, with some locations beyond the levels' borders."""
    shapes = torch.tensor(shapes)
    sizes = shapes.prod(dim=1)
    per_point = batch, queries, heads, len(shapes), points
    return {
        "value": torch.randn(batch, int(sizes.sum()), heads, channels, dtype=torch.float64),
        "value_spatial_shapes": shapes,
        "value_level_start_index": sizes.cumsum(0) - sizes,
        "sampling_locations": torch.rand(*per_point, 2, dtype=torch.float64) * 1.4 - 0.2,
        "attention_weights": torch.rand(per_point, dtype=torch.float64),
    }


def _case(name, *sizes):
    def make():
        return attention_inputs(*sizes)

    linear = ("value", "attention_weights")
    return Case(f"ms_deform_attn-{name}", visops.ms_deform_attn, make, ("value",), _VARIABLES, linear, False)


CASES = [
    _case("encoder", [(5, 7), (3, 4)], 1, 9, 2, 32, 2),
    _case("odd_sizes", [(4, 3), (1, 5), (2, 1)], 2, 5, 3, 19, 1),
]
RECORDINGS = [Recording("ms_deform_attn", visops.ms_deform_attn, gradients={n: f"grad_{n}" for n in _VARIABLES})]
