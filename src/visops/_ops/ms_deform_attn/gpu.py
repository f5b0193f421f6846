"""Deformable attention in Triton. A program takes neighbouring queries of one head, which read the same pixels."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ..._engines.bilinear import gpu as bilinear
from ..._runtime import gpu
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype
from .levels import LONGEST_SIDE, check_levels

_LONGEST_SIDE = tl.constexpr(LONGEST_SIDE)


def ms_deform_attn(call: Call) -> None:
    value, weights = call.value, call.weights
    gpu.step(check_levels, value, call.shapes, call.starts)
    batch, queries, heads = weights.shape[:3]
    options = _options(value, weights, gpu.vector_width(value.dtype))
    grid = batch * heads * gpu.blocks(queries, options["ROWS"]), gpu.blocks(value.shape[3], options["COLUMNS"])
    tensors = _by_head(call.output.unflatten(2, value.shape[2:])), _pixels(value), _levels(call.shapes, call.starts)
    points = _points(call.locations, weights)
    gpu.launch(_attend, grid, value.device, *tensors, points, queries, value.shape[1], **options)


def ms_deform_attn_backward(call: Call) -> None:
    grad_value, value, weights = call.grad_value, call.value, call.weights
    gpu.step(check_levels, value, call.shapes, call.starts)
    batch, queries, heads, level_count, _ = weights.shape
    pixels, device, dtype = value.shape[1], value.device, sum_dtype(value.dtype)
    sums = None if gpu.in_order() else gpu.zeroed_sums(grad_value)
    width = gpu.vector_width(dtype) if sums is None else gpu.atomic_width(sums)
    grads = _by_head(call.grad_output.unflatten(2, value.shape[2:]), width)
    levels, options = _levels(call.shapes, call.starts), _options(value, weights, width)

    def differentiate(sums: Any, ledger: Any) -> None:
        outputs = sums, ledger, _points(call.grad_locations, call.grad_weights)
        inputs = grads, _pixels(value, width), levels, _points(call.locations, weights), queries, pixels
        grid = (batch * heads * gpu.blocks(queries, options["ROWS"]),)
        gpu.launch(_differentiate, grid, device, *outputs, *inputs, **options)

    if sums is None:
        ledger = bilinear.new_ledger(weights.numel(), dtype, device)
        differentiate(None, ledger)
        runs = bilinear.sort_ledger(ledger, batch * heads * level_count * pixels)
        grid = batch * heads * gpu.blocks(pixels, options["ROWS"]), gpu.blocks(value.shape[3], options["COLUMNS"])
        gpu.launch(_collect, grid, device, _by_head(grad_value, width), runs, grads, levels, queries, pixels, **options)
    else:
        differentiate(_by_head(sums, width), None)
        gpu.copy([grad_value], [sums])


def _by_head(tensor: Tensor, width: int = gpu.WIDEST) -> tuple[Any, ...]:
    """A ``(B, rows, heads, D)`` tensor, for strides in the order image, channel, head, row."""
    return gpu.strided(tensor.transpose(1, 3), 1, width)


def _pixels(value: Tensor, width: int = gpu.WIDEST) -> tuple[Any, ...]:
    """Each pixel is read many times, so a copy pays if it lets the channels come in one load."""
    return _by_head(value if value.stride(3) == 1 else gpu.contiguous(value), width)


def _levels(shapes: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
    return gpu.contiguous(shapes), gpu.contiguous(starts)


def _points(locations: Tensor, weights: Tensor) -> tuple[Any, Any]:
    return gpu.strided(locations), gpu.strided(weights)


def _options(value: Tensor, weights: Tensor, width: int) -> dict[str, Any]:
    """Each of 128 threads has one query and `width` channels, and a sum over channels stays within a warp."""
    columns = gpu.block(value.shape[3], min(64, 32 * width))
    return {
        "HEADS": value.shape[2],
        "CHANNELS": value.shape[3],
        "LEVELS": weights.shape[3],
        "POINTS": weights.shape[4],
        "ROWS": min(128, 128 * width // columns * gpu.TILE_GROWTH),
        "COLUMNS": columns,
        "SUM": gpu.sum_type(value.dtype),
        # Fusing a coordinate's product and difference would move a point on a pixel's centre to one side of it.
        "enable_fp_fusion": False,
    }


@gpu.kernel
def _attend(
    output: tl.tuple,
    value: tl.tuple,
    levels: tl.tuple,
    points: tl.tuple,
    queries: tl.int64,
    pixels: tl.int64,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    image, head, query = _rows(queries, HEADS, ROWS)
    channel = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    origin, stride = _first_row(value, image, head, channel)
    locations, weights = _point_pointers(points, image, query, head)
    fits = _levels_fit(levels, pixels, LEVELS)
    total = tl.full((ROWS, COLUMNS), 0, SUM)
    for level in range(LEVELS):
        height, width, start = _level(levels, level, fits)
        feature_map = origin + start * stride, width * stride, stride
        for point in range(POINTS):
            located = _locate(locations, weights, level, point, height, width, query < queries, SUM)
            total += bilinear.sample(feature_map, located, channel < CHANNELS, SUM)
    to, to_stride = _first_row(output, image, head, channel)
    gpu.store(to + query * to_stride, tl.where(fits, total, float("nan")), (query < queries) & (channel < CHANNELS))


@gpu.kernel
def _differentiate(
    sums: tl.tuple,
    ledger: tl.tuple,
    grad_points: tl.tuple,
    grad_output: tl.tuple,
    value: tl.tuple,
    levels: tl.tuple,
    points: tl.tuple,
    queries: tl.int64,
    pixels: tl.int64,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    """Write the points' gradients. The value's goes to `sums` or to `ledger`; the other is None."""
    image, head, query = _rows(queries, HEADS, ROWS)
    live = query < queries
    locations, weights = _point_pointers(points, image, query, head)
    grad_locations, grad_weights = _point_pointers(grad_points, image, query, head)
    fits = _levels_fit(levels, pixels, LEVELS)
    for level in range(LEVELS):
        height, width, start = _level(levels, level, fits)
        for point in range(POINTS):
            located = _locate(locations, weights, level, point, height, width, live, SUM)
            grad_y = tl.full((ROWS, 1), 0, located[2].dtype)
            grad_x, grad_weight = grad_y, grad_y
            for first_channel in range(0, CHANNELS, COLUMNS):
                channel = first_channel + tl.arange(0, COLUMNS)[None, :]
                grads, grad_stride = _first_row(grad_output, image, head, channel)
                grad = gpu.load(grads + query * grad_stride, live & (channel < CHANNELS))
                origin, stride = _first_row(value, image, head, channel)
                feature_map = origin + start * stride, width * stride, stride
                along_y, along_x, by_weight = bilinear.gradients(feature_map, located, channel < CHANNELS, grad)
                grad_y, grad_x, grad_weight = grad_y + along_y, grad_x + along_x, grad_weight + by_weight
                if sums is not None:
                    origin, stride = _first_row(sums, image, head, channel)
                    grad_map = origin + start * stride, width * stride, stride
                    bilinear.spread(grad_map, located, channel < CHANNELS, grad)
            if ledger is not None:
                plane = (image * HEADS + head) * LEVELS + level
                entry = (plane * POINTS + point) * queries + query
                bilinear.record(ledger, entry, located, plane * pixels + start, width, live)
            to = grad_locations[0] + level * grad_locations[1] + point * grad_locations[2]
            gpu.store(to, grad_x * width, live)
            gpu.store(to + grad_locations[3], grad_y * height, live)
            gpu.store(grad_weights[0] + level * grad_weights[1] + point * grad_weights[2], grad_weight, live)


@gpu.kernel
def _collect(
    grad_value: tl.tuple,
    ledger: tl.tuple,
    grad_output: tl.tuple,
    levels: tl.tuple,
    queries: tl.int64,
    pixels: tl.int64,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    image, head, pixel = _rows(pixels, HEADS, ROWS)
    channel = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    first_row, row_stride = _first_row(grad_output, image, head, channel)
    grads = first_row, row_stride, queries
    fits = _levels_fit(levels, pixels, LEVELS)
    total = tl.full((ROWS, COLUMNS), 0, SUM)
    for level in range(LEVELS):
        height, width, start = _level(levels, level, fits)
        first_key = ((image * HEADS + head) * LEVELS + level) * pixels + start
        on_level = (pixel >= start) & (pixel < start + height * width)
        total = bilinear.collect(total, ledger, first_key, pixel - start, width, on_level, grads, channel < CHANNELS)
    to, to_stride = _first_row(grad_value, image, head, channel)
    gpu.store(to + pixel * to_stride, total, (pixel < pixels) & (channel < CHANNELS))


@triton.jit
def _rows(count: tl.tensor, HEADS: tl.constexpr, ROWS: tl.constexpr) -> tl.tuple:
    """This program's image, head, and column of queries or pixels."""
    program, blocks = tl.program_id(0).to(tl.int64), (count + ROWS - 1) // ROWS
    row = program // HEADS % blocks * ROWS + tl.arange(0, ROWS)[:, None]
    return program // HEADS // blocks, program % HEADS, row


