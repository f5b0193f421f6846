from torch import Tensor

from ..._engines.neighbours.clouds import spans_for
from ..._runtime.dispatch.schema import Call
from .reference import in_spans


def stack_ball_query(call: Call) -> Tensor:
    starts, ends = spans_for(call.center_xyz.shape[0], call.center_xyz_batch_cnt, call.xyz.shape[0], call.xyz_batch_cnt)
    return in_spans(call, call.center_xyz, starts[:, None], ends[:, None])
