from types import ModuleType

from ...._ops.ball_query.api import ball_query
from .._rerouting import without_gradient


def _function(module: ModuleType) -> None:
    """For stacks it drops ``min_radius``. It refuses strided clouds."""
    without_gradient(module.BallQuery, ball_query)


REPAIRS = {"BallQuery": _function}
