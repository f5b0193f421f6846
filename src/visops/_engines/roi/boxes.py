"""The conventions and checks that all RoI operators share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._runtime.checks import check_float, check_shape, check_tensor
from ..._runtime.dispatch.batching import AdjustedFold
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, geometry_dtype, is_channels_last, sum_dtype

MAX_OUTPUT_SIDE = 16384
# Where each bin is placed on its own, each has its own list of pixels.
MAX_FREE_SIDE = 512
MAX_SAMPLING_RATIO = 1024
# Scaled corners are clamped to this, so that no product of an extent and a count overflows float32.
COORDINATE_LIMIT = 1e30

Boxes = Tensor | Sequence[Tensor]


class Form(NamedTuple):
    """What users call an operator's boxes, how many numbers follow the image in each row, and its output's limit."""

    name: str
    coordinates: int
    longest_side: int = MAX_OUTPUT_SIDE


UPRIGHT = Form("rois", 4)


def as_rois(op: str, features: Tensor, boxes: Boxes, form: Form = UPRIGHT) -> Tensor:
    """Boxes, as a table or as a list with a tensor for each image, as one floating-point table."""
    if isinstance(boxes, Tensor) and boxes.is_floating_point():
        return boxes
    check_tensor(op, "the feature map", features)
    if isinstance(boxes, (list, tuple)):
        return _join(op, features, boxes, form)
    if not isinstance(boxes, Tensor):
        raise TypeError(f"{op}: {form.name} must be a tensor or a list of tensors, got {type(boxes).__name__}")
    return boxes if boxes.is_complex() else boxes.to(sum_dtype(features.dtype))


def _join(op: str, features: Tensor, boxes: Sequence[Tensor], form: Form) -> Tensor:
    if features.dim() == 4 and len(boxes) > features.shape[0]:
        raise ValueError(f"{op}: a list of boxes has one tensor per image, {features.shape[0]}, got {len(boxes)}")
    rows = []
    for image, corners in enumerate(boxes):
        check_tensor(op, f"{form.name}[{image}]", corners)
        check_shape(op, f"{form.name}[{image}]", corners, "k", form.coordinates)
        # A half-precision column could not hold a large image index.
        corners = corners.to(geometry_dtype(features, corners))
        rows.append(torch.cat([torch.full_like(corners[:, :1], image), corners], dim=1))
    return torch.cat(rows) if rows else features.new_zeros((0, 1 + form.coordinates))


def check_rois(op: str, rois: Tensor, spatial_scale: float = 1.0, form: Form = UPRIGHT) -> int:
    """Check boxes and their scale, and return how many there are."""
    count, _ = check_shape(op, form.name, rois, "K", 1 + form.coordinates)
    check_float(op, form.name, rois)
    check_scale(op, spatial_scale)
    return count


def check_scale(op: str, spatial_scale: float) -> None:
    if not -3e38 < spatial_scale < 3e38:
        raise ValueError(f"{op}: spatial_scale must be finite in float32, got {spatial_scale}")


def check_sampling_ratio(op: str, sampling_ratio: int) -> None:
    if sampling_ratio > MAX_SAMPLING_RATIO:
        raise ValueError(f"{op}: sampling_ratio must be at most {MAX_SAMPLING_RATIO}, got {sampling_ratio}")


def pooled_spec(
    op: str, features: Tensor, rois: Tensor, output_size: Sequence[int], spatial_scale: float, form: Form = UPRIGHT
) -> TensorSpec:
    """Check the arguments that every RoI operator takes, and describe its output."""
    _, channels, height, width = check_shape(op, "the feature map", features, "N", "C", "H", "W")
    check_float(op, "the feature map", features)
    count = check_rois(op, rois, spatial_scale, form)
    _check_sides(op, height, width, output_size, form.longest_side)
    return TensorSpec((count, channels, *output_size), features.dtype, is_channels_last(features))


def map_gradient_spec(
    op: str,
    grad_output: Tensor,
    rois: Tensor,
    map_size: Sequence[int],
    channels_last: bool,
    spatial_scale: float = 1.0,
    form: Form = UPRIGHT,
) -> TensorSpec:
    """Check the arguments that every RoI operator's backward takes, and describe its output."""
    count = check_rois(op, rois, spatial_scale, form)
    _, channels, rows, columns = check_shape(op, "grad_output", grad_output, count, "C", "Ph", "Pw")
    check_float(op, "grad_output", grad_output)
    batch, height, width = map_size
    _check_sides(op, height, width, (rows, columns), form.longest_side)
    return TensorSpec((batch, channels, height, width), grad_output.dtype, channels_last)


