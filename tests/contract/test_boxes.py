"""The rules that every RoI operator follows, on every back end."""

from functools import partial
from math import inf, nan

import pytest
import torch

import visops

from ..discovery import merged
from ..guards import far_apart
from ..tiers import full_on, quick_on
from .cases import DTYPES, assert_close, assert_same_bits_at_any_thread_count, deterministic_algorithms, random_rois

POOLINGS = merged("POOLINGS")
GOOD = [[0, 0.5, 1.25, 6, 5], [1, 2, 0, 8.5, 4.75]]
both_layouts = pytest.mark.parametrize(
    "layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "channels_last"]
)


@pytest.fixture(params=POOLINGS)
def name(request):
    return request.param


@pytest.fixture
def pool(name):
    return POOLINGS[name]


@pytest.fixture
def features(device):
    return torch.randn(2, 3, 7, 9).to(device)


def _run(pool, features, rois, grad=torch.ones_like):
    """The 2x2 output, the map's gradient, and the boxes' gradient or zeros."""
    features = features.detach().requires_grad_()
    rois = torch.as_tensor(rois, dtype=getattr(rois, "dtype", torch.float32), device=features.device)
    rois = rois.detach().requires_grad_()
    output = pool(features, rois, 2)
    return output.detach(), *torch.autograd.grad(output, (features, rois), grad(output), materialize_grads=True)


def _assert_only_nan_rows_are_added(pool, features, bad_rows):
    output, grad_map, grad_rois = _run(
        pool, features, [GOOD[0], *bad_rows, GOOD[1]], grad=lambda output: output.detach() * 0 + 1
    )
    want_output, want_grad_map, want_grad_rois = _run(pool, features, GOOD)
    assert output[1:-1].isnan().all()
    assert not grad_rois[1:-1].any()
    assert_close(output[[0, -1]], want_output)
    assert_close(grad_map, want_grad_map)
    assert_close(grad_rois[[0, -1]], want_grad_rois)


@both_layouts
def test_a_box_that_is_not_finite_gives_nan_and_no_gradient(pool, layout, backend, features, guards):
    bad_rows = [[0, nan, 0, nan, 1], [1, 0, -inf, 4, 4], [0, 0, 0, inf, 4], [1, 0, 0, 4, nan], [nan] * 5, [inf] * 5]
    _assert_only_nan_rows_are_added(pool, guards.around(features.contiguous(memory_format=layout)), bad_rows)


def test_an_image_out_of_range_raises_on_the_cpu_and_gives_nan_on_a_gpu(name, pool, backend, device, features, guards):
    bad_rows = [[image, 0, 0, 4, 4] for image in (2, -1, 1e8, -3e38, nan)]
    if backend == "triton":
        return _assert_only_nan_rows_are_added(pool, guards.around(features), bad_rows)
    for row in bad_rows:
        with pytest.raises(IndexError, match=rf"{name.partition('-')[0]}: row 1 of rois .* \[0, 2\), got"):
            pool(features, torch.tensor([GOOD[0], row, row]), 2)


@full_on("triton")
def test_the_image_index_is_truncated(pool, backend, features):
    fractional = [[-0.9, *GOOD[0][1:]], [1.9, *GOOD[1][1:]]]
    for got, want in zip(_run(pool, features, fractional), _run(pool, features, GOOD), strict=True):
        assert_close(got, want)


@full_on("triton")
@both_layouts
def test_huge_and_distant_boxes_cost_no_more_than_the_map(name, pool, layout, backend, features, guards):
    huge = [[0, -side, -side, side, side] for side in (1e4, 1e9, 3e38)] + [[1, 1, 1, 1e9, 3], [1, 1e9, 1e9, -1e9, -1e9]]
    distant = [[1, 1e9, 1e9, 2e9, 2e9], [1, -3e38, -3e38, -2e38, -2e38], [0, 20, 1, 25, 3]]
    features = guards.around(features.contiguous(memory_format=layout))
    output, grad_map, grad_rois = _run(pool, features, huge + distant)

    assert grad_map.isfinite().all() and grad_rois.isfinite().all()
    assert output.abs().max() <= features.abs().max()
    assert not output[len(huge) :].any()
    if "max" not in name and "roi_pool-" not in name:
        assert output[:3].abs().max() < 1e-5


