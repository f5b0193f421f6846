"""RiRoIAlign on the CPU: rotated RoIAlign, and a pass that shifts the channels of each box where they lie."""

import math

from torch import Tensor

from ..._engines.roi.cpu.rotated import pool_rotated, pool_rotated_backward
from ..._engines.roi.rotated import FULL_TURN, LARGEST_ANGLE, TURN_HIGH, TURN_LOW
from ..._runtime.cpu.language import (
    Lanes,
    Launch,
    Pointer,
    Task,
    Vector,
    View,
    at,
    copy_run,
    floor,
    inline,
    int32,
    kernel,
    lanes_for,
    load,
    maximum,
    minimum,
    retyped,
    store,
    where,
    workspace,
    zeros,
)
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, dense, geometry_dtype

_NAME = "riroi_align_rotated"
_THREAD_ELEMENTS = 1 << 15


def riroi_align_rotated(call: Call) -> Launch:
    pool_rotated(_NAME, call)
    return _turn(call, call.output, call.output, 1)


def riroi_align_rotated_backward(call: Call) -> Launch:
    grads = dense(call.grad_output)
    turned = workspace(TensorSpec(grads.shape, grads.dtype, not grads.is_contiguous()))
    _turn(call, turned, grads, -1)
    return pool_rotated_backward(_NAME, call, turned)


def _turn(call: Call, to: Tensor, source: Tensor, way: int) -> Launch:
    # In either layout a box is one run, in which a channel is so many elements from the next.
    unit, rois = to.shape[2:].numel() if to.is_contiguous() else 1, call.rois.to(geometry_dtype(to, call.rois))
    operands = to, source, rois, call.orientations, unit, way, lanes_for(to.dtype)
    return _shift_channels(len(to), *operands, threads=1 + to.numel() // _THREAD_ELEMENTS)


@kernel
def _shift_channels(
    task: Task, output: View, source: View, rois: View, orientations: int, unit: int, way: int, lanes: Lanes
) -> None:
    real, (_, channels, height, width) = rois.dtype, output.shape
    size, period = channels * height * width, orientations * unit
    copy = zeros(task, lanes.dtype, size + 2 * period + lanes.count) + period
    orientation = zeros(task, int32, size + lanes.count)
    for i in range(size):
        orientation[i] = i // unit % orientations
    for box in task:
        angle = rois[box, 5] if abs(rois[box, 5]) < math.inf else real(0)
        angle = minimum(maximum(angle * real(orientations), -LARGEST_ANGLE), LARGEST_ANGLE)
        whole = floor(angle * (1 / FULL_TURN) + 0.5)
        turns = whole + (angle - whole * TURN_HIGH - whole * TURN_LOW) * (1 / FULL_TURN)
        fraction = lanes.dtype(turns - floor(turns))
        near = way * int(floor(turns)) % orientations
        far = way * (int(floor(turns)) - 1) % orientations
        copy_run(copy, at(source, box), size)
        for i in range(0, size, lanes.count):
            own = load(orientation + i, retyped(lanes, int32))
            a, b = _shifted(copy + i, own, near, unit, period, lanes), _shifted(copy + i, own, far, unit, period, lanes)
            store(at(output, box) + i, (1 - fraction) * a + fraction * b, size - i)


@inline
def _shifted(values: Pointer, orientation: Vector, by: int, unit: int, period: int, lanes: Lanes) -> Vector:
    return where(orientation < int32(by), load(values + (period - by * unit), lanes), load(values + -by * unit, lanes))
