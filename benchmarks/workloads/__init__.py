"""One module per family, with any of `WORKLOADS`, `SWEEP` and `GROWTH`."""

import importlib
import pkgutil

from ..workload import Options, Workload


def collect(attribute: str, options: Options) -> list[Workload]:
    names = [module.name for module in pkgutil.iter_modules(__path__, f"{__name__}.")]
    found = [workload for name in names for workload in getattr(importlib.import_module(name), attribute, [])]
    return [workload for workload in found if options.device in workload.targets and options.selects(workload.name)]
