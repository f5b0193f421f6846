"""Argument checks. Every message names the operator, the rule and the value received."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

FLOAT_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def check_tensor(op: str, name: str, value: Any) -> None:
    if not isinstance(value, Tensor) and not torch.overrides.is_tensor_like(value):
        raise TypeError(f"{op}: {name} must be a tensor, got {type(value).__name__}")


def check_float(op: str, name: str, tensor: Tensor) -> None:
    if tensor.dtype not in FLOAT_DTYPES:
        raise TypeError(f"{op}: {name} must be float32, float64, float16 or bfloat16, got {tensor.dtype}")


def check_indices(op: str, name: str, tensor: Tensor) -> None:
    if tensor.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{op}: {name} must be int32 or int64, got {tensor.dtype}")


def check_in_range(op: str, name: str, indices: Tensor, count: int) -> None:
    """Only on the CPU, because a GPU would stall the host."""
    if indices.is_cpu and indices.numel():
        least, most = indices.aminmax()
        if least.item() < 0 or most.item() >= count:
            place = tuple(((indices < 0) | (indices >= count)).nonzero()[0].tolist())
            raise IndexError(f"{op}: {name} must be in [0, {count}), got {int(indices[place])} at {place}")


def check_dtype(op: str, name: str, tensor: Tensor, dtype: torch.dtype) -> None:
    if tensor.dtype != dtype:
        raise TypeError(f"{op}: {name} must be {dtype}, got {tensor.dtype}")


def check_same_dtype(op: str, name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    if tensor.dtype != other.dtype:
        raise TypeError(f"{op}: {name} must have the dtype of {other_name}, {other.dtype}, got {tensor.dtype}")


def check_shape(op: str, name: str, tensor: Tensor, *sizes: int | str) -> torch.Size:
    """A tensor's shape, checked against one entry per dimension: a number must match, a string names a free size."""
    shape = tensor.shape
    if len(shape) == len(sizes):
        for actual, wanted in zip(shape, sizes):  # noqa: B905
            if type(wanted) is not str and actual != wanted:
                break
        else:
            return shape
    raise ValueError(f"{op}: {name} must have shape ({', '.join(map(str, sizes))}), got {tuple(shape)}")


def check_range(op: str, name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise ValueError(f"{op}: {name} must be in [{least}, {most}], got {value}")


def check_buffer(
    op: str, name: str, buffer: Tensor, shape: Sequence[int], dtype: torch.dtype, device: torch.device
) -> None:
    """Check a caller's tensor, into which a result is to go."""
    check_tensor(op, name, buffer)
    check_shape(op, name, buffer, *shape)
    check_dtype(op, name, buffer, dtype)
    if buffer.device != device:
        raise ValueError(f"{op}: {name} must be on {device}, got {buffer.device}")


def for_torchvision(name: str) -> str:
    """The end of the error for a call that was written for torchvision's function of the same name."""
    return f"and so has visops.compat.torchvision.{name}; this function has mmcv's arguments"


def as_int(op: str, name: str, value: Any) -> int:
    """A setting as a plain int. Like the functions below, it takes NumPy's numbers and arrays, and tensors."""
    if type(value) is not int:
        number = _item(value)
        if not isinstance(number, (Integral, torch.SymInt)):
            raise TypeError(f"{op}: {name} must be an integer, got {value!r}")
        value = int(number)
    if not -(2**63) <= value < 2**63:
        raise ValueError(f"{op}: {name} must fit in 64 bits, got {value}")
    return value


def as_size(op: str, name: str, value: Any) -> Any:
    """Like `as_int`, but a symbolic size stays one."""
    return value if isinstance(value, torch.SymInt) else as_int(op, name, value)


def as_float(op: str, name: str, value: Any) -> float:
    if type(value) is float:
        return value
    number = _item(value)
    if not isinstance(number, (Real, torch.SymFloat, torch.SymInt)):
        raise TypeError(f"{op}: {name} must be a number, got {value!r}")
    return float(number)


def as_pair(op: str, name: str, value: Any) -> tuple[int, int]:
    """An integer, or a (height, width) pair of them, as a pair."""
    if type(value) is not int and _is_sequence(value):
        if len(value) != 2:
            raise ValueError(f"{op}: {name} must be an integer or a pair of them, got {value!r}")
        return as_int(op, name, value[0]), as_int(op, name, value[1])
    side = as_int(op, name, value)
    return side, side


def as_integers(op: str, name: str, value: Any) -> tuple[int, ...]:
    """An integer, or any number of them, as a tuple."""
    return tuple([as_int(op, name, entry) for entry in (value if _is_sequence(value) else [value])])


def as_floats(op: str, name: str, values: Any) -> tuple[float, ...]:
    if not _is_sequence(values):
        raise TypeError(f"{op}: {name} must be a sequence of numbers, got {values!r}")
    return tuple([float(value) if type(value) in (int, float) else as_float(op, name, value) for value in values])


def from_array(value: Any) -> Any:
    """A NumPy array as a tensor, and anything else as it is."""
    # A tensor cannot view an array that is read-only or runs backwards.
    return torch.from_numpy(value.copy("K")) if isinstance(value, np.ndarray) else value


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (tuple, list)) or (isinstance(value, (Tensor, np.ndarray)) and not _has_one_element(value))


def _has_one_element(array: Tensor | np.ndarray) -> bool:
    return all(side == 1 for side in array.shape)


def _item(value: Any) -> Any:
    return value.item() if isinstance(value, (Tensor, np.ndarray)) and _has_one_element(value) else value
