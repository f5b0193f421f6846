"""An operator's count under ``torch.utils.flop_counter.FlopCounterMode``."""

import sys
from collections.abc import Callable
from typing import Any

from ..torch_internals import dispatch_modes
from .schema import Call, Schema


def tell_counters(schema: Schema, overload: Any, formula: Callable[[Call], int]) -> None:
    """Give the formula to the counters that are running. Registering it for good would import Triton with visops."""
    module = sys.modules.get("torch.utils.flop_counter")
    if module is None:
        return

    def count(*args: Any, out_val: Any) -> int:
        return formula(Call(**schema.by_name(args, out_val)))

    for mode in dispatch_modes():
        counter = getattr(mode, "counter", mode)  # In PyTorch 2.5 the counter is itself the mode.
        if isinstance(counter, module.FlopCounterMode):
            counter.flop_registry.setdefault(overload.overloadpacket, count)
