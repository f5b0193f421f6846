"""basicsr's own wrappers, on the extensions that the start-up hook supplies. pip fetches it into a temporary folder."""

from ..processes import python, script
from ..tiers import slow

_CALLS = """
    import sys, types, torch, visops
    from tests.compat.entry_points import assert_same_two_derivatives
    from tests.contract.cases import assert_close

    # Its own __init__ imports all its models and data sets.
    sys.modules["basicsr"] = types.ModuleType("basicsr")
    sys.modules["basicsr"].__path__ = [{folder!r}]
    from basicsr.ops import dcn, fused_act
    from basicsr.ops.upfirdn2d.upfirdn2d import UpFirDn2d

    features, filter = torch.randn(2, 4, 5, 6), torch.randn(4, 3)
    assert_same_two_derivatives(fused_act.fused_leaky_relu, visops.fused_bias_leakyrelu, features, torch.randn(4))
    settings = (2, 1), (1, 2), (2, 1, 0, 3)
    assert_same_two_derivatives(
        lambda x: UpFirDn2d.apply(x, filter, *settings), lambda x: visops.upfirdn2d(x, filter, *settings), features
    )


    class OnAGpu(torch.Tensor):
        is_cuda = True


    offset, mask, weight = torch.randn(2, 18, 3, 4), torch.rand(2, 9, 3, 4), torch.randn(3, 4, 3, 3)
    for theirs, ours, others in (
        (dcn.deform_conv, visops.deform_conv2d, (offset, weight)),
        (dcn.modulated_deform_conv, visops.modulated_deform_conv2d, (offset, mask, weight, torch.randn(3))),
    ):
        leaves = [tensor.requires_grad_() for tensor in (features, *others)]
        want, got = ours(*leaves), theirs(features.as_subclass(OnAGpu), *others)
        gradients = got.grad_fn.apply(want.detach().as_subclass(OnAGpu))
        for left, right in zip((got, *gradients), (want, *torch.autograd.grad(want, leaves, want))):
            assert_close(left.as_subclass(torch.Tensor), right)
    print("done")
"""


@slow
def test_its_wrappers_give_our_values_and_gradients(tmp_path):
    options = "--quiet", "--no-deps", "--no-compile", "--no-build-isolation", "--target", tmp_path
    python("-m", "pip", "install", *options, "basicsr==1.4.2")
    assert script(_CALLS.format(folder=str(tmp_path / "basicsr"))).split() == ["done"]
