"""Compiled kernels on disk, one file each. Numba's own cache misses edits to callees and is not safe under races."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """``VISOPS_CACHE_DIR``, or ``visops`` in the user's cache folder."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("VISOPS_CACHE_DIR") or os.path.join(user_cache, "visops"))


def fetch(name: str, key: str, build: Callable[[], bytes]) -> bytes:
    """The entry for a key, built if it is missing or damaged. A folder that cannot be written only costs time."""
    path = folder() / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _digest(key, entry[_DIGEST_BYTES:]):
            return entry[_DIGEST_BYTES:]
    code = build()
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    with contextlib.suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_digest(key, code) + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return code


def source_digest(modules: Iterable[str]) -> str:
    """A digest of these modules and of all in their package that they import, however indirectly."""
    digests: dict[str, str] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        if name not in digests:
            digests[name], imported = _read_module(name)
            pending += imported
    return str(sorted(digests.items()))


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


@functools.cache
def _read_module(name: str) -> tuple[str, list[str]]:
    module = sys.modules[name]
    source = module.__loader__.get_data(module.__file__)  # type: ignore[union-attr]
    imported = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            imported += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    return hashlib.sha256(source).hexdigest(), [name for name in imported if name in sys.modules]
