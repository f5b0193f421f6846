"""The whole kernel language, which ``docs/kernels.md`` describes. A kernel file imports from here alone."""

from ..recording import workspace
from .annotations import (
    DType,
    Lanes,
    Mask,
    Opaque,
    Pair,
    Pointer,
    Scalar,
    Task,
    Vector,
    View,
    as_tensor,
    as_view,
    float32,
    float64,
    int32,
    int64,
    uint8,
    uint32,
    uint64,
)
from .arguments import flattened
from .arithmetic import ceil, floor, fma, maximum, minimum, sqrt, where
from .clearing import clear, fault_in
from .copying import STREAMED_BYTES, copy_matrix, copy_run, fill, stream_run, zeros
from .elementary import exp_of_negative, log1p_of_fraction, sin_cos
from .kernel import kernel
from .launch import Launch
from .matmul import BLOCK_ROWS, add_dot_products, matmul, pack_panels, padded_width, panel_lanes
from .rooms import Room, new_room, reserve
from .scratch import scratch
from .simd import (
    cast,
    iota,
    load,
    mask_bits,
    reinterpret,
    splat,
    store,
    stream,
    tiled,
    total,
    trailing_zeros,
    transpose_square,
)
from .sorting import descending_key, sort_by_key
from .stacks import fma_each, load_each, splat_each, store_each
from .subroutines import inline, noinline
from .target import REGISTERS
from .task import flag
from .vectors import lanes_for, lanes_of, one_lane, one_register, retyped
from .views import CACHE_LINE, at, pixel_stride, prefetch, subview
from .weaving import deinterleave, interleave

__all__ = [
    "BLOCK_ROWS",
    "CACHE_LINE",
    "REGISTERS",
    "STREAMED_BYTES",
    "DType",
    "Lanes",
    "Launch",
    "Mask",
    "Opaque",
    "Pair",
    "Pointer",
    "Room",
    "Scalar",
    "Task",
    "Vector",
    "View",
    "add_dot_products",
    "as_tensor",
    "as_view",
    "at",
    "cast",
    "ceil",
    "clear",
    "copy_matrix",
    "copy_run",
    "deinterleave",
    "descending_key",
    "exp_of_negative",
    "fault_in",
    "fill",
    "flag",
    "flattened",
    "float32",
    "float64",
    "floor",
    "fma",
    "fma_each",
    "inline",
    "int32",
    "int64",
    "interleave",
    "iota",
    "kernel",
    "lanes_for",
    "lanes_of",
    "load",
    "load_each",
    "log1p_of_fraction",
    "mask_bits",
    "matmul",
    "maximum",
    "minimum",
    "new_room",
    "noinline",
    "one_lane",
    "one_register",
    "pack_panels",
    "padded_width",
    "panel_lanes",
    "pixel_stride",
    "prefetch",
    "reinterpret",
    "reserve",
    "retyped",
    "scratch",
    "sin_cos",
    "sort_by_key",
    "splat",
    "splat_each",
    "sqrt",
    "store",
    "store_each",
    "stream",
    "stream_run",
    "subview",
    "tiled",
    "total",
    "trailing_zeros",
    "transpose_square",
    "uint8",
    "uint32",
    "uint64",
    "where",
    "workspace",
    "zeros",
]
