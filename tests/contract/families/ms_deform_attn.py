import torch

import visops

from ..cases import Case, Recording
from ..drawing import drawn_case
from ..limits import large_call
from ..modules import ModuleCase

VARIABLES = ("value", "sampling_locations", "attention_weights")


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

    linear, levels = ("value", "attention_weights"), ("value_spatial_shapes", "value_level_start_index")
    name = f"ms_deform_attn-{name}"
    return Case(name, visops.ms_deform_attn, make, ("value",), VARIABLES, linear, keeps_layout=False, fixed=levels)


CASES = [
    _case("encoder", [(5, 7), (3, 4)], 1, 9, 2, 32, 2),
    _case("odd_sizes", [(1, 5), (4, 3)], 2, 5, 1, 19, 1),
]
RECORDINGS = [Recording("ms_deform_attn", visops.ms_deform_attn, gradients={n: f"grad_{n}" for n in VARIABLES})]


def _layer_arguments():
    levels = torch.tensor([[3, 4], [2, 2]]), torch.tensor([0, 12])
    return torch.randn(5, 2, 8), None, torch.randn(16, 2, 8), None, None, None, torch.rand(2, 5, 2, 2), *levels


_LAYERS = "sampling_offsets", "attention_weights", "value_proj", "output_proj"
MODULES = [
    ModuleCase(
        "MultiScaleDeformableAttention",
        lambda: visops.MultiScaleDeformableAttention(8, num_heads=2, num_levels=2, num_points=2),
        _layer_arguments,
        tuple(f"{layer}.{name}" for layer in _LAYERS for name in ("weight", "bias")),
    )
]


def draw_ms_deform_attn(draw):
    shapes = [(draw.choice(1, 2, 5, 8), draw.choice(1, 3, 4, 16)) for _ in range(draw.choice(1, 2, 4))]
    sizes = draw.size(1, 2), draw.size(1, 5, large=[40, 300]), draw.size(1, 2, 3), draw.channels, draw.size(1, 2, 4)
    inputs = attention_inputs(shapes, *sizes)
    inputs["value"] = draw.features(*inputs["value"].shape)
    inputs["sampling_locations"] = draw.positions(inputs["sampling_locations"], 1 / 16)
    for name in ("value_spatial_shapes", "value_level_start_index"):
        draw.sprinkled(inputs[name], 0, -1, 1000, 2**32, 2**62, chance=0.03)
    return drawn_case(visops.ms_deform_attn, inputs, ["value"], VARIABLES)


GENERATORS = [draw_ms_deform_attn]


def _encoder(scale):
    inputs = attention_inputs([(50, 84), (25, 42)], 1, scale(20000), 8, 32, 8).values()
    return [tensor.float() if tensor.is_floating_point() else tensor for tensor in inputs]


LIMITS = [large_call("ms_deform_attn", visops.ms_deform_attn, _encoder)]


def real_layers(sizes):
    shapes = [(sizes.height // stride + 1, sizes.width // stride + 1) for stride in (1, 2, 4, 8)]
    return [_case("deformable_detr", shapes, sizes.batch, sizes.boxes, 8, 32, 4)]
