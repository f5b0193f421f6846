import torch
from mmcv import ops

from ...contract.families.ms_deform_attn import attention_inputs
from ..entry_points import EntryPoint, noise_like


def _arguments():
    values = noise_like(torch.empty(1, 8, 2, 3), "value", "grad_value") | {"grad_output": torch.randn(1, 4, 6)}
    values |= {"sampling_locations": torch.rand(1, 4, 2, 2, 2, 2), "grad_sampling_loc": torch.randn(1, 4, 2, 2, 2, 2)}
    values |= noise_like(torch.empty(1, 4, 2, 2, 2), "attention_weights", "grad_attn_weight") | {"im2col_step": 1}
    return values | {
        "value_spatial_shapes": torch.tensor([[2, 3], [1, 2]]),
        "value_level_start_index": torch.tensor([0, 6]),
    }


def _operands():
    inputs = attention_inputs([(3, 4), (2, 2)], 1, 5, 2, 4, 2).values()
    return [tensor.float() if tensor.is_floating_point() else tensor for tensor in inputs]


_MODULE = ops.multi_scale_deform_attn
_FUNCTION = _MODULE.MultiScaleDeformableAttnFunction
ENTRY_POINTS = [
    EntryPoint("ms_deform_attn_forward", _arguments),
    EntryPoint("ms_deform_attn_backward", _arguments, adds_to="grad_value grad_sampling_loc grad_attn_weight"),
]
LAYERS = {"mmcv.attention": (lambda *tensors: _FUNCTION.apply(*tensors, 1), _operands)}
OTHER_CALLS = {
    "mmcv.attention-cpu": (lambda v, s, _, *p: _MODULE.multi_scale_deformable_attn_pytorch(v, s, *p), _operands)
}
WRAPPERS = {"ms_deform_attn": _FUNCTION.apply}
