"""The manual's tables of support say what the contract suite checks. Run this module to rewrite them."""

import contextlib
import re

import pytest
import torch
import yaml
from torch.utils._pytree import tree_map
from torch.utils.flop_counter import FlopCounterMode

import visops
from benchmarks.report import rewrite
from visops._runtime.dispatch.operator import OPERATORS

from ..processes import ROOT
from ..tiers import since
from .programs import CASES, OperatorCalls, differentiable, function_of, lacks

DOCS = ROOT / "docs"
_DECLARED = {"compile": "`compile`", "export": "`export`", "meta": "Meta"}


def _names(names, otherwise="none"):
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names)) or otherwise


def _has_tangent(case, name):
    function, values = differentiable(case, case.inputs(), [name])
    with contextlib.suppress(NotImplementedError):
        torch.func.jvp(function, values, values)
        return True
    return False


def _vmap(case):
    if lacks(case, "vmap"):
        return "raises"
    inputs = case.inputs()

    def folds(names):
        mapped = {name: tree_map(lambda t: torch.stack([t, t]), inputs[name]) for name in names}
        with OperatorCalls() as recorder:
            torch.vmap(lambda values: case.call(**inputs | values))(mapped)
        return len(recorder.calls) <= 1

    alone = [name for name in inputs if folds([name])]
    ways = [_names(alone)] if alone else []
    return "; ".join([*ways, *(["all together"] if folds(list(inputs)) else [])]) or "never"


def _counts_flops(case):
    with FlopCounterMode(display=False) as counter:
        case.call(**case.inputs())
    return counter.get_total_flops() > 0


def _row(function, cases):
    variables = [(case, name) for case in cases for name in case.gradients]
    return [
        f"`{function}`",
        *("no" if any(lacks(case, capability) for case in cases) else "yes" for capability in _DECLARED),
        _names(name for case in cases if not lacks(case, "autocast") for name in case.features),
        _names(name for case, name in variables if _has_tangent(case, name)),
        _vmap(cases[0]),
        "yes" if _counts_flops(cases[0]) else "no",
    ]


def _by_function(cases):
    functions = {}
    for case in cases:
        functions.setdefault(function_of(case), []).append(case)
    return functions


def _table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def capabilities():
    header = ["Operator", *_DECLARED.values(), "Autocast lowers", "`jvp` in", "`vmap` folds", "FLOPs"]
    with visops.backend("reference"):
        return _table(header, [_row(function, cases) for function, cases in sorted(_by_function(CASES).items())])


def _runs(cases, backend):
    with visops.backend("reference"), OperatorCalls() as recorder:
        for case in cases:
            case.run(case.inputs())
    titles = {"numba": "Numba", "triton": "Triton", "host": "Numba, on a copy", "reference": "PyTorch"}
    found = {OPERATORS[name].implementations.runs(backend) for name, _ in recorder.calls} or {"reference"}
    return " and ".join(title for name, title in titles.items() if name in found)


def _pages():
    """Each operator's page, with its group, in the order of the site's menu."""
    menu = yaml.safe_load((ROOT / "mkdocs.yml").read_text())["nav"]
    groups = next(entry["Operators"] for entry in menu if isinstance(entry, dict))[1:]
    return [(group, DOCS / page) for entry in groups for group, pages in entry.items() for page in pages]


def support():
    functions, rows = _by_function(CASES), []
    for group, page in _pages():
        for function in re.findall(r"^::: visops\.(\w+)$", page.read_text("utf-8"), re.MULTILINE):
            if cases := functions.pop(function, None):
                gradients = _names(name for case in cases for name in case.gradients)
                onnx = "no" if lacks(cases[0], "onnx") else "yes"
                link = f"[`{function}`]({page.name})"
                rows.append([group, link, _runs(cases, "numba"), _runs(cases, "triton"), gradients, onnx])
    assert not functions, f"no page in a group of mkdocs.yml has {', '.join(functions)}"
    return _table(["Group", "Operator", "CPU", "GPU", "Gradients", "ONNX"], rows)


TABLES = {"pytorch.md": capabilities, "operators/index.md": support}


@pytest.mark.parametrize("page", TABLES)
@since("2.10", "the GPU kernels cannot be imported")
def test_the_table_is_current(page):
    text = f"<!-- table: {TABLES[page].__name__} -->\n{TABLES[page]()}\n<!-- /table -->"
    assert text in (DOCS / page).read_text("utf-8"), "run python -m tests.contract.test_capabilities"


if __name__ == "__main__":
    for page, table in TABLES.items():
        rewrite(DOCS / page, table.__name__, table())
