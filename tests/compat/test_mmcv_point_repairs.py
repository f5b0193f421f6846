"""The faults of mmcv's wrappers for points and voxels, repaired. test_mmcv_releases.py runs it on other copies too."""

import importlib
from math import nan

import pytest
import torch

import visops

from ..contract import clouds
from ..contract.cases import assert_close
from ..ops import test_sparse_conv as sparse
from ..ops.test_furthest_point_sample import on_the_axis
from ..tiers import since, slow
from .test_mmcv_repairs import PACKAGE, assert_same, ops, with_gradients

pytestmark = pytest.mark.skipif(not hasattr(ops, "SparseConv3d"), reason="this copy has no point operators")


@pytest.fixture
def library():
    return ops


test_sparse_layers = sparse.test_a_layer_is_the_dense_one_at_its_sites
test_inverse_layers = sparse.test_an_inverse_layer_is_the_transpose_at_the_earlier_sites
test_shared_keys = sparse.test_a_larger_kernel_runs_its_first_taps_on_stored_pairs
test_fused_layers = sparse.test_fused_layers_equal_a_convolution_and_its_norm
test_wide_sparse_pooling = sparse.test_every_input_that_equals_a_maximum_gets_its_gradient
test_a_huge_grid = sparse.test_a_huge_grid_takes_no_memory
test_no_sites = sparse.test_no_sites


def test_the_sparse_maximum_keeps_its_floor():
    assert ops.SparseMaxPool2d((1, 2))(sparse._row(ops, -1.0, -2.0)).features.item() == 0


def test_a_layer_that_was_fused_elsewhere_runs_in_float32():
    layer, row = ops.SubMConv2d(1, 2, 3), sparse._row(ops, 1.0, 2.0)
    want, layer.fused_bn = layer(row).features, True
    assert_close(layer(row).features, want)


def test_the_sparse_layers_have_mmcvs_parameters_and_repr():
    theirs, ours = (
        (torch.manual_seed(0), each.SparseSequential(each.SubMConv3d(2, 3, (1, 2, 3)), each.SparseMaxPool3d(2)))[1]
        for each in (ops, visops)
    )
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("PointsSampler", ([2, 2], ["FS", "F-FPS"], [5, -1])),
        ("Voxelization", ([1] * 3, [0, 0, 0, 2.5, 1, 1], 3)),
        ("DynamicScatter", ([1], [2], True)),
    ],
)
def test_our_other_layers_have_mmcvs_repr(name, arguments):
    assert repr(getattr(visops, name)(*arguments)) == repr(getattr(ops, name)(*arguments))


def test_no_name_that_a_module_has_bound_asks_for_a_gpu():
    points, boxes = clouds.surface(2, 60).float()[:, ::2], clouds.cuboids(2, 4).float()
    samples = visops.furthest_point_sample(points, 5)
    assert torch.equal(ops.PointsSampler([5])(points, None), samples)
    assert torch.equal(
        importlib.import_module(f"{PACKAGE}.ops.points_sampler").furthest_point_sample(points, 5), samples
    )
    assert torch.equal(importlib.import_module(f"{PACKAGE}.ops.group_points").knn(120, points), visops.knn(120, points))
    for name in ("points_in_boxes_part", "points_in_boxes_all"):
        assert torch.equal(getattr(ops, name)(points, boxes), getattr(visops, name)(points, boxes))


@since("2.14", "apply takes no keywords")
def test_repaired_functions_keep_their_keywords():
    points, features = clouds.surface(1, 20).float(), torch.randn(1, 2, 20, requires_grad=True)
    samples = ops.furthest_point_sample(points, num_points=3)
    assert torch.equal(ops.knn(k=2, xyz=points), visops.knn(2, points))
    ops.gather_points(indices=samples, features=features).sum().backward()
    assert features.grad.sum() == 6


