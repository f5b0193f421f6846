"""Tensors in places where a stray access shows."""

import ctypes
import mmap

import torch

_MARGIN = 256


def _poison(dtype):
    if dtype.is_floating_point:
        return float("nan")
    return True if dtype == torch.bool else min(torch.iinfo(dtype).max, 2**62) - 7


class Guards:
    """Poisoned regions: a stray read shows in the result, and a stray write in the region."""

    def __init__(self):
        self._regions = []

    def allocate(self, spec, device):
        return self._between_regions(spec.empty("meta"), device)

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


class Fences(Guards):
    """An unreadable page right after each CPU tensor, or right before it. Even a read that is dropped crashes."""

    def __init__(self, at_end):
        super().__init__()
        self._at_end = at_end

    def _between_regions(self, like, device):
        if not like.numel():
            return torch.empty_like(like, device=device)
        page = mmap.PAGESIZE
        inside = -(-like.nbytes // page) * page
        pages = mmap.mmap(-1, inside + 2 * page)
        start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        for fence in (start, start + page + inside):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
        offset = page + (inside - like.nbytes if self._at_end else 0)
        flat = torch.frombuffer(pages, dtype=like.dtype, count=like.numel(), offset=offset).fill_(_poison(like.dtype))
        return flat.new_empty(0).set_(flat.untyped_storage(), 0, like.shape, like.stride())


def far_apart(tensor, dim):
    """A copy whose last slice along `dim` lies past element 2^31. The memory between slices is never touched."""
    slices = tensor.movedim(dim, 0)
    step = 2**31 // (len(slices) - 1) + 64
    memory = tensor.new_empty(step * (len(slices) - 1) + slices[0].numel())
    return memory.as_strided(slices.shape, (step, *slices[0].contiguous().stride())).copy_(slices).movedim(0, dim)
