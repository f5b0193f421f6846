import itertools
from functools import partial

import pytest
import torch

from ...contract.cases import assert_close
from ...contract.families.sparse_conv import sites
from ..entry_points import EXTENSION, EntryPoint


def _geometry(axes, subm=0, transpose=0):
    out_shape = [4] * axes if subm else [7 if transpose else 2] * axes
    settings = {"out_shape": out_shape, "in_shape": [4] * axes, "ksize": [3] * axes, "stride": [2] * axes}
    settings |= {"padding": [1] * axes, "dilation": [1] * axes, "out_padding": [0] * axes}
    return {"indices": sites([4] * axes), "batch_size": 2, **settings, "subm": subm, "transpose": transpose}


def _layer():
    torch.manual_seed(0)
    geometry = _geometry(2, subm=1)
    _, pairs, pair_count = EXTENSION["get_indice_pairs_2d_forward"](**geometry)
    rows = len(geometry["indices"])
    values = {name: torch.randn(rows, 4) for name in ("features", "grad_out")} | {"bias": torch.randn(4)}
    values |= {"filters": torch.randn(3, 3, 4, 4), "pairs": pairs, "pair_count": pair_count, "num_out": rows}
    return values | {"out_features": values["features"], "inverse": 0, "subm": 1}


_FEW_ROWS = {"num_out": 2}, IndexError, "must pair rows below 2"
_FEW_TAPS = {"filters": torch.ones(2, 4, 4)}, ValueError, "must have the 9 taps"
ENTRY_POINTS = [
    *(EntryPoint(f"get_indice_pairs_{axes}d_forward", partial(_geometry, axes), traces=False) for axes in (2, 3, 4)),
    *(EntryPoint(f"get_indice_pairs_{axes}d_backward", dict, traces=False) for axes in (2, 3)),
    EntryPoint("indice_conv_forward", _layer, refusals=[_FEW_ROWS, _FEW_TAPS]),
    EntryPoint("indice_maxpool_forward", _layer, refusals=[_FEW_ROWS]),
    *(
        EntryPoint(name, _layer)
        for name in ("indice_conv_backward", "fused_indice_conv_forward", "indice_maxpool_backward")
    ),
]


@pytest.mark.parametrize(("subm", "transpose"), [(0, 0), (1, 0), (0, 1)])
@pytest.mark.parametrize("axes", [2, 3, 4])
def test_pairs_follow_their_rule(axes, subm, transpose, backend, device):
    geometry = _geometry(axes, subm, transpose)
    indices, *settings = geometry.values()
    outputs, pairs, counts = EXTENSION[f"get_indice_pairs_{axes}d_forward"](indices.to(device), *settings)
    wanted = set()
    for (tap, shifts), (row, (item, *place)) in itertools.product(
        enumerate(itertools.product(range(3), repeat=axes)), enumerate(indices.tolist())
    ):
        reached = [
            2 * i - 1 + t if transpose else (i + 1 - t) / (1 if subm else 2) for i, t in zip(place, shifts, strict=True)
        ]
        if all(o in range(geometry["out_shape"][0]) for o in reached):
            wanted.add((tap, row, (item, *map(int, reached))))
    listed = [*map(tuple, outputs.tolist())]
    assert listed == ([*map(tuple, indices.tolist())] if subm else sorted({site for _, _, site in wanted}))
    found = [(t, i, listed[o]) for t, count in enumerate(counts.tolist()) for i, o in pairs[t, :, :count].T.tolist()]
    assert sorted(found) == sorted(pair for pair in wanted if pair[2] in set(listed))
    assert (pairs == -1).sum() == pairs.numel() - 2 * len(found)
    if axes < 4:
        again = EXTENSION[f"get_indice_pairs_{axes}d_backward"](indices.to(device), torch.tensor([-1]), *settings)
        assert torch.equal(again[1], pairs)


def test_the_fused_convolution_adds_its_bias():
    fused, plain = (
        entry.function(**entry.arguments())
        for entry in (EntryPoint(name, _layer) for name in ("fused_indice_conv_forward", "indice_conv_forward"))
    )
    assert_close(fused, plain + _layer()["bias"])
