"""``mmcv._ext``, the compiled extension behind ``mmcv.ops``, on visops' kernels."""

import importlib.util
import sys

import _visops_hook

from . import _repairing

__all__ = ["install"]


def install(package: str = "mmcv") -> None:
    """Supply ``_ext`` to a vendored copy of mmcv, such as ControlNet's, and repair its wrappers.

    Call it before that copy's ``ops`` is imported. An installed mmcv or mmcv-lite needs no call, unless Python skipped
    the start-up hook. A compiled ``_ext`` is left in place, and with ``VISOPS_MMCV=0`` this does nothing.

    Args:
        package: The name by which the copy is imported, such as ``"annotator.uniformer.mmcv"``. It may be left out
            if it ends in ``mmcv`` and the copy asks for the top-level ``mmcv._ext``, as an unedited one does.
    """
    if not (isinstance(package, str) and all(part.isidentifier() for part in package.split("."))):
        raise ValueError(f"visops.compat.mmcv.install: package must be a dotted module name, got {package!r}")
    spec = _visops_hook.importer.find_spec("mmcv._ext")
    if spec is None:
        return
    if late := _repairing.unrepaired(package):
        raise RuntimeError(f"visops.compat.mmcv.install: call it before {package}.ops is imported, got {late[0]} first")
    _visops_hook.SUPPLIED[f"{package}._ext"] = _visops_hook.SUPPLIED[spec.name]
    _repairing.start(package)
    if spec.name not in sys.modules and "mmcv" not in sys.modules and not importlib.util.find_spec("mmcv"):
        # The copies call import_module, which needs no parent for a loaded module. A made-up top-level mmcv would
        # mislead code that tests for the real one.
        extension = importlib.util.module_from_spec(spec)
        _visops_hook.importer.exec_module(extension)
        sys.modules[spec.name] = extension
