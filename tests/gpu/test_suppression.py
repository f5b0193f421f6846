"""The suppression engine with a kind of box of its own."""

import pytest
import torch

triton = pytest.importorskip("triton")
tl = triton.language
engine = pytest.importorskip("visops._engines.suppression.gpu")


@triton.jit
def _ball(coordinates, stride, mask, settings):
    """A centre in five dimensions and a radius, so that the fields take two loads."""
    return [tl.load(coordinates + i * stride, mask, other=0.0) for i in (0, 1, 2, 3, 4, 5, 5, 5)]


@triton.jit
def _holds_the_centre(earlier, later, threshold, settings):
    squares = [(earlier[i] - later[i]) * (earlier[i] - later[i]) for i in (0, 1, 2, 3, 4)]
    return squares[0] + squares[1] + squares[2] + squares[3] + squares[4] < threshold * earlier[7] * earlier[7]


@pytest.mark.parametrize("kernels", ["triton"], indirect=True)
def test_the_overlap_test_is_a_parameter(kernels, device, guards, monkeypatch):
    monkeypatch.setattr(engine, "_STRIPE_WORDS", 1)
    balls, scores, labels = torch.randint(1, 5, (90, 6)).float(), torch.rand(90), torch.randint(2, (90,))
    want = []
    for i in scores.argsort(descending=True).tolist():
        rivals = balls[[j for j in want if labels[j] == labels[i]]]
        if not ((rivals[:, :5] - balls[i, :5]).square().sum(dim=1) < 0.5 * rivals[:, 5] ** 2).any():
            want.append(i)

    indices, dets = (guards.around(t.to(device)) for t in (torch.zeros(90, dtype=torch.int64), torch.ones(90, 7)))
    inputs = [guards.around(tensor.to(device)) for tensor in (balls, scores, labels)]
    engine.suppress(indices, dets, *inputs, engine.Overlap(_ball, _holds_the_centre, 8, 0.5), 0, -1)
    assert 20 < len(want) < 70 and indices.tolist() == want + [-1] * (90 - len(want))
    assert dets[: len(want)].cpu().equal(torch.column_stack([balls, scores])[want]) and not dets[len(want) :].any()
