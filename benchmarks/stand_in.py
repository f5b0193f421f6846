"""A GPU for Triton to compile for, on a machine that has none. Its launches do nothing.

It needs a process in which Triton is not an interpreter.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget

from visops._runtime.dispatch import backends
from visops._runtime.gpu import launching


def target(name: str) -> GPUTarget:
    """Such as ``sm_86`` or ``gfx942``."""
    return GPUTarget("cuda", int(name[3:]), 32) if name.startswith("sm_") else GPUTarget("hip", name, 64)


def activate(name: str) -> None:
    chosen = target(name)
    utils = SimpleNamespace(
        get_device_properties=lambda device: {"max_shared_mem": 1 << 20},
        load_binary=lambda *arguments: (0, 0, 0, 0, 1024),
        unload_module=lambda module: None,
    )
    driver = SimpleNamespace(
        get_current_device=lambda: name,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: chosen,
        launcher_cls=lambda source, metadata: lambda *arguments: None,
        utils=utils,
    )
    triton.runtime.driver.set_active(driver)
    launching._target.cache_clear()


@contextmanager
def in_place_of_the_cpu(name: str) -> Iterator[None]:
    """Calls on CPU tensors take the way of calls on that GPU, and their outputs hold nothing."""
    activate(name)
    with mock.patch.dict(backends._FASTEST, cpu="triton"), mock.patch.object(backends, "default", lambda _: "numba"):
        backends._resolve.cache_clear()
        try:
            yield
        finally:
            backends._resolve.cache_clear()
