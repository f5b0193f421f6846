from collections.abc import Sequence
from types import ModuleType
from typing import Any

from torch import Tensor

from ...._ops.upfirdn2d.api import upfirdn2d
from .._rerouting import replace_ignoring_autocast


def _function(module: ModuleType) -> None:
    """On the CPU it convolves the inserted zeros, and a negative gain with a one-dimensional filter gives 0."""
    original = module.upfirdn2d

    def before_version_2(
        input: Tensor, kernel: Tensor, up: Any = 1, down: Any = 1, pad: Sequence[int] = (0, 0)
    ) -> Tensor:
        if kernel.requires_grad and kernel.is_cpu:
            return original(input, kernel, up, down, pad)
        # Its callers take views of the result.
        return upfirdn2d(input, kernel, up, down, (*pad, *pad) if len(pad) == 2 else pad).contiguous()

    replace_ignoring_autocast(module, "upfirdn2d", upfirdn2d if hasattr(module, "filter2d") else before_version_2)


REPAIRS = {"upfirdn2d": _function}
