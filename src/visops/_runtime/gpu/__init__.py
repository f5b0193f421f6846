"""What every Triton kernel uses, behind one import."""

# ruff: noqa: F401
from .arguments import channelwise, constant, pack_integers, strided, unpack, unpack_integers
from .launching import INTERPRETED, TILE_GROWTH, block, blocks, kernel, launch
from .tiles import divide, dot, load, matmul_precision, narrow, store, sum_type, tile, tile_of, zeroed_sums, zeros_for
