"""The sparse layers against PyTorch's dense ones. test_mmcv_point_repairs.py runs some of these on mmcv's layers."""

import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import visops
from visops._runtime.dispatch.operator import OPERATORS

from ..contract.cases import assert_close
from ..contract.families.sparse_conv import sites
from ..contract.test_without_triton import Watcher

_SHAPE = [7, 9, 12]


@pytest.fixture
def library():
    return visops


def _sparse(library, channels=5, device="cpu"):
    indices = sites(_SHAPE).long().to(device)
    features = torch.randn(len(indices), channels, dtype=torch.float64, device=device, requires_grad=True)
    return library.SparseConvTensor(features, indices, _SHAPE, 2)


def _row(library, *values, channels=1):
    indices = torch.tensor([[0, 0, x] for x in range(len(values))], dtype=torch.int32)
    features = torch.tensor(values)[:, None].repeat(1, channels).requires_grad_()
    return library.SparseConvTensor(features, indices, [1, len(values)], 1)


def _at_sites(dense, sparse):
    return dense.movedim(1, -1)[sparse.indices.long().unbind(1)]


def _assert_same_with_gradients(got, want, *leaves):
    assert_close(got, want)
    gradients = (torch.autograd.grad(each, leaves, want.detach(), retain_graph=True) for each in (got, want))
    for left, right in zip(*gradients, strict=True):
        assert_close(left, right)


