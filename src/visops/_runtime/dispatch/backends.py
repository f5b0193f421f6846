"""Which back end runs a call."""

import functools
import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from .. import forking
from ..torch_internals import is_at_least

# Each back end is one module of this name in every family's folder.
MODULES = {"reference": "reference", "numba": "cpu", "triton": "gpu"}
_RUNTIMES = {"numba": "..cpu.kernel", "triton": "..gpu"}
_FASTEST = {"cpu": "numba", "cuda": "triton"}
# It comes with Triton 3.6. Earlier ones cannot compile the kernels' tuples.
_FIRST_WITH_TRITON = "2.10"
# Missing a key through os.environ raises and catches twice, which is a twentieth of a small call.
_ENVIRONMENT = getattr(os.environ, "_data", os.environ)
_SETTING = getattr(os.environ, "encodekey", str)("VISOPS_BACKEND")
_reasons_given: set[str] = set()

chosen: ContextVar[str | None] = ContextVar("visops_backend", default=None)


class KernelFailure(RuntimeError):
    """Triton could not compile or launch a kernel."""


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Run the operators called in this block, and their backward passes, on one back end.

    Without it, ``VISOPS_BACKEND`` decides, and without that the device does: Numba on the CPU, Triton on CUDA and
    ROCm, the reference elsewhere. A back end that is named and cannot run raises ``RuntimeError`` with the reason.

    Args:
        name: ``"reference"``, ``"numba"`` or ``"triton"``.
    """
    _check_name("visops.backend: the name", name)
    token = chosen.set(name)
    try:
        yield
    finally:
        chosen.reset(token)


def select(device_type: str) -> str:
    """The back end for a call on tensors of this device type."""
    return _resolve(requested(), device_type)


def requested() -> str | None:
    """The back end that the user named, if any."""
    return chosen.get() or (_SETTING in _ENVIRONMENT and os.environ["VISOPS_BACKEND"]) or None


def default(device_type: str) -> str:
    """The fastest back end that can run on this device type."""
    return _resolve(None, device_type)


def obstacle(name: str, device_type: str) -> str | None:
    """Why a back end cannot run on this device type, or None if it can."""
    if name == "reference":
        return None
    interpreted = name == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if _FASTEST.get(device_type) != name and not interpreted:
        return f"it does not run on {device_type} tensors"
    if name == "triton" and not is_at_least(_FIRST_WITH_TRITON):
        return f"the Triton kernels need PyTorch {_FIRST_WITH_TRITON} or later, got {torch.__version__}"
    with forking.first_call:
        try:
            module = importlib.import_module(name)
            if name == "numba" and module.config.DISABLE_JIT:
                return "NUMBA_DISABLE_JIT is set, so Numba compiles nothing"
            importlib.import_module(_RUNTIMES[name], __package__)
        except Exception as error:  # A broken installation fails in many ways, such as an OSError from a library.
            return f"{name} cannot be imported ({type(error).__name__}: {error})"
    return None


def give_up(op: str, failure: KernelFailure) -> None:
    """Raise if the user named Triton. Otherwise warn, once for each reason, which often holds for many operators."""
    if requested():
        raise RuntimeError(f"visops: the triton back end was asked for, but {op} failed with {failure}") from failure
    if str(failure) not in _reasons_given:
        _reasons_given.add(str(failure))
        warnings.warn(f"visops: {op} runs without Triton, slowly, as will all that fail with {failure}", stacklevel=2)


@functools.cache
def _resolve(named: str | None, device_type: str) -> str:
    if named:
        _check_name("VISOPS_BACKEND", named)
    name = named or _FASTEST.get(device_type, "reference")
    reason = obstacle(name, device_type)
    if reason is None:
        return name
    if named:
        raise RuntimeError(f"visops: the {name} back end was asked for, but {reason}")
    warnings.warn(f"visops: using the slow reference back end on {device_type}, because {reason}", stacklevel=2)
    return "reference"


def _check_name(subject: str, name: str) -> None:
    if name not in MODULES:
        raise ValueError(f"{subject} must be one of {', '.join(MODULES)}, got {name!r}")