@pytest.mark.parametrize("none", [torch.zeros(0, 5), [], [torch.zeros(0, 4)] * 2], ids=["tensor", "list", "lists"])
def test_no_boxes_give_an_empty_output_and_zero_gradients(pool, none, backend, device, features):
    none = none.to(device) if isinstance(none, torch.Tensor) else [boxes.to(device) for boxes in none]
    output = pool(features.requires_grad_(), none, (2, 3))
    output.sum().backward()
    assert output.shape == (0, 3, 2, 3)
    assert torch.equal(features.grad, torch.zeros_like(features))


def test_no_channels_or_images(pool, backend, device):
    output, grad_map, grad_rois = _run(pool, torch.zeros(2, 0, 4, 4, device=device), GOOD)
    assert (output.shape, grad_map.shape) == ((2, 0, 2, 2), (2, 0, 4, 4))
    assert not grad_rois.any()
    output, grad_map, _ = _run(pool, torch.zeros(0, 3, 4, 4, device=device), torch.zeros(0, 5))
    assert (output.shape, grad_map.shape) == ((0, 3, 2, 2), (0, 3, 4, 4))


@pytest.mark.parametrize("backend", ["reference", "numba"], indirect=True)
@pytest.mark.parametrize("shape", [(2, 0, 4, 4), (0, 3, 4, 4)], ids=str)
def test_an_empty_map_still_refuses_an_image_out_of_range(pool, shape, backend):
    with pytest.raises(IndexError, match="row 0 of rois"):
        pool(torch.zeros(shape), torch.tensor([[2.0, 0, 0, 3, 3]]), 2)


@full_on("triton")
def test_a_list_holds_the_boxes_of_each_image(pool, backend, device):
    features, rois = torch.randn(3, 3, 7, 9).to(device), torch.tensor([GOOD[0], [2, *GOOD[1][1:]]], device=device)
    assert_close(pool(features, [rois[:1, 1:], rois[:0, 1:], rois[1:, 1:]], 2), pool(features, rois, 2))


@full_on("triton")
def test_half_precision_boxes_in_a_list_keep_their_image(pool, backend, device):
    features = torch.arange(258.0, device=device).view(-1, 1, 1, 1).expand(-1, 1, 4, 4)
    box = torch.tensor([[1, 1, 2, 2]], dtype=torch.bfloat16, device=device)
    assert pool(features, [box[:0]] * 257 + [box], 1).item() == pytest.approx(257)


@full_on("numba", "triton")
@pytest.mark.parametrize("dtype", [*DTYPES[1:], torch.int64, torch.uint8], ids=str)
def test_boxes_may_have_another_dtype(pool, dtype, backend, device, features):
    rois = torch.tensor([[0, 1, 1, 6, 5], [1, 2, 0, 8, 4]], device=device)
    output = pool(features, rois.to(dtype), 2)
    assert output.dtype == torch.float32
    assert_close(output, pool(features, rois.float(), 2))


@full_on("triton")
@quick_on("dtype", [torch.bfloat16, torch.float16])
def test_boxes_are_never_narrowed(pool, dtype, backend, device):
    features = torch.randn(1, 2, 3, 4200).to(device, dtype)
    rois = torch.tensor([[0, 4097.3, 0, 4101.7, 2]], device=device)
    assert_close(pool(features, rois, 2), pool(features.float(), rois, 2))


@full_on("triton")
@both_layouts
def test_nan_features_reach_the_bins_that_hold_them_and_no_others(pool, layout, backend, device):
    features = torch.randn(1, 3, 16, 16).to(device).contiguous(memory_format=layout)
    rois = torch.tensor([[0, 0, 0, 15, 15], [0, 8, 8, 15, 15.0]], device=device)
    want = pool(features, rois, 2)
    features[0, 1, 1:3, 1:3] = nan
    want[0, 1, 0, 0] = nan
    assert_close(pool(features, rois, 2), want)


@full_on("triton")
@pytest.mark.parametrize("dim", range(4))
def test_offsets_past_two_to_the_31(pool, dim, backend, device):
    features = torch.randn(3, 3, 4, 5).to(device, torch.bfloat16)
    rois = [[0, 0, 0, 2, 2], [1, 1, 1, 3, 3], [2, 0, 0, 5, 4]]
    grad = torch.randn(3, 3, 2, 2).to(features)
    got = _run(pool, far_apart(features, dim), rois, lambda _: far_apart(grad, dim))
    for result, want in zip(got, _run(pool, features, rois, lambda _: grad), strict=True):
        assert_close(result, want)


