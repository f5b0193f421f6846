"""The benchmark runs, on tiny sizes, and notices a wrong result."""

import re
import shutil

import pytest

import visops
from benchmarks.__main__ import PAGE, main

from .tiers import slow

pytestmark = slow


def _tables(page):
    return dict(re.findall(r"<!-- table: (.*?) -->(.*?)<!-- /table -->", page.read_text(), re.DOTALL))


@pytest.fixture(autouse=True)
def _on_the_reference(monkeypatch):
    """The kernels have their own tests, and compiling them all again would take minutes."""
    monkeypatch.setenv("VISOPS_BACKEND", "reference")


@pytest.fixture
def page(tmp_path):
    return shutil.copy(PAGE, tmp_path / "benchmarks.md")


@pytest.mark.parametrize(
    ("section", "filters", "names"),
    [
        ("operators", [], {"operators", "one thread"}),
        ("growth", [], {"growth"}),
        ("startup", ["tin_shift, 8x8"], {"startup"}),
        ("sweep", ["nms: 100 scattered"], {"sweep"}),
        ("models", [], {"models"}),
    ],
)
def test_a_section_rewrites_only_its_own_tables(section, filters, names, page):
    main(["--tiny", "--section", section, "--docs", str(page), *filters])
    before, after = _tables(PAGE), _tables(page)
    assert {name for name in before if after[name] != before[name]} == names
    assert all(after[name].count("\n|") > 2 for name in names)
    assert page.with_name("speedups.png").exists() == (section == "operators")


def test_a_wrong_result_stops_the_run(monkeypatch):
    monkeypatch.setattr(visops, "tin_shift", lambda input, shift: input + 1)
    with pytest.raises(SystemExit, match="tin_shift, 8x8x64x3136 NCHW differs from the definition"):
        main(["--tiny", "tin_shift, 8x8"])


def test_a_filter_that_matches_nothing(capsys):
    with pytest.raises(SystemExit):
        main(["unknown"])
    assert "no workload's name holds unknown" in capsys.readouterr().err
