"""PyTorch's own threads. A second pool would fight them for the cores.

A pool is a function of ``(threads, entry, context)``, which calls ``entry(thread, unused, context)`` for each thread.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from llvmlite import binding as llvm

from .. import forking
from ..torch_internals import LIBRARY_PATH, OPENMP_PATH
from . import target

Pool = Callable[[int, int, int], object]

# What each of OpenMP's threads runs. Its job is a pool's three arguments, and the function that gives its number.
_MEMBER = """
    %job = type { i64, void (i64, i64, i64)*, i64, i32 ()* }

    define void @member(%job* %address) {
      %job = load %job, %job* %address
      %threads = extractvalue %job %job, 0
      %entry = extractvalue %job %job, 1
      %context = extractvalue %job %job, 2
      %ask = extractvalue %job %job, 3
      %number = call i32 %ask()
      %thread = sext i32 %number to i64
      %wanted = icmp slt i64 %thread, %threads
      br i1 %wanted, label %work, label %done
    work:
      call void %entry(i64 %thread, i64 0, i64 %context)
      br label %done
    done:
      ret void
    }

    define void @intel_member(i64 %global_number, i64 %bound_number, %job* %address) {
      call void @member(%job* %address)
      ret void
    }
"""
_Job = ctypes.c_int64 * 4
# Where a parallel region is in the source, for Intel's OpenMP.
_NOWHERE = (ctypes.c_int64 * 3)()


def _function(library: str, name: str, *argtypes: type) -> Callable[..., object]:
    function = getattr(ctypes.CDLL(library), name)
    function.argtypes, function.restype = argtypes, None
    return function


def _stable_interface() -> Pool:
    """From PyTorch 2.10 on."""
    parallel_for = _function(LIBRARY_PATH, "torch_parallel_for", *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 2)
    return lambda threads, entry, context: parallel_for(0, threads, 1, entry, context)


def _gnu_openmp() -> Pool:
    """LLVM's and Intel's libraries have GNU's interface too, except on Windows."""
    parallel = _function(OPENMP_PATH, "GOMP_parallel", *[ctypes.c_void_p] * 2, *[ctypes.c_uint] * 2)
    member, number = _member("member")
    # The whole team is asked for, as PyTorch does: GNU's library ends the threads that a smaller one leaves out.
    return lambda *job: parallel(member, _Job(*job, number), 0, 0)


def _intel_openmp() -> Pool:
    fork = _function(OPENMP_PATH, "__kmpc_fork_call", ctypes.c_void_p, ctypes.c_int32, ctypes.c_void_p)
    member, number = _member("intel_member")
    return lambda *job: fork(_NOWHERE, 1, member, _Job(*job, number))


def _member(name: str) -> tuple[int, int]:
    """The addresses of a function of `_MEMBER`, and of the one that numbers OpenMP's threads."""
    number = ctypes.cast(ctypes.CDLL(OPENMP_PATH).omp_get_thread_num, ctypes.c_void_p).value
    assert number
    return target.load(target.machine().emit_object(llvm.parse_assembly(_MEMBER)), name), number


def _find_pool() -> tuple[str, Pool] | tuple[None, None]:
    pools = {"torch_parallel_for": _stable_interface, "GOMP_parallel": _gnu_openmp, "__kmpc_fork_call": _intel_openmp}
    for name, connect in pools.items():
        try:
            pool = connect()
        except (AttributeError, OSError):
            continue
        return name, functools.partial(_from_a_new_thread, pool) if forking.MAY_HAVE_DEAD_THREADS else pool
    return None, None


@functools.cache
def _new_thread(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "visops")


def _from_a_new_thread(pool: Pool, threads: int, entry: int, context: int) -> None:
    """OpenMP keeps a pool for each calling thread, so one that was made after the fork has no dead workers."""
    run = _new_thread(os.getpid()).submit(pool, threads, entry, context)
    try:
        run.result()
    finally:
        # An interrupt must not free the tensors under the kernel.
        run.result()


# Both are None if no pool is found. Kernels then run on the calling thread.
POOL_NAME, pool = _find_pool()
