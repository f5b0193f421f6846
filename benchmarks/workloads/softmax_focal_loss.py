from functools import partial

import torch

import visops

from ..workload import NO_LAYOUT, Options, Peer, Trial, Workload, both_passes


def _trial(options: Options) -> Trial:
    logits = options.noise((50_000, 81), (8, 5))
    target = torch.randint(logits.shape[1], logits.shape[:1], device=options.place)
    ours = both_passes(partial(visops.softmax_focal_loss, target=target), logits)
    theirs = both_passes(partial(torch.nn.functional.cross_entropy, target=target), logits)
    return Trial({NO_LAYOUT: ours}, [Peer("cross_entropy", theirs, same_result=False)], [logits, logits, target])


WORKLOADS = [Workload("softmax_focal_loss, both passes", _trial, {"cpu": None, "cuda": None})]
