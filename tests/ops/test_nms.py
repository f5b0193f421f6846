from math import exp, inf, nan

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import strategies as st

import visops

from ..contract.cases import assert_same_bits_at_any_thread_count
from ..contract.test_onnx import session_of
from ..guards import far_apart
from ..tiers import full, full_on, quick_on, slow
from .support import assert_values, for_drawn_inputs

UNIT = [0, 0, 10, 10]
# Each overlaps the next by 2/3, and the one after that by 3/7.
CHAIN = [[2 * step, 0, 2 * step + 10, 10] for step in range(4)]
APART = [[20 * step, 0, 20 * step + 10, 10] for step in range(4)]
DEGENERATE = [[nan, 0, 10, 10], [0, 0, inf, 10], [-inf, -inf, inf, inf], [10, 10, 0, 0], [10, 0, 0, 10], [5, 5, 5, 5]]


def _tensors(device, *values):
    return [torch.tensor(value, dtype=torch.float32, device=device) for value in values]


def _scene(count, objects=None, dtype=torch.float32):
    """Boxes of all sizes, scattered or jittered around a few objects, and scores with ties."""
    centres = torch.rand(objects or count, 2, dtype=dtype) * 600 - 100
    halves = 6 * 20 ** torch.rand(len(centres), 1, dtype=dtype) * (0.7 + 0.7 * torch.rand_like(centres))
    boxes = torch.cat([centres - halves, centres + halves], dim=1)
    if objects:
        owners = torch.randint(objects, (count,))
        boxes = boxes[owners] + 0.2 * halves[owners].repeat(1, 2) * torch.randn(count, 4, dtype=dtype)
    return boxes, torch.rand(count, dtype=dtype).mul(count).round() / count


def _spoiled(boxes, scores):
    """The same with a few degenerate boxes, an outlier and unusual scores."""
    strange_boxes = torch.tensor([*DEGENERATE, [1e9, 1e9, 2e9, 2e9]], dtype=boxes.dtype)
    strange_scores = torch.tensor([nan, -nan, inf, -inf, 0.0, -0.0, -1.0], dtype=scores.dtype)
    return (
        boxes.index_put((torch.randperm(len(boxes))[:7],), strange_boxes[: len(boxes)]),
        scores.index_put((torch.randperm(len(boxes))[:7],), strange_scores[: len(boxes)]),
    )


def test_a_suppressed_box_suppresses_nothing(backend, device):
    dets, indices = visops.nms(*_tensors(device, CHAIN, [0.9, 0.8, 0.7, 0.6]), 0.5)
    assert indices.tolist() == [0, 2]
    assert_values(dets, [[*CHAIN[0], 0.9], [*CHAIN[2], 0.7]])


def test_a_long_chain_alternates(backend, device):
    boxes = [[2 * step, 0, 2 * step + 10, 10] for step in range(70)]
    assert visops.nms(*_tensors(device, boxes, [1] * 70), 0.5)[1].tolist() == list(range(0, 70, 2))


@pytest.mark.parametrize(
    ("scores", "want"),
    [([0.5, 0.5, 0.5, 0.9], [3, 0, 1, 2]), ([inf, nan, 1, -nan], [1, 3, 0, 2]), ([-0.0, 0.0, -inf, -1], [0, 1, 3, 2])],
    ids=["ties", "nan", "signs"],
)
def test_the_order_of_scores(scores, want, backend, device):
    boxes, scores = _tensors(device, APART, scores)
    assert visops.nms(boxes, scores, 0.5)[1].tolist() == want
    assert visops.soft_nms(boxes, scores, min_score=-inf)[1].tolist() == want
    assert torch.cat(visops.nms_match(torch.cat([boxes, scores[:, None]], dim=1), 0.5)).tolist() == want


def test_degenerate_boxes_overlap_nothing(backend, device):
    rows = [*DEGENERATE, UNIT, *DEGENERATE]
    boxes, scores = _tensors(device, rows, [1] * len(rows))
    everything = list(range(len(rows)))
    assert visops.nms(boxes, scores, 0)[1].tolist() == everything
    dets, indices = visops.soft_nms(boxes, scores, method="gaussian")
    assert indices.tolist() == everything and dets[:, 4].eq(1).all()
    assert len(visops.nms_match(torch.cat([boxes, scores[:, None]], dim=1), 0.01)) == len(rows)


