"""The benchmark runs, on tiny sizes, and notices a wrong result."""

import itertools
import re
import shutil

import pytest

import visops
from benchmarks import results, summary
from benchmarks.__main__ import PAGE, main
from benchmarks.measure import Effort, interleaved
from benchmarks.workload import Options

from .processes import python
from .tiers import slow

pytestmark = slow
DATA = PAGE.with_suffix(".json")


def _tables(page):
    return dict(re.findall(r"<!-- table: (.*?) -->(.*?)<!-- /table -->", page.read_text(), re.DOTALL))


@pytest.fixture(autouse=True)
def _on_the_reference(monkeypatch):
    """The kernels have their own tests, and compiling them all again would take minutes."""
    monkeypatch.setenv("VISOPS_BACKEND", "reference")


@pytest.fixture
def page(tmp_path):
    shutil.copy(DATA, tmp_path)
    return shutil.copy(PAGE, tmp_path / PAGE.name)


@pytest.mark.parametrize(
    ("section", "filters"),
    [
        ("operators", []),
        ("one_thread", []),
        ("growth", []),
        ("clouds", []),
        ("startup", ["tin_shift, 8x8"]),
        ("sweep", ["nms: 100 scattered"]),
        ("models", []),
    ],
)
def test_a_section_rewrites_only_its_own_records(section, filters, page):
    main(["--tiny", "--section", section, "--docs", str(page), *filters])
    before, after = results.load(DATA), results.load(page.with_suffix(".json"))
    assert [name for name in before if after[name] != before[name]] == [section]
    assert after[section]["records"] and "Tiny sizes" in _tables(page)["summary"]
    assert page.with_name("speedups.png").exists()


def test_the_parts_of_each_launch_are_timed(page):
    with visops.backend("numba"):
        main(["--section", "parts", "--docs", str(page), "tin_shift, 6x8"])
    for record in results.load(page.with_suffix(".json"))["parts"]["records"]:
        (launch,) = record["launches"]
        assert launch["items"] > 1 and 0 < launch["largest_ms"] <= launch["ms"]


def test_the_hosts_time_for_a_gpu_call_needs_no_gpu():
    pytest.importorskip("triton")
    assert re.search(r"\| roi_pool, forward \| \d+ / \d+ \|", python("-m", "benchmarks.gpu_host", "roi_pool, forward"))


def test_the_tables_are_those_of_the_data_file():
    saved = results.load(DATA)
    assert {name: text.strip() for name, text in _tables(PAGE).items()} == summary.tables(saved)
    assert _tables(PAGE.parents[1] / "README.md")["headline"].strip() == summary.headline(saved)


def test_the_data_file_can_be_shown(capsys):
    main(["--show"])
    assert "| roi_align, C4 head | NCHW |" in capsys.readouterr().out


def test_a_slow_contender_gets_three_turns_on_its_own_clock():
    ticks = itertools.count()
    times = interleaved({"peer": lambda: None}, Options(), Effort(0, 0), {"peer": lambda: next(ticks)})
    assert times == {"peer": [1000] * 3}


def test_a_wrong_result_stops_the_run(monkeypatch):
    monkeypatch.setattr(visops, "tin_shift", lambda input, shift: input + 1)
    with pytest.raises(SystemExit, match="tin_shift, 8x8x64x3136 NCHW differs from the definition"):
        main(["--tiny", "tin_shift, 8x8"])


def test_a_filter_that_matches_nothing(capsys):
    with pytest.raises(SystemExit):
        main(["unknown"])
    assert "no workload's name holds unknown" in capsys.readouterr().err
