"""How mmcv._ext comes to exist."""

import importlib
import importlib.util
import textwrap
from pathlib import Path

import pytest

from .. import processes
from ..tiers import slow


def run(code, folder, **environment):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(code))
    return processes.python(script, **environment).split()


@pytest.fixture
def bare_mmcv(tmp_path):
    """A source checkout of mmcv, beside the script, that imports nothing."""
    (tmp_path / "mmcv").mkdir()
    (tmp_path / "mmcv" / "__init__.py").touch()
    return tmp_path


def test_start_up_imports_only_the_hook(tmp_path):
    code = f"""
        import sys
        sys.path.append({str(Path(importlib.util.find_spec("_visops_hook").origin).parent)!r})
        import os  # Python imports it before it reads any .pth file.
        before = set(sys.modules)
        import _visops_hook
        print(*set(sys.modules) - before)
    """
    assert processes.python("-S", "-c", textwrap.dedent(code)).split() == ["_visops_hook"]
    loaded = run("import sys; print(*sys.modules)", tmp_path)
    assert "_visops_hook" in loaded
    assert not {"visops", "torch", "mmcv"} & set(loaded)


@slow
def test_a_spawned_worker_runs_mmcv_ops_with_no_import_of_visops(tmp_path):
    code = """
        import multiprocessing

        def work():
            import torch
            from mmcv.ops import RoIAlign
            layer = RoIAlign(2, sampling_ratio=2)
            return layer(torch.arange(16.0).view(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 4, 4]])).flatten().tolist()

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(*pool.apply(work))
    """
    assert run(code, tmp_path, VISOPS_BACKEND="reference") == ["2.5", "4.5", "10.5", "12.5"]


def test_a_real_extension_wins(bare_mmcv):
    (bare_mmcv / "mmcv" / "_ext.py").write_text("maker = 'mmcv'")
    code = "import visops.compat.mmcv; visops.compat.mmcv.install(); import mmcv._ext; print(mmcv._ext.maker)"
    assert run(code, bare_mmcv) == ["mmcv"]


def test_the_switch_turns_it_off(bare_mmcv):
    code = "import importlib.util; print(getattr(importlib.util.find_spec('mmcv._ext'), 'origin', None))"
    assert run(code, bare_mmcv) == ["visops"]
    assert run(code, bare_mmcv, VISOPS_MMCV="0") == ["None"]


def test_install_serves_a_vendored_copy(tmp_path):
    code = """
        import importlib, importlib.machinery, importlib.util, os, sys
        from visops.compat.mmcv import install

        find = importlib.machinery.PathFinder.find_spec
        importlib.machinery.PathFinder.find_spec = lambda name, *args: None if name == "mmcv" else find(name, *args)

        os.environ["VISOPS_MMCV"] = "0"
        install()
        print("mmcv._ext" in sys.modules)
        del os.environ["VISOPS_MMCV"]
        install()
        extension = importlib.import_module("mmcv._ext")
        install()
        print(extension is importlib.import_module("mmcv._ext"), importlib.util.find_spec("mmcv._ext").origin)
        print(extension.nms.__name__, hasattr(extension, "top_pool_forward"), importlib.util.find_spec("mmcv"))
    """
    assert run(code, tmp_path) == ["False", "True", "visops", "nms", "True", "None"]


def test_any_other_name_imports_and_raises_when_called():
    extension = importlib.import_module("mmcv._ext")
    for name in ("top_pool_forward", "from_a_fork"):
        with pytest.raises(NotImplementedError, match=rf"mmcv\._ext\.{name}:"):
            getattr(extension, name)(1, keyword=2)
    assert not hasattr(extension, "__path__")


def test_mmcv_reports_its_operators_as_present():
    from mmcv.ops import get_compiler_version, get_compiling_cuda_version
    from mmcv.utils.ext_loader import check_ops_exist
    from mmengine.utils.dl_utils import mmcv_full_available

    assert check_ops_exist()
    assert mmcv_full_available()
    assert "visops" in get_compiler_version()
    assert isinstance(get_compiling_cuda_version(), str)