def test_the_score_threshold_is_strict_and_drops_nan(backend, device):
    assert visops.nms(*_tensors(device, APART, [0.3, nan, 0.4, 0.2]), 0.5, score_threshold=0.3)[1].tolist() == [2]
    assert visops.nms(*_tensors(device, APART, [0.1] * 4), 0.5, score_threshold=0.3)[0].shape == (0, 5)


def test_float64_is_not_narrowed(backend, device):
    boxes = torch.tensor([UNIT, [0, 0, 10, 7 + 1e-9], [0, 0, 10, 7 - 1e-9]], dtype=torch.float64, device=device)
    scores = 1 + torch.tensor([3e-12, 1e-12, 2e-12], dtype=torch.float64, device=device)
    assert visops.nms(boxes[:2], scores[:2], 0.7)[1].tolist() == [0]
    assert visops.nms(boxes.flip(0), scores.flip(0), 0.7)[1].tolist() == [2, 0]


@pytest.mark.parametrize("kind", ["nms", "soft_nms", visops.nms, lambda *args, **kw: visops.nms(*args, **kw)])
def test_classes_never_meet(kind, backend, device):
    # Moving each class by the largest coordinate plus 1 would lay the second box on the first.
    boxes, scores = _tensors(device, [[-10, -10, 0, 0], [-11, -11, -1, -1], [-10, -10, 0, 0]], [0.8, 0.9, 0.7])
    idxs = torch.tensor([2**40, 2**40 + 1, 2**40], device=device)
    config = {"type": kind, "iou_threshold": 0.5, "split_thr": 2}
    dets, indices = visops.batched_nms(boxes, scores, idxs, config)
    assert indices.tolist() == [1, 0]
    assert_values(dets[:, 4], [0.9, 0.8])
    assert visops.batched_nms(boxes, scores, idxs, config | {"max_num": 1})[1].tolist() == [1]
    agnostic = visops.batched_nms(boxes, scores, idxs, config | {"class_agnostic": True})[0]
    assert agnostic[:, 4].gt(0.5).sum() == 1
    assert config == {"type": kind, "iou_threshold": 0.5, "split_thr": 2}


def test_no_config_only_sorts():
    dets, indices = visops.batched_nms(*_tensors("cpu", [UNIT] * 3, [0.2, 0.9, 0.2]), torch.zeros(3), None)
    assert indices.tolist() == [1, 0, 2]
    assert_values(dets[:, 4], [0.9, 0.2, 0.2])


def test_no_boxes(backend, device):
    boxes, scores = torch.empty(0, 4, device=device), torch.empty(0, device=device)
    results = [visops.nms(boxes, scores, 0.5), visops.soft_nms(boxes, scores)]
    results += [visops.batched_nms(boxes, scores, scores.long(), config) for config in (None, {"iou_threshold": 0.5})]
    for dets, indices in results:
        assert dets.shape == (0, 5) and indices.shape == (0,) and indices.dtype == torch.int64
    assert visops.nms_match(torch.empty(0, 5, device=device), 0.5) == []
    assert visops.nms_match(np.array([]), 0.5) == []


@pytest.mark.parametrize(
    ("method", "want"), [("naive", [0.9]), ("linear", [0.9, 0.8 / 3]), ("gaussian", [0.9, 0.8 * exp(-8 / 9)])]
)
def test_soft_scores(method, want, backend, device):
    boxes, scores = _tensors(device, CHAIN[:2], [0.9, 0.8])
    assert_values(visops.soft_nms(boxes, scores, method=method)[0][:, 4], want)
    assert_values(scores, [0.9, 0.8])


def test_only_the_first_box_of_all_classes_may_be_below_min_score(backend, device):
    config = {"type": "soft_nms", "min_score": 0.5}
    idxs = torch.arange(4, device=device)
    assert visops.batched_nms(*_tensors(device, APART, [0.1, 0.2, 0.3, 0.2]), idxs, config)[1].tolist() == [2]


