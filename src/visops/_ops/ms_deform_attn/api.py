import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._runtime.checks import check_float, check_shape, check_tensor
from . import op
from .levels import starts_if_whole


def ms_deform_attn(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int = 64,
) -> Tensor:
    """Sum, for each query and head, weighted bilinear samples of a feature pyramid (Zhu et al., Deformable DETR).

    A level is zero beyond its border, and a NaN or infinite location counts as outside. A level that does not lie
    within `value` raises ``ValueError`` on the CPU, and makes the output NaN on other devices. `value`, the locations
    and the weights receive gradients.

    Args:
        value: ``(B, S, heads, D)``. Each level is a row-major run of the ``S`` pixels.
        value_spatial_shapes: ``(levels, 2)`` int64 or int32 rows of ``(H, W)``.
        value_level_start_index: ``(levels,)``, int64 or int32: where in ``S`` each level begins.
        sampling_locations: ``(B, Q, heads, levels, points, 2)`` as ``(x, y)``, with 0 and 1 at a level's outer
            edges. They may have another dtype than `value`, and are never narrowed.
        attention_weights: ``(B, Q, heads, levels, points)``, used as given.
        im2col_step: Accepted for mmcv's signature, and changes nothing.

    Returns:
        ``(B, Q, heads * D)``.
    """
    levels = value_spatial_shapes, value_level_start_index
    return op.ms_deform_attn(*operands(value, *levels, sampling_locations, attention_weights))


def operands(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int = 64,
) -> tuple[Tensor, ...]:
    """The arguments of `ms_deform_attn`, as its operator takes them."""
    for name, tensor in (("sampling_locations", sampling_locations), ("attention_weights", attention_weights)):
        check_tensor("ms_deform_attn", name, tensor)
        check_float("ms_deform_attn", name, tensor)
    if attention_weights.dtype != sampling_locations.dtype:
        dtype = torch.promote_types(sampling_locations.dtype, attention_weights.dtype)
        sampling_locations, attention_weights = sampling_locations.to(dtype), attention_weights.to(dtype)
    shapes = _widened("value_spatial_shapes", value_spatial_shapes)
    starts = _widened("value_level_start_index", value_level_start_index)
    return value, shapes, starts, sampling_locations, attention_weights


def _widened(name: str, indices: Tensor) -> Tensor:
    check_tensor("ms_deform_attn", name, indices)
    return indices.long() if indices.dtype == torch.int32 else indices


