from functools import partial

import torch

import visops

from ..workload import Options, Peer, Trial, Workload, both_passes, in_both_layouts


def _trial(options: Options) -> Trial:
    features = options.noise((2, 256, 100, 168), (2, 3, 4, 5))
    ours, theirs = (kind(features.shape[1]).to(options.place) for kind in (visops.SyncBatchNorm, torch.nn.BatchNorm2d))
    theirs.load_state_dict(ours.state_dict())
    peers = [Peer("BatchNorm2d", call) for call in in_both_layouts(partial(both_passes, theirs), features).values()]
    return Trial(in_both_layouts(partial(both_passes, ours), features), peers, [features] * 3)


WORKLOADS = [Workload("SyncBatchNorm, one rank, both passes", _trial, {"cpu": None, "cuda": None})]
