"""Tensors between poisoned regions: a stray read shows in the result, and a stray write in the region."""

import torch

_MARGIN = 256


def _poison(dtype):
    if dtype.is_floating_point:
        return float("nan")
    return True if dtype == torch.bool else min(torch.iinfo(dtype).max, 2**62) - 7


class Guards:
    def __init__(self):
        self._regions = []

    def allocate(self, layout, device):
        return self._between_regions(layout.empty("meta"), device)

    def around(self, tensor):
        """A guarded copy with the same order of dimensions in memory."""
        return self._between_regions(torch.empty_like(tensor, device="meta"), tensor.device).copy_(tensor)

    def verify(self):
        for region in self._regions:
            intact = region.isnan() if region.is_floating_point() else region == _poison(region.dtype)
            assert intact.all(), "a kernel wrote outside its tensor"
        self._regions.clear()

    def _between_regions(self, like, device):
        whole = torch.full((like.numel() + 2 * _MARGIN,), _poison(like.dtype), dtype=like.dtype, device=device)
        self._regions += [whole[:_MARGIN], whole[-_MARGIN:]]
        # set_ shares the memory without making a view, which autograd would track.
        return whole.new_empty(0).set_(whole.untyped_storage(), _MARGIN, like.shape, like.stride())


def far_apart(tensor, dim):
    """A copy whose last slice along `dim` lies past element 2^31. The memory between slices is never touched."""
    slices = tensor.movedim(dim, 0)
    step = 2**31 // (len(slices) - 1) + 64
    memory = tensor.new_empty(step * (len(slices) - 1) + slices[0].numel())
    return memory.as_strided(slices.shape, (step, *slices[0].contiguous().stride())).copy_(slices).movedim(0, dim)
