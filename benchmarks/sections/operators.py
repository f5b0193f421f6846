"""Every workload beside its peers and its floor."""

from collections.abc import Iterator
from statistics import median

import torch

from .. import floor
from ..measure import Effort, interleaved, peak_beyond_outputs, rounded, size_of, warm_up_and_check
from ..report import Record, number, verdict, with_spread
from ..workload import CHANNELS_LAST, Options, Workload
from ..workloads import collect

HEADER = ["Workload", "Layout", "ms", "Best peer", "Its ms", "Ratio", "Targets", "Over the floor", "Extra MB / limit"]
EFFORT = Effort(least=0.7, most=1.5)
# A target on the best peer that lies nearer to the floor than this counts as this.
NEAR_THE_FLOOR = 1.25


def measure(options: Options) -> Iterator[Record]:
    for workload in collect("WORKLOADS", options):
        yield from _records(workload, options)


def _records(workload: Workload, options: Options) -> Iterator[Record]:
    trial = workload.trial(options)
    peers = warm_up_and_check(workload, trial, options)
    input_bytes, output_bytes = size_of(trial.inputs), size_of(next(iter(trial.ours.values()))())
    calls = {**trial.ours, "floor": floor.moving(trial.bytes_read or input_bytes, output_bytes, options)}
    times = interleaved(
        calls | {peer: peer.call for peer in peers}, options, EFFORT, {peer: peer.clock for peer in peers}
    )
    least = max(
        median(times["floor"]), trial.flops / floor.dense_flops_per_millisecond(options, torch.get_num_threads())
    )
    # Of several peers with one name, the fastest comes last and stays.
    by_name = {peer.name: times[peer] for peer in sorted(peers, key=lambda peer: -median(times[peer]))}
    for layout, call in trial.ours.items():
        extra, best_targets = peak_beyond_outputs(call, options), options.device == "cpu" and workload.best_targets
        yield {
            "workload": workload.name,
            "layout": layout,
            "headline": workload.headline,
            "ms": times[layout],
            "peers_ms": by_name,
            "floor_ms": rounded(least),
            "first_peer": trial.peers[0].name,
            "target": workload.target(options.device, layout),
            "best_target": best_targets[layout == CHANNELS_LAST] if best_targets else None,
            "extra_mb": extra and rounded(extra / 1e6),
            "limit_mb": rounded((input_bytes + output_bytes) / 1e6),
        }


def best_peer(record: Record) -> str | None:
    return min(record["peers_ms"], key=lambda name: median(record["peers_ms"][name]), default=None)


def ratio(record: Record, peer: str) -> float:
    return median(record["peers_ms"][peer]) / median(record["ms"])


def over_the_floor(record: Record) -> float:
    return median(record["ms"]) / record["floor_ms"]


def targets(record: Record) -> Iterator[tuple[str, float, bool]]:
    """Each target's peer and ratio, and whether it is met."""
    best, first = best_peer(record), record["first_peer"]
    if best and (wanted := record["best_target"]):
        yield best, wanted, ratio(record, best) >= wanted or over_the_floor(record) <= NEAR_THE_FLOOR
    if first in record["peers_ms"] and (wanted := record["target"]):
        yield first, wanted, ratio(record, first) >= wanted


def fits_in_memory(record: Record) -> bool:
    # Resident memory moves in pages of up to 2 MB.
    return (record["extra_mb"] or 0) <= max(record["limit_mb"], 2.1)


def rows(record: Record) -> Iterator[list[str]]:
    best, extra = best_peer(record), record["extra_mb"]
    aims = [
        verdict(f"{number(ratio(record, peer))} of {wanted:g} on {peer}", met) for peer, wanted, met in targets(record)
    ]
    yield [
        record["workload"],
        record["layout"],
        with_spread(record["ms"]),
        *([best, with_spread(record["peers_ms"][best]), number(ratio(record, best))] if best else ["", "", ""]),
        "; ".join(aims),
        number(over_the_floor(record)),
        "" if extra is None else verdict(f"{extra:.0f} / {record['limit_mb']:.0f}", fits_in_memory(record)),
    ]
