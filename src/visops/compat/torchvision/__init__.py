"""``torchvision.ops`` on visops' kernels: through `install`, or by importing this module in its place.

What is defined here has torchvision's signatures, defaults, bins, output dtypes and contiguous outputs. Any other name
is torchvision's own.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from ..._runtime.publishing import publish as _publish
from ._deform_conv2d import DeformConv2d, deform_conv2d
from ._kernels import install, uninstall
from ._nms import batched_nms, nms
from ._roi import RoIAlign, RoIPool, roi_align, roi_pool

if TYPE_CHECKING:
    from ._pyramid import MultiScaleRoIAlign as MultiScaleRoIAlign

__all__ = [
    "DeformConv2d",
    "RoIAlign",
    "RoIPool",
    "batched_nms",
    "deform_conv2d",
    "install",
    "nms",
    "roi_align",
    "roi_pool",
    "uninstall",
]
_publish(globals(), __all__)


def __getattr__(name: str) -> Any:
    """The names that need torchvision to be installed."""
    if name == "MultiScaleRoIAlign":
        from ._pyramid import MultiScaleRoIAlign

        return MultiScaleRoIAlign
    if not name.startswith("_") and importlib.util.find_spec("torchvision"):
        return getattr(importlib.import_module("torchvision.ops"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}, and no torchvision supplies it")
