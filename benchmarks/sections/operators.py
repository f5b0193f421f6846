"""Every workload beside its peers and its floor."""

from collections.abc import Iterator
from pathlib import Path

import torch

from .. import floor, measure, report
from ..report import milliseconds, number, verdict
from ..workload import Options, Workload
from ..workloads import collect

HEADER = ["Workload", "Layout", "ms", "Peer", "Peer's ms", "Ratio", "Target", "Ratio to the best peer"]
HEADER += ["Over the floor", "Extra MB / limit"]
EFFORT = measure.Effort(least=0.2, most=0.8)

Headlines = dict[tuple[str, str], dict[str, float]]


def run(options: Options, page: Path | None) -> Iterator[tuple[str, str]]:
    headlines: Headlines = {}
    yield "operators" if options.device == "cpu" else "gpu", _table(options, headlines)
    if options.device != "cpu":
        return
    threads = torch.get_num_threads()
    if page and headlines:
        from .. import chart

        chart.draw(
            page.with_name("speedups.png"), headlines, f"visops on {report.hardware(options)}, {threads} threads"
        )
    if not options.filters and not options.threads:
        torch.set_num_threads(1)
        yield "one thread", _table(options, {})
        torch.set_num_threads(threads)


def _table(options: Options, headlines: Headlines) -> str:
    rows = (row for workload in collect("WORKLOADS", options) for row in _rows(workload, options, headlines))
    return report.table(HEADER, rows, options)


def _rows(workload: Workload, options: Options, headlines: Headlines) -> Iterator[list[str]]:
    trial = workload.trial(options)
    peers = measure.warm_up_and_check(workload, trial, options)
    input_bytes, output_bytes = measure.size_of(trial.inputs), measure.size_of(next(iter(trial.ours.values()))())
    moving = floor.moving(trial.bytes_read or input_bytes, output_bytes, options)
    times = measure.interleaved({**trial.ours, "floor": moving} | {peer: peer.call for peer in peers}, options, EFFORT)
    least = max(times["floor"], trial.flops / floor.dense_flops_per_second(options, torch.get_num_threads()))
    name = trial.peers[0].name
    named = min((times[peer] for peer in peers if peer.name == name), default=None)
    best = min(peers, key=times.__getitem__, default=None)

    for layout, call in trial.ours.items():
        ours, target = times[layout], workload.target(options.device, layout)
        ratio = named and named / ours
        if ratio and workload.headline:
            headlines.setdefault((workload.name, name), {})[layout] = ratio
        extra, limit = measure.peak_beyond_outputs(call, options), input_bytes + output_bytes
        yield [
            workload.name,
            layout,
            milliseconds(ours),
            name,
            milliseconds(named),
            number(ratio),
            verdict(f"{target:g}", not ratio or ratio >= target) if target else "",
            number(times[best] / ours) + f" ({best.name})" * (best.name != name) if best else "",
            number(ours / least),
            # Resident memory moves in pages of up to 2 MB.
            "" if extra is None else verdict(f"{extra / 1e6:.0f} / {limit / 1e6:.0f}", extra <= max(limit, 2 << 20)),
        ]