def test_soft_scores_refuse_a_gradient():
    boxes, scores = _tensors("cpu", CHAIN[:2], [0.9, 0.8])
    with pytest.raises(NotImplementedError, match="soft_nms: there is no gradient with respect to scores"):
        visops.soft_nms(boxes, scores.requires_grad_())[0].sum().backward()


def test_a_box_joins_the_first_group_that_it_matches(backend, device):
    (dets,) = _tensors(device, [[*box, score] for box, score in zip(CHAIN, [0.9, 0.6, 0.8, 0.7], strict=True)])
    assert [group.tolist() for group in visops.nms_match(dets, 0.5)] == [[0, 1], [2, 3]]
    assert [group.tolist() for group in visops.nms_match(dets, 0)] == [[0, 2, 3, 1]]


def test_numpy_arrays():
    boxes, scores = np.float32(CHAIN[::-1])[::-1], np.broadcast_to(np.float32(1), 4)
    for function in (visops.nms, lambda *args, **settings: visops.soft_nms(*args, method="naive", **settings)):
        dets, indices = function(boxes, scores, iou_threshold=0.5)
        assert isinstance(dets, np.ndarray) and indices.dtype == np.int64 and indices.tolist() == [0, 2]
    groups = visops.nms_match(np.column_stack([boxes, scores]), 0.5)
    assert [type(group) for group in groups] == [np.ndarray] * 2


def test_results_own_their_memory():
    boxes, scores = _tensors("cpu", CHAIN, [1] * 4)
    for function in (visops.nms, visops.soft_nms):
        for result in function(boxes, scores, 0.5):
            before = result.flatten().tolist()
            assert result.resize_(500)[: len(before)].tolist() == before
    assert boxes.untyped_storage().resizable() and scores.untyped_storage().resizable()


def test_offsets_past_32_bits(kernels, device):
    boxes, scores = _tensors(device, CHAIN, [0.6, 0.7, 0.8, 0.9])
    assert visops.nms(far_apart(boxes, 0), far_apart(scores, 0), 0.5)[1].tolist() == [3, 1]


@pytest.mark.parametrize("threshold", [0, 0.25, 0.5, 0.875])
@pytest.mark.parametrize("objects", [None, 5, 200], ids=["scattered", "crowded", "clustered"])
def test_agrees_with_torchvision(objects, threshold):
    boxes, _ = _scene(3000, objects)
    scores, idxs = torch.randperm(3000).float(), torch.randint(2, (3000,))
    want = torchvision.ops.nms(boxes, scores, threshold)
    assert torch.equal(visops.nms(boxes, scores, threshold)[1], want)
    for most in (7, 192, 300):
        assert torch.equal(visops.nms(boxes, scores, threshold, max_num=most)[1], want[:most])
    want = torchvision.ops.batched_nms(boxes, scores, idxs, threshold)
    assert torch.equal(visops.batched_nms(boxes, scores, idxs, {"iou_threshold": threshold})[1], want)


def test_200000_boxes():
    """Pairs of boxes on a grid: a matrix of their overlaps would take 5 GB even as bits."""
    corners = torch.cartesian_prod(torch.arange(400.0), torch.arange(250.0)) * 12
    boxes = torch.cat([corners, corners + 10], dim=1)
    scores = torch.randperm(200_000).float()
    indices = visops.nms(torch.cat([boxes, boxes + 1]), scores, 0.5)[1]
    assert torch.equal(scores[indices], scores.view(2, -1).amax(0).sort(descending=True).values)


def _assert_as_reference(boxes, scores, idxs, config, device, guards):
    dets, indices = visops.batched_nms(*(guards.around(t.to(device)) for t in (boxes, scores, idxs)), config)
    with visops.backend("reference"):
        want_dets, want = visops.batched_nms(boxes, scores, idxs, config)
    assert indices.tolist() == want.tolist()
    torch.testing.assert_close(dets.cpu(), want_dets, equal_nan=True)


