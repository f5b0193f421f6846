"""Running a call on real tensors: into new outputs by way of a plan, or into a caller's buffers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..checks import check_buffer
from ..memory import TensorSpec, dense
from .implementations import Implementations
from .plans import Plan, signature

_MOST_PLANS = 512


class Runner:
    def __init__(self, describe: Callable[..., Any], implementations: Implementations) -> None:
        self._schema, self._describe, self._implementations = implementations.schema, describe, implementations
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def run(self, *args: Any) -> Any:
        key = signature(args)
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = Plan(self._schema.device(args), self._describe(*args))
        return plan.run(self._implementations, args)

    def into(self, buffers: Sequence[Tensor], *args: Any, **options: Any) -> None:
        """Write the outputs into a caller's tensors, outside autograd. `options` go into the back end's `Call`.

        The call must be plain, and no buffer may share memory with another tensor of it.
        """
        device, specs = self._schema.device(args), self._describe(*args)
        specs = [specs] if isinstance(specs, TensorSpec) else specs
        for name, buffer, spec in zip(self._schema.output_names, buffers, specs, strict=True):
            check_buffer(self._schema.name, name, buffer, spec.shape, spec.dtype, device)
        with torch.no_grad():
            outputs = [dense(buffer) for buffer in buffers]
            if any(buffer.numel() for buffer in outputs):
                self._implementations.on(device)(*outputs, *args, **options)
            else:
                self._implementations.check_values(args)
            for buffer, written in zip(buffers, outputs, strict=True):
                if written is not buffer:
                    buffer.copy_(written)
        torch.autograd.graph.increment_version(buffers)
