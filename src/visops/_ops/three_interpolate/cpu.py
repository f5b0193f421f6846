from ..._engines.gathering.cpu import gather, spread
from ..._runtime.cpu.language import (
    Lanes,
    Task,
    View,
    at,
    copy_matrix,
    fma,
    kernel,
    lanes_for,
    load,
    minimum,
    scratch,
    splat,
    total,
)
from ..._runtime.dispatch.schema import Call
from .op import check_points

_RUN = 32


def three_interpolate(call: Call) -> None:
    check_points("", call)
    gather(call.output, call.features, call.indices, call.weight)


def three_interpolate_backward(call: Call) -> None:
    check_points("", call)
    spread(call.output, call.grad_output, call.indices, call.weight)


def three_interpolate_backward_weight(call: Call) -> None:
    check_points("", call)
    (batch, count, _), by_point = call.indices.shape, call.features.transpose(1, 2).contiguous()
    _match(batch * -(-count // _RUN), call.output, call.grad_output, by_point, call.indices, lanes_for(by_point.dtype))


@kernel
def _match(task: Task, output: View, grads: View, features: View, indices: View[int], lanes: Lanes) -> None:
    _, channels, count = grads.shape
    runs, by_point = (count + _RUN - 1) // _RUN, scratch(task, lanes.dtype, _RUN * channels)
    for item in task:
        cloud, first = item // runs, item % runs * _RUN
        run = minimum(_RUN, count - first)
        copy_matrix(by_point, (1, channels), at(grads, cloud, 0, first), grads.strides[1:], channels, run)
        for i in range(run):
            for term in range(3):
                source, sums = at(features, cloud, indices[cloud, first + i, term]), splat(lanes, 0)
                for c in range(0, channels, lanes.count):
                    sums = fma(
                        load(by_point + i * channels + c, lanes, channels - c),
                        load(source + c, lanes, channels - c),
                        sums,
                    )
                output[cloud, first + i, term] = total(sums)
