import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import visops


def test_quarter_turns():
    filters, cells = torch.randn(2, 3, 1, 3, 3), torch.arange(1, 10).view(1, 3, 3)
    indices = torch.stack([cells.rot90(-k, (1, 2)) for k in range(4)], dim=3)
    want = torch.stack([filters[:, :, 0].rot90(k, (2, 3)) for k in range(4)], dim=1).flatten(0, 1)
    assert torch.equal(visops.active_rotated_filter(filters, indices), want)


def test_the_last_writer_wins_and_alone_has_a_gradient():
    filters = torch.tensor([1.0, 2, 3]).view(1, 1, 1, 1, 3).requires_grad_()
    output = visops.active_rotated_filter(filters, torch.tensor([3, 3, 1]).view(1, 1, 3, 1))
    output.sum().backward()
    assert output.flatten().tolist() == [3, 0, 2] and filters.grad.flatten().tolist() == [0, 1, 1]


@pytest.mark.parametrize("index", [0, 3, -(2**40)])
def test_an_index_out_of_range_raises_or_gives_nan(index):
    filters, good, bad = torch.ones(1, 1, 1, 1, 2), *torch.tensor([[1, 2, 2, 1], [1, index, 2, 1]]).view(2, 1, 1, 2, 2)
    with pytest.raises(IndexError, match=rf"^active_rotated_filter: indices must be in \[1, 2\], got {index}"):
        visops.active_rotated_filter(filters, bad)
    output = make_fx(visops.active_rotated_filter)(filters, good)(filters, bad)
    assert (output[0] == 1).all() and output[1].isnan().all()


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"indices must have shape \(1, 3, 3, R\), got \(1, 2, 2, 4\)"):
        visops.active_rotated_filter(torch.ones(1, 1, 1, 3, 3), torch.ones(1, 2, 2, 4).int())
    with pytest.raises(TypeError, match=r"indices must be integers, got torch\.float32"):
        visops.active_rotated_filter(torch.ones(1, 1, 1, 3, 3), torch.ones(1, 3, 3, 4))
