from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import conv2d, pad

from ..._runtime.dispatch.definitions import definition
from ..._runtime.memory import sum_dtype
from .op import PLANES


@definition(*PLANES, growth=lambda call: max(call.up[0] * call.up[1], call.down[0] * call.down[1]))
def upfirdn2d(
    input: Tensor,
    filter: Tensor,
    up: Sequence[int],
    down: Sequence[int],
    before: Sequence[int],
    after: Sequence[int],
    flip_filter: bool,
    gain: float,
) -> Tensor:
    planes = input.to(sum_dtype(input.dtype)).flatten(0, 1)[:, None, :, None, :, None]
    planes = pad(planes, (0, up[1] - 1, 0, 0, 0, up[0] - 1)).flatten(4, 5).flatten(2, 3)
    margins = before[1], after[1], before[0], after[0]
    # A crop may be longer than the map, so it comes after the padding.
    planes = pad(pad(planes, [max(margin, 0) for margin in margins]), [min(margin, 0) for margin in margins])
    taps = (filter if flip_filter else filter.flip(list(range(filter.dim())))).to(planes.dtype)
    if taps.dim() == 2:
        planes = conv2d(planes, taps[None, None], stride=down)
    else:
        planes = conv2d(planes, taps[None, None, None], stride=(1, down[1]))
        planes = conv2d(planes, taps[None, None, :, None], stride=(down[0], 1))
    return (planes * gain).reshape(*input.shape[:2], *planes.shape[2:])
