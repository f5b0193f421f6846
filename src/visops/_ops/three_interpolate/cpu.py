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
    splat,
    total,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from .op import check_points

_RUN = 128


def three_interpolate(call: Call) -> None:
    check_points(call)
    gather(call.output, call.features, call.indices, call.weight)


def three_interpolate_backward(call: Call) -> None:
    check_points(call)
    spread(call.output, call.grad_output, call.indices, call.weight)


def three_interpolate_backward_weight(call: Call) -> None:
    check_points(call)
    (batch, count, _), lanes = call.indices.shape, lanes_for(call.features.dtype)
    _match(batch * -(-count // _RUN), call.output, call.grad_output, call.features, call.indices, lanes)


@kernel
def _match(task: Task, output: View, grads: View, features: View, indices: View[int], lanes: Lanes) -> None:
    """Dot products along the channels, of which both sides are first transposed and filled up to whole vectors."""
    (_, channels, count), sources = grads.shape, features.shape[2]
    # An odd number of vectors keeps the rows from evicting each other.
    runs, width, held = (count + _RUN - 1) // _RUN, (channels + lanes.count - 1) & -lanes.count | lanes.count, -1
    table, by_point = zeros(task, lanes.dtype, sources * width), zeros(task, lanes.dtype, _RUN * width)
    for item in task:
        cloud, first = item // runs, item % runs * _RUN
        if cloud != held:
            copy_matrix(table, (1, width), at(features, cloud), features.strides[1:], channels, sources)
            held = cloud
        run = minimum(_RUN, count - first)
        copy_matrix(by_point, (1, width), at(grads, cloud, 0, first), grads.strides[1:], channels, run)
        for i in range(run):
            a, b, c = indices[cloud, first + i, 0], indices[cloud, first + i, 1], indices[cloud, first + i, 2]
            sum_a = sum_b = sum_c = splat(lanes, 0)
            for channel in range(0, width, lanes.count):
                grad, column = load(by_point + i * width + channel, lanes), table + channel
                sum_a = fma(grad, load(column + a * width, lanes), sum_a)
                sum_b = fma(grad, load(column + b * width, lanes), sum_b)
                sum_c = fma(grad, load(column + c * width, lanes), sum_c)
            to = at(output, cloud, first + i)
            to[0], to[1], to[2] = total(sum_a), total(sum_b), total(sum_c)
