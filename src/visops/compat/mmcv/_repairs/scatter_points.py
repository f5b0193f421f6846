from types import ModuleType

from ...._ops.dynamic_scatter.api import DynamicScatter


def _layer(module: ModuleType) -> None:
    """It takes the batch size from the last row, so it loses unsorted items, and raises on no rows."""
    module.DynamicScatter.forward = DynamicScatter.forward


REPAIRS = {"DynamicScatter": _layer}
