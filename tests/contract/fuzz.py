"""Compare each back end with the reference on drawn calls, for as long as you like.

    python -m tests.contract.fuzz [--minutes 5] [--seed FIRST] [--backend numba] [GENERATOR ...]

A seed decides everything about a trial. It is printed before the trial runs, so even a crash leaves it on the screen.
"""

import argparse
import faulthandler
import itertools
import os
import random
import sys
import time
import traceback
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map

import visops
from visops._runtime import memory

from ..discovery import declared
from ..guards import Fences, Guards
from .cases import DTYPES, TOLERANCE, allowance, threads
from .drawing import Draw

FAMILY_OF = {generator: family for family, generators in declared("GENERATORS").items() for generator in generators}
GENERATORS = {generator.__name__.removeprefix("draw_"): generator for generator in FAMILY_OF}
_REFUSALS = (ValueError, TypeError, IndexError)
_NUDGES = 12
# How many times the effect of a nudge a difference may be.
_NOISE = 4


def trial(name, seed, backend, device):
    """Raise unless the back end and the reference give the same results, or the same refusal."""
    draw = Draw(seed, small=backend == "triton" and device == "cpu")
    case = GENERATORS[name](draw)
    inputs = case.inputs(draw.choice(torch.float32, *DTYPES))
    guards = Guards() if device != "cpu" else draw.choice(Guards(), Fences(at_end=True), Fences(at_end=False))

    def place(tensor):
        return _restrided(draw, tensor.to(device), guards)

    placed = tree_map(place, inputs)
    with threads(draw.choice(1, 2, 5)), visops.backend(backend), mock.patch.object(memory, "allocate", guards.allocate):
        got = _attempt(case, placed, place)
    guards.verify()
    torch.testing.assert_close(placed, inputs, rtol=0, atol=0, equal_nan=True, check_device=False)
    with visops.backend("reference"):
        want = _attempt(case, inputs, lambda grad: grad)

    if isinstance(want, IndexError) and backend == "triton":
        return  # A GPU cannot raise on a value; it gives NaN.
    if isinstance(got, Exception) or isinstance(want, Exception):
        assert repr(got) == repr(want), f"{backend}: {got!r:.300}\nreference: {want!r:.300}"
        return
    if (
        backend in declared("BLURS_FAR_BOXES").get(name, ())
        and (inputs["rois"].nan_to_num(0, 0, 0).abs() > 2**24).any()
    ):
        return  # The map may lie inside a bin whose samples float32 cannot place.
    longest = max(side for tensor in tree_leaves(inputs) for side in tensor.shape[2:] or [1])
    for key in want:
        assert (got[key].dtype, got[key].shape) == (want[key].dtype, want[key].shape), key
        # Positions are rounded in proportion to their size, and noise changes by its whole range between pixels.
        tolerance = TOLERANCE.get(want[key].dtype, 0) * max(1, longest / 32)
        result, allowed = got[key].cpu(), tolerance and allowance(want[key], tolerance, want[key].dtype)
        wrong = _distance(result, want[key]) > allowed
        for _ in range(_NUDGES if tolerance else 0):
            if wrong.any():
                # A small result may be what is left of large terms, or of a weight that a rounded position decides.
                noise = _distance(_nudged_reference(case, inputs, inputs)[key], want[key]).nan_to_num(0, 0).max()
                wrong &= _distance(result, want[key]) > allowed + min(_NOISE * noise, tolerance)
            if wrong.any() and "grad" in key:
                # Where two samples tie to within rounding, either may win, and the gradient is that winner's.
                wrong &= _distance(_nudged_reference(case, inputs, case.features)[key], want[key]) <= allowed
        assert not wrong.any(), f"{key} at {wrong.nonzero()[0].tolist()}: {result[wrong][0]}, {want[key][wrong][0]}"


def _attempt(case, inputs, restride):
    try:
        return case.run(inputs, restride)
    except _REFUSALS as refusal:
        # An operator's own refusals start with its name.
        if str(refusal).partition(":")[0] not in {*dir(visops), *dir(torch.ops.visops)}:
            raise
        return refusal


def _restrided(draw, tensor, guards):
    """A guarded copy with its dimensions in some order, and perhaps with gaps."""
    order = list(range(tensor.dim()))
    channels_last = [0, 2, 3, 1] if len(order) == 4 else order
    order = draw.choice(order, order, channels_last, channels_last, torch.randperm(len(order)).tolist())
    restore = sorted(range(len(order)), key=order.__getitem__)
    if not order or draw.chance(0.8):
        return guards.around(tensor.permute(order).contiguous().permute(restore))
    dim = draw.choice(*order)
    doubled = guards.around(tensor.permute(order).repeat_interleave(2, dim).contiguous())
    return doubled[(slice(None),) * dim + (slice(1, None, 2),)].permute(restore)


def _distance(got, want):
    """The order of a sum decides between infinity and NaN, so those are alike, and infinitely far from the rest."""
    if not want.is_floating_point():
        return (got != want).double()
    distance = (got.double() - want.double()).abs().where(got.isfinite() & want.isfinite(), 0)
    return distance.where(got.isfinite() == want.isfinite(), torch.inf)


def _nudged_reference(case, inputs, names):
    def nudge(tensor):
        if not tensor.is_floating_point():
            return tensor
        wide = tensor.to(memory.sum_dtype(tensor.dtype))
        # Away from zero, which keeps an image's index.
        return wide * (1 + torch.rand_like(wide) * torch.finfo(wide.dtype).eps * 6)

    with visops.backend("reference"):
        return case.run(inputs | {name: tree_map(nudge, inputs[name]) for name in names})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("generators", nargs="*", metavar="GENERATOR", help=f"of {', '.join(GENERATORS)}")
    parser.add_argument("--minutes", type=float, default=5, help="0 runs one seed")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--backend", choices=["numba", "triton"], default="numba")
    arguments = parser.parse_args()
    device = "cuda" if arguments.backend == "triton" and torch.cuda.is_available() else "cpu"
    if (arguments.backend, device) == ("triton", "cpu"):
        os.environ["TRITON_INTERPRET"] = "1"
        from ..gpu.interpreter import speed_up

        speed_up()
    os.environ.setdefault("VISOPS_GUARD_SCRATCH", "1")
    faulthandler.enable()
    end, trials, failures = time.monotonic() + 60 * arguments.minutes, 0, 0
    for seed in itertools.count(arguments.seed):
        for name in arguments.generators or GENERATORS:
            again = f"--minutes 0 --backend {arguments.backend} --seed {seed} {name}"
            print(f"\r{again:<80}", end="", file=sys.stderr, flush=True)
            trials += 1
            try:
                trial(name, seed, arguments.backend, device)
            except Exception:
                failures += 1
                print(f"\nFAILED: python -m tests.contract.fuzz {again}\n{traceback.format_exc(limit=-2)}", flush=True)
        if time.monotonic() > end:
            print(f"\n{failures} of {trials} trials failed")
            sys.exit(bool(failures))


if __name__ == "__main__":
    main()
