import pytest
import torch

import visops

from ..contract import clouds
from ..contract.cases import assert_close
from ..tiers import full


def test_an_index_outside_its_cloud_of_a_stack_gives_nothing(backend, device):
    features = torch.arange(10.0, 70, 10, device=device)[:, None].requires_grad_()
    lengths = torch.tensor([[2, 2, 2], [0, 1, 0]], device=device)
    grouped = visops.grouping_operation(features, torch.tensor([[2, -1, 1]], device=device), *lengths)
    grouped.sum().backward()
    assert grouped.flatten().tolist() == [0, 0, 40] and features.grad.flatten().tolist() == [0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("index", [-1, 5, 2**40])
@pytest.mark.parametrize("name", ["reference", "numba"])
def test_an_index_out_of_range_is_named(index, name):
    features, indices = torch.ones(1, 2, 5), torch.tensor([[[0, 1, index]]])
    calls = {
        "gather_points": lambda: visops.gather_points(features, indices[0]),
        "grouping_operation": lambda: visops.grouping_operation(features, indices),
        "three_interpolate": lambda: visops.three_interpolate(features, indices, torch.ones(1, 1, 3)),
    }
    for op, call in calls.items():
        with visops.backend(name), pytest.raises(IndexError, match=rf"{op}: .*\[0, 5\), got {index} at \(0, .*2\)"):
            call()


@pytest.mark.parametrize(("channels", "groups"), [(40, 1000), pytest.param(5, 70_000, marks=full)])
def test_outputs_that_are_streamed_or_have_long_rows(channels, groups):
    features, indices = torch.randn(1, channels, 500, requires_grad=True), torch.randint(500, (1, groups, 31))
    got, want = visops.grouping_operation(features, indices), features[:, :, indices[0]]
    assert torch.equal(got, want)
    assert_close(*(torch.autograd.grad(output, features, want.detach())[0] for output in (got, want)), tolerance=1e-4)


def test_uniform_sampling_lists_each_point_and_then_draws_from_them():
    points, centres = clouds.surface(2, 100), clouds.surface(2, 30)
    layer = visops.QueryAndGroup(0.15, 16, uniform_sample=True, return_unique_cnt=True, return_grouped_idx=True)
    offsets, counts, indices = layer(points, centres)
    plain = visops.ball_query(0, 0.15, 16, points, centres).flatten(0, 1).tolist()
    for row, count, hits in zip(indices.flatten(0, 1).tolist(), counts.flatten().int().tolist(), plain, strict=True):
        assert row[:count] == sorted(set(hits)) and set(row) == set(hits)
    assert (indices[..., -1] != indices[..., 0]).any() and counts.dtype == torch.float32
    assert_close(offsets[1], (points[1, indices[1].long()] - centres[1, :, None]).permute(2, 0, 1))


def test_neighbours_among_features():
    points = torch.randn(1, 50, 20)
    offsets, indices = visops.QueryAndGroup(None, 4, return_grouped_idx=True)(points, points)
    assert torch.equal(indices.long(), torch.cdist(points, points).topk(4, largest=False).indices)
    assert_close(offsets[0], (points[0, indices[0].long()] - points[0, :, None]).permute(2, 0, 1))


def test_half_features_leave_the_offsets_in_float32():
    points, features = clouds.surface(1, 50).float() + 1000, torch.randn(1, 4, 50).half()
    layer = visops.QueryAndGroup(0.3, 4)
    assert torch.equal(layer(points, points[:, :5], features), layer(points, points[:, :5], features.float()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: visops.QueryAndGroup(1, 2, return_unique_cnt=True), "needs uniform_sample"),
        (lambda: visops.QueryAndGroup(None, 2, normalize_xyz=True), "needs a max_radius"),
        (
            lambda: visops.QueryAndGroup(1, 2, use_xyz=False)(torch.ones(1, 5, 3), torch.ones(1, 2, 3)),
            "must be features",
        ),
        (lambda: visops.QueryAndGroup(1, 2)(torch.ones(1, 0, 3), torch.ones(1, 2, 3)), "must have a point"),
        (lambda: visops.GroupAll()(torch.ones(1, 5, 3), None, torch.ones(1, 5, 4)), "features must have shape"),
        (lambda: visops.grouping_operation(torch.ones(1, 2, 5), torch.ones(1, 2).int()), "indices must have shape"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
