import copy
from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from .tensor import SparseConvTensor


class SparseModule(nn.Module):
    """A layer to which a `SparseSequential` hands the whole `SparseConvTensor`, and not its ``(N, C)`` features."""


class SparseSequential(SparseModule):
    """Layers in turn. One that is no `SparseModule` replaces the ``(N, C)`` features, and is skipped if there are none.

    Args:
        args: Modules, or one ``OrderedDict`` of them.
        kwargs: More, by name.
    """

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        named = args[0].items() if len(args) == 1 and isinstance(args[0], OrderedDict) else enumerate(args)
        for name, module in (*named, *kwargs.items()):
            self.add(module, str(name))

    def __getitem__(self, index: int) -> Any:
        return list(self._modules.values())[index]

    def __len__(self) -> int:
        return len(self._modules)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Append a layer. Its name is by default its position."""
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise ValueError(f"SparseSequential: each layer must have a name of its own, got {name!r} twice")
        self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            if isinstance(module, SparseModule) or not isinstance(input, SparseConvTensor):
                input = module(input)  # type: ignore[misc]
            elif torch.compiler.is_compiling() or input.indices.shape[0]:
                input.features = module(input.features)  # type: ignore[misc]
        return input

    def fused(self) -> "SparseSequential":
        """For evaluation: the layers, with each ``BatchNorm1d`` folded into a copy of the convolution before it."""
        return SparseSequential(*with_norms_folded(self))


def with_norms_folded(sequence: nn.Module) -> list[Any]:
    """The layers of a `SparseSequential`, or mmcv's."""
    layers: list[Any] = []
    for layer in sequence._modules.values():
        follows_convolution = bool(layers) and hasattr(layers[-1], "subm") and hasattr(layers[-1], "weight")
        if follows_convolution and isinstance(layer, nn.BatchNorm1d) and layer.running_var is not None:
            layers[-1] = _folded(layers[-1], layer)
        else:
            layers.append(layer)
    return layers


def _folded(convolution: Any, norm: Any) -> nn.Module:
    scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    shift = (0 if convolution.bias is None else convolution.bias) - norm.running_mean
    folded, dtype = copy.deepcopy(convolution), convolution.weight.dtype
    folded.weight = nn.Parameter((convolution.weight * scale).detach().to(dtype))
    folded.bias = nn.Parameter((shift * scale + (norm.bias if norm.affine else 0)).detach().to(dtype))
    return folded
