"""The extensions of Deformable DETR, Grounding DINO and InternImage, which the start-up hook supplies."""

import importlib
import itertools
import math

import pytest
import torch
from torch.nn.functional import grid_sample

from ..contract.cases import assert_close
from ..processes import script
from ..tiers import quick_on, slow

ATTENTION = {"ms_deform_attn": 1, "ms_deform_attn_backward": 1}


def _assert_gives(forward, backward, formula, tensors):
    leaves = [tensor.detach().cpu().double().requires_grad_() for tensor in tensors]
    want, got = formula(*leaves), forward()
    grad = torch.randn(want.shape).to(got)
    results = zip((got, *backward(grad)), (tensors[0], *tensors), strict=True)
    for (result, like), expected in zip(
        results, (want, *torch.autograd.grad(want, leaves, grad.to(want))), strict=True
    ):
        assert result.dtype == like.dtype and result.is_contiguous()
        assert_close(result, expected, tolerance=1e-2 if got.dtype == torch.bfloat16 else 2e-5)


@pytest.fixture
def grounding_dino(tmp_path, monkeypatch):
    (tmp_path / "groundingdino").mkdir()
    (tmp_path / "groundingdino" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["MultiScaleDeformableAttention", "groundingdino._C"])
@quick_on("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_deformable_attention(name, dtype, backend, device, grounding_dino, calls):
    def formula(value, locations, weights):
        total = 0
        for level, (pixels, shape) in enumerate(zip(value.split([20, 6], 1), [(4, 5), (2, 3)], strict=True)):
            maps = pixels.permute(0, 2, 3, 1).reshape(6, 4, *shape)
            samples = grid_sample(
                maps, 2 * locations[:, :, :, level].transpose(1, 2).flatten(0, 1) - 1, align_corners=False
            )
            total += torch.einsum("bhcqp,bqhp->bqhc", samples.unflatten(0, (2, 3)), weights[:, :, :, level])
        return total.flatten(2)

    extension = importlib.import_module(name)
    value = torch.randn(2, 26, 3, 4, dtype=dtype, device=device)
    points = torch.rand(2, 7, 3, 2, 2, 2, device=device), torch.rand(2, 7, 3, 2, 2, device=device).to(dtype)
    args = value, torch.tensor([[4, 5], [2, 3]], device=device), torch.tensor([0, 20], device=device), *points
    _assert_gives(
        lambda: extension.ms_deform_attn_forward(*args, 64),
        lambda grad: extension.ms_deform_attn_backward(*args, grad, 64),
        formula,
        (value, *points),
    )
    assert calls == ATTENTION


def _dcnv3(input, offset, mask, kh, kw, sh, sw, ph, pw, dh, dw, groups, channels, scale, remove_center):
    """The definition, a sample at a time and in pixels. On a pixel's centre it has the slope towards the next."""
    _, height, width, _ = input.shape
    taps = [(u, v) for v in range(kw) for u in range(kh) if not (remove_center and (u, v) == (kh // 2, kw // 2))]
    maps, outputs = input.unflatten(3, (groups, channels)), []
    for n, i, j, g in itertools.product(*map(range, offset.shape[:3]), range(groups)):
        total = input.new_zeros(channels)
        for p, (u, v) in enumerate(taps, g * len(taps)):
            cy, cx = dh * (kh - 1) // 2, dw * (kw - 1) // 2
            x = j * sw - pw + cx + (v * dw - cx + offset[n, i, j, 2 * p]) * scale
            y = i * sh - ph + cy + (u * dh - cy + offset[n, i, j, 2 * p + 1]) * scale
            top, left = math.floor(y.item()), math.floor(x.item())
            rows, columns = ((top, top + 1 - y), (top + 1, y - top)), ((left, left + 1 - x), (left + 1, x - left))
            for (row, down), (column, across) in itertools.product(rows, columns):
                if min(x, y) > -1 and 0 <= row < height and 0 <= column < width:
                    total = total + mask[n, i, j, p] * down * across * maps[n, row, column, g]
        outputs.append(total)
    return torch.stack(outputs).view(*offset.shape[:3], -1)


@pytest.mark.parametrize(
    ("size", "settings", "extra", "spread"),
    [
        ((2, 3, 4), (3, 3, 1, 1, 1, 1, 1, 1, 2, 3, 1.0), (), 1),
        ((1, 6, 5), (3, 2, 2, 1, 1, 0, 1, 3, 1, 4, 1.7), (0,), 1),
        ((1, 3, 4), (3, 5, 1, 2, 2, 2, 2, 1, 2, 2, 0.5), (1,), 1),
        ((1, 3, 41), (3, 3, 1, 1, 1, 1, 1, 1, 1, 2, 1.0), (False,), 0),
    ],
    ids=["first_release", "oblong", "without_centre", "untrained"],
)
@quick_on("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_dcnv3(size, settings, extra, spread, dtype, backend, device, calls):
    extension, (kh, kw, sh, sw, ph, pw, dh, dw, groups, channels, _) = importlib.import_module("DCNv3"), settings
    rows, columns = (size[1] + 2 * ph - dh * (kh - 1) - 1) // sh + 1, (size[2] + 2 * pw - dw * (kw - 1) - 1) // sw + 1
    samples = size[0], rows, columns, groups * (kh * kw - sum(extra))
    tensors = torch.randn(*size, groups * channels), spread * torch.randn(*samples, 2).flatten(3), torch.rand(samples)
    tensors = [tensor.to(device, dtype) for tensor in tensors]
    _assert_gives(
        lambda: extension.dcnv3_forward(*tensors, *settings, 256, *extra),
        lambda grad: extension.dcnv3_backward(*tensors, *settings, grad, 256, *extra),
        lambda *leaves: _dcnv3(*leaves, *settings, sum(extra)),
        tensors,
    )
    assert calls == ATTENTION


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (0, torch.zeros(1, 4, 4, 5), r"input must have shape \(N, H, W, 6\)"),
        (1, torch.zeros(1, 36, 4, 4), r"offset must have shape \(1, 4, 4, 36\)"),
        (2, torch.zeros(1, 4, 4, 9), r"mask must have shape \(1, 4, 4, 18\)"),
        (5, 0, "stride"),
        (11, 0, "group and group_channels must be positive"),
    ],
)
def test_dcnv3_names_what_is_wrong(place, value, message):
    args = [*(torch.zeros(1, 4, 4, channels) for channels in (6, 36, 18)), 3, 3, 1, 1, 1, 1, 1, 1, 2, 3, 1.0, 256]
    args[place] = value
    with pytest.raises(ValueError, match=f"dcnv3: .*{message}"):
        importlib.import_module("DCNv3").dcnv3_forward(*args)


@slow
def test_dcnv3_has_the_version_that_its_wrapper_asks_for():
    assert script("import DCNv3, pkg_resources; print(pkg_resources.get_distribution('DCNv3').version)") == "1.1\n"


def test_one_switch_turns_all_off_and_a_real_extension_wins(grounding_dino):
    source = """
        from importlib.util import find_spec
        for name in ("MultiScaleDeformableAttention", "groundingdino._C", "DCNv3"):
            print(getattr(find_spec(name), "origin", "absent").rpartition(".")[2])
    """
    assert script(source, cwd=grounding_dino).split() == ["visops"] * 3
    assert script(source, cwd=grounding_dino, VISOPS_MMCV=0).split() == ["absent"] * 3
    for file in ("MultiScaleDeformableAttention.py", "groundingdino/_C.py", "DCNv3.py"):
        (grounding_dino / file).touch()
    assert script(source, cwd=grounding_dino).split() == ["py"] * 3
