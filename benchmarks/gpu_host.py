"""Time what the host does for a call on a GPU, with no GPU, and write the table of docs/gpu.md.

Each operator runs on tiny CPU tensors, through Triton's compiled kernels, whose launches do nothing. The peer
is torchvision's whole ``roi_align`` of one bin on the CPU, in the same passes.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import torch

from visops._engines.roi.gpu import tiles
from visops._runtime.dispatch import lengths
from visops._runtime.dispatch.operator import OPERATORS

from . import peers, report, stand_in
from .measure import Effort, interleaved, on_threads
from .workload import Call, Options, Workload, backward, both_passes, forward
from .workloads import collect

PAGE = Path(__file__).parents[1] / "docs" / "gpu.md"
HEADER = ["Call", "Repeated shapes, µs", "torchvision, µs", "Ratio (limit 3)", "New shapes, µs"]
LIMIT = 3


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_host", description=__doc__)
    parser.add_argument("filters", nargs="*", help="run only workloads whose name holds one of these, and only print")
    options = Options(tuple(parser.parse_args(argv).filters), "cuda", interpreted=True, tiny=True, peers=False)
    # No kernel runs, so indices that PyTorch goes on to gather by need a value.
    indices = mock.patch.object(lengths, "count_of", lambda padded, count=lengths.count_of: count(padded.zero_()))
    # Tiny maps take the way of real ones, through a channels-last copy.
    with stand_in.in_place_of_the_cpu("sm_86"), mock.patch.object(tiles, "_LEAST_CHANNELS", 1), on_threads(1), indices:
        text = report.table(HEADER, _rows(options))
        text += f"\n\n{report.processor()}; {report.versions('torch', 'torchvision', 'triton')}."
    print(text)
    if not options.filters:
        report.rewrite(PAGE, "host", text)


def _rows(options: Options) -> Iterator[list[str]]:
    for name, workload in _one_for_each_pass(options).items():
        ours = workload.trial(options).ours
        planned = {**ours, "peer": _peer(_direction(workload))}
        for call in planned.values():
            call()
        repeated = _microseconds(planned)
        new, peer = _microseconds({layout: _anew(call) for layout, call in ours.items()}), repeated.pop("peer")
        ratios = [time / peer for time in repeated.values()]
        verdict = report.verdict(_listed(ratios, ".1f"), max(ratios) <= LIMIT)
        yield [name, _listed(repeated.values()), _listed([peer]), verdict, _listed(new.values())]


def _microseconds(calls: dict[str, Call]) -> dict[str, float]:
    """Turns of a few milliseconds, because a shared core changes its pace faster than long ones would share out."""
    runs = [interleaved(calls, Options(), Effort(0.03, 1)) for _ in range(40)]
    return {key: 1e3 * median(time for run in runs for time in run[key]) for key in calls}


def _listed(figures: Iterable[float], form: str = ".0f") -> str:
    return " / ".join(format(figure, form) for figure in figures)


def _one_for_each_pass(options: Options) -> dict[str, Workload]:
    """An operator's workloads differ in their sizes, which are tiny here, so the first of each direction will do."""
    chosen: dict[str, Workload] = {}
    for workload in collect("WORKLOADS", options):
        passes = _direction(workload).__name__.replace("_", " ")
        chosen.setdefault(f"{workload.name.split()[0].strip(',')}, {passes}", workload)
    return chosen


def _direction(workload: Workload) -> Callable[..., Call]:
    is_both = "both passes" in workload.name or "gradient" in workload.name
    return both_passes if is_both else backward if "backward" in workload.name else forward


def _anew(call: Call) -> Call:
    """The call as the first of its shapes, without a plan."""
    runners = [op.run_plain.__self__ for op in OPERATORS.values()]  # type: ignore[attr-defined]

    def first_call() -> None:
        for runner in runners:
            runner._plans.clear()
        call()

    return first_call


def _peer(direction: Callable[..., Call]) -> Call:
    pool = partial(peers.torchvision_ops().roi_align, boxes=torch.tensor([[0.0, 0, 0, 1, 1]]), output_size=1)
    return direction(pool, torch.ones(1, 1, 2, 2))


if __name__ == "__main__":
    main()
