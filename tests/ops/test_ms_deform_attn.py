from math import inf, nan

import pytest
import torch
from hypothesis import strategies as st
from torch.utils._pytree import tree_map

import visops

from ..contract.cases import (
    assert_all_close,
    assert_close,
    assert_same_bits_at_any_thread_count,
    deterministic_algorithms,
)
from ..contract.families.ms_deform_attn import VARIABLES, attention_inputs
from ..guards import far_apart
from ..tiers import full
from . import support
from .support import assert_values, gradients, ramp

BAD_LEVELS = [
    ([[3, 4], [2, 3]], [0, 12]),
    ([[3, 4], [2, 2]], [0, 13]),
    ([[3, 4], [2, 2]], [-1, 12]),
    ([[-3, -4], [2, 2]], [0, 12]),
    ([[3, 4], [2**32, 2**32]], [0, 12]),
    ([[3, 4], [2, 2]], [0, 2**63 - 1]),
]


def _inputs(device="cpu", shapes=((3, 4), (2, 2)), batch=1, queries=5, heads=2, channels=4, points=2):
    inputs = attention_inputs(shapes, batch, queries, heads, channels, points)
    return {name: (tensor.float() if name in VARIABLES else tensor).to(device) for name, tensor in inputs.items()}


def _with_levels(device, shapes, starts):
    levels = {"value_spatial_shapes": torch.tensor(shapes), "value_level_start_index": torch.tensor(starts)}
    return tree_map(lambda tensor: tensor.to(device), _inputs() | levels)


def _results(inputs):
    return gradients(visops.ms_deform_attn, inputs, VARIABLES)


def _reference(inputs):
    with visops.backend("reference"):
        return _results(tree_map(torch.Tensor.cpu, inputs))


def _sample(feature_map, x, y):
    """Twice the map at one location, and the gradients of that for the location, the weight and the map."""
    value = feature_map.reshape(1, -1, 1, 1).requires_grad_()
    location = torch.tensor([x, y], dtype=torch.float32, device=value.device).view(1, 1, 1, 1, 1, 2).requires_grad_()
    weight = location.new_full((1, 1, 1, 1, 1), 2).requires_grad_()
    shapes = torch.tensor([feature_map.shape[2:]], dtype=torch.int32, device=value.device)
    output = visops.ms_deform_attn(value, shapes, shapes.new_zeros(1), location, weight)
    return output, *torch.autograd.grad(output, (location, weight, value))


@pytest.mark.parametrize(
    ("location", "value", "slopes"),
    [
        ((0.5, 0.25), 3.5, [4, 16]),
        ((0.625, 0.375), 6, [4, 16]),
        ((0.875, 0.875), 15, [-60, -60]),
        ((1, 0.5), 4.5, [-36, 8]),
        ((0.5, -0.125), 0, [0, 0]),
        ((1.125, 0.5), 0, [0, 0]),
    ],
    ids=str,
)
def test_worked_samples(location, value, slopes, backend, device):
    output, grad_location, grad_weight, _ = _sample(ramp(device), *location)
    assert_values(output / 2, [value])
    assert_values(grad_location / 2, slopes)
    assert_values(grad_weight, [value])


@pytest.mark.parametrize("location", [(nan, 0.5), (0.5, inf), (-inf, nan), (3e9, 0.5), (0.5, -1e38)], ids=str)
def test_a_wild_location_is_outside_the_level(location, backend, device):
    for result in _sample(ramp(device) * nan, *location):
        assert not result.any()


def test_a_corner_outside_the_level_is_not_read_from_the_next_row(backend, device):
    feature_map = ramp(device)
    feature_map[..., 0] = nan
    assert_values(_sample(feature_map, 1, 0.5)[0], [9])
    assert _sample(feature_map, 0.25, 0.5)[0].isnan()


def test_locations_are_never_narrowed(backend, device):
    stripes = (torch.arange(1024, device=device) % 2).to(torch.bfloat16).view(1, 1, 1, 1024)
    assert_values(_sample(stripes, 514.75 / 1024, 0.5)[0], [0.5])


def test_agrees_with_mmcvs_formula(backend, device):
    # The name itself is repaired to call visops.
    formula = pytest.importorskip("mmcv.ops.multi_scale_deform_attn").multi_scale_deformable_attn_pytorch.__wrapped__
    inputs = _inputs(batch=2)
    want = gradients(formula, {n: t for n, t in inputs.items() if n != "value_level_start_index"}, VARIABLES)
    assert_all_close(_results(tree_map(lambda tensor: tensor.to(device), inputs)), want)


