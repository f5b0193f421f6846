"""basicsr's three extensions. Each holds functions of mmcv 1.x's, which it calls by position."""

from types import ModuleType
from typing import Any

from .._entry_points import entry_point
from ..mmcv._families import bias_act, deform_conv2d, upfirdn2d

_CONVOLUTIONS = (
    "deform_conv_forward",
    "deform_conv_backward_input",
    "deform_conv_backward_parameters",
    "modulated_deform_conv_forward",
    "modulated_deform_conv_backward",
)
_FUNCTIONS: dict[str, dict[str, Any]] = {
    "fused_act_ext": {"fused_bias_act": bias_act.fused_bias_leakyrelu},
    "upfirdn2d_ext": {"upfirdn2d": upfirdn2d._on_last_channels},
    "deform_conv_ext": {name: getattr(deform_conv2d, name) for name in _CONVOLUTIONS},
}


def fill(extension: ModuleType) -> None:
    for name, function in _FUNCTIONS[extension.__name__.rpartition(".")[2]].items():
        setattr(extension, name, entry_point(function))
