from types import ModuleType

from ...._ops.sigmoid_focal_loss import api, op
from ...._ops.softmax_focal_loss import softmax_focal_loss
from .._rerouting import reroute


def _function(module: ModuleType) -> None:
    """In half precision, the mean's sum overflows and its gradient underflows."""
    reroute(module.SigmoidFocalLossFunction, op.sigmoid_focal_loss, api.operands, input=0, weight=4)


def _softmax_function(module: ModuleType) -> None:
    """With ``"none"``, the incoming gradient scales columns instead of rows. The loss saturates at 87."""
    vars(module).update(softmax_focal_loss=softmax_focal_loss)


REPAIRS = {"SigmoidFocalLossFunction": _function, "softmax_focal_loss": _softmax_function}
