from types import ModuleType

from ...._ops.sigmoid_focal_loss import api, op
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """In half precision, the mean's sum overflows and its gradient underflows."""
    reroute(module.SigmoidFocalLossFunction, op.sigmoid_focal_loss, api.operands, input=0, weight=4)


REPAIRS = {"SigmoidFocalLossFunction": _function}