@full_on("triton")
@both_layouts
def test_the_gradient_of_overlapping_boxes_is_repeatable(pool, layout, kernels, device):
    interpreted = kernels == "triton" and device == "cpu"
    count, thread_counts = (6, [1, 1]) if interpreted else (512, [2, 7] + [1] * 18)
    features = torch.randn(2, 3 if interpreted else 70, 12, 14).to(device).contiguous(memory_format=layout)
    rois = random_rois(count, 2, 12, 14).float()
    grad = torch.randn(count, features.shape[1], 2, 2).to(device)
    run = partial(_run, pool, features, rois, lambda _: grad)
    with deterministic_algorithms(kernels == "triton"):
        results = assert_same_bits_at_any_thread_count(run, thread_counts)
    with visops.backend("reference"):
        for got, want in zip(results, run(), strict=True):
            assert_close(got, want)


@pytest.mark.parametrize("pool_mode", ["avg", "max"])
def test_samples_that_rounding_carries_beyond_their_box(pool_mode, kernels, device):
    features, rois = torch.randn(1, 3, 2, 17).to(device), torch.tensor([[0, -3e38, 0, -3, 1]], device=device)
    got = visops.roi_align(features, rois, (1, 19), pool_mode=pool_mode)
    with visops.backend("reference"):
        want = visops.roi_align(features, rois, (1, 19), pool_mode=pool_mode)
    # Rounding decides whether a few of 1e37 samples fall on the map.
    torch.testing.assert_close(got, want, rtol=2e-5, atol=1e-25)


def test_the_longest_output_side(name, pool, backend, device):
    if backend == "triton" and device == "cpu":
        pytest.skip("too slow for the interpreter")
    side = merged("LONGEST_SIDES").get(name, 16384)
    inputs = torch.ones(1, 1, 6, 6, device=device), torch.tensor([[0, 1, 1, 4, 4.0]], device=device)
    assert_close(pool(*inputs, (1, side)), torch.ones(1, 1, 1, side))
    with pytest.raises(ValueError, match=rf"output_size must be in \[1, {side}\], got \(2, {side + 1}\)"):
        pool(*inputs, (2, side + 1))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"rois": torch.zeros(1, 4)}, ValueError, r"rois must have shape \(K, 5\), got \(1, 4\)"),
        ({"rois": torch.zeros(5)}, ValueError, r"rois must have shape \(K, 5\), got \(5,\)"),
        ({"rois": [torch.zeros(1, 5)]}, ValueError, r"rois\[0\] must have shape \(k, 4\), got \(1, 5\)"),
        ({"rois": [torch.zeros(1, 4)] * 2}, ValueError, "one tensor per image, 1, got 2"),
        ({"rois": [[0, 0, 0, 1, 1]]}, TypeError, r"rois\[0\] must be a tensor, got list"),
        ({"rois": None}, TypeError, "rois must be a tensor or a list of tensors, got NoneType"),
        ({"rois": torch.zeros(1, 5, dtype=torch.complex64)}, TypeError, "rois must be .* got torch.complex64"),
        ({"rois": torch.zeros(1, 5, device="meta")}, ValueError, "rois must be on cpu, .* got meta"),
        ({"features": torch.zeros(1, 4, 4)}, ValueError, r"\(N, C, H, W\), got \(1, 4, 4\)"),
        ({"features": torch.zeros(1, 1, 0, 4)}, ValueError, "at least one pixel, got 0x4"),
        ({"features": torch.zeros(1, 1, 4, 4, dtype=torch.uint8)}, TypeError, "got torch.uint8"),
        ({"features": torch.zeros(1, 1, 4, 4).numpy()}, TypeError, "must be a tensor, got ndarray"),
        ({"output_size": 0}, ValueError, r"output_size must be in \[1, \d+\], got \(0, 0\)"),
        ({"output_size": (2, 2, 2)}, ValueError, r"output_size must be .* got \(2, 2, 2\)"),
        ({"output_size": 2**63}, ValueError, "output_size must .* got 9223372036854775808"),
        ({"output_size": 2.5}, TypeError, "output_size must be an integer, got 2.5"),
        ({"spatial_scale": nan}, ValueError, "spatial_scale must be finite in float32, got nan"),
        ({"spatial_scale": "1"}, TypeError, "must be a number, got '1'"),
    ],
)
def test_bad_arguments(name, pool, change, error, message):
    arguments = {"features": torch.zeros(1, 1, 4, 4), "rois": torch.zeros(1, 5), "output_size": 2, "spatial_scale": 1}
    with pytest.raises(error, match=f"^{name.partition('-')[0]}(_max|_values)?: .*{message}"):
        pool(*(arguments | change).values())
