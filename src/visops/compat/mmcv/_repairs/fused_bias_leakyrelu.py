from types import ModuleType

from ...._ops.bias_act import fused_bias_leakyrelu
from .._rerouting import replace_ignoring_autocast


def _function(module: ModuleType) -> None:
    """On a GPU, a negative slope or scale gives a wrong gradient."""
    replace_ignoring_autocast(module, "fused_bias_leakyrelu", fused_bias_leakyrelu)


REPAIRS = {"fused_bias_leakyrelu": _function}
