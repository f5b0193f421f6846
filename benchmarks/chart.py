"""The headline ratios as one picture."""

from pathlib import Path

from matplotlib.figure import Figure

from .report import number
from .results import Results
from .sections import operators
from .summary import headlines
from .workload import CHANNELS_LAST, NCHW, NO_LAYOUT

_COLOURS = {NCHW: "#2a6fbb", CHANNELS_LAST: "#e8913a", NO_LAYOUT: "#5b6b7b"}


def draw(path: Path, results: Results) -> None:
    ratios = {
        (name, peer): {record["layout"]: operators.ratio(record, peer) for record in layouts}
        for name, peer, layouts in headlines(results["operators"]["records"])
    }
    title = "visops on " + results["operators"]["machine"].partition(";")[0]
    rows = sorted(ratios.items(), key=lambda row: max(row[1].values()))
    figure = Figure(figsize=(9, 1.3 + 0.46 * len(rows)), layout="constrained")
    axes = figure.subplots()
    legend = {}
    for place, (_, by_layout) in enumerate(rows):
        for index, (layout, ratio) in enumerate(by_layout.items()):
            y = place + 0.38 * ((len(by_layout) - 1) / 2 - index)
            legend[layout] = axes.barh(y, ratio - 1, 0.36, left=1, color=_COLOURS[layout])
            axes.annotate(number(ratio), (max(ratio, 1), y), (4, 0), textcoords="offset points", va="center", size=8)
    every = [ratio for by_layout in ratios.values() for ratio in by_layout.values()]
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.set_xlim(min(1, *every) / 1.15, max(2, *every) * 1.5)
    axes.set_yticks(range(len(rows)), [f"{name}\nagainst {peer}" for (name, peer), _ in rows], size=8)
    axes.set_xlabel("The best peer's time over ours (log scale)")
    axes.minorticks_off()
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title(title, loc="left")
    legend.pop(NO_LAYOUT, None)
    axes.legend(legend.values(), legend.keys(), loc="lower right", frameon=False)
    figure.savefig(path, dpi=100)
