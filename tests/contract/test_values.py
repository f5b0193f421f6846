"""Every back end gives the same results in every dtype and layout, on every run."""

import itertools

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

import visops
from visops._runtime.dispatch.backends import MODULES as BACKENDS

from ..discovery import with_kernels
from ..tiers import full, full_on
from .cases import DTYPES, assert_all_close, assert_same_bits_at_any_thread_count, deterministic_algorithms
from .programs import CASES, each, every, is_quick


def _matrix():
    for case, backend, dtype, channels_last in itertools.product(CASES, BACKENDS, DTYPES, (False, True)):
        has_layouts = any(tensor.dim() == 4 for name in case.features for tensor in tree_leaves(case.inputs()[name]))
        is_the_standard = (backend, dtype, channels_last) == ("reference", torch.float64, False)
        if not is_the_standard and (has_layouts or not channels_last):
            quick = is_quick(case) and (dtype, channels_last) in ((torch.float32, False), (torch.bfloat16, has_layouts))
            name = f"{backend}-{case.name}-{dtype}-{'channels_last' if channels_last else 'nchw'}"
            yield pytest.param(backend, case, dtype, channels_last, id=name, marks=[] if quick else full)


def _widened(tensor):
    return tensor.to("cpu", torch.float64 if tensor.is_floating_point() else None).contiguous()


def _scattered(tensor):
    """The same values with the dimensions reversed in memory and a gap after each element."""
    order = list(range(tensor.dim()))[::-1]
    gapped = torch.stack([tensor.permute(order), torch.full_like(tensor, 99).permute(order)], dim=-1).contiguous()
    return gapped[..., 0].permute(order)


@pytest.mark.parametrize(("backend", "case", "dtype", "channels_last"), list(_matrix()), indirect=["backend"])
def test_agrees_with_the_reference_in_float64(backend, case, dtype, channels_last, device, guards):
    inputs = tree_map(guards.around, case.inputs(dtype, device, channels_last))
    got = case.run(inputs)
    with visops.backend("reference"):
        want = case.run(tree_map(_widened, inputs))

    assert_all_close(got, want)
    output, first = got["output 0"], tree_leaves(inputs[case.features[0]])[0]
    assert output.dtype == dtype or not output.is_floating_point()
    if case.keeps_layout and first.dim() == 4:
        assert output.is_contiguous(memory_format=torch.channels_last if channels_last else torch.contiguous_format)


@each(CASES)
def test_any_strides_give_the_same_result(case, backend, device):
    inputs = case.inputs(device=device)
    assert_all_close(case.run(tree_map(_scattered, inputs), restride=_scattered), case.run(inputs))


@full_on("triton")
@each(CASES)
def test_an_incoming_gradient_may_have_zero_strides(case, backend, device):
    def broadcast(grad):
        return grad.new_ones(()).expand(grad.shape)

    inputs = case.inputs(device=device)
    assert_all_close(case.run(inputs, restride=broadcast), case.run(inputs, restride=torch.ones_like))


@full_on("triton")
@each(CASES)
def test_inputs_are_left_unchanged(case, backend, device):
    inputs = case.inputs(device=device)
    case.run(inputs)
    torch.testing.assert_close(inputs, case.inputs(device=device), rtol=0, atol=0)


@each(with_kernels(CASES))
def test_cpu_kernels_give_the_same_bits_at_any_thread_count(case, guards):
    # Or an operator may hand its work to one of PyTorch's kernels.
    with deterministic_algorithms():
        assert_same_bits_at_any_thread_count(lambda: case.run(case.inputs()))


@every(CASES)
def test_a_case_has_no_result_that_zeros_would_match(case):
    with visops.backend("reference"):
        assert [name for name, result in case.run(case.inputs()).items() if not result.any()] == []
