"""``visops check``. It compares the families' examples on a device with the reference on the CPU."""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._runtime.dispatch import backends
from .._runtime.dispatch.operator import OPERATORS
from . import examples, progress

# As shares of a tensor's largest value: a few roundings in half precision, and a long sum's otherwise.
TOLERANCES = {"float32": 1e-4, "float64": 1e-9, "float16": 4e-3, "bfloat16": 3e-2}
# Whole vectors of channels and a part of one, on a map that threads share.
_SHAPE = (2, 36, 20, 28)
# A call is planned, then recorded, then repeated from the recording.
_RUNS = 3
_CPU = torch.device("cpu")
_ROW = "{:<33}{:<10}{:<12}{:<10}{:<10}{}"


def run(families: Sequence[str], dtypes: Sequence[str], device_name: str | None) -> None:
    families, device = examples.chosen("check", families), _device(device_name)
    try:
        backend = backends.select(device.type)
    except (RuntimeError, ValueError) as error:
        raise SystemExit(f"visops check: {error}") from None
    print(f"On {device}, against the reference on the CPU. An error is a share of the largest value.")
    print(_ROW.format("operator", "dtype", "back end", "forward", "backward", "result"), flush=True)
    steps, passes = list(itertools.product(families, dtypes)), []
    for done, (family, dtype) in enumerate(steps):
        by_name: dict[str, list[partial[Any]]] = {}
        for call in examples.calls(family, dtype, _SHAPE):
            by_name.setdefault(getattr(call.func, "__name__", type(call.func).__name__), []).append(call)
        for name, calls in by_name.items():
            if sys.stderr.isatty():  # In a log, the rows show the progress.
                progress.show(done / len(steps), f"{name} {dtype}")
            cells = _compare(calls, device, backend, TOLERANCES[dtype])
            passes.append(cells[-1] == "ok")
            progress.clear()
            print(_ROW.format(name, dtype, *cells), flush=True)
    print(f"{sum(passes)} of {len(passes)} agree.")
    if not all(passes):
        raise SystemExit(1)


def _device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # Each kind of device has its own way to be absent.
        raise SystemExit(f"visops check: the device {name!r} cannot be used ({_first_line(error)})") from None
    return torch.device(name)


def _compare(calls: list[partial[Any]], device: torch.device, backend: str, tolerance: float) -> list[str]:
    """A row's back end, its two errors and its result."""
    errors: tuple[list[float], list[float]] = [], []
    reached = _Reached()
    try:
        for call in calls:
            with backends.backend("reference"), reached:
                wanted = examples.run(call, _CPU)
            for _ in range(_RUNS):
                for found, got, want in zip(errors, _run_on(call, device, backend), wanted, strict=True):
                    found += map(_error, got, want) if len(got) == len(want) else [math.inf]
    except Exception as error:
        return [backend, "-", "-", f"FAILED: {type(error).__name__}: {_first_line(error)}"]
    operators = [op for op in OPERATORS.values() if op.overload in reached.functions]
    ran = sorted({op.implementations.runs_on(device) for op in operators}) or ["pytorch"]
    verdict = "ok" if max(errors[0] + errors[1]) <= tolerance else f"MISMATCH: above {tolerance:g}"
    return ["+".join(ran), *(f"{max(found):.1e}" if found else "-" for found in errors), verdict]


def _run_on(call: partial[Any], device: torch.device, backend: str) -> tuple[list[Tensor], list[Tensor]]:
    if backend == "reference":
        return examples.run(call, device)
    # A back end that is named raises where it would otherwise fall back.
    with backends.backend(backend):
        return examples.run(call, device)


def _error(got: Tensor, want: Tensor) -> float:
    got = got.cpu()
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return math.inf
    if torch.equal(got, want):
        return 0
    share = float((got.double() - want.double()).abs().max() / want.double().abs().max())
    return share if want.is_floating_point() and not math.isnan(share) else math.inf


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


class _Reached(TorchFunctionMode):
    """Notes the functions that run, among them the registered operators."""

    def __init__(self) -> None:
        super().__init__()
        self.functions: set[Any] = set()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.functions.add(func)
        return func(*args, **kwargs or {})
