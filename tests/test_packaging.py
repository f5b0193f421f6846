"""The built wheel is pure Python and works away from the checkout."""

import os
import re
import sysconfig
import venv
import zipfile

import pytest

from .processes import ROOT, python, script
from .tiers import slow

pytestmark = slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # With no --wheel, the wheel is built from the source distribution, which checks that too.
    python("-m", "build", "--no-isolation", "--outdir", folder)
    return next(folder.glob("*.whl"))


def test_the_wheel_is_pure_and_complete(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("METADATA"))).decode()
    sources = {path.relative_to(ROOT / "src").as_posix() for path in (ROOT / "src").rglob("*.py")}
    required = [
        line.split()[1] for line in metadata.splitlines() if line.startswith("Requires-Dist") and "extra" not in line
    ]

    assert wheel.name.endswith("-py3-none-any.whl")
    assert sources | {"visops/py.typed"} <= set(names)
    assert not [name for name in names if name.endswith((".so", ".pyd", ".pyc"))]
    assert "# visops" in metadata and not re.search(r"\]\((?!https?:|#)", metadata)
    assert "License-Expression: Apache-2.0" in metadata
    assert sorted(requirement.partition(">")[0] for requirement in required) == ["numba", "torch"]


def test_the_wheel_installs_runs_and_uninstalls(wheel, tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    interpreter, (packages,) = home / "bin" / "python", home.glob("lib/*/site-packages")
    python("-m", "pip", "--python", interpreter, "install", "--no-deps", "--no-index", wheel)
    # The dependencies are borrowed. A path that is added this way does not run its own .pth files.
    borrowed = packages / "borrowed.pth"
    borrowed.write_text(sysconfig.get_path("purelib"))
    source = """
        import sys
        sys.modules.update(triton=None, torchvision=None, onnx=None, matplotlib=None, PIL=None, skimage=None, tqdm=None)
        import torch, visops, visops._cli

        print(visops.__file__)
        ramp = torch.arange(16.0).view(1, 1, 4, 4)
        print(visops.roi_align(ramp, torch.tensor([[0.0, 0, 0, 4, 4]]), 2).flatten().tolist())
        visops._cli.main(["info"])
    """
    location, result, *rest = script(source, cwd=tmp_path, executable=interpreter).splitlines()
    assert location.startswith(f"{packages}{os.sep}")
    assert result == "[2.5, 4.5, 10.5, 12.5]"
    assert ["triton", "not", "available"] in [line.split() for line in rest]
    assert python("--version", cwd=tmp_path, executable=home / "bin" / "visops").startswith("visops ")

    borrowed.unlink()
    python("-m", "pip", "--python", interpreter, "uninstall", "--yes", "visops")
    assert not list(home.rglob("*visops*"))