class MultiScaleDeformableAttention(nn.Module):
    """Deformable DETR's attention layer: each query predicts where `ms_deform_attn` samples, and with what weights.

    `im2col_step`, `norm_cfg` and `init_cfg` are stored for mmcv's configs and change nothing.

    It maps ``(Q, B, embed_dims)`` queries and the ``(S, B, embed_dims)`` pixels of all levels to the queries' shape.

    Args:
        embed_dims: The channels of queries, values and output.
        dropout: The probability of dropping an output element, before `identity` is added.
        batch_first: Sequences are ``(B, length, embed_dims)``, and not ``(length, B, embed_dims)``.
        value_proj_ratio: The channels of the projected values, as a share of `embed_dims`.
    """

    def __init__(
        self,
        embed_dims: int = 256,
        num_heads: int = 8,
        num_levels: int = 4,
        num_points: int = 4,
        im2col_step: int = 64,
        dropout: float = 0.1,
        batch_first: bool = False,
        norm_cfg: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
        value_proj_ratio: float = 1.0,
    ) -> None:
        super().__init__()
        name, value_dims = type(self).__name__, int(embed_dims * value_proj_ratio)
        if min(num_heads, num_levels, num_points) < 1:
            raise ValueError(
                f"{name}: num_heads, num_levels and num_points must be positive, got {num_heads}, {num_levels} and"
                f" {num_points}"
            )
        if min(embed_dims, value_dims) < 1 or embed_dims % num_heads or value_dims % num_heads:
            raise ValueError(
                f"{name}: embed_dims and embed_dims * value_proj_ratio must be positive multiples of num_heads, got"
                f" {embed_dims} and {value_dims} with {num_heads} heads"
            )
        self.embed_dims, self.num_heads, self.num_levels, self.num_points = (
            embed_dims,
            num_heads,
            num_levels,
            num_points,
        )
        self.im2col_step, self.batch_first, self.norm_cfg, self.init_cfg = im2col_step, batch_first, norm_cfg, init_cfg
        self.dropout = nn.Dropout(dropout)
        self.sampling_offsets = nn.Linear(embed_dims, num_heads * num_levels * num_points * 2)
        self.attention_weights = nn.Linear(embed_dims, num_heads * num_levels * num_points)
        self.value_proj = nn.Linear(embed_dims, value_dims)
        self.output_proj = nn.Linear(value_dims, embed_dims)
        self.init_weights()

    @torch.no_grad()
    def init_weights(self) -> None:
        """Start with equal weights, and with each head's points one pixel apart along a ray of its own."""
        for layer in (self.sampling_offsets, self.attention_weights):
            nn.init.zeros_(layer.weight)
        for layer in (self.value_proj, self.output_proj):
            nn.init.xavier_uniform_(layer.weight)
        for layer in (self.attention_weights, self.value_proj, self.output_proj):
            nn.init.zeros_(layer.bias)
        angles = torch.arange(self.num_heads, dtype=torch.float32) * (math.tau / self.num_heads)
        rays = nn.functional.normalize(torch.stack([angles.cos(), angles.sin()], dim=1), p=math.inf)
        offsets = rays[:, None, None] * torch.arange(1, self.num_points + 1)[:, None]
        self.sampling_offsets.bias.view(self.num_heads, self.num_levels, self.num_points, 2).copy_(offsets)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        identity: Tensor | None = None,
        query_pos: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        reference_points: Tensor | None = None,
        spatial_shapes: Tensor | None = None,
        level_start_index: Tensor | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """Attend, and add `identity`. `key` and further keywords, which transformer layers pass, are unused.

        Args:
            query: A sequence of ``Q`` queries.
            value: A sequence of the ``S`` pixels of all levels; `query` by default.
            identity: Shaped like `query`, which is its default.
            query_pos: Added to `query` for predicting locations and weights.
            key_padding_mask: ``(B, S)``, true at pixels that count as zero.
            reference_points: ``(B, Q, levels, 2)`` as ``(x, y)``, around which offsets are in pixels, or
                ``(B, Q, levels, 4)`` as ``(x, y, w, h)``, for offsets in proportion to the box. Required.
            spatial_shapes: As in `ms_deform_attn`, like `level_start_index`. Both are required, and the levels must
                hold ``S`` pixels in all.
        """
        name = type(self).__name__
        if reference_points is None or spatial_shapes is None or level_start_index is None:
            raise TypeError(f"{name}: reference_points, spatial_shapes and level_start_index are required, got None")
        if "residual" in kwargs:
            # Ignoring it like the others would change the result.
            raise TypeError(f"{name}: the tensor to add is called identity, got residual")
        value = query if value is None else value
        identity = query if identity is None else identity
        for argument, sequence in (("query", query), ("value", value)):
            leading = ("B", "length") if self.batch_first else ("length", "B")
            check_shape(name, argument, sequence, *leading, self.embed_dims)
        if query_pos is not None:
            query = query + query_pos
        if not self.batch_first:
            query, value = query.transpose(0, 1), value.transpose(0, 1)

        pixels = self.value_proj(value)
        if key_padding_mask is not None:
            pixels = pixels.masked_fill(key_padding_mask[..., None], 0)
        points = self.num_heads, self.num_levels, self.num_points
        weights = self.attention_weights(query).unflatten(2, (self.num_heads, -1)).softmax(dim=3)
        offsets = self.sampling_offsets(query).unflatten(2, (*points, 2))
        locations = self._locations(reference_points, offsets, spatial_shapes)
        attended = ms_deform_attn(
            pixels.unflatten(2, (self.num_heads, -1)),
            spatial_shapes,
            starts_if_whole(name, value, spatial_shapes, level_start_index),
            locations,
            weights.unflatten(3, points[1:]),
        )
        output = self.output_proj(attended)
        return self.dropout(output if self.batch_first else output.transpose(0, 1)) + identity

    def _locations(self, reference_points: Tensor, offsets: Tensor, spatial_shapes: Tensor) -> Tensor:
        name = type(self).__name__
        check_shape(name, "spatial_shapes", spatial_shapes, self.num_levels, 2)
        if reference_points.dim() != 4 or reference_points.shape[3] not in (2, 4):
            shape = tuple(reference_points.shape)
            raise ValueError(f"{name}: reference_points must have shape (B, Q, levels, 2 or 4), got {shape}")
        # In bfloat16, a location on a level 168 pixels wide would be off by up to a third of a pixel.
        offsets = offsets.to(torch.promote_types(offsets.dtype, torch.float32))
        anchors = reference_points[:, :, None, :, None]
        if reference_points.shape[3] == 2:
            return anchors + offsets / spatial_shapes.flip(1)[:, None]
        return anchors[..., :2] + offsets / (2 * self.num_points) * anchors[..., 2:]


def examples(features: Tensor) -> Iterator[partial[Any]]:
    value, (height, width) = features.flatten(2).mT[:, :, None], features.shape[2:]
    levels = torch.tensor([[height // 2, width], [height // 2, width // 2]]), torch.tensor([0, height // 2 * width])
    for dtype in (torch.float32, features.dtype):
        for queries in (1, value.shape[1]):
            locations = (1.2 * torch.rand(len(value), queries, 1, 2, 4, 2) - 0.1).to(dtype).requires_grad_()
            yield partial(ms_deform_attn, value, *levels, locations, locations[..., 0])
