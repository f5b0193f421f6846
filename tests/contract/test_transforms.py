"""`torch.func` agrees with ordinary autograd and with a loop, or raises."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, jacrev, jvp, vmap
from torch.utils._pytree import tree_leaves, tree_map

import visops

from ..tiers import full, since
from .cases import assert_close
from .programs import CASES, OperatorCalls, assert_same_outputs, differentiable, each, having, lacks, one_per_function

DIFFERENTIABLE = [case for case in CASES if case.gradients]
SLICES = 3


@pytest.fixture(autouse=True, params=["reference", pytest.param("numba", marks=full)])
def _on_the_cpu(request):
    """The transforms work above the back ends, and float64 kernels take long to compile."""
    with visops.backend(request.param):
        yield


def _summaries(function):
    """The function, reduced to two numbers that depend on every element in different ways."""

    def summaries(*values):
        output = function(*values).flatten()
        place = torch.arange(1, len(output) + 1, dtype=output.dtype)
        return torch.stack([(output * place.cos()).sum(), (output * output * place.sin()).sum()])

    return summaries


def _slices(value):
    """Three different valid values of an input, along a new last dimension."""

    def stacked(tensor):
        if tensor.is_floating_point() and tensor.shape[-1] != 5:
            return torch.stack([tensor, tensor * 0.5, tensor.flip(0) * 0.75], dim=-1)
        return torch.stack([tensor, tensor.flip(0), tensor.roll(1, 0)], dim=-1)

    return tree_map(stacked, value)


def _variable(case, inputs):
    return [name for name in inputs if name not in case.fixed]


def _looped(function, mapped):
    results = [function(tree_map(lambda t, index=index: t[..., index], mapped)) for index in range(SLICES)]
    return tree_map(lambda *parts: torch.stack(parts), *results)


@each(DIFFERENTIABLE)
def test_grad_and_jacrev(case):
    function, values = differentiable(case, case.inputs(torch.float64), case.gradients)
    summaries, every = _summaries(function), tuple(range(len(values)))
    want = torch.autograd.functional.jacobian(summaries, values)
    assert_same_outputs(jacrev(summaries, every)(*values), want)
    assert_same_outputs(grad(lambda *values: summaries(*values)[1], every)(*values), [rows[1] for rows in want])


@each(DIFFERENTIABLE)
def test_jvp_is_right_or_raises(case):
    inputs = case.inputs(torch.float64)
    for name in case.gradients:
        function, values = differentiable(case, inputs, [name])
        summaries, tangents = _summaries(function), tuple(map(torch.randn_like, values))
        try:
            got = jvp(summaries, values, tangents)[1]
        except NotImplementedError as error:
            assert name not in case.second_order and "no forward-mode derivative" in str(error)
            continue
        jacobians = torch.autograd.functional.jacobian(summaries, values)
        assert_close(got, sum(rows.flatten(1) @ t.flatten() for rows, t in zip(jacobians, tangents, strict=True)), name)


@each([case for case in CASES if case.second_order])
def test_forward_over_reverse(case):
    function, values = differentiable(case, case.inputs(torch.float64), case.second_order[:1])
    tangents = tuple(map(torch.randn_like, values))

    def loss(*values):
        return _summaries(function)(*values)[1]

    got = jvp(grad(loss, tuple(range(len(values)))), values, tangents)[1]
    assert_same_outputs(got, torch.autograd.functional.vhp(loss, values, tangents)[1])


@each(having("vmap"))
def test_vmap_equals_a_loop(case):
    inputs = case.inputs(torch.float64)
    for names in [*([name] for name in _variable(case, inputs)), _variable(case, inputs)]:
        mapped = {name: _slices(inputs[name]) for name in names}

        def function(values):
            return case.call(**inputs | values)

        assert_same_outputs(vmap(function, in_dims=-1)(mapped), _looped(function, mapped), str(names))


@each([case for case in having("vmap") if case.gradients])
def test_per_sample_gradients(case):
    inputs = case.inputs(torch.float64)

    def gradients(values):
        function, leaves = differentiable(case, inputs | values, case.gradients)
        return grad(lambda *leaves: _summaries(function)(*leaves)[1], tuple(range(len(leaves))))(*leaves)

    for names in (case.features, _variable(case, inputs)):
        mapped = {name: _slices(inputs[name]) for name in names}
        assert_same_outputs(vmap(gradients, in_dims=-1)(mapped), _looped(gradients, mapped), str(names))


@each([case for case in CASES if "rois" in case.make()])
@pytest.mark.parametrize("which", ["maps", "boxes", "both"])
@since("2.8", "a dispatch mode breaks any vmap rule that is written in Python")
def test_vmap_of_pooling_is_one_launch_each_way(case, which):
    inputs = case.inputs()
    names = {"maps": case.features, "boxes": ["rois"], "both": [*case.features, "rois"]}[which]

    def gradients(values):
        function, leaves = differentiable(case, inputs | values, case.features)
        return grad(lambda *leaves: function(*leaves).square().sum())(*leaves)

    with OperatorCalls() as recorder:
        vmap(gradients, in_dims=-1)({name: _slices(inputs[name]) for name in names})
    assert len(recorder.calls) == 2


@each(one_per_function([case for case in CASES if "rois" in case.make()]))
@pytest.mark.parametrize("image", [-1, 2])
def test_under_vmap_a_box_cannot_reach_another_slices_image(case, image):
    mapped = {name: _slices(value) for name, value in case.inputs().items()}
    mapped["rois"][0, 0, 1] = image
    with pytest.raises(IndexError, match="must name an image"):
        vmap(lambda values: case.call(**values), in_dims=-1)(mapped)


@each([case for case in CASES if lacks(case, "vmap")])
def test_vmap_raises_where_the_data_decides_the_size(case):
    with pytest.raises((RuntimeError, NotImplementedError)):
        vmap(lambda values: case.call(**values), in_dims=-1)({k: _slices(v) for k, v in case.inputs().items()})


@pytest.mark.parametrize("compiler", ["eager", "aot_eager"])
def test_dual_numbers_inside_a_compiled_function(compiler):
    def tangent_of(x, rois):
        with forward_ad.dual_level():
            output = visops.roi_align(forward_ad.make_dual(x, torch.ones_like(x)), rois, 2, sampling_ratio=2)
            return forward_ad.unpack_dual(output).tangent

    torch.compiler.reset()
    compiled = torch.compile(tangent_of, backend=compiler, fullgraph=True)
    assert_close(compiled(torch.randn(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 4, 4]])), torch.ones(1, 1, 2, 2))


@full
@each(one_per_function([case for case in DIFFERENTIABLE if case.second_order and not lacks(case, "vmap")]))
def test_compiled_transforms(case):
    if case.family == "sync_batch_norm":
        pytest.skip("PyTorch cannot compile the jvp of its own batch_norm")
    torch.compiler.reset()
    function, values = differentiable(case, case.inputs(torch.float64), case.second_order[:1])
    summaries = _summaries(function)

    def transforms(values, tangents, slices):
        return (
            grad(lambda *values: summaries(*values)[1])(*values),
            jacrev(summaries)(*values),
            jvp(function, values, tangents)[1],
            vmap(function, in_dims=-1)(*slices),
        )

    args = values, tuple(map(torch.randn_like, values)), _slices(values)
    got = torch.compile(transforms, backend="aot_eager", fullgraph=True)(*args)
    assert_same_outputs(got, transforms(*args))
    assert all(tensor.any() for tensor in tree_leaves(got))
