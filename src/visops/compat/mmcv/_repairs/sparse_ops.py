import functools
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from ...._ops.sparse_conv.geometry import Window, output_shape
from .._rerouting import replace


def get_deconv_output_size(
    input_size: Sequence[int],
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    output_padding: Sequence[int],
) -> list[int]:
    sides = output_shape(input_size, Window(kernel_size, stride, padding, dilation), True)
    return [side + extra for side, extra in zip(sides, output_padding, strict=True)]


def _transposed_size(module: ModuleType) -> None:
    """It leaves out the dilation, and so loses taps."""
    replace(module, get_deconv_output_size)


def _unguarded(name: str, entry_point: str, fault: str) -> Callable[[ModuleType], None]:
    """These functions only test the dtype, and pass their arguments on in order."""

    def repair(module: ModuleType) -> None:
        signature = inspect.signature(getattr(module, name))

        @functools.wraps(getattr(module, name))
        def function(*args: Any, **kwargs: Any) -> Any:
            arguments = signature.bind(*args, **kwargs)
            arguments.apply_defaults()
            return getattr(module.ext_module, entry_point)(*arguments.args)

        setattr(module, name, function)

    repair.__doc__ = fault
    return repair


_DTYPES = "It refuses float64 and bfloat16."
REPAIRS = {
    "get_deconv_output_size": _transposed_size,
    "indice_conv": _unguarded("indice_conv", "indice_conv_forward", _DTYPES),
    "indice_conv_backward": _unguarded("indice_conv_backward", "indice_conv_backward", _DTYPES),
    "indice_maxpool": _unguarded("indice_maxpool", "indice_maxpool_forward", _DTYPES),
    "indice_maxpool_backward": _unguarded("indice_maxpool_backward", "indice_maxpool_backward", _DTYPES),
    "fused_indice_conv": _unguarded("fused_indice_conv", "fused_indice_conv_forward", "It raises for all but float16."),
}
