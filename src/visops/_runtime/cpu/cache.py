"""Compiled kernels on disk, one file each. Numba's own cache misses edits to callees and is not safe under races."""

import contextlib
import hashlib
import os
import stat
import uuid
from collections.abc import Callable
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """``VISOPS_CACHE_DIR``, or ``visops`` in the user's cache folder. One that is open to all gets a private part."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    chosen = Path(os.environ.get("VISOPS_CACHE_DIR") or os.path.join(user_cache, "visops"))
    with contextlib.suppress(OSError):
        if _is_open_to_all(chosen):
            return chosen / f"visops-{os.getuid()}"
    return chosen


def safe_folder() -> Path:
    """The `folder`, made for its owner alone if it is new. Raises ``OSError`` if any user could have put code in it."""
    path = Path(os.path.realpath(folder()))
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _is_open_to_all(path):
        raise PermissionError(0, "all users can write to it")
    for part in (path, *path.parents):
        if _is_open_to_all(part.parent) and part.stat().st_uid not in (0, os.getuid()):
            raise PermissionError(0, f"another user made {part}, in a folder that all users can write to")
    return path


def fetch(name: str, key: str, build: Callable[[], bytes]) -> bytes:
    """The entry for a key, built if it is missing or damaged. A folder that cannot be used only costs time."""
    try:
        path = safe_folder() / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"
    except OSError:
        return build()
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if not _is_open_to_all(path) and entry[:_DIGEST_BYTES] == _digest(key, entry[_DIGEST_BYTES:]):
            return entry[_DIGEST_BYTES:]
    code = build()
    with contextlib.suppress(OSError):
        _save(path, _digest(key, code) + code)
    return code


def _save(path: Path, entry: bytes) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        # Whoever may read the folder may read the entry, and only its owner may write it.
        draft.touch(mode=path.parent.stat().st_mode & 0o644, exist_ok=False)
        draft.write_bytes(entry)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_open_to_all(path: Path) -> bool:
    # On Windows every file has this bit, and access lists decide.
    return os.name == "posix" and bool(path.stat().st_mode & stat.S_IWOTH)


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
