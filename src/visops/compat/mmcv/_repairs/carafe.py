from types import ModuleType
from typing import Any

from torch import Tensor

from ...._ops.carafe import api, op
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """It clears seven workspaces, three as large as the output. Under autocast, masks and features differ in dtype."""
    reroute(module.CARAFEFunction, op.carafe, _operands, features=0, masks=1)


def _naive_function(module: ModuleType) -> None:
    """Its backward refuses CPU tensors."""
    reroute(module.CARAFENaiveFunction, op.carafe, _operands, features=0, masks=1)


def _operands(features: Tensor, masks: Tensor, *settings: Any) -> tuple[Any, ...]:
    return api.operands(features, masks.to(features.dtype), *settings)


REPAIRS = {"CARAFEFunction": _function, "CARAFENaiveFunction": _naive_function}
