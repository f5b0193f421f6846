"""``torch.vmap`` of an operator: one call where the mapped dimension folds into another, a loop otherwise."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .schema import Schema

# A dimension along which an operator treats slices independently: its position in each input and output that has it.
Fold = Mapping[str, int]


class AdjustedFold(dict[str, int]):
    """A fold that changes other arguments too: ``adjust(merged_arguments_by_name, slices)`` returns the new ones."""

    def __init__(self, adjust: Callable[[dict[str, Any], int], dict[str, Any]], **dims: int) -> None:
        super().__init__(dims)
        self.adjust = adjust


def batched_call(
    schema: Schema, overload: Any, folds: Sequence[Fold], size: int, batch_dims: Sequence[Any], args: Sequence[Any]
) -> tuple[Any, Any]:
    """The outputs for `size` slices of the arguments along `batch_dims`, and the dimension that holds the slices."""
    named = list(zip(schema.input_names, args, batch_dims, strict=True))
    mapped = {name for name, _, dims in named if any(dim is not None for dim in _each(dims))}
    fold = next((fold for fold in folds if mapped <= fold.keys()), None)
    if fold is None:
        slices = [
            overload(*(_select(arg, dims, index) if name in mapped else arg for name, arg, dims in named))
            for index in range(size)
        ]
        stacked = _map(lambda *parts: torch.stack(parts), *slices)
        return stacked, _map(lambda _: 0, stacked)

    merged = {name: _merge(arg, dims, fold[name], size) if name in fold else arg for name, arg, dims in named}
    if isinstance(fold, AdjustedFold):
        merged |= fold.adjust(merged, size)
    result = overload(*merged.values())
    # An output that the fold lacks is the same for all slices.
    dims = tuple(fold.get(name) for name in schema.output_names)
    out_dims = dims if isinstance(result, tuple) else _map(lambda _: dims[0], result)

    def split(output: Tensor, dim: int | None) -> Tensor:
        return output if dim is None else output.unflatten(dim, (size, output.shape[dim] // size))

    return _map(split, result, out_dims), out_dims


def _each(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple)) else [value]


def _map(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply a function to each output of results that are alike: all one tensor, or all lists or tuples of them."""
    return type(first)(map(function, first, *others)) if isinstance(first, (list, tuple)) else function(first, *others)


def _select(arg: Any, batch_dim: Any, index: int) -> Any:
    if isinstance(arg, list):
        return [_select(tensor, dim, index) for tensor, dim in zip(arg, batch_dim, strict=True)]
    return arg if batch_dim is None else arg.select(batch_dim, index)


def _merge(arg: Any, batch_dim: Any, dim: int, size: int) -> Any:
    if isinstance(arg, list) and isinstance(arg[0], Tensor):
        return [_merge(tensor, own, dim, size) for tensor, own in zip(arg, batch_dim or [None] * len(arg), strict=True)]
    if not isinstance(arg, Tensor):
        return arg
    if batch_dim is None:
        arg, batch_dim = arg.expand(size, *arg.shape), 0
    return arg.movedim(batch_dim, dim).flatten(dim, dim + 1)
