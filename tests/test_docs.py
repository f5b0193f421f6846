"""Every Python example in the docs runs. The blocks of one page share a process, in order."""

import re
import textwrap

import pytest

from .processes import ROOT, python

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def _text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(_text(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    program = tmp_path / "examples.py"
    program.write_text("\n".join(map(textwrap.dedent, BLOCK.findall(_text(page)))), encoding="utf-8")
    python(program, cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_repository_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", BLOCK.sub("", _text(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []
