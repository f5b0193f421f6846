"""``mmcv._ext``, the compiled extension behind ``mmcv.ops``, on visops' kernels."""

import importlib.util
import sys

import _visops_hook

__all__ = ["install"]


def install() -> None:
    """Supply ``mmcv._ext`` to a vendored copy of mmcv, such as ControlNet's. Call it before that copy is imported.

    An installed mmcv or mmcv-lite needs no call. A compiled ``mmcv._ext`` is left in place, and with ``VISOPS_MMCV=0``
    this does nothing.
    """
    name = _visops_hook.EXTENSION
    if name in sys.modules or "mmcv" in sys.modules or importlib.util.find_spec("mmcv"):
        return  # Python looks inside that package first, and then asks the hook.
    spec = _visops_hook.importer.find_spec(name)
    if spec is not None:
        # The copies call import_module, which needs no parent for a loaded module. A made-up top-level mmcv would
        # mislead code that tests for the real one.
        extension = importlib.util.module_from_spec(spec)
        _visops_hook.importer.exec_module(extension)
        sys.modules[name] = extension
