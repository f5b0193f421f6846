"""Voxelization and the sparse layers, on a lidar's frame with the settings of MMDetection3D's KITTI configs."""

import importlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

import visops

from .. import scans
from ..measure import on_threads
from ..workload import NO_LAYOUT, Options, Peer, Trial, Workload, backward, both_directions, forward, on_the_reference

_FRAME = 17_000
_PILLARS = (0.16, 0.16, 4), (0, -39.68, -3, 69.12, 39.68, 1), 32
_SECOND = (0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1), 5
_GRID = [41, 1600, 1408]


def _frame(options: Options, count: int = _FRAME) -> Tensor:
    return scans.street(options.size(count, 200)).to(options.place)


def _hard(options: Options, settings: tuple[Any, ...], count: int = _FRAME) -> Trial:
    points, most = _frame(options, count), max(40_000, count)

    @cache
    def generator() -> Any:
        from spconv.pytorch.utils import PointToVoxel

        return PointToVoxel(list(settings[0]), list(settings[1]), 4, most, settings[2])

    peer = Peer("spconv", lambda: generator()(points), "spconv")
    return Trial({NO_LAYOUT: forward(visops.voxelization, points, *settings, most)}, [peer], [points])


def _scattering(
    options: Options, count: int = _FRAME
) -> tuple[Callable[..., Tensor], Callable[..., Tensor], list[Tensor]]:
    coors = visops.voxelization(_frame(options, count), *_PILLARS[:2], -1)

    def ours(feats: Tensor) -> Tensor:
        return visops.dynamic_scatter(feats, coors)[0]

    return ours, partial(on_the_reference, ours), [options.noise((count, 64), (200, 4))]


def _encoder(library: Any) -> nn.Module:
    """SECOND's twelve sparse layers."""
    layers = [library.SubMConv3d(channels, 16, 3, bias=False, indice_key="0") for channels in (4, 16)]
    for level, (before, after, padding) in enumerate([(16, 32, 1), (32, 64, 1), (64, 64, (0, 1, 1))], 1):
        layers.append(library.SparseConv3d(before, after, 3, 2, padding, bias=False))
        layers += [library.SubMConv3d(after, after, 3, bias=False, indice_key=str(level)) for _ in range(2)]
    return library.SparseSequential(*layers, library.SparseConv3d(64, 128, (3, 1, 1), (2, 1, 1), bias=False))


def _sites(options: Options, count: int) -> tuple[Tensor, Tensor]:
    """More points than a frame has are several frames."""
    size, batch = (count, 1) if count == _FRAME else (10_000, options.size(count // 10_000, 1))
    # Building a trial must compile none of the kernels whose first call is timed.
    frames = [on_the_reference(visops.voxelization, _frame(options, size), *_SECOND, size)[1] for _ in range(batch)]
    indices = torch.cat([nn.functional.pad(cells, (1, 0), value=item) for item, cells in enumerate(frames)])
    return torch.randn(len(indices), 4, device=options.place), indices


def _run(library: Any, model: nn.Module, features: Tensor, indices: Tensor, batch: int) -> Any:
    return model(library.SparseConvTensor(features, indices, _GRID, batch))


def _flops(model: Any, features: Tensor, indices: Tensor) -> int:
    sparse, flops = visops.SparseConvTensor(features, indices, _GRID, 1), 0
    for layer in model._modules.values():
        pairs = layer._pairs_for(sparse)[2].sum()
        sparse, flops = layer(sparse), flops + 2 * int(pairs) * layer.in_channels * layer.out_channels
    return flops


def _second(options: Options, package: str = "visops", count: int = _FRAME) -> Trial:
    library, (features, indices) = importlib.import_module(package), _sites(options, count)
    model, batch = _encoder(library).to(options.place).requires_grad_(False), int(indices[-1, 0]) + 1

    @cache
    def theirs() -> tuple[Any, nn.Module]:
        spconv = importlib.import_module("spconv.pytorch")
        other = _encoder(spconv).eval().requires_grad_(False)
        other.load_state_dict({name: weight.movedim(-1, 0) for name, weight in model.state_dict().items()})
        return spconv, other

    def in_order() -> Tensor:
        # On several threads its sums race.
        with on_threads(1):
            output = _run(*theirs(), features, indices, batch)
        return output.features[(output.indices.long() @ torch.tensor([2**48, 2**32, 2**16, 1])).argsort()]

    peer = Peer("spconv", lambda: _run(*theirs(), features, indices, batch), "spconv", same_result=False)
    return Trial(
        {NO_LAYOUT: lambda: _run(library, model, features, indices, batch).features},
        [peer],
        [features, indices, *model.parameters()],
        flops=on_the_reference(_flops, _encoder(visops).to(options.place), features, indices) if count == _FRAME else 0,
        expected=in_order if peer.is_installed() else None,
    )


def _second_backward(options: Options) -> Trial:
    (features, indices), model = _sites(options, _FRAME), _encoder(visops).to(options.place)

    def run(*weights: Tensor) -> Tensor:
        state = dict(zip(model.state_dict(), weights, strict=True))
        return torch.func.functional_call(model, state, visops.SparseConvTensor(features, indices, _GRID, 1)).features

    weights = [weight.detach() for weight in model.parameters()]
    peer = Peer("our forward pass", forward(run, *weights), same_result=False)
    return Trial({NO_LAYOUT: backward(run, *weights)}, [peer], [features, indices, *weights])


def _scattering_alone(options: Options, count: int) -> Trial:
    ours, _, inputs = _scattering(options, count)
    return Trial({NO_LAYOUT: forward(ours, *inputs)}, [], inputs)


WORKLOADS = [
    Workload("voxelization, PointPillars", partial(_hard, settings=_PILLARS), {"cpu": 3}),
    Workload("voxelization, SECOND", partial(_hard, settings=_SECOND), {"cpu": 3}),
    *both_directions("dynamic_scatter, 17,000x64", _scattering, "plain PyTorch"),
    Workload("SECOND's twelve sparse layers", _second, {"cpu": 6}, headline=True),
    Workload(
        "SECOND's twelve sparse layers, from mmcv.ops", partial(_second, package="mmcv.ops"), {"cpu": 6}, needs="mmcv"
    ),
    Workload("SECOND's twelve sparse layers, backward", _second_backward, {"cpu": 0.33}),
]
CLOUDS = [
    Workload(name, partial(build, count=count))
    for name, build in {
        "voxelization, SECOND": partial(_hard, settings=_SECOND),
        "dynamic_scatter, 64 channels": _scattering_alone,
        "SECOND's twelve sparse layers, 10,000 points to a frame": _second,
    }.items()
    for count in scans.SIZES
]
