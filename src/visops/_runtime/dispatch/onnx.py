"""What a family's ``onnx`` module is written with.

Such a module holds, for each forward operator that needs a form of its own, a function of the same name that returns
a `Call`'s outputs. The exporter traces it, or else the `definition`. So either is plain PyTorch that never reads a
tensor's values and never branches on a dynamic size. It makes no tensor from a list either, which PyTorch 2.11 loses
when it converts an exported program.
"""

import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import torch_internals
from ..memory import TensorSpec

# The first PyTorch whose exporter translates a loop.
FIRST_RELEASE = "2.10"


def node(op_type: str, *inputs: Tensor | None, dtype: torch.dtype, shape: Sequence[Any], **attributes: Any) -> Tensor:
    """A standard ONNX node with one output. The exporter trusts `shape`, so a dynamic size must stay symbolic."""
    return torch.onnx.ops.symbolic(op_type, inputs, attributes, dtype=dtype, shape=shape)


def size_from(count: Tensor) -> Any:
    """The value of a one-element int64 tensor, as a size that is known only when the graph runs."""
    size = count.item()
    torch_internals.assume(size >= 0)
    return size


def map_rows(function: Callable[..., Tensor], rows: Sequence[Tensor], shared: Sequence[Tensor]) -> Tensor:
    """Stack ``function(*row, *shared)`` over the first dimension of `rows`, in a loop that holds one row's temporaries.

    `function` may use no tensor or dynamic size but those it is given, and must accept a row of zeros.
    """

    def step(unused: Tensor, *tensors: Tensor) -> list[Tensor]:
        return [unused.clone(), function(*tensors)]

    # ONNX Runtime refuses a Scan of no steps.
    padded = [torch.cat([tensor, tensor.new_zeros((1, *tensor.shape[1:]))]).detach() for tensor in rows]
    stacked = torch_internals.scan(step, [rows[0].new_zeros(())], padded, tuple(tensor.detach() for tensor in shared))[
        1
    ]
    return stacked[: rows[0].shape[0]]


def is_exporting() -> bool:
    """Whether ``torch.onnx.export`` is tracing this call in its default way."""
    return _is_in_export() and not torch.jit.is_tracing()


def is_exporting_by_torchscript() -> bool:
    return _is_in_export() and torch.jit.is_tracing()


def require_release(op: str) -> None:
    if not torch_internals.is_at_least(FIRST_RELEASE):
        raise RuntimeError(f"{op}: ONNX export needs PyTorch {FIRST_RELEASE} or later, got {torch.__version__}")


def refuse_torchscript_exporter(op: str) -> None:
    if is_exporting_by_torchscript():
        raise RuntimeError(
            f"{op}: the TorchScript-based ONNX exporter cannot translate this call. Call torch.onnx.export"
            f" with dynamo=True, on PyTorch {FIRST_RELEASE} or later, after `pip install onnx onnxscript`."
        )


def require_torchscript_rule(op: str) -> None:
    """Refuse the TorchScript exporter, unless the call is inside an autograd function with an ONNX rule of its own."""
    if is_exporting_by_torchscript():
        functions = (torch_internals.running_function(frame) for frame, _ in traceback.walk_stack(sys._getframe()))
        if not any(hasattr(function, "symbolic") for function in functions):
            refuse_torchscript_exporter(op)


def require_opset(op: str, op_type: str, least: int) -> None:
    """Refuse an export for an opset that lacks a node. The exporter would write a file that no runtime loads."""
    # The exporter tells the model nothing of the opset, so it is read from the exporter's own arguments.
    for frame, _ in traceback.walk_stack(None):
        opset = frame.f_globals.get("__name__") == "torch.onnx" and frame.f_locals.get("opset_version")
        if opset and opset < least:
            raise ValueError(f"{op}: ONNX has {op_type} from opset {least} on, got opset_version={opset}")


def _is_in_export() -> bool:
    return not torch.compiler.is_dynamo_compiling() and "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def as_described(specs: Any, outputs: Any) -> Any:
    """The outputs of an operator's ONNX form, with the dtypes and strides that the operator gives."""
    if isinstance(specs, TensorSpec):
        return _laid_out(outputs, specs)
    return type(specs)(map(_laid_out, outputs, specs))


def _laid_out(tensor: Tensor | None, spec: TensorSpec) -> Tensor | None:
    """ONNX has no strides, but the model's views of an output are traced against them."""
    if tensor is None:
        return None
    tensor = tensor.to(spec.dtype)
    if spec.order is not None:
        restore = sorted(range(tensor.dim()), key=spec.order.__getitem__)
        return tensor.permute(spec.order).contiguous().permute(restore)
    return tensor.contiguous(memory_format=torch.channels_last if spec.channels_last else torch.contiguous_format)
