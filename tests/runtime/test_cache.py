"""The kernel cache, as new processes meet it."""

import os
import shutil
import stat
from pathlib import Path

import pytest

import visops
from visops._runtime.cpu import cache

from ..processes import script
from ..tiers import slow

SHIFT = """
    import torch, visops

    def check():
        output = visops.tin_shift(torch.tensor([1.0, 2, 3]).view(1, 3, 1, 1), torch.tensor([[1]]))
        assert output.flatten().tolist() == [0, 1, 2]
"""
RACE = """
    import multiprocessing
    import visops._ops.tin_shift.cpu

    def race():
        barrier.wait()
        check()

    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(8)
    racers = [context.Process(target=race) for _ in range(8)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [0] * 8
"""


def _entries(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    """A cache that eight processes filled at once."""
    folder = tmp_path_factory.mktemp("race") / "not" / "yet"
    script(SHIFT, RACE, VISOPS_CACHE_DIR=folder)
    return folder


@pytest.fixture
def filled(raced, tmp_path):
    return shutil.copytree(raced, tmp_path / "cache")


@slow
def test_eight_processes_leave_one_entry_which_the_next_loads(filled):
    before = _entries(filled)
    script(SHIFT, "check()", VISOPS_CACHE_DIR=filled)
    assert len(before) == 1
    assert _entries(filled) == before


@slow
def test_a_truncated_entry_is_built_again(filled):
    (entry,) = filled.iterdir()
    cut = entry.read_bytes()[: entry.stat().st_size // 2]
    entry.write_bytes(cut)
    script(SHIFT, "check()", VISOPS_CACHE_DIR=filled)
    assert entry.stat().st_size > len(cut)


@pytest.mark.parametrize("damage", [lambda entry: b"", lambda entry: entry[:-1] + b"?"], ids=["emptied", "altered"])
def test_any_damage_is_a_miss(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("VISOPS_CACHE_DIR", str(tmp_path))
    cache.fetch("kernel", "key", lambda: b"first")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch("kernel", "key", lambda: b"second") == b"second"
    assert cache.fetch("kernel", "key", lambda: b"third") == b"second"


@slow
def test_an_edit_to_a_subroutine_in_another_file_is_a_miss(filled, tmp_path):
    package = shutil.copytree(Path(visops.__file__).parent, tmp_path / "visops")
    with (package / "_runtime" / "cpu" / "copying.py").open("a") as source:
        source.write("# edited\n")
    script(SHIFT, "check()", cwd=tmp_path, VISOPS_CACHE_DIR=filled)
    assert len(_entries(filled)) == 2


@slow
def test_a_zipped_package_finds_the_same_entry(filled, tmp_path):
    archive = shutil.make_archive(tmp_path / "zipped", "zip", Path(visops.__file__).parents[1], "visops")
    before = _entries(filled)
    script(SHIFT, "check(); assert 'zipped' in visops.__file__", PYTHONPATH=archive, VISOPS_CACHE_DIR=filled)
    assert _entries(filled) == before


@slow
def test_kernels_run_without_a_writable_folder(tmp_path):
    # Permissions do not stop root, but nobody can make a folder inside a file.
    (tmp_path / "file").touch()
    nowhere = tmp_path / "file" / "folder"
    script(SHIFT, "check()", cwd=tmp_path, VISOPS_CACHE_DIR="", XDG_CACHE_HOME="", HOME=nowhere)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.fixture
def loose_folder(tmp_path, monkeypatch):
    """The place of a new cache, in a process whose umask hides nothing."""
    if os.name != "posix":
        pytest.skip("access lists decide here")
    monkeypatch.setenv("VISOPS_CACHE_DIR", str(tmp_path / "cache"))
    usual = os.umask(0)
    yield tmp_path / "cache"
    os.umask(usual)


def _modes(folder):
    return [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())]


def test_a_new_cache_is_its_owners_alone(loose_folder):
    cache.fetch("kernel", "key", lambda: b"code")
    assert _modes(loose_folder) == [0o700, 0o600]


def test_a_folder_that_was_made_for_sharing_gets_readable_entries(loose_folder):
    loose_folder.mkdir(0o775)
    cache.fetch("kernel", "key", lambda: b"code")
    assert _modes(loose_folder) == [0o775, 0o644]


@pytest.mark.parametrize("mode", [0o777, 0o1777], ids=oct)
def test_nothing_is_loaded_from_a_folder_that_all_can_write_to(mode, loose_folder):
    cache.fetch("kernel", "key", lambda: b"planted")
    loose_folder.chmod(mode)
    assert [cache.fetch("kernel", "key", lambda code=code: code) for code in (b"own", b"again")] == [b"own"] * 2
    assert _modes(cache.folder()) == [0o700, 0o600]
    cache.folder().chmod(mode)
    assert cache.fetch("kernel", "key", lambda: b"again") == b"again"


def test_nothing_is_loaded_from_an_entry_that_all_can_write_to(loose_folder):
    cache.fetch("kernel", "key", lambda: b"planted")
    next(loose_folder.iterdir()).chmod(0o666)
    assert cache.fetch("kernel", "key", lambda: b"own") == b"own"


def test_nothing_is_loaded_from_a_folder_that_any_user_could_have_made(loose_folder, monkeypatch):
    cache.fetch("kernel", "key", lambda: b"planted")
    loose_folder.parent.chmod(0o1777)
    if os.getuid() == 0:
        os.chown(loose_folder, 1234, 1234)
    monkeypatch.setattr(os, "getuid", lambda: 4321)
    assert cache.fetch("kernel", "key", lambda: b"own") == b"own"
