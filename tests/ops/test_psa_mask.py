import io
import itertools

import numpy as np
import pytest
import torch

import visops

from ..contract.cases import assert_close


def _by_brute_force(windows, psa_type, rows, columns):
    batch, _, height, width = windows.shape
    output = windows.new_zeros(batch, height, width, height, width)
    for i, j, p, q in itertools.product(range(height), range(width), repeat=2):
        u, v = p - i + (rows - 1) // 2, q - j + (columns - 1) // 2
        if 0 <= u < rows and 0 <= v < columns:
            place = (p, q, i, j) if psa_type == "collect" else (i, j, p, q)
            output[(slice(None), *place)] = windows[:, u * columns + v, i, j]
    return output.flatten(1, 2)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("window", [(1, 1), (2, 3), (5, 7), (8, 9)], ids=str)
@pytest.mark.parametrize("psa_type", ["collect", "distribute"])
def test_against_brute_force(psa_type, window, layout):
    windows = torch.randn(2, window[0] * window[1], 3, 4).contiguous(memory_format=layout)
    # Neither may leak into the zeros beyond a window.
    windows[0, 0], windows[1, -1] = torch.nan, torch.inf
    assert_close(visops.psa_mask(windows, psa_type, window), _by_brute_force(windows, psa_type, *window), tolerance=0)


def test_an_infinite_gradient_beyond_the_windows_is_dropped():
    windows = torch.ones(1, 1, 2, 2, requires_grad=True)
    output = visops.psa_mask(windows, 0, 1)
    assert torch.autograd.grad(output, windows, 1 / output.detach())[0].equal(torch.ones(1, 1, 2, 2))


def test_settings_of_other_types():
    windows = torch.randn(1, 9, 2, 3)
    assert visops.psa_mask(windows, np.int64(1), np.array([3, 3])).equal(visops.psa_mask(windows, "distribute", 3))


@pytest.mark.parametrize("shape", [(0, 9, 2, 3), (2, 9, 0, 3)], ids=str)
def test_an_empty_input(shape):
    assert visops.psa_mask(torch.ones(shape), 0, 3).shape == (shape[0], shape[2] * shape[3], *shape[2:])


def test_the_module_has_mmcvs_repr_and_attributes():
    module = visops.PSAMask("distribute", (3, 5))
    assert repr(module) == "PSAMask(psa_type=distribute, mask_size=(3, 5))"
    assert (module.psa_type, module.psa_type_enum, module.mask_size) == ("distribute", 1, (3, 5))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: visops.psa_mask(x, 0, 2), ValueError, r"input must have shape \(N, 4, H, W\), got \(1, 9, 2, 2\)"),
        (lambda x: visops.psa_mask(x, 0, -3), ValueError, "mask_size must be at least 1, got -3"),
        (lambda x: visops.psa_mask(x, 2, 3), ValueError, "psa_type must be .* got 2"),
        (lambda x: visops.psa_mask(x.long(), 0, 3), TypeError, "input must be .* got torch.int64"),
        (lambda x: visops.psa_mask(x.numpy(), 0, 3), TypeError, "input must be a tensor, got ndarray"),
        (lambda x: visops.PSAMask("both", 3), ValueError, "PSAMask: psa_type must be .* got 'both'"),
        (lambda x: visops.PSAMask("collect")(x), TypeError, "PSAMask: mask_size must be set"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(1, 9, 2, 2))


@pytest.mark.filterwarnings("ignore")
def test_the_torchscript_exporter_is_right_too():
    onnxruntime, file = pytest.importorskip("onnxruntime"), io.BytesIO()
    layer, windows = visops.PSAMask("collect", (2, 3)), torch.randn(2, 6, 3, 4)
    torch.onnx.export(layer, (torch.ones(2, 6, 3, 4),), file, input_names=["input"], dynamo=False)
    (output,) = onnxruntime.InferenceSession(file.getvalue()).run(None, {"input": windows.numpy()})
    assert torch.from_numpy(output).equal(layer(windows))
