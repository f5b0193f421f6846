"""A forked child has one thread, and inherits the locks and thread pools of all. This keeps it from waiting on them."""

import contextlib
import ctypes
import os
import sys
import threading
from pathlib import Path
from typing import Any

import torch

from .torch_internals import LIBRARY_PATH

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among a Linux process's flags
_SOFT_PAUSE = 1

# Held while a first call imports or compiles anything.
first_call = threading.RLock()
_locks: list[Any] = [first_call]
_held: list[Any] = []


def wait_for(lock: Any) -> None:
    """Have forks wait for a re-entrant lock, which is never held by a thread that goes on to take an earlier one."""
    _locks.append(lock)


def _was_forked() -> bool:
    with contextlib.suppress(OSError, ValueError, IndexError):
        return bool(int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
    return False


# Nothing stopped OpenMP's threads before a fork that came before this import, so it may be waiting for dead ones.
MAY_HAVE_DEAD_THREADS = _was_forked()


def _before_fork() -> None:
    for lock in _locks:
        lock.acquire()
        _held.append(lock)
    if _stop_openmp_threads and not MAY_HAVE_DEAD_THREADS:
        # Parent and child each start new ones when they next need them.
        _stop_openmp_threads(_SOFT_PAUSE)


def _after_fork() -> None:
    locks = _held[::-1]
    _held.clear()
    for lock in locks:
        lock.release()


def _in_child() -> None:
    _after_fork()
    if not _stop_openmp_threads and torch.backends.openmp.is_available():
        torch.set_num_threads(1)


if sys.platform != "win32":
    _stop_openmp_threads = getattr(ctypes.CDLL(LIBRARY_PATH), "omp_pause_resource_all", None)
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
