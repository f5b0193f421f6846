"""Every back end gives the same results in every dtype and layout, on every run."""

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

import visops

from .cases import DTYPES, assert_all_close, assert_same_bits_at_any_thread_count, collect, deterministic_algorithms

pytestmark = pytest.mark.parametrize("case", collect("CASES"), ids=lambda case: case.name)


def _widened(tensor):
    return tensor.cpu().float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor.cpu()


def _scattered(tensor):
    """The same values with the dimensions reversed in memory and a gap after each element."""
    order = list(range(tensor.dim()))[::-1]
    gapped = torch.stack([tensor.permute(order), torch.full_like(tensor, 99).permute(order)], dim=-1).contiguous()
    return gapped[..., 0].permute(order)


@pytest.mark.parametrize("channels_last", [False, True], ids=["nchw", "channels_last"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_agrees_with_the_reference_in_full_precision(case, dtype, channels_last, backend, device, guards):
    inputs = tree_map(guards.around, case.inputs(dtype, device, channels_last))
    got = case.run(inputs)
    with visops.backend("reference"):
        want = case.run(tree_map(lambda tensor: _widened(tensor).contiguous(), inputs))

    assert_all_close(got, want)
    output, first = got["output 0"], tree_leaves(inputs[case.features[0]])[0]
    assert output.dtype == dtype or not output.is_floating_point()
    if case.keeps_layout and first.dim() == 4:
        assert output.is_contiguous(memory_format=torch.channels_last if channels_last else torch.contiguous_format)


def test_any_strides_give_the_same_result(case, backend, device):
    inputs = case.inputs(device=device)
    assert_all_close(case.run(tree_map(_scattered, inputs), restride=_scattered), case.run(inputs))


def test_an_incoming_gradient_may_have_zero_strides(case, backend, device):
    def broadcast(grad):
        return grad.new_ones(()).expand(grad.shape)

    inputs = case.inputs(device=device)
    assert_all_close(case.run(inputs, restride=broadcast), case.run(inputs, restride=torch.ones_like))


def test_inputs_are_left_unchanged(case, backend, device):
    inputs = case.inputs(device=device)
    case.run(inputs)
    torch.testing.assert_close(inputs, case.inputs(device=device), rtol=0, atol=0)


def test_cpu_kernels_give_the_same_bits_at_any_thread_count(case, guards):
    # Or an operator may hand its work to one of PyTorch's kernels.
    with deterministic_algorithms():
        assert_same_bits_at_any_thread_count(lambda: case.run(case.inputs()))
