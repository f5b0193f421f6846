"""The deformable attention of Hugging Face's ``transformers``, on visops' kernel."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from .._ops.ms_deform_attn.api import ms_deform_attn
from .._runtime.dispatch.precision import call_as_given
from .._runtime.memory import sum_dtype
from ._attention import levels

__all__ = ["patch"]


def patch(model: nn.Module) -> int:
    """Move the deformable attention of a ``transformers`` model to `visops.ms_deform_attn`, in place.

    Other models are not affected. The parameters, the ``state_dict`` and what ``save_pretrained`` writes stay as they
    are, and a copy or a pickle of the model stays patched. It warns if it changes nothing.

    Args:
        model: Such as Deformable DETR, RT-DETR, D-FINE, Grounding DINO or Mask2Former, or a module that holds one.

    Returns:
        How many layers it changed.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"visops.compat.transformers.patch: model must be an nn.Module, got {type(model).__name__}")
    count = sum(map(_patch_layer, model.modules()))
    if not count:
        warnings.warn(f"visops: {type(model).__name__} has no deformable attention left to patch", stacklevel=2)
    return count


def _patch_layer(layer: nn.Module) -> bool:
    stored = {name: ours for name, value in vars(layer).items() if (ours := _replacement(value))}
    vars(layer).update(stored)
    kind: type = type(layer)
    # A forward that was set on the layer itself, as by accelerate's hooks, would hide that of a new class.
    if "forward" not in vars(layer) and (patched := _patched_class(kind)):
        layer.__class__ = patched
        return True
    return bool(stored)


@functools.cache
def _patched_class(original: Any) -> type[nn.Module] | None:
    forward = _replacement(original.forward) or _calling_ours(original.forward)
    members: dict[str, Any] = {"forward": forward, "__module__": original.__module__}
    members["__reduce_ex__"] = lambda layer, protocol: (_new_layer, (original,), layer.__getstate__())
    return type(original.__name__, (original,), members) if forward else None


def _new_layer(original: type) -> nn.Module:
    """Pickles name this, since a patched class cannot be imported."""
    return object.__new__(_patched_class(original) or original)


def _calling_ours(forward: Any) -> FunctionType | None:
    """A copy of a function that calls our attention wherever it names that of ``transformers``, if it does."""
    if not isinstance(forward, FunctionType):
        return None
    namespace, code = forward.__globals__, forward.__code__
    found = {name: ours for name in code.co_names if (ours := _replacement(namespace.get(name)))}
    if not found:
        return None
    # The globals stay the module's own, since torch.compile reads them from there.
    namespace.update({f"_visops_{name}": ours for name, ours in found.items()})
    code = code.replace(co_names=tuple(f"_visops_{name}" if name in found else name for name in code.co_names))
    copy = FunctionType(code, namespace, argdefs=forward.__defaults__, closure=forward.__closure__)
    copy.__kwdefaults__ = forward.__kwdefaults__
    return copy


def _replacement(function: Any) -> Callable[..., Tensor] | None:
    """Ours for one of the functions of ``transformers``, which every model defines anew. Its parameters must match."""
    if not (isinstance(function, FunctionType) and str(function.__module__).startswith("transformers")):
        return None
    ours = _REPLACEMENTS.get(function.__qualname__)
    return ours if ours and [*inspect.signature(ours).parameters] == [*inspect.signature(function).parameters] else None


def _forward(
    self: nn.Module,
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_spatial_shapes_list: Sequence[tuple[int, int]],
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    # Only the list is read there, so the two tensors need not agree with it.
    return _attend(value, value_spatial_shapes_list, sampling_locations, attention_weights)


def _attend(value: Tensor, value_spatial_shapes: Any, sampling_locations: Tensor, attention_weights: Tensor) -> Tensor:
    shapes, starts = levels(value, value_spatial_shapes)
    return call_as_given(ms_deform_attn, value, shapes, starts, sampling_locations, attention_weights)


def _attend_unevenly(
    value: Tensor,
    value_spatial_shapes: Any,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    num_points_list: Sequence[int],
    method: str = "default",
) -> Tensor:
    """Each level has its own number of points, so one that has more is listed several times. Pickles name this."""
    points = math.gcd(*num_points_list)
    rows = [level for level, count in enumerate(num_points_list) for _ in range(count // points)]
    shapes, starts = (torch.stack([table[row] for row in rows]) for table in levels(value, value_spatial_shapes))
    locations, weights = (
        tensor.unflatten(3, (len(rows), points)) for tensor in (sampling_locations, attention_weights)
    )
    if method == "discrete":
        sides = shapes.flip(1)[:, None]
        pixels = (locations.detach() * sides + 0.5).long().clamp(min=0).minimum(sides - 1)
        locations = (pixels.to(sum_dtype(value.dtype)) + 0.5) / sides
    return call_as_given(ms_deform_attn, value, shapes, starts, locations, weights)


_REPLACEMENTS: dict[str, Callable[..., Tensor]] = {
    "MultiScaleDeformableAttention.forward": _forward,
    "multi_scale_deformable_attention": _attend,
    "multi_scale_deformable_attention_v2": _attend_unevenly,
}
