from types import ModuleType

from ...._ops.filtered_lrelu import filtered_lrelu
from .._rerouting import replace_ignoring_autocast


def _function(module: ModuleType) -> None:
    """On a GPU it warns at every call that finds no fused kernel."""
    replace_ignoring_autocast(module, "filtered_lrelu", filtered_lrelu)


REPAIRS = {"filtered_lrelu": _function}
