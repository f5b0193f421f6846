"""The table in docs/pytorch.md says what the contract suite checks. Run this module to rewrite it."""

import contextlib
from pathlib import Path

import torch
from torch.utils._pytree import tree_map
from torch.utils.flop_counter import FlopCounterMode

import visops
from benchmarks.report import rewrite

from .programs import CASES, OperatorCalls, differentiable, family_of, lacks

PAGE = Path(__file__).parents[2] / "docs" / "pytorch.md"
_DECLARED = {"compile": "`compile`", "export": "`export`", "onnx": "ONNX", "meta": "Meta"}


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
        return len(recorder.calls) == 1

    alone = [name for name in inputs if folds([name])]
    ways = [_names(alone)] if alone else []
    return "; ".join([*ways, *(["all together"] if folds(list(inputs)) else [])]) or "never"


def _counts_flops(case):
    with FlopCounterMode(display=False) as counter:
        case.call(**case.inputs())
    return counter.get_total_flops() > 0


def _row(family, cases):
    variables = [(case, name) for case in cases for name in case.gradients]
    return [
        f"`{family}`",
        *("no" if any(lacks(case, capability) for case in cases) else "yes" for capability in _DECLARED),
        _names(name for case in cases if not lacks(case, "autocast") for name in case.features),
        _names(name for _, name in variables),
        _names(name for case, name in variables if _has_tangent(case, name)),
        _vmap(cases[0]),
        "yes" if _counts_flops(cases[0]) else "no",
    ]


def table():
    families = {}
    for case in CASES:
        families.setdefault(family_of(case), []).append(case)
    header = ["Operator", *_DECLARED.values(), "Autocast lowers", "`grad` in", "`jvp` in", "`vmap` folds", "FLOPs"]
    with visops.backend("reference"):
        rows = [header, ["---"] * len(header), *(_row(family, cases) for family, cases in sorted(families.items()))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def test_the_table_is_current():
    assert f"<!-- table: capabilities -->\n{table()}\n<!-- /table -->" in PAGE.read_text(encoding="utf-8"), (
        "run python -m tests.contract.test_capabilities"
    )


if __name__ == "__main__":
    rewrite(PAGE, "capabilities", table())
