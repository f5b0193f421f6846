from collections.abc import Sequence
from operator import index

from torch import Tensor

from ..._runtime.dispatch.lengths import trim
from . import op
from .geometry import NAME, Window


def find_pairs(
    indices: Tensor,
    batch_size: int,
    shape: Sequence[int],
    out_shape: Sequence[int],
    window: Window,
    subm: bool,
    transposed: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The output's sites, the pairs and their counts. On a GPU it waits once, for the number of new sites."""
    # torch.compile makes symbols of the integers that change between its calls of one function, and this fixes them.
    (batch_size,), shape, out_shape, *settings = [
        [index(side) for side in each] for each in ([batch_size], shape, out_shape, *window)
    ]
    window = Window(*settings)
    if subm:
        pairs, pair_count = op.sparse_conv_neighbours(indices, batch_size, shape, window.kernel_size, window.dilation)
        return indices, pairs, pair_count
    sites, pairs, pair_count, count = op.sparse_conv_sites(indices, batch_size, shape, out_shape, *window, transposed)
    return trim(NAME, count, sites)[0], pairs, pair_count


def used_taps(weight: Tensor, pairs: Tensor) -> Tensor:
    """``(taps, Cin, Cout)``. A layer may run on the pairs that a smaller kernel stored, with its first taps."""
    taps = weight.flatten(0, -3) if weight.dim() > 2 else weight[None]
    if taps.shape[0] < pairs.shape[0]:
        raise ValueError(
            f"{NAME}: the weight must have the {pairs.shape[0]} taps of its pairs, got {tuple(weight.shape)}"
        )
    return taps if taps.shape[0] == pairs.shape[0] else taps[: pairs.shape[0]]
