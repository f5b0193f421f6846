"""What users stored with a released visops opens, whole, and gives the results that it gave."""

import pickletools
import zipfile
from pathlib import Path

import pytest
import torch

from ..contract.cases import assert_all_close
from ..contract.programs import assert_same_outputs
from ..tiers import since
from . import make


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format*")), ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def expected(folder):
    return torch.load(folder / "expected.pt")


def _assert_behaves_as_stored(model, expected):
    outputs = {name: model[name](*args) for name, args in expected["arguments"].items()}
    sum(output.square().sum() for output in outputs.values()).backward()
    assert_all_close(outputs, expected["outputs"])
    assert_all_close({name: parameter.grad for name, parameter in model.named_parameters()}, expected["gradients"])


def test_a_pickled_model(folder, expected):
    model = torch.load(folder / "model.pt", weights_only=False)
    _assert_behaves_as_stored(model, expected)
    assert repr(model) == expected["repr"]


def test_a_state_dict(folder, expected):
    layers = make.layers()
    model = torch.nn.ModuleDict({name: layers[name][0] for name in expected["arguments"]}).eval()
    model.load_state_dict(torch.load(folder / "state_dict.pt"))
    _assert_behaves_as_stored(model, expected)


@since("2.9", "an archive of a later PyTorch does not load")
def test_an_exported_program(folder, expected):
    program = torch.export.load(folder / "program.pt2")
    assert_same_outputs(program.module()(*expected["inputs"]), expected["results"])


def test_an_old_model_is_saved_again_under_public_names(folder, tmp_path):
    def modules_named_in(file):
        with zipfile.ZipFile(file) as archive:
            operations = pickletools.genops(archive.read("model/data.pkl"))
            return {name.split()[0] for op, name, _ in operations if op.name == "GLOBAL" and name.startswith("visops")}

    torch.save(torch.load(folder / "model.pt", weights_only=False), tmp_path / "model.pt")
    compat = {f"visops.compat.{library}" for library in ("torchvision", "upsnet", "prroi")}
    assert modules_named_in(tmp_path / "model.pt") == {"visops", *compat}
