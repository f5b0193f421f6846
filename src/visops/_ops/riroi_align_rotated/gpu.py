"""RiRoIAlign in Triton: rotated RoIAlign, and a pass that shifts the channels of each box."""

import triton.language as tl
from torch import Tensor

from ..._engines.roi.gpu import rotated
from ..._engines.roi.gpu.tiles import is_finite
from ..._engines.roi.rotated import FULL_TURN, LARGEST_ANGLE, TURN_HIGH, TURN_LOW
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec, dense, geometry_dtype

_PER_TURN, _TURN_HIGH, _TURN_LOW, _LARGEST_ANGLE = map(
    tl.constexpr, (1 / FULL_TURN, TURN_HIGH, TURN_LOW, LARGEST_ANGLE)
)
_ELEMENTS = 512 * gpu.TILE_GROWTH


def riroi_align_rotated(call: Call) -> None:
    pooled = _like(call.output)
    rotated.pool(call, pooled)
    _turn(call, call.output, pooled, 1)


def riroi_align_rotated_backward(call: Call) -> None:
    grads = gpu.step(dense, call.grad_output)
    turned = _like(grads)
    _turn(call, turned, grads, -1)
    rotated.spread(call, turned)


def _like(pooled: Tensor) -> Tensor:
    return gpu.workspace(TensorSpec(pooled.shape, pooled.dtype, not pooled.is_contiguous()), pooled.device)


def _turn(call: Call, to: Tensor, source: Tensor, way: int) -> None:
    # In either layout a box is one run, in which a channel is so many elements from the next.
    size = to.shape[1:].numel()
    unit = to.shape[2:].numel() if to.is_contiguous() else 1
    real = geometry_dtype(to, call.rois)
    arguments = to, source, gpu.strided(call.rois), call.orientations, size, unit, way, gpu.sum_type(real), _ELEMENTS
    gpu.launch(_shift_channels, (len(to) * gpu.blocks(size, _ELEMENTS),), to.device, *arguments, enable_fp_fusion=False)


@gpu.kernel
def _shift_channels(
    output: tl.tensor,
    source: tl.tensor,
    rois: tl.tuple,
    ORIENTATIONS: tl.constexpr,
    SIZE: tl.constexpr,
    UNIT: tl.constexpr,
    WAY: tl.constexpr,
    REAL: tl.constexpr,
    ELEMENTS: tl.constexpr,
) -> None:
    PARTS: tl.constexpr = (SIZE + ELEMENTS - 1) // ELEMENTS
    box = tl.program_id(0).to(tl.int64) // PARTS
    i = tl.program_id(0).to(tl.int64) % PARTS * ELEMENTS + tl.arange(0, ELEMENTS)
    table, by_box, by_field = gpu.unpack(rois)
    angle = tl.load(table + box * by_box + 5 * by_field).to(REAL)
    angle = tl.minimum(
        tl.maximum(tl.where(is_finite(angle), angle, 0.0) * ORIENTATIONS, -_LARGEST_ANGLE), _LARGEST_ANGLE
    )
    nearest = tl.floor(angle * _PER_TURN + 0.5)
    turns = nearest + (angle - nearest * _TURN_HIGH - nearest * _TURN_LOW) * _PER_TURN
    # Triton's remainder takes the dividend's sign, so whole turns keep that positive.
    own, whole = i // UNIT % ORIENTATIONS, tl.floor(turns).to(tl.int64) % ORIENTATIONS
    near, far = [(own + 2 * ORIENTATIONS - WAY * by) % ORIENTATIONS for by in (whole, whole - 1)]
    a, b = [gpu.load(source + box * SIZE + i + (other - own) * UNIT, i < SIZE) for other in (near, far)]
    fraction = (turns - tl.floor(turns)).to(a.dtype)
    gpu.store(output + box * SIZE + i, (1 - fraction) * a + fraction * b, i < SIZE)
