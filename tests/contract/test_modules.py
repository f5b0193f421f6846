"""Modules go wherever PyTorch's own layers go."""

import copy
import io
import pickle

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import checkpoint

from ..discovery import collect
from .programs import every

pytestmark = every(collect("MODULES"))


def _results(module, case, call=None):
    """The output, and the gradients of all parameters and floating-point arguments."""
    torch.manual_seed(1)
    args = tree_map_only(torch.Tensor, lambda t: t.requires_grad_(t.is_floating_point()), case.make_args())
    module.zero_grad()
    output = (call or case.run)(module, *args)
    output.square().sum().backward()
    tensors = [leaf for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor)]
    return [output, *(tensor.grad for tensor in (*tensors, *module.parameters()))]


def _saved_and_loaded(module):
    file = io.BytesIO()
    torch.save(module, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def _assert_equal(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)


@pytest.mark.parametrize(
    "clone",
    [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module)), _saved_and_loaded],
    ids=["deepcopy", "pickle", "torch.save"],
)
def test_a_copy_behaves_alike(case, clone):
    module = case.build()
    want = _results(module, case)
    assert repr(clone(module)) == repr(module)
    _assert_equal(_results(clone(module), case), want)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(case, reentrant):
    def checkpointed(module, *args):
        # The reentrant form sees only tensors that are passed one by one.
        leaves, structure = torch.utils._pytree.tree_flatten(args)
        return checkpoint(
            lambda *leaves: case.run(module, *structure.unflatten(leaves)), *leaves, use_reentrant=reentrant
        )

    module = case.build()
    _assert_equal(_results(module, case, checkpointed), _results(module, case))


def test_a_pickle_names_the_public_class(case):
    kind = type(case.build())
    assert pickle.dumps(kind, protocol=2).startswith(f"\x80\x02cvisops\n{kind.__name__}\n".encode("latin-1"))


def test_inference_mode(case):
    module = case.build()
    want = _results(module, case)[0]
    with torch.inference_mode():
        torch.manual_seed(1)
        got = case.run(module, *case.make_args())
    assert got.is_inference()
    _assert_equal(got, want)


def test_built_on_the_meta_device_and_then_loaded(case):
    module = case.build()
    with torch.device("meta"):
        empty = case.build()
    empty.load_state_dict(module.state_dict(), assign=True)
    _assert_equal(_results(empty, case), _results(module, case))
