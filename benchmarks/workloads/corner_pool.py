from functools import partial

from torch import Tensor

import visops

from ..workload import Options, Peer, Trial, Workload, both_passes, in_both_layouts


def _trial(options: Options, mode: str, dim: int) -> Trial:
    def theirs(features: Tensor) -> Tensor:
        return features.flip(dim).cummax(dim).values.flip(dim)

    features = options.noise((4, 128, 128, 128), (1, 3, 4, 5))
    ours = in_both_layouts(partial(both_passes, partial(visops.corner_pool, mode=mode)), features)
    return Trial(ours, [Peer("cummax", both_passes(theirs, features))], [features] * 3)


WORKLOADS = [
    Workload(f"corner_pool, {mode}, both passes", partial(_trial, mode=mode, dim=dim))
    for mode, dim in (("top", 2), ("left", 3))
]
