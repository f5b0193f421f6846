"""Every Python example in the docs runs. The blocks of one page share a process, in order."""

import importlib
import pkgutil
import re
import textwrap

import pytest

import visops
import visops.compat

from .processes import ROOT, python
from .tiers import slow

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
_LIBRARIES = [found for found in pkgutil.iter_modules(visops.compat.__path__) if not found.name.startswith("_")]
_SWITCHES = ["mmcv.install", "torchvision.install", "torchvision.uninstall", "transformers.patch"]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def _text(page):
    return page.read_text(encoding="utf-8")


@slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(_text(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    program = tmp_path / "examples.py"
    program.write_text("\n".join(map(textwrap.dedent, BLOCK.findall(_text(page)))), encoding="utf-8")
    python(program, cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_repository_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", BLOCK.sub("", _text(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def _public_names():
    libraries = [importlib.import_module(f"visops.compat.{found.name}") for found in _LIBRARIES]
    return {f"{m.__name__}.{name}": getattr(m, name) for m in (visops, *libraries) for name in m.__all__}


def test_every_public_name_is_in_the_reference():
    listed = {name for page in PAGES for name in re.findall(r"^::: (\S+)$", _text(page), re.MULTILINE)}
    assert _public_names().keys() - listed == set()


def test_every_operator_states_its_shapes():
    shapeless = {name for name, value in _public_names().items() if not re.search(r"``\(\w+,", value.__doc__)}
    assert shapeless == {"visops.backend"} | {f"visops.compat.{name}" for name in _SWITCHES}
