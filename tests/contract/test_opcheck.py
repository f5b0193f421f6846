"""`torch.library.opcheck` passes for every registered operator, on the calls that the cases really make."""

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ..tiers import quick_on
from .programs import operator_calls, registered_operators


def _refuses_gradients(operator, args):
    """Some second derivatives do not exist, and raise."""
    args = tree_map_only(torch.Tensor, lambda t: t.detach().requires_grad_(t.requires_grad), args)
    try:
        for output in tree_leaves(operator(*args)):
            if output.requires_grad:
                output.sum().backward(retain_graph=True)
    except NotImplementedError:
        return True
    return False


@quick_on("channels_last", [False, True], ids=["nchw", "channels_last"])
@pytest.mark.parametrize("name", registered_operators())
def test_opcheck(name, channels_last):
    assert name in operator_calls(channels_last), "no case calls this operator; add one, or add a call to OTHER_CALLS"
    args = tree_map_only(
        torch.Tensor, lambda t: t.detach().requires_grad_(t.requires_grad), operator_calls(channels_last)[name]
    )
    operator = getattr(torch.ops.visops, name).default
    if "backward" in name and _refuses_gradients(operator, args):
        args = tree_map_only(torch.Tensor, torch.Tensor.detach, args)
    # Tracing is the slow part, and one layout is enough for it.
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    checks += [] if channels_last else ["test_aot_dispatch_dynamic"]
    torch.library.opcheck(operator, args, test_utils=checks)
