import torch
from torch import Tensor

from ..._runtime.dispatch.schema import Call
from .modes import MODES


def corner_pool(call: Call) -> Tensor:
    """ONNX has no running maximum, so the reach doubles at each step. A dynamic side takes enough steps for any."""
    result, (dim, backwards) = call.input, MODES[call.mode]
    length = result.shape[dim]
    places = torch.arange(length, device=result.device)
    for step in range((length - 1).bit_length() if type(length) is int else 31):
        others = result.index_select(dim, (places + (-1) ** (not backwards) * 2**step).clamp(0, length - 1))
        result = result.where((result >= others) | result.isnan(), others)
    return result
