"""Pairs come from sorted keys, and a layer multiplies the gathered neighbours. Nothing here waits for a GPU."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._engines.segments.reference import reaches
from ..._runtime import memory
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import sum_dtype
from .checks import check_inside, check_pairs, check_sites
from .geometry import NAME, Window, centring

_NOWHERE = 2**62


def sparse_conv_neighbours(call: Call) -> None:
    check_sites(call.indices, call.batch_size, call.shape)
    ones, none = [1] * len(call.shape), [0] * len(call.shape)
    keys, order = _reached(call, call.shape, Window(ones, ones, none, ones), False)[0].sort()
    wanted = _reached(
        call,
        call.shape,
        Window(call.kernel_size, ones, centring(call.kernel_size, call.dilation), call.dilation),
        False,
    )
    places = torch.searchsorted(keys, wanted).clamp(max=max(len(keys) - 1, 0))
    _list_pairs(call, order[places], (keys[places] == wanted) & (wanted != _NOWHERE))


def sparse_conv_sites(call: Call) -> None:
    check_inside(NAME, call.indices, [call.batch_size, *call.shape])
    wanted = _reached(
        call, call.out_shape, Window(call.kernel_size, call.stride, call.padding, call.dilation), call.transposed
    )
    keys, order = wanted.flatten().sort()
    begins = (keys.diff(prepend=keys[:1] - 1) != 0) & (keys != _NOWHERE)
    rows, most = begins.cumsum(0) - 1, len(call.sites)
    _list_pairs(call, torch.empty_like(rows).scatter_(0, order, rows).view(wanted.shape), wanted != _NOWHERE)
    keys = keys.new_zeros(most + 1).scatter_(0, rows.where(begins, most), keys)[:most]
    for axis, side in reversed(list(enumerate([call.batch_size, *call.out_shape]))):
        call.sites[:, axis], keys = keys % side, keys // side
    call.count.copy_(begins.sum())


def _reached(call: Call, out_shape: Sequence[int], window: Window, transposed: bool) -> Tensor:
    """``(taps, N)``: the key of the output that each tap of each input reaches."""
    batch, *places = call.indices.long().unbind(1)
    keys, exists = batch[None], ((batch >= 0) & (batch < call.batch_size))[None]
    for place, side, out_side, k, s, p, d in zip(places, call.shape, out_shape, *window, strict=True):
        shifts = torch.arange(k, device=place.device)[:, None] * d - p
        outputs = place * s + shifts if transposed else (place - shifts) // s
        fits = (outputs >= 0) & (outputs < out_side) & (place >= 0) & (place < side)
        fits = fits if transposed else fits & ((place - shifts) % s == 0)
        keys, exists = (keys[:, None] * out_side + outputs).flatten(0, 1), (exists[:, None] & fits).flatten(0, 1)
    return keys.where(exists, _NOWHERE)


def _list_pairs(call: Call, outputs: Tensor, exists: Tensor) -> None:
    taps, count = exists.shape
    both = torch.stack([torch.arange(count, device=exists.device).expand(taps, -1), outputs], 1).int()
    places = (exists.cumsum(1) - 1).where(exists, count)[:, None].expand(-1, 2, -1)
    call.pairs.copy_(both.new_full((taps, 2, count + 1), -1).scatter_(2, places, both)[..., :count])
    call.pair_count.copy_(exists.sum(1))


def sparse_conv(call: Call) -> None:
    weight = call.weight.flatten(0, 1).to(_product_dtype(call.weight))
    for some, rows in _neighbours(call, call.features.to(weight.dtype), len(call.output), call.inverse, 0):
        call.output[some] = rows.flatten(1) @ weight


def sparse_conv_backward_weight(call: Call) -> None:
    with memory.summing_into(call.output) as sums:
        sums = sums.zero_().flatten(0, 1)
        for some, rows in _neighbours(call, call.features.to(sums.dtype), len(call.grad_output), call.inverse, 0):
            sums.addmm_(rows.flatten(1).T, call.grad_output[some].to(sums.dtype))


def sparse_max_pool(call: Call) -> None:
    for some, rows in _neighbours(call, call.features, len(call.output), False, call.floor):
        call.output[some] = pad(rows, (0, 0, 0, 1), value=call.floor).amax(1)


def sparse_max_pool_backward(call: Call) -> None:
    both = torch.cat([call.pooled, call.grad_output], 1).to(sum_dtype(call.pooled.dtype))
    for some, rows in _neighbours(call, both, len(call.output), True, 0):
        maxima, grads = rows.chunk(2, dim=2)
        call.output[some] = grads.where(reaches(call.features[some, None], maxima), 0).sum(1)


def _product_dtype(weight: Tensor) -> torch.dtype:
    """A GPU sums the products of half precision in float32 by itself."""
    return sum_dtype(weight.dtype) if weight.is_cpu else weight.dtype


def _neighbours(
    call: Call, features: Tensor, outputs: int, inverse: bool, absent: float
) -> Iterator[tuple[slice, Tensor]]:
    """Runs of the output's rows, each with its ``(rows, taps, C)`` inputs."""
    inputs, (taps, _, most) = len(features), call.pairs.shape
    check_pairs(call.pairs, call.pair_count, inputs, outputs, inverse)
    sources, targets = call.pairs[:, int(inverse)], call.pairs[:, int(not inverse)].long()
    exists = torch.arange(most, device=features.device) < call.pair_count[:, None]
    exists &= (sources >= 0) & (sources < inputs) & (targets >= 0) & (targets < outputs)
    table = sources.new_full((taps, outputs + 1), inputs).scatter_(1, targets.where(exists, outputs), sources).T
    features = pad(features, (0, 0, 0, 1), value=absent)
    for some in memory.slices(outputs, memory.rows_in_chunk(taps * features.shape[1] // 4)):
        yield some, features[table[some]]