def _draw_scene(draw, counts):
    count, dtype = draw(st.sampled_from(counts)), draw(st.sampled_from([torch.float32, torch.float64]))
    boxes, scores = _scene(count, draw(st.sampled_from([None, 3, 100])), dtype)
    if draw(st.booleans()):
        boxes, scores = _spoiled(boxes, scores)
    return boxes, scores, (torch.randint(draw(st.sampled_from([1, 2, 30])), (count,)) - 1) * 1000


@full
def test_nms_matches_the_reference(kernels, device, guards, monkeypatch):
    if kernels == "triton":
        monkeypatch.setattr("visops._engines.suppression.gpu._STRIPE_WORDS", 2)

    def test(draw, small):
        config = {
            "iou_threshold": draw(st.sampled_from([0.3, 0, 0.7, 1.5])),
            "offset": draw(st.integers(0, 1)),
            "score_threshold": draw(st.sampled_from([0, 0.2])),
            "max_num": draw(st.sampled_from([-1, 5, 100, 2**40])),
            "class_agnostic": draw(st.booleans()),
        }
        counts = [270, 64, 129] if small else [1300, 1, 15, 16, 17, 100, 600]
        _assert_as_reference(*_draw_scene(draw, counts), config, device, guards)

    for_drawn_inputs(kernels, test)


@pytest.mark.parametrize("kernels", ["triton"], indirect=True)
@quick_on("limits", [{"max_num": 40}, {}, {"score_threshold": 0.4}])
@quick_on("class_sizes", [(100, 1, 64, 3), (170,), (1,) * 70, (65, 33, 32, 31)])
def test_classes_take_as_many_rounds_as_each_needs(class_sizes, limits, kernels, device, guards, monkeypatch):
    monkeypatch.setattr("visops._engines.suppression.gpu._STRIPE_WORDS", 2)
    monkeypatch.setattr("visops._engines.suppression.gpu._MOST_PROGRAMS", 1)
    idxs = torch.repeat_interleave(torch.tensor(class_sizes))[torch.randperm(sum(class_sizes))] - 2
    config = {"iou_threshold": 0.4, "class_agnostic": len(class_sizes) == 1, **limits}
    _assert_as_reference(*_spoiled(*_scene(len(idxs), 40)), idxs, config, device, guards)


@full_on("triton")
def test_a_chain_longer_than_a_stripe(kernels, device):
    """Each box overlaps only its neighbours, so every survivor depends on all the boxes before it."""
    left = torch.arange(2100.0, device=device)[:, None] * 2
    boxes = torch.cat([left, 0 * left, left + 10, 0 * left + 10], dim=1)
    assert visops.nms(boxes, -left[:, 0], 0.5)[1].tolist() == list(range(0, 2100, 2))


@pytest.mark.parametrize(("threshold", "offset"), [(0, 0), (1 / 3, 1), (0.5, 0), (0.5, 1)])
def test_skipping_far_boxes_changes_nothing(threshold, offset, guards):
    """Enough boxes to be divided into buckets, so small and whole that many overlaps equal the threshold."""
    corners = torch.randint(-40, 40, (2000, 2))
    boxes = torch.cat([corners, corners + torch.randint(-1, 6, (2000, 2))], dim=1).float()
    config = {"iou_threshold": threshold, "offset": offset}
    _assert_as_reference(*_spoiled(boxes, torch.rand(2000)), torch.zeros(2000), config, "cpu", guards)


@full
def test_soft_nms_matches_the_reference(guards):
    def test(draw, small):
        config = {
            "type": "soft_nms",
            "method": draw(st.sampled_from(["linear", "gaussian", "naive"])),
            "iou_threshold": draw(st.sampled_from([0.3, 0])),
            "min_score": draw(st.sampled_from([0.001, 0.3, 0])),
            "offset": draw(st.integers(0, 1)),
            "class_agnostic": draw(st.booleans()),
        }
        _assert_as_reference(*_draw_scene(draw, [100, 1, 15, 16, 17]), config, "cpu", guards)

    for_drawn_inputs("numba", test)


