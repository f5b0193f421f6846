"""Other releases of mmcv, and copies of it inside other projects. pip fetches each into a temporary folder."""

import functools
import re
import shutil

import pytest

from ..processes import python, script
from ..tiers import slow
from .entry_points import EXTENSION
from .recipes import assert_runs_on_visops

pytestmark = slow

REPAIRS = "-m", "pytest", "--full", "-q", "-p", "no:cacheprovider", "tests/compat/test_mmcv_repairs.py"
POINT_REPAIRS = "tests/compat/test_mmcv_point_repairs.py"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    @functools.cache
    def fetch(version):
        folder, name = tmp_path_factory.mktemp("mmcv"), "mmcv" if version < "2" else "mmcv-lite"
        # The setup.py of 1.x needs the pkg_resources that this environment has. It compiles nothing.
        options = "--quiet", "--no-deps", "--no-compile", "--no-build-isolation", "--target", folder
        python("-m", "pip", "install", *options, f"{name}=={version}")
        return folder

    return fetch


@pytest.mark.parametrize("version", ["1.3.12", "1.5.2"])
def test_a_release_with_names_of_its_own_imports(version, release):
    assert script("import mmcv.ops; print(mmcv.__version__)", PYTHONPATH=release(version)).split()[-1] == version


@pytest.mark.parametrize("version", ["1.3.17", "1.7.2", "2.0.1", "2.2.0"])
def test_a_release_is_repaired(version, release):
    assert script("import mmcv; print(mmcv.__version__)", PYTHONPATH=release(version)).split()[-1] == version
    assert " passed" in python(*REPAIRS, POINT_REPAIRS, "-k", "not triton", PYTHONPATH=release(version))


@pytest.mark.parametrize("version", ["1.7.2", "2.0.1", "2.2.0"])
def test_every_function_that_a_release_calls_exists(version, release):
    sources = (file.read_text(encoding="utf-8") for file in release(version).rglob("*.py"))
    called = {name for source in sources for name in re.findall(r"ext_module\.(\w+)", source)}
    assert len(called) > 90 and called <= EXTENSION.keys()


@pytest.mark.parametrize("package", ["annotator.uniformer.mmcv", "vendor.cv"])
def test_a_vendored_copy_is_repaired(package, release, tmp_path):
    """The first is ControlNet's. The second is renamed throughout, so that it asks for its own `_ext`."""
    copy = shutil.copytree(release("1.3.17") / "mmcv", tmp_path.joinpath(*package.split(".")))
    for file in copy.rglob("*.py"):
        source = re.sub(r"(?m)^(\s*)from mmcv\b", rf"\1from {package}", file.read_text(encoding="utf-8"))
        source = re.sub(r"(?m)^(\s*)import mmcv$", rf"\1import {package} as mmcv", source)
        if package == "vendor.cv":
            source = source.replace("'mmcv.' + name", f"'{package}.' + name")
        file.write_text(source, encoding="utf-8")
    assert " passed" in python(*REPAIRS, PYTHONPATH=tmp_path, MMCV_UNDER_TEST=package)


def test_nothing_is_touched_beside_a_compiled_extension(release, tmp_path):
    copy = shutil.copytree(release("2.0.1") / "mmcv", tmp_path / "mmcv")
    (copy / "_ext.py").write_text("def __getattr__(name):\n    if name[0] == '_':\n        raise AttributeError(name)")
    source = """
        import visops.compat.mmcv
        visops.compat.mmcv.install()
        from mmcv import ops

        for function in (ops.batched_nms, ops.MaskedConv2d.forward, ops.prroi_pool.__self__.backward):
            print("visops" in function.__code__.co_filename.replace("\\\\", "/").split("/")[-5:])
    """
    assert script(source, PYTHONPATH=tmp_path).split() == ["False"] * 3
    assert script(source).split() == ["True"] * 3


def test_mmdetection_2_trains_resumes_and_predicts(release, tmp_path):
    options = "--quiet", "--no-deps", "--no-compile", "--target", tmp_path / "packages"
    python("-m", "pip", "install", *options, "mmdet==2.28.2")
    assert_runs_on_visops("mmdet2.py", tmp_path, release("1.7.2"), tmp_path / "packages")
