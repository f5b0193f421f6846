"""Sampling and the searches. Each call builds its own tree, and so does each peer."""

from functools import partial

import torch
from torch import Tensor

import visops

from .. import scans
from ..workload import NO_LAYOUT, Options, Peer, Trial, Workload, backward, forward, on_the_reference


def _trial(
    options: Options, function: object, inputs: list[Tensor], on_the_cpu: list[Peer], plain: Peer | None = None
) -> Trial:
    ours = forward(function, *inputs)
    peers = on_the_cpu if options.device == "cpu" else [plain or Peer("plain PyTorch", partial(on_the_reference, ours))]
    return Trial({NO_LAYOUT: ours}, peers, inputs)


def _rooms(options: Options, *counts: int, batch: int = 1) -> list[Tensor]:
    """Several clouds of the same rooms."""
    counts = tuple(options.size(count, 60) for count in counts)
    points = torch.stack([scans.room(sum(counts)) for _ in range(options.size(batch, 2))]).to(options.place)
    return [part.contiguous() for part in points.split(counts, dim=1)]


def _sampling(options: Options, count: int = 40_000, wanted: int = 2048) -> Trial:
    (points,), wanted = _rooms(options, count), options.size(wanted, 8)

    def by_buckets() -> object:
        import fpsample

        return fpsample.bucket_fps_kdline_sampling(points[0].numpy(), wanted, h=options.size(7, 2))

    peer = Peer("fpsample", by_buckets, "fpsample", same_result=False)
    return _trial(options, partial(visops.furthest_point_sample, num_points=wanted), [points], [peer])


def _sampling_by_features(options: Options) -> Trial:
    (points,), features = _rooms(options, 4096), options.noise((1, 64, 4096), (1, 4, 60)).relu()
    wanted = options.size(512, 8)

    def by_the_matrix() -> Tensor:
        vectors = torch.cat([points, features.mT], dim=2)
        return visops.furthest_point_sample_with_dist(torch.cdist(vectors, vectors).square(), wanted)

    peer = Peer("cdist, then our sampling of the matrix", by_the_matrix, same_result=False)
    return _trial(options, visops.PointsSampler([wanted], ["F-FPS"]), [points, features], [peer], peer)


def _balls(options: Options, count: int = 40_000, centres: int = 2048) -> Trial:
    points, middles = _rooms(options, count, centres)
    # As many points in a ball at every density.
    radius = 0.2 * (40_000 / count) ** 0.5

    def by_a_tree() -> object:
        from scipy.spatial import cKDTree

        return cKDTree(points[0]).query_ball_point(middles[0], radius, workers=torch.get_num_threads())

    peer = Peer("SciPy's cKDTree", by_a_tree, "scipy", same_result=False)
    return _trial(options, partial(visops.ball_query, 0, radius, 64), [points, middles], [peer])


def _nearest(options: Options, k: int, count: int, centres: int) -> Trial:
    points, middles = _rooms(options, count, centres)

    def by_a_tree() -> object:
        from pykdtree.kdtree import KDTree

        return KDTree(points[0].numpy()).query(middles[0].numpy(), k)

    plain = Peer("cdist and topk", lambda: torch.cdist(middles, points).topk(k, largest=False), same_result=False)
    function = partial(visops.knn, k) if k != 3 else lambda source, target: visops.three_nn(target, source)
    return _trial(options, function, [points, middles], [Peer("pykdtree", by_a_tree, "pykdtree", False)], plain)


def _chamfer(options: Options, count: int = 4096, batch: int = 8) -> Trial:
    sets = _rooms(options, count, count, batch=batch)

    def by_the_matrix() -> list[Tensor]:
        distances = torch.cdist(*sets)
        return [distances.min(dim).values.square() for dim in (2, 1)]

    peer = Peer("cdist and two minima", by_the_matrix, same_result=False)
    return _trial(options, visops.chamfer_distance, sets, [peer], peer)


def _chamfer_backward(options: Options) -> Trial:
    sets = _rooms(options, 4096, 4096, batch=8)
    ours = backward(lambda *sets: torch.cat(visops.chamfer_distance(*sets)[:2]), *sets)
    return Trial(
        {NO_LAYOUT: ours}, [Peer("our forward pass", forward(visops.chamfer_distance, *sets), same_result=False)], sets
    )


WORKLOADS = [
    Workload("furthest_point_sample, 40,000 to 2048", _sampling, {"cpu": 2, "cuda": 4}, headline=True),
    Workload("PointsSampler, F-FPS, 4096x64 to 512", _sampling_by_features),
    Workload("ball_query, 2048 in 40,000", _balls, {"cpu": 8, "cuda": 4}, headline=True),
    Workload("knn, 32 for 1024 in 4096", partial(_nearest, k=32, count=4096, centres=1024), {"cpu": 2, "cuda": 4}),
    Workload("three_nn, 16,384 in 4096", partial(_nearest, k=3, count=4096, centres=16_384), {"cpu": 3, "cuda": 4}),
    Workload("chamfer_distance, 8 pairs of 4096", _chamfer, {"cpu": 10, "cuda": 4}),
    Workload("chamfer_distance, 8 pairs of 4096, backward", _chamfer_backward, {"cpu": 0.33}),
]
CLOUDS = [
    Workload(name, partial(build, count=count))
    for name, build in {
        "furthest_point_sample, a twentieth": lambda options, count: _sampling(options, count, count // 20),
        "ball_query, around a twentieth": lambda options, count: _balls(options, count, count // 20),
        "knn, 16 for a quarter": lambda options, count: _nearest(options, 16, count, count // 4),
        "chamfer_distance": partial(_chamfer, batch=1),
    }.items()
    for count in scans.SIZES
]
