from types import ModuleType

from ...._ops.filtered_lrelu import filtered_lrelu
from .._rerouting import rebind


def _function(module: ModuleType) -> None:
    """On a GPU it warns at every call that finds no fused kernel."""
    rebind(module, "filtered_lrelu", filtered_lrelu)


REPAIRS = {"filtered_lrelu": _function}