@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("SubMConv3d", {"kernel_size": (3, 2, 3), "dilation": (2, 1, 3)}),
        ("SubMConv3d", {"kernel_size": 3, "dilation": 2}),
        ("SparseConv3d", {"kernel_size": 3, "stride": (2, 1, 3), "padding": 1, "dilation": (1, 2, 1)}),
        ("SparseConv3d", {"kernel_size": 1, "stride": 2}),
        ("SparseConv3d", {"kernel_size": 1, "padding": 1}),
        ("SparseConv3d", {"kernel_size": 1}),
        ("SparseConvTranspose3d", {"kernel_size": 3, "stride": (2, 1, 1), "padding": 1, "dilation": (1, 2, 2)}),
    ],
    ids=str,
)
def test_a_layer_is_the_dense_one_at_its_sites(name, window, library, backend, device):
    sparse, layer = _sparse(library, device=device), getattr(library, name)(5, 11, **window).double().to(device)
    output, settings = layer(sparse), {key: getattr(layer, key) for key in ("stride", "padding", "dilation")}
    if layer.subm:
        settings["padding"] = [size // 2 * step for size, step in zip(layer.kernel_size, layer.dilation, strict=True)]
    convolve, order = (functional.conv_transpose3d, (3, 4)) if layer.transposed else (functional.conv3d, (4, 3))
    dense = convolve(sparse.dense(), layer.weight.permute(*order, 0, 1, 2), layer.bias, **settings)
    _assert_same_with_gradients(output.features, _at_sites(dense, output), sparse.features, *layer.parameters())
    if not layer.subm:
        assert list(output.spatial_shape) == list(dense.shape[2:])
        assert len(output.indices) == (dense != layer.bias.view(-1, 1, 1, 1)).any(1).sum()


@pytest.mark.parametrize("size", [1, 3])
def test_an_inverse_layer_is_the_transpose_at_the_earlier_sites(size, library, backend, device):
    sparse = _sparse(library, device=device)
    coarse = library.SparseConv3d(5, 6, size, 2, indice_key="down").double().to(device)(sparse)
    layer = library.SparseInverseConv3d(6, 4, size, "down").double().to(device)
    output, weight = layer(coarse), layer.weight.permute(3, 4, 0, 1, 2)
    dense = functional.conv_transpose3d(coarse.dense(), weight, layer.bias, 2, output_padding=1)
    assert torch.equal(output.indices, sparse.indices) and list(output.spatial_shape) == _SHAPE
    _assert_same_with_gradients(output.features, _at_sites(dense, output), coarse.features, *layer.parameters())


def test_a_larger_kernel_runs_its_first_taps_on_stored_pairs(library):
    sparse = _sparse(library)
    small, large = (library.SubMConv3d(5, 5, size, bias=False, indice_key="a").double() for size in ((1, 3, 3), 3))
    large.weight.data[0] = small.weight.data[0]
    want, got = small(sparse).features, large(sparse).features
    got.sum().backward()
    assert torch.equal(got, want) and large.weight.grad[0].any() and not large.weight.grad[1:].any()


@pytest.mark.parametrize("bias", [False, True])
def test_fused_layers_equal_a_convolution_and_its_norm(bias, library):
    norms = [nn.BatchNorm1d(6, eps=0.1) for _ in range(2)]
    for tensor in tree_leaves([[norm.weight, norm.bias, norm.running_mean, norm.running_var] for norm in norms]):
        nn.init.uniform_(tensor, 0.5, 2)
    layers = (
        library.SubMConv3d(5, 6, 3, bias=bias),
        norms[0],
        nn.ReLU(),
        library.SparseConv3d(6, 6, 2, bias=bias),
        norms[1],
    )
    model, sparse = library.SparseSequential(*layers).double().eval(), _sparse(library)
    fused = model.fused()
    assert len(fused) == 3
    assert_close(fused(sparse).features, model(sparse).features)


def test_every_input_that_equals_a_maximum_gets_its_gradient(library):
    sparse = _row(library, *[1.0] * 64, channels=128)
    library.SparseMaxPool2d((1, 2), (1, 2))(sparse).features.sum().backward()
    assert (sparse.features.grad == 1).all()


def test_a_huge_grid_takes_no_memory(library):
    indices = torch.tensor([[999, 99_998, 99_999, 7], [999, 99_999, 99_999, 7], [0, 0, 0, 0]])
    sparse = library.SparseConvTensor(torch.ones(3, 1), indices, [100_000] * 3, 1000)
    layers = library.SubMConv3d(1, 1, 3, bias=False), library.SparseConv3d(1, 1, 2, 2, bias=False)
    for layer in layers:
        nn.init.ones_(layer.weight)
    output = library.SparseSequential(*layers)(sparse)
    assert output.indices.tolist() == [[0] * 4, [999, 49_999, 49_999, 3]] and output.features.tolist() == [[1], [4]]


def test_no_sites(library):
    sparse = library.SparseConvTensor(torch.ones(0, 2, requires_grad=True), torch.ones(0, 3).int(), [4, 4], 1)
    layers = library.SubMConv2d(2, 3, 3), nn.BatchNorm1d(3), library.SparseMaxPool2d(2), library.SparseConv2d(3, 3, 2)
    dense = library.SparseSequential(*layers)(sparse).dense()
    dense.sum().backward()
    assert dense.shape == (1, 3, 2, 2) and not dense.any() and not layers[0].weight.grad.any()


def test_the_maximum_of_negative_values(backend):
    assert visops.SparseMaxPool2d((1, 2))(_row(visops, -1.0, -2.0)).features.item() == -1


def test_many_tiles_and_wide_layers():
    indices = sites([40, 40], share=0.5)
    sparse = visops.SparseConvTensor(torch.randn(len(indices), 70, requires_grad=True), indices, [40, 40], 2)
    for filters in (32, 112):
        layer = visops.SubMConv2d(70, filters, 3)
        dense = functional.conv2d(sparse.dense(), layer.weight.permute(3, 2, 0, 1), layer.bias, padding=1)
        _assert_same_with_gradients(layer(sparse).features, _at_sites(dense, sparse), sparse.features, layer.weight)


def test_a_pickled_model_and_both_dense_layouts():
    model, sparse = visops.SparseSequential(visops.SparseConv3d(5, 2, 2), relu=nn.ReLU()).double(), _sparse(visops)
    copy = pickle.loads(pickle.dumps(model))
    assert list(copy.state_dict()) == ["0.weight", "0.bias"] and isinstance(copy[-1], nn.ReLU)
    assert torch.equal(copy(sparse).dense(), model(sparse).dense(channels_first=False).movedim(-1, 1))


def test_off_the_cpu_only_the_number_of_new_sites_is_waited_for(monkeypatch):
    sparse, points = _sparse(visops), torch.rand(50, 3)
    model = visops.SparseSequential(
        visops.SubMConv3d(5, 5, 3), visops.SparseConv3d(5, 5, 2), visops.SubMConv3d(5, 5, 3)
    )
    watcher = Watcher()

    def watched(run):
        def call(*args):
            with watcher:
                return run(*args)

        return call

    for op in OPERATORS.values():
        monkeypatch.setattr(op, "run_plain", watched(op.run_plain))
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    with visops.backend("reference"):
        model.double()(sparse).features.sum().backward()
        visops.voxelization(points, [0.2] * 3, [0, 0, 0, 1, 1, 1])
        visops.dynamic_scatter(points.requires_grad_(), (points * 3).int())[0].sum().backward()
    assert "searchsorted" in watcher.calls
    assert not {"_local_scalar_dense", "nonzero", "unique_dim", "_unique2", "bincount"} & set(watcher.calls)


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("places", [(-1, 1, 3), (3, -1, 4)])
def test_off_the_cpu_a_site_outside_is_dropped(places, channels_first, monkeypatch):
    sparse, inside = _row(visops, 1.0, 2.0, 3.0), [0, places[1] == 1, 0]
    sparse.indices[:, 2] = torch.tensor(places)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    dense = sparse.dense(channels_first)
    dense.sum().backward()
    assert (
        dense.flatten().tolist() == [2 * each for each in inside] and sparse.features.grad.flatten().tolist() == inside
    )


def test_the_occupied_share():
    sparse = visops.SparseConvTensor(torch.ones(2, 1), torch.eye(2, 3).int(), [4, 5], 2)
    assert (sparse.spatial_size, sparse.sparity) == (20, 0.05)


def _with_site(site):
    sparse = _row(visops, 1.0, 2.0)
    sparse.indices[1] = torch.tensor(site)
    return sparse


@pytest.mark.parametrize("name", ["reference", "numba"])
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: visops.SubMConv2d(1, 1, 3)(_with_site([0, 0, 2])),
            IndexError,
            r"row 1 .*\[1, 1, 2\], got \[0, 0, 2\]",
        ),
        (lambda: visops.SparseMaxPool2d(1)(_with_site([1, 0, 0])), IndexError, "row 1 of indices"),
        (lambda: _with_site([0, -1, 0]).dense(), IndexError, "row 1 of indices"),
        (lambda: visops.SubMConv2d(1, 1, 3)(_with_site([0, 0, 0])), ValueError, "must be distinct"),
        (lambda: visops.SparseConv2d(1, 1, (1, 2))(_with_site([0, 0, 0])), ValueError, "must be distinct"),
        (lambda: visops.SparseConv2d(1, 1, 3)(_row(visops, 1.0)), ValueError, "2 positive sides"),
        (lambda: visops.SubMConv2d(2, 1, 3)(_row(visops, 1.0)), ValueError, r"features must have shape \(1, 2\)"),
        (lambda: visops.SubMConv3d(1, 1, 3)(_row(visops, 1.0)), ValueError, r"indices must have shape \(N, 4\)"),
        (lambda: visops.SparseInverseConv2d(1, 1, 3, "a")(_row(visops, 1.0)), ValueError, "an earlier layer"),
        (lambda: visops.SubMConv2d(1, 1, 3)(torch.ones(1, 1)), TypeError, "must be a visops.SparseConvTensor"),
        (lambda: visops.SubMConv2d(1, 1, 1).half()(_row(visops, 1.0)), TypeError, "dtype of the weight"),
        (lambda: visops.SubMConv3d(1, 1, 17), ValueError, "at most 4096 taps"),
        (lambda: visops.SubMConv3d(2, 2, 3, groups=2), ValueError, "groups must be 1"),
    ],
)
def test_refusals(call, error, message, name):
    with visops.backend(name), pytest.raises(error, match=message):
        call()
