"""One module per family, with any of `WORKLOADS`, `SWEEP`, `GROWTH` and `CLOUDS`."""

import importlib
import pkgutil
from importlib.util import find_spec

from ..workload import Options, Workload


def collect(attribute: str, options: Options) -> list[Workload]:
    names = [module.name for module in pkgutil.iter_modules(__path__, f"{__name__}.")]
    found = [workload for name in names for workload in getattr(importlib.import_module(name), attribute, [])]
    return [
        each
        for each in found
        if options.device in each.targets and options.selects(each.name) and find_spec(each.needs)
    ]


def headlines(options: Options) -> list[Workload]:
    """The headline workloads, or all that the filters select."""
    return [workload for workload in collect("WORKLOADS", options) if workload.headline or options.filters]
