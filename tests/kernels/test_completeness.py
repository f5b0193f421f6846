"""Each part of the language is exported, tested and described, and kernel files use nothing else."""

import ast
import re
from pathlib import Path

from visops._runtime.cpu import language

from ..processes import ROOT

RUNTIME = Path(language.__file__).parent
PACKAGE = RUNTIME.parents[1]
KERNEL_FILES = [
    *PACKAGE.glob("_engines/*/cpu/*.py"),
    *PACKAGE.glob("_engines/*/cpu*.py"),
    *PACKAGE.glob("_ops/*/cpu*.py"),
]


def _nodes(paths, kind):
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in paths]
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def test_every_primitive_and_subroutine_is_exported():
    public = {
        function.name
        for function in _nodes(RUNTIME.glob("*.py"), ast.FunctionDef)
        if not function.name.startswith("_")
        and any(re.match("primitive|inline|noinline", ast.unparse(each)) for each in function.decorator_list)
    }
    assert {"load", "copy_matrix"} <= public <= set(language.__all__)


def test_every_function_and_dtype_is_used_by_a_test():
    used = {name.id for name in _nodes(Path(__file__).parent.glob("*.py"), ast.Name)}
    assert [name for name in language.__all__ if name.islower() and name not in used] == []


def test_every_name_has_a_row_in_the_manual():
    page = (ROOT / "docs" / "kernels.md").read_text(encoding="utf-8")
    first_cells = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    described = {name for cell in first_cells for name in re.findall(r"`@?(\w+)", cell)}
    assert [name for name in language.__all__ if name not in described] == []


def test_kernel_files_have_one_import_and_no_any():
    imports = _nodes(KERNEL_FILES, ast.ImportFrom)
    modules = {node.module or "" for node in imports} | {n.names[0].name for n in _nodes(KERNEL_FILES, ast.Import)}
    assert {module for module in modules if re.match(r"_runtime\.cpu|numba|llvm", module)} == {"_runtime.cpu.language"}
    assert "Any" not in {alias.name for node in imports for alias in node.names}