@triton.jit
def _first_row(tensor: tl.tuple, image: tl.tensor, head: tl.tensor, channel: tl.tensor) -> tl.tuple:
    """Pointers to a head's channels in the first row of a `_by_head` tensor, and the stride between rows."""
    pointer, by_image, by_channel, by_head, by_row = gpu.unpack(tensor)
    return pointer + (image * by_image + head * by_head) + channel * by_channel, by_row


@triton.jit
def _point_pointers(points: tl.tuple, image: tl.tensor, query: tl.tensor, head: tl.tensor) -> tl.tuple:
    """For locations and for weights: pointers to each query's first, and the remaining strides."""
    xy, w = gpu.unpack(points[0]), gpu.unpack(points[1])
    locations = xy[0] + image * xy[1] + query * xy[2] + head * xy[3], xy[4], xy[5], xy[6]
    return locations, (w[0] + image * w[1] + query * w[2] + head * w[3], w[4], w[5])


@triton.jit
def _levels_fit(levels: tl.tuple, pixels: tl.tensor, LEVELS: tl.constexpr) -> tl.tensor:
    fits = pixels >= 0
    for level in range(LEVELS):
        height, width, start = _level(levels, level, True)
        fits &= (height >= 0) & (height <= _LONGEST_SIDE) & (width >= 0) & (width <= _LONGEST_SIDE)
        fits &= (start >= 0) & (height * width <= pixels - start)
    return fits


@triton.jit
def _level(levels: tl.tuple, level: tl.tensor, fits: tl.tensor) -> tl.tuple:
    """A level's height, width and start. It is empty unless all levels fit."""
    shapes, starts = levels
    height, width = tl.load(shapes + 2 * level, fits, other=0), tl.load(shapes + 2 * level + 1, fits, other=0)
    return height, width, tl.load(starts + level, fits, other=0)


@triton.jit
def _locate(
    locations: tl.tuple,
    weights: tl.tuple,
    level: tl.tensor,
    point: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    live: tl.tensor,
    SUM: tl.constexpr,
) -> tl.tuple:
    location = locations[0] + level * locations[1] + point * locations[2]
    x, y = gpu.load(location, live), gpu.load(location + locations[3], live)
    if tl.float64 == SUM:
        x, y = x.to(SUM), y.to(SUM)
    weight = gpu.load(weights[0] + level * weights[1] + point * weights[2], live)
    return bilinear.locate(y * height - 0.5, x * width - 0.5, height, width, weight, live)
