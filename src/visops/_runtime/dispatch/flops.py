"""An operator's count under ``torch.utils.flop_counter.FlopCounterMode``."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from .derivatives import Call

if TYPE_CHECKING:
    from .operator import Operator


def tell_counters(op: Operator, formula: Callable[[Call], int]) -> None:
    """Give the formula to the counters that are running. Registering it for good would import Triton with visops."""
    module = sys.modules.get("torch.utils.flop_counter")
    if module is None:
        return

    def count(*args: Any, out_val: Any) -> int:
        return formula(Call(**op.by_name(args, out_val)))

    for mode in _get_current_dispatch_mode_stack():
        counter = getattr(mode, "counter", None)
        if isinstance(counter, module.FlopCounterMode):
            counter.flop_registry.setdefault(op.overload.overloadpacket, count)
