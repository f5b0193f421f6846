from functools import partial

from torch import Tensor
from torch.nn.functional import pad

import visops

from ..workload import BACKWARD_TARGETS, Options, Peer, Trial, Workload, beside_its_forward, forward, in_both_layouts


def _banded_products(first: Tensor, second: Tensor, reach: int, step: int, segment: int) -> Tensor:
    """Each segment of a row multiplies a wider one, and only the diagonals are kept."""
    (batch, channels, height, width), side, margin = first.shape, 2 * reach + 1, reach * step
    segment = min(segment, width)
    left = first.permute(0, 2, 3, 1).reshape(batch, height, -1, segment, channels)
    right = pad(second, [margin] * 4).permute(0, 2, 3, 1).unfold(2, segment + 2 * margin, segment).contiguous()
    output = first.new_empty((batch, side, side, height, width // segment, segment))
    for row in range(side):
        products = left @ right.narrow(1, row * step, height)
        strides = (*products.stride()[:3], products.stride(3) + 1, step)
        output[:, row] = products.as_strided((*left.shape[:4], side), strides).movedim(4, 1)
    return output.flatten(4)


def _trial(options: Options, shape: tuple[int, ...], reach: int, step: int, is_backward: bool = False) -> Trial:
    maps, reach = [options.noise(shape, (1, 4, 4, 8)) for _ in range(2)], options.size(reach, 1)
    ours = partial(visops.correlation, max_displacement=reach, dilation_patch=step)
    (batch, _, height, width), taps = maps[0].shape, (2 * reach + 1) ** 2
    flops = 2 * taps * maps[0].numel()
    if is_backward:
        return beside_its_forward(ours, maps, [], (batch, taps, height, width), 2 * flops)
    peers = [Peer("banded bmm", forward(_banded_products, *maps, reach, step, segment)) for segment in (16, 32, 64)]
    return Trial(in_both_layouts(lambda maps: forward(ours, *maps), maps), peers, maps, None, flops)


_PWC = partial(_trial, shape=(1, 32, 112, 256), reach=4, step=1)
_FLOWNET = partial(_trial, shape=(1, 256, 48, 64), reach=10, step=2)
WORKLOADS = [
    Workload("correlation, PWC-Net", _PWC, {"cpu": 6, "cuda": 4}, headline=True),
    Workload("correlation, PWC-Net, backward", partial(_PWC, is_backward=True), BACKWARD_TARGETS),
    Workload("correlation, FlowNetC", _FLOWNET, {"cpu": 6, "cuda": 4}),
    Workload("correlation, FlowNetC, backward", partial(_FLOWNET, is_backward=True), BACKWARD_TARGETS),
]
