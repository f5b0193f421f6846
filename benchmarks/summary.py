"""The tables of the manual and the README, made from the data file."""

from collections.abc import Callable, Iterable, Iterator
from statistics import median

from .report import Record, number, table, with_spread
from .results import Results
from .sections import clouds, growth, models, operators, parts, startup, sweep

# The sweep's calls that are shorter than this are mostly Python.
_SHORT_MS = 0.1


def tables(results: Results) -> dict[str, str]:
    records = {name: section["records"] for name, section in results.items()}
    return {
        "summary": f"{_summary(records['operators'])}\n\n{_machines(results)}",
        "models": table(models.HEADER, [row for record in records["models"] for row in models.rows(record)]),
        "missed": table(["Workload", "Layout", "Measured", "Target", "Over the floor"], _missed(records)),
        "clouds": table(clouds.HEADER, [row for record in records["clouds"] for row in clouds.rows(record)]),
        "sweep": _sweep(records["sweep"]),
        "startup": _startup(records["startup"]),
        "parts": _parts(records["parts"]),
    }


def _machines(results: Results) -> str:
    usual = results["operators"]["machine"]
    others = [f"For the {name}: {each['machine']}" for name, each in results.items() if each["machine"] != usual]
    return "\n".join([usual, *others])


def headline(results: Results) -> str:
    """Each operator's first headline workload."""
    firsts: dict[str, tuple[str, str, list[Record]]] = {}
    for entry in headlines(results["operators"]["records"]):
        firsts.setdefault(entry[0].split(",")[0], entry)
    rows = [
        [name, peer, *[_in_each_layout(layouts, ratio) for ratio in _ratios(peer, layouts)]]
        for name, peer, layouts in firsts.values()
    ]
    return table(["Workload", "Best peer", "Times as fast", "Times torchvision"], rows)


def headlines(records: list[Record]) -> Iterator[tuple[str, str, list[Record]]]:
    """Each headline workload, its best peer, and its record for each layout."""
    for name, layouts in _grouped(
        [each for each in records if each["headline"]], lambda each: each["workload"]
    ).items():
        if peer := operators.best_peer(layouts[0]):
            yield name, peer, layouts


def _ratios(peer: str, layouts: list[Record]) -> list[Callable[[Record], float | None]]:
    return [
        lambda record: operators.ratio(record, peer),
        lambda record: operators.ratio(record, "torchvision") if "torchvision" in record["peers_ms"] else None,
    ]


def _summary(records: list[Record]) -> str:
    rows = [
        [
            name,
            peer,
            f"**{_in_each_layout(layouts, _ratios(peer, layouts)[0])}**",
            " / ".join(with_spread(record["ms"]) for record in layouts),
            with_spread(layouts[0]["peers_ms"][peer]),
            _in_each_layout(layouts, _ratios(peer, layouts)[1]),
            _in_each_layout(layouts, operators.over_the_floor),
        ]
        for name, peer, layouts in headlines(records)
    ]
    return table(["Workload", "Best peer", "Ratio", "Our ms", "Its ms", "Ratio to torchvision", "Over the floor"], rows)


def _missed(records: dict[str, list[Record]]) -> Iterator[list[str]]:
    for record in records["operators"]:
        where, over = [record["workload"], record["layout"]], number(operators.over_the_floor(record))
        for peer, wanted, met in operators.targets(record):
            if not met:
                yield [*where, f"{number(operators.ratio(record, peer))} times {peer}", f"{wanted:g}", over]
        if not operators.fits_in_memory(record):
            yield [*where, f"{record['extra_mb']:.0f} MB extra", f"{record['limit_mb']:.0f}", ""]
    for record in records["growth"]:
        if growth.growth(record) > growth.LIMIT:
            measured = f"{number(growth.growth(record))} times as long for ten times the boxes"
            yield [record["workload"], record["layout"], measured, str(growth.LIMIT), ""]
    for record in records["startup"]:
        for cache, limit in startup.LIMITS.items():
            if startup.ratio(record, cache) > limit:
                measured = f"first call, {cache} cache: {number(startup.ratio(record, cache))} times `import torch`"
                yield [record["workload"], "", measured, str(limit), ""]


def _sweep(records: list[Record]) -> str:
    rows = []
    for operator, group in _grouped(records, lambda each: each["operator"]).items():
        points = [(sweep.ratio(each, layout), median(ms)) for each in group for layout, ms in each["ms"].items()]
        row = [operator, number(median(ratio for ratio, _ in points))]
        for is_short in (False, True):
            ratios = [ratio for ratio, ms in points if (ms < _SHORT_MS) == is_short]
            row += f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}", number(min(ratios, default=None))
        rows.append(row)
    return table(["Operator", "Median ratio", "Slower, from 0.1 ms", "Lowest", "Slower, under 0.1 ms", "Lowest"], rows)


def _startup(records: list[Record]) -> str:
    rows = [
        [
            cache.capitalize(),
            with_spread([record[f"{cache}_s"] for record in records]),
            with_spread([startup.ratio(record, cache) for record in records]),
            str(limit),
        ]
        for cache, limit in startup.LIMITS.items()
    ]
    return table(["Kernel cache", "Seconds", "Times `import torch`", "Limit"], rows)


def _parts(records: list[Record]) -> str:
    rows = []
    for operator, group in _grouped(records, lambda each: each["workload"].split(",")[0]).items():
        long = [each for each in group if sum(launch["ms"] for launch in each["launches"]) >= 2] or group
        worst = max(long, key=parts.share)
        if not operator.startswith("mmcv"):
            where = ", ".join(filter(None, [worst["workload"].partition(", ")[2], worst["layout"]]))
            rows.append([operator, with_spread([100 * parts.share(each) for each in long]), where])
    return table(["Operator", "Largest part's share, %", "Highest at"], rows)


def _in_each_layout(layouts: list[Record], figure: Callable[[Record], float | None]) -> str:
    return " / ".join(filter(None, [number(figure(record)) for record in layouts]))


def _grouped(records: Iterable[Record], key: Callable[[Record], str]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return groups
