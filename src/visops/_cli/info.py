"""``visops info``: what a bug report needs."""

import importlib.util
import os
import platform
import textwrap
from collections.abc import Collection, Mapping

import torch

from .. import __version__
from .._families import FAMILIES
from .._runtime.dispatch import backends
from .._runtime.torch_internals import MISSING
from ..compat.mmcv import _extension, _repairing
from . import cache


def run() -> None:
    rows = {
        "visops": __version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "torch": torch.__version__,
        **({"  lacks": f"{', '.join(MISSING)}, so calls take longer"} if MISSING else {}),
        "numba": _version("numba"),
        "triton": _version("triton"),
        "processor": _processor(),
        "threads": _threads(),
        "kernel cache": cache.obstacle() or cache.summary(),
        "reference back end": "ready, on any device",
        "numba back end": _state("numba", "cpu", "the CPU"),
        "triton back end": _triton_state(),
        "VISOPS_BACKEND": os.environ.get("VISOPS_BACKEND") or "not set, so the device decides",
        **_family_rows(),
        **_mmcv_rows(),
    }
    for name, value in rows.items():
        print(f"{name:<20}{textwrap.indent(value, ' ' * 20).lstrip()}")


def _version(module: str) -> str:
    # Triton's distribution goes by several names.
    return importlib.import_module(module).__version__ if _imports(module) else "not available"


def _imports(module: str) -> bool:
    try:
        importlib.import_module(module)
    except Exception:  # The back end's row gives the cause.
        return False
    return True


def _processor() -> str:
    if not _imports("numba"):
        return "unknown without Numba"
    from .._runtime.cpu import target

    return f"{target.CPU_NAME}, {8 * target.REGISTER_BYTES}-bit vectors"


def _threads() -> str:
    count = torch.get_num_threads()
    if backends.obstacle("numba", "cpu"):
        return str(count)
    from .._runtime.cpu.threads import POOL_NAME

    if POOL_NAME is None:
        return f"{count}, but kernels run on one: no thread pool was found in this build of PyTorch"
    return f"{count}, which kernels reach through {POOL_NAME}"


def _state(backend: str, device_type: str, place: str) -> str:
    reason = backends.obstacle(backend, device_type)
    return f"unavailable: {reason}" if reason else f"ready, on {place}"


def _triton_state() -> str:
    if os.environ.get("TRITON_INTERPRET") == "1":
        return _state("triton", "cpu", "Triton's interpreter")
    if not torch.cuda.is_available():
        return "unavailable: PyTorch finds no GPU"
    return _state("triton", "cuda", torch.cuda.get_device_name())


def _family_rows() -> dict[str, str]:
    titles = {(True, True): "CPU and GPU", (True, False): "CPU only", (False, True): "GPU only", (False, False): "none"}
    lists: dict[str, list[str]] = {title: [] for title in titles.values()}
    for family in FAMILIES.values():
        lists[titles[family.has("numba"), family.has("triton")]].append(family.name)
    return {"families' kernels": "without one, a family runs as PyTorch code"} | _sublists(lists)


def _mmcv_rows() -> dict[str, str]:
    state = _mmcv_state()
    repaired = [name for names in _repairing.repaired.values() for name in names]
    lists: dict[str, Collection[str]] = {
        "implemented": _extension.implemented(),
        "missing": _extension.missing,
        "repaired": repaired,
    }
    return {"mmcv._ext": state} | _sublists(lists)


def _mmcv_state() -> str:
    try:
        spec = importlib.util.find_spec("mmcv._ext")
    except Exception as error:  # An mmcv for another PyTorch fails in many ways.
        return f"unused: mmcv cannot be imported ({error})"
    if spec is None:
        return "not supplied" + ": VISOPS_MMCV is 0" * (os.environ.get("VISOPS_MMCV") == "0")
    if spec.origin != "visops":
        return f"mmcv's own, {spec.origin}"
    try:
        # This asks for every name that the release needs, and makes the repairs.
        importlib.import_module("mmcv.ops")
    except Exception as error:
        return f"supplied by visops, but mmcv.ops cannot be imported ({error})"
    return "supplied by visops"


def _sublists(lists: Mapping[str, Collection[str]]) -> dict[str, str]:
    return {
        f"  {title} ({len(names)})": textwrap.fill(" ".join(sorted(names)), width=100)
        for title, names in lists.items()
        if names
    }
