import pytest
import torch

from visops._runtime.cpu.clearing import LEAST_BYTES, clear

VIEWS = {
    "contiguous": lambda maps: maps[1],
    "channels_last": lambda maps: maps[1:2].permute(0, 3, 1, 2),
    "transposed": lambda maps: maps[1].transpose(0, 1),
    "strided": lambda maps: maps[:, :, :, 1:],
    "small": lambda maps: maps[1, 1],
}


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_is_cleared_and_nothing_beside_it(view, dtype):
    got = torch.ones(3, 131, 127, 65, dtype=dtype)
    want = got.clone()
    assert got[1].nbytes > LEAST_BYTES
    clear(view(got))
    view(want).zero_()
    assert got.equal(want)
