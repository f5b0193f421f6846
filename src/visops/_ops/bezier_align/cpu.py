"""BezierAlign on the CPU: RoIAlign's lists of taps, made for each bin where the curves put it."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ..._engines.roi.cpu import align
from ..._engines.roi.cpu.backward import pool_backward
from ..._engines.roi.cpu.boxes import Level, Scene, scaled, scene_of
from ..._engines.roi.cpu.forward import pool
from ..._engines.roi.cpu.taps import CROSSED, Axis, Sampling
from ..._runtime.cpu.language import Launch, Pair, Scalar, View, as_view, inline, maximum, noinline, subview
from ..._runtime.dispatch.schema import Call
from .op import LEAST_SIZE

# The columns of the bottom curve's right end.
_ANCHOR = 9, 10
_Curve = tuple[Scalar, Scalar, Scalar, Scalar]


class _Settings(NamedTuple):
    bins: Pair
    samples: align.Settings


def bezier_align(call: Call) -> Launch:
    return pool("bezier_align", call.output, _scene(call, call.input), _sampling(call, call.output_size))


def bezier_align_backward(call: Call) -> Launch:
    sampling = _sampling(call, call.grad_output.shape[2:])
    return pool_backward("bezier_align", call.grad_output, _scene(call, call.output), sampling, call.accumulate)


def _scene(call: Call, feature_map: Tensor) -> Scene:
    return scene_of((Level(as_view(feature_map), call.spatial_scale),), call.rois)._replace(anchor=_ANCHOR)


def _sampling(call: Call, bins: Sequence[int]) -> Sampling:
    return Sampling(
        _sample, _Settings((bins[0], bins[1]), align.Settings(call.sampling_ratio, int(call.aligned))), CROSSED
    )


@inline
def _sample(rows: Axis, columns: Axis, rois: View, row: int, scale: Scalar, settings: _Settings) -> None:
    _sample_axis(rows, subview(rois, row), 1, scale, settings)
    _sample_axis(columns, subview(rois, row), 0, scale, settings)


@noinline
def _sample_axis(axis: Axis, roi: View, down: int, scale: Scalar, settings: _Settings) -> None:
    real, (height, width), aligned = type(scale), settings.bins, settings.samples.aligned
    top, bottom = _points(roi, 1 + down, 2, scale), _points(roi, 15 + down, -2, scale)
    extent = maximum(maximum(abs(top[0] - top[3]), abs(bottom[0] - bottom[3])), real(0 if aligned else 1))
    size = maximum(extent / real(height if down else width), LEAST_SIZE)
    axis.starts[0] = 0
    for i in range(height):
        for j in range(width):
            t, v = real(j) / real(width), real(i) / real(height)
            centre = _between(_on_curve(top, t), _on_curve(bottom, t), v) - real(0.5 if aligned else 0)
            align.list_weights(axis, i * width + j, centre - size * 0.5, size, settings.samples)


@inline
def _points(roi: View, first: int, step: int, scale: Scalar) -> _Curve:
    a, b, c, d = roi[first], roi[first + step], roi[first + 2 * step], roi[first + 3 * step]
    return scaled(a, scale), scaled(b, scale), scaled(c, scale), scaled(d, scale)


@inline
def _on_curve(points: _Curve, t: Scalar) -> Scalar:
    a, b, c = _between(points[0], points[1], t), _between(points[1], points[2], t), _between(points[2], points[3], t)
    return _between(_between(a, b, t), _between(b, c, t), t)


@inline
def _between(start: Scalar, end: Scalar, share: Scalar) -> Scalar:
    return start + share * (end - start)