@full
def test_kernels_agree_with_the_reference(kernels, device, guards):
    def test(draw, small):
        side, few = st.sampled_from([1, 2, 5, 13]), st.integers(1, 2 if small else 4)
        shapes = draw(st.lists(st.tuples(side, side), min_size=1, max_size=2 if small else 5))
        queries = draw(st.sampled_from([1, 3, 17] if small else [1, 3, 16, 17, 64, 65, 150]))
        channels = draw(st.sampled_from(support.CHANNELS))
        inputs = _inputs("cpu", shapes, draw(few), queries, draw(few), channels, draw(few))
        support.assert_matches_reference(visops.ms_deform_attn, inputs, VARIABLES, device, guards)

    support.for_drawn_inputs(kernels, test)


UNUSUAL_LEVELS = {
    "reversed": ([[3, 4], [2, 2]], [4, 0]),
    "overlapping": ([[3, 4], [4, 2]], [0, 5]),
    "with_gaps": ([[5, 1], [1, 3]], [2, 11]),
    "one_empty": ([[4, 4], [0, 3]], [0, 16]),
}


@pytest.mark.parametrize("levels", UNUSUAL_LEVELS.values(), ids=UNUSUAL_LEVELS)
def test_levels_may_lie_anywhere_in_the_value(levels, kernels, device):
    inputs = _with_levels(device, *levels)
    assert_all_close(_results(inputs), _reference(inputs))


@pytest.mark.parametrize(
    "make",
    [
        lambda device: _inputs(device, [(4, 5)], batch=2, queries=9, heads=1, channels=70),
        lambda device: _with_levels(device, [[3, 4], [7, 1]], [0, 5]),
    ],
    ids=["many_channels", "overlapping"],
)
def test_deterministic_algorithms_repeat_the_gradients(make, kernels, device):
    inputs = make(device)
    with deterministic_algorithms():
        # The interpreter runs one program at a time, so repeating it would show nothing.
        first, *repeats = (_results(inputs) for _ in range(5 if device == "cuda" else 1))
    assert_all_close(first, _reference(inputs))
    for repeat in repeats:
        assert_all_close(repeat, first, tolerance=0)


@pytest.mark.parametrize("starts", [[0, 200], [0, 100]], ids=["disjoint", "overlapping"])
def test_crowded_levels_give_the_same_bits_at_any_thread_count(starts, guards):
    inputs = _inputs(shapes=[(10, 20), (5, 10)], queries=3000, channels=32, points=4)
    inputs["value_level_start_index"] = torch.tensor(starts)
    assert_all_close(assert_same_bits_at_any_thread_count(lambda: _results(inputs)), _reference(inputs))


@pytest.mark.parametrize("levels", BAD_LEVELS, ids=str)
def test_a_level_beyond_the_value_is_refused(levels, backend, device):
    if device != "cpu":
        pytest.skip("checking would stall the host")
    with pytest.raises(ValueError, match=r"ms_deform_attn: every level must lie within the 16 pixels.*got level [01]"):
        visops.ms_deform_attn(**_with_levels(device, *levels))


@pytest.mark.parametrize("backend", ["reference", "triton"], indirect=True)
@pytest.mark.parametrize("levels", BAD_LEVELS, ids=str)
def test_off_the_cpu_a_level_beyond_the_value_gives_nan(levels, backend, device, monkeypatch):
    module = {"reference": "op", "triton": "gpu"}[backend]
    monkeypatch.setattr(f"visops._ops.ms_deform_attn.{module}.check_levels", lambda *args: None)
    output, *grads = _results(_with_levels(device, *levels)).values()
    assert output.isnan().all()
    assert not any(grad.any() for grad in grads)


@pytest.mark.parametrize(
    "sizes", [{"batch": 0}, {"queries": 0}, {"points": 0}, {"channels": 0}, {"shapes": [(0, 0)]}], ids=str
)
def test_nothing_to_sample_gives_zeros(sizes, backend, device):
    inputs = _inputs(device, **sizes)
    output, *grads = _results(inputs).values()
    assert output.shape == (sizes.get("batch", 1), sizes.get("queries", 5), 2 * sizes.get("channels", 4))
    assert not any(result.any() for result in (output, *grads))


def test_offsets_past_two_to_the_31(kernels, device):
    inputs = _inputs(device, queries=3)
    spread = {name: far_apart(inputs[name], 1) for name in ("value", "sampling_locations")}
    assert_all_close(_results(inputs | spread), _results(inputs))


def test_forward_over_reverse_in_value_and_weights():
    value, shapes, starts, locations, weights = attention_inputs([(3, 4)], 1, 3, 2, 4, 2).values()

    def call(value, weights):
        return visops.ms_deform_attn(value, shapes, starts, locations, weights)

    variables = value.requires_grad_(), weights.requires_grad_()
    assert torch.autograd.gradgradcheck(call, variables, check_fwd_over_rev=True, fast_mode=True)


