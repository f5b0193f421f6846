import gc
import os
from importlib.util import find_spec

import pytest
import torch

import visops
from visops._families import FAMILIES
from visops._runtime import memory
from visops._runtime.dispatch import backends

from .discovery import forget_plans
from .guards import Guards

# Workers and subprocesses inherit this. Idle threads that spin would take the cores from other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("VISOPS_GUARD_SCRATCH", "1")

if not torch.cuda.is_available():
    # Triton reads this when it is imported.
    os.environ.setdefault("TRITON_INTERPRET", "1")

# cuDNN's default, in the dense convolutions that tests compare with, keeps ten bits of each float32 operand.
torch.backends.cudnn.allow_tf32 = False

# These import Triton kernels as they are collected.
collect_ignore_glob = ["gpu/test_*.py"] if backends.obstacle("triton", "cuda") else []

# The contract suite needs only pytest, so that it runs on a borrowed GPU machine.
if find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "quick",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=25,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the whole matrix of dtypes, layouts and exporters")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if _has_its_backend(item)]
    for item in items:
        if any(_backend_of(item) in marker.args for marker in item.iter_markers("full_on")):
            item.add_marker("full")
    if not config.getoption("full"):
        slow = {item for item in items if item.get_closest_marker("full") or item.get_closest_marker("slow")}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _backend_of(item):
    return _parameters(item).get("backend") or _parameters(item).get("kernels")


def _has_its_backend(item):
    """On a back end that its family lacks, a test would only run the reference again."""
    names = [getattr(value, "family", None) for value in _parameters(item).values()]
    names.append(item.path.stem.removeprefix("test_"))
    return all(FAMILIES[name].has(_backend_of(item) or "reference") for name in names if name in FAMILIES)


def pytest_collection_finish():
    """Tracing and interpreting make millions of objects, and each collection would walk all the imported ones."""
    gc.freeze()
    gc.set_threshold(50_000)


def _device_of(backend):
    return "cuda" if backend == "triton" and os.environ.get("TRITON_INTERPRET") != "1" else "cpu"


def _run_on(name):
    if reason := backends.obstacle(name, _device_of(name)):
        pytest.skip(reason)
    if name == "triton" and _device_of(name) == "cpu":
        from .gpu.interpreter import speed_up

        speed_up()
    if name == "triton":
        forget_plans()
    with visops.backend(name):
        yield name


@pytest.fixture(params=["reference", "numba", "triton"])
def backend(request, guards):
    """Runs the test on each back end."""
    yield from _run_on(request.param)


@pytest.fixture(params=["numba", "triton"])
def kernels(request, guards):
    """Runs the test on each back end that the reference checks."""
    yield from _run_on(request.param)


@pytest.fixture
def device(request):
    """Where the tensors for the `backend` or `kernels` fixture belong."""
    return _device_of(request.getfixturevalue("kernels" if "kernels" in request.fixturenames else "backend"))


@pytest.fixture
def guards(monkeypatch):
    """Poisons every output and workspace, and fails the test if anything was written around one."""
    guards = Guards()
    monkeypatch.setattr(memory, "allocate", guards.allocate)
    yield guards
    guards.verify()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
