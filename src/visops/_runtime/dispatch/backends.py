"""Which back end runs a call."""

import functools
import importlib
import os
import shutil
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from .. import forking

# Each back end is one module of this name in every family's folder.
MODULES = {"reference": "reference", "numba": "cpu", "triton": "gpu"}
_RUNTIMES = {"numba": "..cpu.kernel", "triton": "..gpu"}
_FASTEST = {"cpu": "numba", "cuda": "triton"}
# Missing a key through os.environ raises and catches twice, which is a twentieth of a small call.
_ENVIRONMENT = getattr(os.environ, "_data", os.environ)
_SETTING = getattr(os.environ, "encodekey", str)("VISOPS_BACKEND")
_OLDEST_GPU = 7, 0

chosen: ContextVar[str | None] = ContextVar("visops_backend", default=None)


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
    return _resolve(chosen.get() or (_SETTING in _ENVIRONMENT and os.environ["VISOPS_BACKEND"]) or None, device_type)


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
    with forking.first_call:
        try:
            module = importlib.import_module(name)
            if name == "numba" and module.config.DISABLE_JIT:
                return "NUMBA_DISABLE_JIT is set, so Numba compiles nothing"
            importlib.import_module(_RUNTIMES[name], __package__)
        except Exception as error:  # A broken installation fails in many ways, such as an OSError from a library.
            return f"{name} cannot be imported ({type(error).__name__}: {error})"
    return _launcher_obstacle() if name == "triton" and not interpreted else None


@functools.cache
def _resolve(requested: str | None, device_type: str) -> str:
    if requested:
        _check_name("VISOPS_BACKEND", requested)
    name = requested or _FASTEST.get(device_type, "reference")
    reason = obstacle(name, device_type)
    if reason is None:
        return name
    if requested:
        raise RuntimeError(f"visops: the {name} back end was asked for, but {reason}")
    warnings.warn(f"visops: using the slow reference back end on {device_type}, because {reason}", stacklevel=2)
    return "reference"


def _check_name(subject: str, name: str) -> None:
    if name not in MODULES:
        raise ValueError(f"{subject} must be one of {', '.join(MODULES)}, got {name!r}")


def _launcher_obstacle() -> str | None:
    compilers = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    if not any(shutil.which(compiler) for compiler in compilers):
        return "Triton builds its launcher with a C compiler, and none was found (install gcc or clang, or set CC)"
    if os.name == "posix" and not os.path.exists(
        os.path.join(sysconfig.get_path("include", "posix_prefix"), "Python.h")
    ):
        return "Triton builds its launcher with Python.h, which was not found (install python3-dev or its like)"
    if torch.cuda.is_available() and (capability := torch.cuda.get_device_capability()) < _OLDEST_GPU:
        return f"Triton needs compute capability {_OLDEST_GPU}, and this GPU has {capability}"
    return None
