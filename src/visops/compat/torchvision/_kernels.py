"""Our CPU kernels behind ``torch.ops.torchvision``. Each function has the arguments of the operator that it serves."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._ops.deform_conv2d import op as deformable
from ..._ops.roi_align import op as align
from ..._ops.roi_pool import op as pool
from ..._runtime import torch_internals
from ..._runtime.checks import check_shape
from ..._runtime.dispatch.operator import Operator
from ..._runtime.dispatch.precision import call_as_given
from ..._runtime.dispatch.registration import untraced
from ..._runtime.memory import is_channels_last
from .._buffers import run_contiguous
from ._nms import nms
from ._roi import with_exact_scale

# A library's kernels last as long as it does.
_libraries: list[torch.library.Library] = []


def install() -> None:
    """Run torchvision's own ``nms``, ``roi_align``, ``roi_pool`` and ``deform_conv2d`` on visops' CPU kernels.

    It holds for the whole process, backward passes and scripted models included, until `uninstall`. Other operators,
    other devices, quantised tensors and any call that visops would refuse stay torchvision's.
    """
    if _libraries:
        return
    importlib.import_module("torchvision.ops")
    library = torch.library.Library("torchvision", "IMPL")
    for name, ours in _KERNELS.items():
        # This key comes just before the device's, so torchvision's kernel stays in its place for what we pass on.
        kernel = _or_torchvisions(untraced(ours), getattr(torch.ops.torchvision, name).default)
        library.impl(name, kernel, "BackendSelect", with_keyset=True)
    _libraries.append(library)


def uninstall() -> None:
    """Undo `install`, if it is in force."""
    _libraries.clear()


def _or_torchvisions(ours: Callable[..., Any], overload: Any) -> Callable[..., Any]:
    def kernel(keys: Any, *args: Any) -> Any:
        # Below this key a tensor is a plain one, or has another back end.
        if torch_internals.goes_to_dense_cpu(keys) and _have_one_dtype(args):
            try:
                return call_as_given(ours, *args)
            except (TypeError, ValueError):
                pass  # torchvision either serves the call, or raises the error that its users expect.
        return torch_internals.redispatch_to_device(overload, keys, args)

    return kernel


def _have_one_dtype(args: tuple[Any, ...]) -> bool:
    """torchvision refuses a mixture, and a model must not depend on `install`."""
    return len({arg.dtype for arg in args if isinstance(arg, Tensor) and arg.dtype != torch.int32}) == 1


def _contiguous(op: Operator, *args: Any) -> Any:
    """An operator's outputs in torchvision's layout, with no copy."""
    if any(isinstance(arg, Tensor) and is_channels_last(arg) for arg in args):
        return run_contiguous(op, *args)
    return op.run_plain(*args)


def _roi_align(input: Tensor, rois: Tensor, scale: float, rows: int, columns: int, ratio: int, aligned: bool) -> Tensor:
    boxes, scale = with_exact_scale("roi_align", input, rois, scale)
    return _contiguous(align.roi_align, input, boxes, (rows, columns), scale, ratio, aligned)


def _roi_align_backward(grad: Tensor, rois: Tensor, scale: float, *settings: Any) -> Tensor:
    *sizes, ratio, aligned = settings
    boxes, scale = with_exact_scale("roi_align", grad, rois, scale)
    return align.roi_align_backward.run_plain(grad, boxes, _map_size(grad, *sizes), False, scale, ratio, aligned)


def _roi_pool(input: Tensor, rois: Tensor, scale: float, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    boxes, scale = with_exact_scale("roi_pool", input, rois, scale)
    return _contiguous(pool.roi_pool, input, boxes, (rows, columns), scale, True)


def _roi_pool_backward(grad: Tensor, rois: Tensor, argmax: Tensor, scale: float, *sizes: int) -> Tensor:
    return pool.roi_pool_backward.run_plain(grad, rois, argmax, _map_size(grad, *sizes), False)


def _map_size(grad: Tensor, rows: int, columns: int, batch: int, channels: int, *sides: int) -> tuple[int, ...]:
    check_shape("torchvision", "grad", grad, "K", channels, rows, columns)
    return batch, *sides


def _deform_conv2d(input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *settings: Any) -> Tensor:
    operands = input, offset, mask if settings[-1] else None, weight, bias
    return _contiguous(deformable.deform_conv2d_inclusive, *operands, *_in_our_order(settings))


def _deform_conv2d_backward(
    grad: Tensor, input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *settings: Any
) -> tuple[Tensor, ...]:
    samples, ordered = (grad, input, offset, mask if settings[-1] else None), _in_our_order(settings)
    grad_input, grad_offset, grad_mask = _contiguous(deformable.backward_input_inclusive, *samples, weight, *ordered)
    grad_weight, grad_bias = deformable.backward_weight_inclusive.run_plain(*samples, (*weight.shape[2:],), *ordered)
    return grad_input, grad_weight, grad_offset, grad_mask if settings[-1] else torch.zeros_like(mask), grad_bias


def _in_our_order(settings: tuple[Any, ...]) -> tuple[Any, ...]:
    stride, padding, dilation, groups = (settings[first : first + 2] for first in range(0, 8, 2))
    return padding, stride, dilation, *groups


_KERNELS: dict[str, Callable[..., Any]] = {
    "nms": nms,
    "roi_align": _roi_align,
    "_roi_align_backward": _roi_align_backward,
    "roi_pool": _roi_pool,
    "_roi_pool_backward": _roi_pool_backward,
    "deform_conv2d": _deform_conv2d,
    "_deform_conv2d_backward": _deform_conv2d_backward,
}
