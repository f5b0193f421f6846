"""The state of the kernel cache, for people to read."""

import tempfile

from .._runtime.cpu.cache import folder, safe_folder


def summary() -> str:
    sizes = [entry.stat().st_size for entry in folder().glob("*.bin")]
    return f"{folder()} ({len(sizes)} kernels, {sum(sizes) / 1e6:.1f} MB)"


def obstacle() -> str | None:
    """Why kernels cannot be saved, or None if they can."""
    try:
        with tempfile.TemporaryFile(dir=safe_folder()):
            return None
    except OSError as error:
        return f"{folder()} cannot be used ({error.strerror}); set VISOPS_CACHE_DIR to a folder that can"
