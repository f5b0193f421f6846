"""A call through ``mmcv._ext``, with its wrapper's zeroing, may cost 15% more than our function and that zeroing."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import visops
from visops.compat.mmcv._extension import implemented

from ..pooling import TRAINING
from ..workload import NCHW, Call, Options, Peer, Trial, Workload


def _trial(call: Call, direct: Call, buffers: Call, *inputs: Tensor) -> Trial:
    def direct_and_zeroing() -> Tensor:
        buffers()
        return direct()

    return Trial({NCHW: call}, [Peer("our function and the zeroing", direct_and_zeroing)], inputs)


def _pooling(options: Options, name: str, through: Callable[..., None], dtypes: list[torch.dtype]) -> Trial:
    features, rois = TRAINING.make(options)
    entry = implemented()[f"{name}_forward"]

    def buffers() -> list[Tensor]:
        return [features.new_zeros((len(rois), features.shape[1], 7, 7), dtype=dtype) for dtype in dtypes]

    def call() -> Tensor:
        outputs = buffers()
        through(entry, features, rois, *outputs)
        return outputs[0]

    # A second buffer is for an argmax, which our function finds only in training.
    maps = features.detach().requires_grad_(len(dtypes) > 1)
    return _trial(call, lambda: getattr(visops, name)(maps, rois, 7).detach(), buffers, features, rois)


def _align(entry: Callable[..., None], *tensors: Tensor) -> None:
    entry(*tensors, torch.empty(0), torch.empty(0), 7, 7, 1.0, sampling_ratio=0, pool_mode=1, aligned=True)


def _pool(entry: Callable[..., None], *tensors: Tensor) -> None:
    entry(*tensors, pooled_height=7, pooled_width=7, spatial_scale=1.0)


def _align_backward(options: Options) -> Trial:
    features, rois = TRAINING.make(options)
    entry, none = implemented()["roi_align_backward"], torch.empty(0)
    grad = torch.randn(len(rois), features.shape[1], 7, 7)
    output = visops.roi_align(features.requires_grad_(), rois, 7)
    buffer = partial(torch.zeros, features.shape)

    def call() -> Tensor:
        entry(grad, rois, none, none, result := buffer(), 7, 7, 1.0, sampling_ratio=0, pool_mode=1, aligned=True)
        return result

    return _trial(call, partial(torch.autograd.grad, output, features, grad, retain_graph=True), buffer, grad, rois)


def _shift(options: Options) -> Trial:
    clips, shift = torch.randn(8, 8, 64, options.size(3136, 4)), torch.randint(-2, 3, (8, 4), dtype=torch.int32)
    entry, buffer = implemented()["tin_shift_forward"], partial(torch.zeros_like, clips)

    def call() -> Tensor:
        entry(clips, shift, output := buffer())
        return output

    return _trial(call, partial(visops.tin_shift, clips, shift), buffer, clips, shift)


_BUILDS = {
    "roi_align_forward": partial(_pooling, name="roi_align", through=_align, dtypes=[torch.float32]),
    "roi_align_backward": _align_backward,
    "roi_pool_forward": partial(_pooling, name="roi_pool", through=_pool, dtypes=[torch.float32, torch.int32]),
    "prroi_pool_forward": partial(_pooling, name="prroi_pool", through=_pool, dtypes=[torch.float32]),
    "tin_shift_forward": _shift,
}
WORKLOADS = [Workload(f"mmcv._ext.{name}", build, {"cpu": 0.87}) for name, build in _BUILDS.items()]
