"""What every Triton kernel uses, behind one import.

A ``gpu`` function's second call is recorded, and later calls of the same shapes repeat the recording. So it touches
tensors only through `launch`, `step` and `workspace`, and reads global settings only through `setting` and `in_order`.
"""

# ruff: noqa: F401
from ..recording import setting, step, workspace
from .arguments import WIDEST, channelwise, constant, pack_integers, strided, unpack, unpack_integers, vector_width
from .launching import (
    ALIGNMENT,
    TILE_GROWTH,
    at_most_registers,
    atomic_width,
    block,
    blocks,
    capability,
    in_order,
    kernel,
    launch,
)
from .layouts import add_up, by_pixel, channels_last_like, contiguous, copy, has_adjacent_channels, zeroed_sums
from .products import dot, matmul_precision, multiply_into
from .tiles import divide, load, load_fields, root, store, sum_type, tile, tile_of, zeros_for