def map_arguments(features: TensorSpec | Tensor) -> tuple[tuple[int, int, int], bool]:
    """The ``map_size`` and ``channels_last`` of a backward operator. Channels are left out so that they can fold."""
    spec = features if isinstance(features, TensorSpec) else TensorSpec.of(features)
    batch, _, height, width = spec.shape
    return (batch, height, width), spec.channels_last


def bins_of(call: Call) -> tuple[int, int]:
    """The output size of the forward call that a backward call belongs to."""
    return int(call.grad_output.shape[2]), int(call.grad_output.shape[3])


def across_images(maps: str, *others: str) -> AdjustedFold:
    """The fold for mapped maps with mapped boxes: the slices' images become one batch, and the boxes point into it.

    `maps` is the argument that holds the maps or, in a backward operator, their batch size. It, the boxes and the
    `others` all merge along their first dimension.
    """

    def adjust(arguments: dict[str, Any], slices: int) -> dict[str, Any]:
        value, changes = arguments[maps], {}
        if isinstance(value, Tensor):
            batch = value.shape[0] // slices
        elif not isinstance(value, (list, tuple)):
            batch, changes[maps] = value, value * slices
        elif isinstance(value[0], Tensor):
            batch = value[0].shape[0] // slices
        else:
            batch, changes[maps] = value[0], (value[0] * slices, *value[1:])
        return changes | {"rois": _renumbered(arguments["rois"], batch, slices)}

    return AdjustedFold(adjust, **dict.fromkeys((maps, "rois", *others), 0))


def _renumbered(rois: Tensor, batch: int, slices: int) -> Tensor:
    rois = rois.to(sum_dtype(rois.dtype)).unflatten(0, (slices, rois.shape[0] // slices))
    images = rois[..., :1].detach().trunc()
    first = torch.arange(slices, device=rois.device)[:, None, None] * batch
    # An image out of range must not land in another slice.
    images = images.where(images < 0, images + first.where(images < batch, (slices - 1) * batch))
    return torch.cat([images, rois[..., 1:]], dim=2).flatten(0, 1)


def check_images(op: str, rois: Tensor, batch: int) -> None:
    """Raise for the first finite box whose image does not exist. This reads the boxes, so it is for CPU tensors."""
    images = rois[:, 0].double()
    strays = (~((images > -1) & (images < batch)) & rois[:, 1:].isfinite().all(dim=1)).nonzero()
    if len(strays):
        row = int(strays[0])
        raise IndexError(f"{op}: row {row} of rois must name an image in [0, {batch}), got {float(images[row]):g}")


def images_of(maps: str) -> Callable[[str, Call], None]:
    """The ``check_values`` of an operator whose argument `maps` holds its maps, their size or their batch size."""

    def check(op: str, call: Call) -> None:
        if call.rois.is_cpu and call.rois.shape[0]:
            value = getattr(call, maps)
            first = value[0] if isinstance(value, (list, tuple)) else value
            check_images(op, call.rois, first.shape[0] if isinstance(first, Tensor) else first)

    return check


# The `Traits` of a pooling that is linear in its map and gives its boxes no gradient, and those of its transpose.
POOLING_TRAITS: dict[str, Any] = {
    "saves": ["rois"],
    "detached": ["rois"],
    "linear_in": ["input"],
    "autocast": ["input"],
    "folds": [{"input": 1, "output": 1}, {"rois": 0, "output": 0}, across_images("input", "output")],
    "check_values": images_of("input"),
}
TRANSPOSE_TRAITS: dict[str, Any] = {
    "saves": ["rois"],
    "detached": ["rois"],
    "linear_in": ["grad_output"],
    "folds": [{"grad_output": 1, "output": 1}, across_images("map_size", "grad_output", "output")],
    "check_values": images_of("map_size"),
}


def example_rois(features: Tensor) -> Tensor:
    """Random boxes for a family's ``examples``, some of them over the map's edge."""
    batch, _, height, width = features.shape
    corners = (0.7 * torch.rand(16, 2, 2)).cumsum(1).sub(0.1) * torch.tensor([width, height])
    return torch.cat([torch.randint(batch, (len(corners), 1)), corners.flatten(1)], dim=1)


def _check_sides(op: str, height: int, width: int, output_size: Sequence[int], longest: int) -> None:
    if height == 0 or width == 0:
        raise ValueError(f"{op}: the feature map must have at least one pixel, got {height}x{width}")
    rows, columns = output_size
    if not (0 < rows <= longest and 0 < columns <= longest):
        raise ValueError(f"{op}: each side of output_size must be in [1, {longest}], got {tuple(output_size)}")
