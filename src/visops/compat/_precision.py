from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def call_as_given(function: Callable[..., Any], first: Any, *args: Any, **kwargs: Any) -> Any:
    """Call an operator in its arguments' own dtypes. Autocast lowers visops' operators, but not other libraries'."""
    if not is_autocast(first):
        return function(first, *args, **kwargs)
    with torch.autocast(_device_type(first), enabled=False):
        return function(first, *args, **kwargs)


def is_autocast(features: Any) -> bool:
    """Whether autocast is on for the device of a tensor, or of a list of them."""
    device_type = _device_type(features)
    return device_type != "meta" and torch.is_autocast_enabled(device_type)


def _device_type(features: Any) -> str:
    tensor = features[0] if isinstance(features, list) and features else features
    # Anything but a tensor is left for the operator to refuse.
    return tensor.device.type if isinstance(tensor, Tensor) else "cpu"
