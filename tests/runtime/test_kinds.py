"""A family of the host kind, written from nothing: which function each back end runs, and a result that has a count."""

import importlib
import re
import textwrap

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from visops._runtime.dispatch import backends
from visops._runtime.dispatch.implementations import Implementations, Source
from visops._runtime.dispatch.lengths import trim
from visops._runtime.dispatch.schema import Schema

from ..processes import ROOT

FILES = {
    "reference": """
        from visops._runtime.dispatch.definitions import definition

        @definition()
        def mark(input):
            return input + 1

        unmarked = mark
    """,
    "cpu": """
        def mark(call):
            assert call.input.is_cpu and call.output.is_cpu
            call.output.copy_(call.input + 2)
    """,
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a function of a family that has a reference and a CPU file, and returns what it added."""
    package = tmp_path / tmp_path.name
    package.mkdir()
    for name, source in FILES.items():
        (package / f"{name}.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()

    def run(function, backend, fallback):
        monkeypatch.setattr(backends, "select", lambda device_type: backend)
        schema, output = Schema(function, {"input": torch.Tensor}, (), False), torch.empty(1)
        Implementations(schema, Source(package.name, function, fallback), None).on(output.device)(
            output, torch.zeros(1)
        )
        return output.item()

    return run


@pytest.mark.parametrize(
    ("function", "backend", "fallback", "added"),
    [
        ("mark", "reference", None, 1),
        ("mark", "numba", None, 2),
        ("mark", "triton", None, 1),
        ("mark", "triton", "host", 2),
        ("unmarked", "numba", "reference", 1),
    ],
)
def test_what_a_back_end_runs(function, backend, fallback, added, run):
    assert run(function, backend, fallback) == added


def test_a_function_that_is_missing_by_mistake_is_not_replaced(run):
    with pytest.raises(NotImplementedError, match="unmarked: there is no cpu implementation"):
        run("unmarked", "numba", None)


class Trimming(torch.nn.Module):
    def forward(self, length, rows):
        return trim("positives", length, rows)[0]


@pytest.mark.parametrize("lengths", [(3, 0, 4), ([5, 0, 1, -1], [-1] * 4, [0] * 4)], ids=["count", "indices"])
@pytest.mark.parametrize(
    "trace",
    [
        lambda module, inputs: module,
        lambda module, inputs: make_fx(module)(*inputs),
        lambda module, inputs: torch.jit.trace(module, inputs),
        lambda module, inputs: torch.export.export(module, inputs).module(),
    ],
    ids=["eager", "make_fx", "jit.trace", "export"],
)
def test_a_trimmed_result_follows_its_length_and_has_a_gradient(trace, lengths):
    rows = torch.randn(4, 2, requires_grad=True)
    traced = trace(Trimming(), (torch.tensor(lengths[0]), rows))
    for length, count in zip(lengths, (3, 0, 4), strict=True):
        result = traced(torch.tensor(length), rows)
        assert result.equal(rows[:count])
        assert torch.autograd.grad(result.sum(), rows)[0].sum() == 2 * count


def test_a_length_without_a_value_is_refused():
    with pytest.raises(NotImplementedError, match="positives: the values decide"):
        Trimming()(torch.tensor(1, device="meta"), torch.ones(4, device="meta"))


def test_pytorchs_private_names_are_in_one_module():
    private = re.compile(r"\b(torch|forward_ad|profiler)(\.\w+)*(\.| import )_[a-zA-Z]")
    sources = (ROOT / "src" / "visops").rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text("utf-8"))] == ["torch_internals.py"]
