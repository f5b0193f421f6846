import copy
from functools import partial

import torch
from torch.func import functional_call

import visops

from ..cases import OUTPUTS, Case, Recording
from ..drawing import drawn_case
from ..modules import ModuleCase

_BOTH, _SHAPE = ("features", "weight"), (5, 6, 7)


def sites(shape, batch=2, share=0.2):
    """Distinct, and in no order."""
    indices = (torch.rand(batch, *shape) < share).nonzero().int()
    return indices[torch.randperm(len(indices))]


def _through(layer, shape, features, indices, weight=None):
    sparse = visops.SparseConvTensor(features, indices, shape, 2)
    if weight is not None and torch.jit.is_tracing():
        # That tracer refuses functional_call.
        layer = copy.copy(layer)
        layer._parameters, weight = {"weight": weight, "bias": None}, None
    sparse = layer(sparse) if weight is None else functional_call(layer, {"weight": weight}, sparse)
    return sparse.features, sparse.indices


def _case(name, *args, **settings):
    layer = getattr(visops, name)(*args, **settings)
    floats = _BOTH[: 1 + hasattr(layer, "weight")]

    def make():
        indices = sites(_SHAPE)
        inputs = {"features": torch.randn(len(indices), 19).double(), "indices": indices}
        return inputs | {"weight": torch.randn(layer.weight.shape).double()} if "weight" in floats else inputs

    second_order = floats if "weight" in floats else ()
    return Case(
        name, partial(_through, layer, _SHAPE), make, floats, floats, second_order, shared=floats, fixed=("indices",)
    )


CASES = [
    _case("SubMConv3d", 19, 37, 3, bias=False),
    _case("SparseConv3d", 19, 32, 3, 2, 1, bias=False),
    _case("SparseConvTranspose3d", 19, 70, 2, 2, bias=False),
    _case("SparseMaxPool3d", 3, 2, 1),
]
_NEW_SITES = "SparseConv3d", "SparseConvTranspose3d", "SparseMaxPool3d"
WITHOUT = [
    ("SubMConv3d", "onnx"),
    ("SparseMaxPool3d", "autocast"),
    *((name, what) for name in _NEW_SITES for what in ("vmap", "meta", "onnx")),
]
RUNS_ON = {"SubMConv3d": "sparse_conv_neighbours"} | dict.fromkeys(_NEW_SITES, "sparse_conv_sites")


def _recording(name):
    def call(init, features, indices, spatial_shape, batch_size, state=None, library=visops):
        sparse = library.SparseConvTensor(features, indices, spatial_shape, batch_size)
        sparse = functional_call(getattr(library, name)(**init), state or {}, sparse, strict=True)
        return sparse.features, sparse.indices, torch.tensor(sparse.spatial_shape)

    return Recording(name, call, OUTPUTS, {"features": "grad_features"}, is_module=True)


RECORDINGS = [
    _recording(f"{name}{axes}d")
    for name in ("SubMConv", "SparseConv", "SparseConvTranspose", "SparseMaxPool")
    for axes in (2, 3)
]


def _module(name, build, state_keys=()):
    axes = 2 if "2d" in name else 3

    def make_args():
        indices = sites(_SHAPE[:axes])
        return torch.randn(len(indices), 3), indices

    def run(module, features, indices):
        sparse = visops.SparseConvTensor(features, indices, _SHAPE[:axes], 2)
        if "Inverse" in name:
            earlier = getattr(visops, f"SparseConv{axes}d")(3, 3, 2, bias=False, indice_key="a")
            torch.nn.init.ones_(earlier.weight)
            sparse = earlier(sparse)
        # The base class computes nothing.
        return (sparse if name == "SparseModule" else module(sparse)).dense()

    return ModuleCase(name, build, make_args, state_keys, run)


MODULES = [
    *(
        _module(name, partial(getattr(visops, name), 3, 4, 2, indice_key="a"), ("weight", "bias"))
        for kind in ("SubMConv", "SparseConv", "SparseConvTranspose", "SparseInverseConv")
        for name in (f"{kind}2d", f"{kind}3d")
    ),
    *(_module(name, partial(getattr(visops, name), 2)) for name in ("SparseMaxPool2d", "SparseMaxPool3d")),
    _module("SparseSequential", lambda: visops.SparseSequential(a=visops.SubMConv3d(3, 4, 3)), ("a.weight", "a.bias")),
    _module("SparseModule", visops.SparseModule),
]


def draw_sparse_conv(draw):
    axes, kind = draw.choice(2, 3), draw.choice("SubMConv", "SparseConv", "SparseConvTranspose", "SparseMaxPool")
    shape = [draw.choice(5, 8, 13) for _ in range(axes)]
    usual = {"kernel_size": (1, 2, 3, 3), "stride": (1, 2, 3), "padding": (0, 1, 2), "dilation": (1, 1, 2)}
    window = {name: [draw.choice(*values) for _ in range(axes)] for name, values in usual.items()}
    indices = draw.sprinkled(sites(shape, share=draw.setting(0.02, 0.3, 1, wild=[0])), -1, 0, 13, 2**31 - 1, chance=0.1)
    inputs = {"features": draw.features(len(indices), draw.channels), "indices": indices}
    if kind != "SparseMaxPool":
        window |= {
            "in_channels": max(draw.channels, 1),
            "out_channels": draw.choice(1, 5, 16, 32, 50, 70),
            "bias": False,
        }
    layer = getattr(visops, f"{kind}{axes}d")(**window)
    if kind != "SparseMaxPool":
        inputs["weight"] = torch.randn(layer.weight.shape).double()
    return drawn_case(partial(_through, layer, shape), inputs, _BOTH)


GENERATORS = [draw_sparse_conv]
