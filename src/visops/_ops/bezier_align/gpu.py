"""BezierAlign in Triton: RoIAlign's kernels, with each bin placed by the curves."""

import triton
import triton.language as tl

from ..._engines.roi.gpu import align, separable, tiles
from ..._engines.roi.gpu.align import Samples
from ..._engines.roi.gpu.separable import Weighting
from ..._engines.roi.gpu.tiles import Bins, Boxes, Map
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from .op import LEAST_SIZE

_LEAST_SIZE = tl.constexpr(LEAST_SIZE)


def bezier_align(call: Call) -> None:
    separable.pool(call.output, [call.input], [call.spatial_scale], call.rois, _weighting(call))


def bezier_align_backward(call: Call) -> None:
    arguments = call.grad_output, call.rois, _weighting(call)
    separable.spread([call.output], [call.spatial_scale], *arguments, accumulate=call.accumulate)


def _weighting(call: Call) -> Weighting:
    return Weighting(_place, align.weight, (gpu.strided(call.rois), align.settings(call.sampling_ratio, call.aligned)))


@triton.jit
def _place(curves: tl.tuple, bins: Bins, boxes: Boxes, level: Map, TILING: tl.constexpr) -> tl.tuple:
    t = gpu.divide(bins.column.to(boxes.x1.dtype), TILING.columns)
    v = gpu.divide(bins.row.to(boxes.x1.dtype), TILING.rows)
    has_y, ys = _samples(curves, bins, 1, t, v, level.scale, TILING.rows)
    has_x, xs = _samples(curves, bins, 0, t, v, level.scale, TILING.columns)
    return boxes.valid & has_y & has_x, align.band_of(ys, level.height), align.band_of(xs, level.width)


@triton.jit
def _samples(
    curves: tl.tuple, bins: Bins, DOWN: tl.constexpr, t: tl.tensor, v: tl.tensor, scale: tl.tensor, BINS: tl.constexpr
) -> tuple[tl.tensor, Samples]:
    """Whether the eight points are finite along one axis, and each bin's samples there."""
    rois, by_box, by_field = gpu.unpack(curves[0])
    _, aligned = gpu.unpack_integers(curves[1])
    finite = bins.exists
    p: tl.tuple = ()
    for number in tl.static_range(8):
        point = gpu.load(rois + bins.box * by_box + (1 + 2 * number + DOWN) * by_field, bins.exists).to(t.dtype)
        finite &= tiles.is_finite(point)
        p += (tiles.scaled(tl.where(tiles.is_finite(point), point, 0.0), scale),)
    top, bottom = _on_curve(p[0], p[1], p[2], p[3], t), _on_curve(p[7], p[6], p[5], p[4], t)
    centre = top + v * (bottom - top) - tl.where(aligned != 0, 0.5, 0.0)
    extent = tl.maximum(tl.maximum(tl.abs(p[0] - p[3]), tl.abs(p[7] - p[4])), tl.where(aligned != 0, 0.0, 1.0))
    size = tl.maximum(gpu.divide(extent, BINS), _LEAST_SIZE)
    return finite, align.bin_samples(centre - size * 0.5, size, curves[1])


@triton.jit
def _on_curve(a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor, t: tl.tensor) -> tl.tensor:
    a, b, c = a + t * (b - a), b + t * (c - b), c + t * (d - c)
    a, b = a + t * (b - a), b + t * (c - b)
    return a + t * (b - a)
