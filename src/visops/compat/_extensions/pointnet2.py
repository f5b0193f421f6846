"""The package ``pointnet2_ops``, with its module ``pointnet2_utils``."""

import importlib
from types import ModuleType

from .. import pointnet2


def fill(module: ModuleType) -> None:
    if module.__name__ == "pointnet2_ops":
        module.__path__ = []
        importlib.import_module("pointnet2_ops.pointnet2_utils")
    else:
        vars(module).update({name: getattr(pointnet2, name) for name in pointnet2.__all__}, __all__=pointnet2.__all__)
