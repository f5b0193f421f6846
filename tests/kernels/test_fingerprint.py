"""A kernel outside the package is compiled again after any change that could reach it, and only then."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

from visops._runtime.cpu import fingerprint, scratch

SOURCES = {
    "own/__init__.py": "",
    "own/unimported.py": "# first",
    "own/kernels.py": """
import os
from visops._runtime.cpu.language import kernel
import far.numbers
from far.helpers import Pair, helper

FROM_OUTSIDE = int(os.environ["OWN_SETTING"])
try:
    from far.numbers import TABLE
except ImportError:
    pass

def make():
    from far.numbers import LATE

    @kernel
    def write(task, output, pair):
        output[0] = far.numbers.DOTTED + TABLE[1] + LATE + FROM_OUTSIDE + helper() + pair.left

    return write
""",
    "far/__init__.py": "",
    "far/numbers.py": "DOTTED = 1\nTABLE = (0, 1)\nLATE = 1",
    "far/helpers.py": """
from collections import namedtuple
from visops._runtime.cpu.language import inline
from loose import innermost

Pair = namedtuple("Pair", "left right")

@inline
def helper():
    return innermost()
""",
    "loose.py": """
from visops._runtime.cpu.language import inline
from loose_numbers import DEEP

@inline
def innermost():
    return DEEP + 1
""",
    "loose_numbers.py": "DEEP = 1",
}
MODULES = {name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in SOURCES}
UNEDITED = 7


@pytest.fixture
def sources(tmp_path, monkeypatch):
    for name, text in SOURCES.items():
        (tmp_path / "sources" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sources" / name).write_text(text)
    monkeypatch.setenv("OWN_SETTING", "1")
    monkeypatch.setenv("VISOPS_CACHE_DIR", str(tmp_path / "cache"))
    # Python's own cache misses an edit within the same second.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path / "sources"


def _run(place):
    """As a new process would: the result, and the number of entries in the cache afterwards."""
    fingerprint._folder_digest.cache_clear()
    output = torch.zeros(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(place)
        try:
            module = importlib.import_module("own.kernels")
            module.make()(1, output, module.Pair(1, 2))
        finally:
            for name in sys.modules.keys() & MODULES:
                del sys.modules[name]
    return output.item(), len(list((place.parent / "cache").iterdir()))


def test_each_edit_is_a_miss(sources):
    assert _run(sources) == _run(sources) == (UNEDITED, 1)
    edits = [
        ("far/numbers.py", "DOTTED = 1", "DOTTED = 2"),
        ("far/numbers.py", "(0, 1)", "(0, 2)"),
        ("far/numbers.py", "LATE = 1", "LATE = 2"),
        ("far/helpers.py", "left right", "right left"),
        ("loose.py", "DEEP + 1", "DEEP + 2"),
        ("loose_numbers.py", "DEEP = 1", "DEEP = 2"),
    ]
    for done, (name, old, new) in enumerate(edits, 1):
        (sources / name).write_text((sources / name).read_text().replace(old, new))
        assert _run(sources) == (UNEDITED + done, 1 + done), new


def test_the_whole_folder_the_environment_and_the_guards_count(sources, monkeypatch):
    _run(sources)
    (sources / "own" / "unimported.py").write_text("# second")
    assert _run(sources) == (UNEDITED, 2)
    monkeypatch.setenv("OWN_SETTING", "2")
    assert _run(sources) == (UNEDITED + 1, 3)
    monkeypatch.setattr(scratch, "GUARDED", not scratch.GUARDED)
    assert _run(sources) == (UNEDITED + 1, 4)


def test_a_zip_file_is_read_like_a_folder(sources):
    def zipped(name):
        return Path(shutil.make_archive(sources.with_name(name), "zip", sources))

    assert _run(sources) == _run(zipped("same")) == (UNEDITED, 1)
    (sources / "own" / "unimported.py").write_text("# second")
    assert _run(zipped("edited")) == (UNEDITED, 2)
