from types import ModuleType

from ...._ops.bias_act import bias_act
from .._rerouting import replace_ignoring_autocast


def _function(module: ModuleType) -> None:
    """On a GPU, ``"linear"`` keeps the gradient of clipped values, and some inputs of rank 1 and 3 raise."""
    replace_ignoring_autocast(module, "bias_act", bias_act)


REPAIRS = {"bias_act": _function}
