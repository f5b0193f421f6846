"""Operators of ``torchvision.ops``, with its signatures, defaults, bins, output dtypes and contiguous outputs."""

from typing import TYPE_CHECKING, Any

from ..._runtime.publishing import publish as _publish
from ._deform_conv2d import deform_conv2d
from ._nms import batched_nms, nms
from ._roi import RoIAlign, RoIPool, roi_align, roi_pool

if TYPE_CHECKING:
    from ._pyramid import MultiScaleRoIAlign as MultiScaleRoIAlign

__all__ = ["RoIAlign", "RoIPool", "batched_nms", "deform_conv2d", "nms", "roi_align", "roi_pool"]
_publish(globals(), __all__)


def __getattr__(name: str) -> Any:
    # The one name that needs torchvision to be installed.
    if name == "MultiScaleRoIAlign":
        from ._pyramid import MultiScaleRoIAlign

        return MultiScaleRoIAlign
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