def test_the_gradient_of_the_locations_cannot_be_differentiated():
    inputs = _inputs()
    locations = inputs["sampling_locations"].requires_grad_()
    (grad,) = torch.autograd.grad(visops.ms_deform_attn(**inputs).sum(), locations, create_graph=True)
    with pytest.raises(NotImplementedError, match="gradient of sampling_locations cannot be differentiated"):
        grad.sum().backward()


def _layer_arguments(columns=2):
    return {
        "query": torch.randn(5, 2, 12),
        "value": torch.randn(16, 2, 12),
        "query_pos": torch.randn(5, 2, 12),
        "key_padding_mask": torch.rand(2, 16) < 0.2,
        "reference_points": torch.rand(2, 5, 2, columns),
        "spatial_shapes": torch.tensor([[3, 4], [2, 2]]),
        "level_start_index": torch.tensor([0, 12]),
    }


@pytest.mark.filterwarnings("ignore:You'd better set embed_dims")
@pytest.mark.parametrize(("batch_first", "columns", "ratio"), [(False, 2, 1.0), (True, 4, 0.5)])
def test_the_layer_matches_mmcvs(batch_first, columns, ratio):
    modules = []
    for library in (visops, pytest.importorskip("mmcv.ops")):
        torch.manual_seed(0)
        settings = {"batch_first": batch_first, "value_proj_ratio": ratio}
        modules.append(library.MultiScaleDeformableAttention(12, 3, 2, 3, **settings).eval())
    ours, theirs = modules
    assert repr(ours) == repr(theirs)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())

    ours.load_state_dict({key: torch.randn_like(value) / 4 for key, value in theirs.state_dict().items()})
    theirs.load_state_dict(ours.state_dict())
    arguments = _layer_arguments(columns)
    if batch_first:
        arguments |= {name: arguments[name].transpose(0, 1) for name in ("query", "value", "query_pos")}
    assert_close(ours(**arguments), theirs(**arguments))
    identity = torch.randn_like(arguments["query"])
    assert_close(ours(**arguments, identity=identity, attn_mask=None), theirs(**arguments, identity=identity))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"value": torch.ones(1, 16, 8)}, ValueError, r"value must have shape \(B, S, heads, D\), got \(1, 16, 8\)"),
        ({"value": torch.ones(1, 16, 2, 4).long()}, TypeError, "value must be float32"),
        ({"value_spatial_shapes": [[3, 4], [2, 2]]}, TypeError, "value_spatial_shapes must be a tensor, got list"),
        ({"value_spatial_shapes": torch.ones(2, 2)}, TypeError, "value_spatial_shapes must be torch.int64"),
        ({"value_level_start_index": torch.tensor([0])}, ValueError, r"value_level_start_index must have shape \(2\)"),
        ({"sampling_locations": torch.ones(1, 5, 2, 3, 2, 2)}, ValueError, r"shape \(1, Q, 2, 2, points, 2\)"),
        ({"attention_weights": torch.ones(1, 5, 2, 4)}, ValueError, r"weights must have shape \(1, 5, 2, 2, 2\)"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=f"ms_deform_attn: .*{message}"):
        visops.ms_deform_attn(**_inputs() | changes)


@pytest.mark.parametrize(
    ("settings", "changes", "error", "message"),
    [
        ({"num_heads": 5}, {}, ValueError, "multiples of num_heads, got 12 and 12 with 5 heads"),
        ({"value_proj_ratio": 0.9}, {}, ValueError, "got 12 and 10 with 3 heads"),
        ({"num_points": 0}, {}, ValueError, "must be positive, got 3, 2 and 0"),
        ({"num_levels": 3}, {}, ValueError, r"spatial_shapes must have shape \(3, 2\)"),
        ({}, {"reference_points": torch.ones(2, 5, 2, 3)}, ValueError, r"2 or 4\), got \(2, 5, 2, 3\)"),
        ({}, {"value": torch.ones(750, 2, 12), "key_padding_mask": None}, ValueError, "750 pixels .* got 16"),
        ({}, {"residual": torch.ones(5, 2, 12)}, TypeError, "called identity"),
        ({}, {"level_start_index": None}, TypeError, "are required"),
        ({}, {"query": torch.ones(5, 12)}, ValueError, r"query must have shape \(length, B, 12\)"),
    ],
)
def test_bad_use_of_the_layer(settings, changes, error, message):
    with pytest.raises(error, match=f"MultiScaleDeformableAttention: .*{message}"):
        layer = visops.MultiScaleDeformableAttention(12, **{"num_heads": 3, "num_levels": 2} | settings)
        layer(**_layer_arguments() | changes)