@full
def test_nms_match_matches_the_reference(guards):
    def test(draw, small):
        boxes, scores, _ = _draw_scene(draw, [100, 1, 15, 16, 17])
        dets, threshold = torch.cat([boxes, scores[:, None]], dim=1), draw(st.sampled_from([0.3, 0, 0.7]))
        got = [group.tolist() for group in visops.nms_match(guards.around(dets), threshold)]
        with visops.backend("reference"):
            assert got == [group.tolist() for group in visops.nms_match(dets, threshold)]

    for_drawn_inputs("numba", test)


@slow
def test_onnx_treats_ties_nan_and_degenerate_boxes_alike():
    class Model(torch.nn.Module):
        def forward(self, boxes, scores, idxs):
            return visops.batched_nms(boxes, scores, idxs, {"iou_threshold": 0.3})

    inputs = *_spoiled(*_scene(200, 10)), torch.randint(-1, 2, (200,)) * 2**40
    got = session_of(torch.onnx.export(Model().eval(), inputs, verbose=False))(*inputs)
    torch.testing.assert_close(tuple(got), Model()(*inputs), rtol=0, atol=0, equal_nan=True)


BOXES, SCORES, IDXS = torch.zeros(3, 4), torch.zeros(3), torch.zeros(3, dtype=torch.int64)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: visops.nms(torch.zeros(3, 5), SCORES, 0.5), ValueError, r"nms: boxes .* \(n, 4\), got \(3, 5\)"),
        (lambda: visops.nms(BOXES, SCORES[:2], 0.5), ValueError, r"nms: scores .* \(3\), got \(2,\)"),
        (lambda: visops.nms(BOXES.long(), SCORES, 0.5), TypeError, "nms: boxes must be float32.* got torch.int64"),
        (lambda: visops.nms([UNIT], SCORES, 0.5), TypeError, "nms: boxes must be a tensor, got list"),
        (lambda: visops.nms(BOXES, SCORES, -0.1), ValueError, "nms: iou_threshold must be at least 0, got -0.1"),
        (lambda: visops.nms(BOXES, SCORES, nan), ValueError, "nms: iou_threshold must be at least 0, got nan"),
        (lambda: visops.nms(BOXES, SCORES, "0.5"), TypeError, "nms: iou_threshold must be a number"),
        (lambda: visops.nms(BOXES, SCORES, 0.5, 2), ValueError, "nms: offset must be 0 or 1, got 2"),
        (lambda: visops.soft_nms(BOXES, SCORES, method="cubic"), ValueError, "soft_nms: method .* got 'cubic'"),
        (lambda: visops.soft_nms(BOXES, SCORES, method=1), ValueError, "soft_nms: method .* got 1"),
        (lambda: visops.soft_nms(BOXES, SCORES, 0.3, 0, method="gaussian"), ValueError, "sigma must be positive"),
        (lambda: visops.nms_match(BOXES, 0.5), ValueError, r"nms_match: dets .* \(n, 5\), got \(3, 4\)"),
        (lambda: visops.batched_nms(BOXES, SCORES, IDXS[:2], {"iou_threshold": 0.5}), ValueError, "batched_nms: idxs"),
        (lambda: visops.batched_nms(BOXES, SCORES, IDXS, {"type": "print(1)"}), ValueError, r"got 'print\(1\)'"),
        (lambda: visops.batched_nms(BOXES, SCORES, IDXS, {"iou_threshold": 1, "sigma": 1}), TypeError, "nms.*sigma"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("limits", [{}, {"max_num": 70}, {"score_threshold": 0.6}, {"score_threshold": 2}], ids=str)
@pytest.mark.parametrize("ties", [False, True], ids=["many_scores", "two_scores"])
def test_threads_share_out_the_classes(ties, limits, guards):
    boxes, scores = _scene(4000, 30)
    boxes, scores = _spoiled(boxes, scores.round() if ties else scores)
    idxs, config = torch.randint(-3, 20, (4000,)) * 3, {"iou_threshold": 0.3, **limits}
    assert_same_bits_at_any_thread_count(lambda: visops.batched_nms(boxes, scores, idxs, config)[1])
    _assert_as_reference(boxes, scores, idxs, config, "cpu", guards)
