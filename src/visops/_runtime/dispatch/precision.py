"""Calls that autocast must leave alone."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def call_as_given(function: Callable[..., Any], first: Any, *args: Any, **kwargs: Any) -> Any:
    """Call a function in its arguments' own dtypes, on the device of the first."""
    if not is_autocast(first):
        return function(first, *args, **kwargs)
    with torch.autocast(_device_type(first), enabled=False):
        return function(first, *args, **kwargs)


def side_by_side(*columns: Tensor) -> Tensor:
    """``torch.cat`` along dimension 1. Under autocast on the CPU, that refuses the other half-precision dtype."""
    return call_as_given(torch.cat, list(columns), 1)


def is_autocast(features: Any) -> bool:
    """Whether autocast is on for the device of a tensor, or of a list of them."""
    device_type = _device_type(features)
    return device_type != "meta" and torch.is_autocast_enabled(device_type)


def _device_type(features: Any) -> str:
    tensor = features[0] if isinstance(features, list) and features else features
    # Anything but a tensor is left for the operator to refuse.
    return tensor.device.type if isinstance(tensor, Tensor) and not tensor.is_cpu else "cpu"
