"""The entry points' contract with a caller's buffers, which mmcv's wrappers hide by zeroing them."""

import pytest
import torch

import visops

from ..contract.cases import assert_close
from ..contract.programs import every
from ..discovery import collect
from ..tiers import quick_on
from .entry_points import EXTENSION

ENTRY_POINTS = collect("ENTRY_POINTS", "compat")


def test_every_entry_point_is_listed():
    listed = {entry.name.partition("-")[0] for entry in ENTRY_POINTS}
    assert EXTENSION.keys() == listed | {"get_compiler_version", "get_compiling_cuda_version"}


@quick_on("layout", ["contiguous", "channels_last", "strided"], "strided")
@every([entry for entry in ENTRY_POINTS if entry.buffers])
def test_buffers_are_overwritten_or_added_to(case, layout, backend, device):
    zeroed, filled = case.arguments(device), case.arguments(device)
    for key in case.buffers:
        zeroed[key].zero_()
        if layout == "strided":
            filled[key] = torch.stack([filled[key]] * 2, dim=-1)[..., 0]
        elif layout == "channels_last" and filled[key].dim() == 4:
            filled[key] = filled[key].contiguous(memory_format=torch.channels_last)
        filled[key].fill_(3)
    with visops.backend("reference"):
        case.function(**zeroed)
    case.function(**filled)
    for key in case.buffers:
        assert zeroed[key].any()
        assert_close(filled[key], zeroed[key] + (3 if key in case.adds_to.split() else 0), key)


@pytest.mark.parametrize(
    ("case", "key"), [pytest.param(e, key, id=f"{e.name}-{key}") for e in ENTRY_POINTS for key in e.buffers]
)
def test_a_wrong_buffer_raises(case, key):
    values = case.arguments()
    buffer = values[key]
    # The map's size is read from grad_input, so it is its channels that can be wrong.
    with pytest.raises(ValueError, match="must have shape"):
        case.function(**values | {key: torch.cat([buffer] * 2, dim=min(1, buffer.dim() - 1))})
    with pytest.raises(TypeError, match=r"must be torch\.\w+, got torch\.\w+"):
        case.function(**values | {key: buffer.double()})
    with pytest.raises(TypeError, match="must be a tensor, got NoneType"):
        case.function(**values | {key: None})


@every([entry for entry in ENTRY_POINTS if entry.refusals])
def test_a_bad_argument_raises(case):
    for changes, error, message in case.refusals:
        with pytest.raises(error, match=message):
            case.function(**case.arguments(**changes))