@slow
def test_sparse_layers_with_other_windows_compile():
    model, tensor = (
        ops.SparseSequential(ops.SparseConv3d(5, 4, 3, 2, 1), ops.SparseMaxPool3d(2)).double(),
        sparse._sparse(ops),
    )

    def run(features):
        return model(ops.SparseConvTensor(features, tensor.indices, tensor.spatial_shape, 2)).dense()

    torch.compiler.reset()
    assert_close(torch.compile(run, backend="eager")(tensor.features), run(tensor.features))


def test_sampling_by_features_builds_no_matrix(monkeypatch):
    monkeypatch.delattr(torch, "cdist")
    inputs = clouds.surface(1, 30).half(), torch.rand(1, 4, 30).half()
    assert torch.equal(ops.PointsSampler([5], ["FS"])(*inputs), visops.PointsSampler([5], ["FS"])(*inputs))


def test_a_range_after_the_last_raises():
    with pytest.raises(ValueError, match="only its last may be -1"):
        ops.PointsSampler([1, 1], ["D-FPS"] * 2, [-1, -1])(torch.rand(1, 5, 3), None)


def test_a_stack_obeys_the_inner_radius():
    lengths = torch.tensor([[2], [1]], dtype=torch.int32)
    assert ops.ball_query(1, 3, 2, on_the_axis(0.5, 2)[0], on_the_axis(0)[0], *lengths).tolist() == [[1, 1]]


def test_interpolation_differentiates_its_weights_and_the_search_nothing():
    distances, indices = ops.three_nn(torch.rand(2, 9, 3, requires_grad=True), torch.rand(2, 6, 3))
    inputs = torch.randn(2, 6, 4).transpose(1, 2), distances
    got, want = (
        with_gradients(lambda f, w, each=each: each.three_interpolate(f, indices, w), *inputs) for each in (ops, visops)
    )
    assert_same(got, want)
    assert not distances.requires_grad


def test_three_nn_measures_all_columns():
    target, source = torch.rand(1, 9, 4), torch.rand(1, 20, 4)
    assert_close(ops.three_nn(target, source)[0], torch.cdist(target, source).topk(3, largest=False).values)


def test_grouping_differentiates_with_counts_of_none():
    indices, features = torch.randint(6, (2, 3, 4)).int(), torch.randn(2, 5, 6)
    got = with_gradients(lambda each: ops.grouping_operation(each, indices, None, None), features)
    assert_same(got, with_gradients(lambda each: visops.grouping_operation(each, indices), features))


def test_chamfer_distance_between_sets_of_two_sizes():
    first, second = (on_the_axis(*xs)[..., :2].requires_grad_() for xs in ((0, 1), (2, 3, 4, 5)))
    sum(distances.sum() for distances in ops.chamfer_distance(first, second)[:2]).backward()
    assert first.grad[0, :, 0].tolist() == [-4, -22] and second.grad[0, :, 0].tolist() == [8, 4, 6, 8]


def test_the_chamfer_gradient_keeps_float64_points_beside_float32_buffers():
    first, second = (torch.tensor([[[x, 0]]], dtype=torch.float64, requires_grad=True) for x in (1e8 + 0.25, 1e8))
    sum(distances.sum() for distances in ops.chamfer_distance(first, second)[:2]).backward()
    assert first.grad.tolist() == [[[1, 0]]] and second.grad.tolist() == [[[-1, 0]]]


def test_the_grids_size_is_the_kernels():
    layer = ops.Voxelization([1] * 3, [0, 0, 0, 2.5, 1, 1], -1)
    assert layer.grid_size.tolist() == [3, 1, 1] and layer(on_the_axis(2.9, nan)[0]).tolist() == [[0, 0, 2], [-1] * 3]


def test_scattering_keeps_unsorted_items_and_takes_no_rows():
    layer, coors = ops.DynamicScatter([1] * 3, [0] * 6, True), torch.tensor([[1, 0, 0, 0], [0, 0, 0, 0]]).int()
    reduced, cells = layer(torch.tensor([[5.0], [7.0]]), coors)
    assert reduced.tolist() == [[7], [5]] and cells[:, 0].tolist() == [0, 1]
    assert layer(torch.ones(0, 2), coors[:0])[0].shape == (0, 2)
