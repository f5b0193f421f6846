import importlib
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import visops
from visops._cli import check, examples, main
from visops._cli.demo import photo
from visops._families import FAMILIES
from visops._runtime.dispatch.operator import OPERATORS

from .processes import python, script
from .tiers import quick_on, slow

# Dark on the left and bright on the right, so that a turn or a flip shows.
GREY = np.tile(np.linspace(0, 255, 48).round().astype(np.uint8), (32, 1))


def _read(path, image, **options):
    image.save(path, **options)
    return photo.read(path)


@slow
def test_the_demo_runs_seven_operators_and_finds_its_target(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["demo"])
    printed = capsys.readouterr().out
    for name in (
        "roi_align",
        "roi_pool",
        "prroi_pool",
        "masked_conv2d",
        "tin_shift",
        "roi_align_rotated",
        "nms_rotated",
    ):
        assert re.search(rf"^{name} +numba .* ms$", printed, re.MULTILINE)
    before, after = map(float, re.search(r"IoU (\S+) to (\S+)", printed).groups())
    assert before < 0.5 and after > 0.95
    with Image.open("demo.png") as picture:
        assert picture.width > 1000


@slow
@pytest.mark.parametrize("size", [(1, 1), (3, 900)], ids=str)
def test_the_demo_draws_any_shape_of_photo(size, tmp_path):
    Image.new("L", size, 90).save(tmp_path / "plain.png")
    main(["demo", str(tmp_path / "plain.png"), "--out", str(tmp_path / "out.jpg")])
    with Image.open(tmp_path / "out.jpg") as picture:
        assert picture.format == "JPEG"


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("LA", "png"), ("P", "gif"), ("RGBA", "png"), ("CMYK", "tif"), ("F", "tif")]
)
def test_every_kind_of_pixel_reads_alike(mode, suffix, tmp_path):
    want = _read(tmp_path / "rgb.png", Image.fromarray(GREY).convert("RGB"))
    assert want.shape == (1, 3, 341, 512)
    torch.testing.assert_close(_read(tmp_path / f"photo.{suffix}", Image.fromarray(GREY).convert(mode)), want)


def test_sixteen_bit_grey_is_not_clipped(tmp_path):
    deep = _read(tmp_path / "deep.png", Image.fromarray(GREY.astype(np.uint16) * 257))
    torch.testing.assert_close(deep, _read(tmp_path / "plain.png", Image.fromarray(GREY)))


def test_transparency_is_white(tmp_path):
    assert _read(tmp_path / "clear.png", Image.new("RGBA", (4, 4), (9, 9, 9, 0))).min() == 1


def test_an_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = _read(tmp_path / "turned.jpg", Image.fromarray(np.rot90(GREY)), exif=exif, quality=100)
    torch.testing.assert_close(turned, _read(tmp_path / "plain.png", Image.fromarray(GREY)), rtol=0, atol=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "notes.png"], "notes.png is not an image"),
        (["demo", "cut.png"], "cannot read cut.png: image file is truncated"),
        (["demo", "absent.png"], "cannot read absent.png: No such file"),
        (["demo", "."], r"cannot read \.: Is a directory"),
        (["demo", "--out", "absent/demo.png"], "--out must be in a folder that exists"),
        (["demo", "--out", "demo.txt"], "--out must end in one of .png"),
        (["demo", "cut.png", "--out", "cut.png"], "--out must not be the photo itself"),
        (["demo", "whole.png", "--out", "linked.png"], "--out must not be the photo itself"),
        (["demo", "--out", "folder.png"], "--out must be a file that can be written"),
        (["warmup", "unknown"], "a family must be one of .*roi_align.* got 'unknown'"),
        (["check", "unknown"], "a family must be one of .*roi_align.* got 'unknown'"),
        (["check", "--device", "cuda:99"], "the device 'cuda:99' cannot be used"),
        (["check", "--device", "meta"], "the device 'meta' cannot be used"),
        (["check", "--device", "abacus"], "the device 'abacus' cannot be used"),
        (["warmup"], "cannot be used .* set VISOPS_CACHE_DIR"),
    ],
)
def test_errors_are_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VISOPS_CACHE_DIR", "notes.png/cache")
    (tmp_path / "notes.png").write_text("no picture")
    Image.effect_noise((64, 64), 50).save("whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:2000])
    (tmp_path / "linked.png").hardlink_to("whole.png")
    (tmp_path / "folder.png").mkdir()
    with pytest.raises(SystemExit, match=rf"^visops {arguments[0]}: .*{message}.*\Z"):
        main(arguments)


def test_the_demo_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage", None)
    with pytest.raises(SystemExit, match=r"skimage is missing.*\[demo\]"):
        main(["demo"])


@slow
def test_info(tmp_path):
    printed = python("-m", "visops", "info", VISOPS_CACHE_DIR=tmp_path, OMP_NUM_THREADS=1)
    rows = {line[:20].strip(): line[20:] for line in printed.splitlines()}
    assert (rows["visops"], rows["torch"]) == (visops.__version__, torch.__version__)
    assert rows["threads"].startswith("1, which kernels reach through")
    assert re.search(r"(128|256|512)-bit vectors", rows["processor"])
    assert rows["kernel cache"].startswith(f"{tmp_path} (0 kernels")
    assert rows["numba back end"].startswith("ready")
    assert rows["triton back end"].startswith("ready" if torch.cuda.is_available() else "unavailable")
    assert all(family in printed.partition("mmcv._ext")[0] for family in FAMILIES)
    assert re.search(r"CPU and GPU .*roi_align.* none .*psa_mask", printed, re.DOTALL)
    assert re.search(r"implemented .*roi_align_forward.*repaired .*PrRoIPool", printed, re.DOTALL)


@slow
def test_info_says_when_numba_compiles_nothing():
    assert re.search(
        "numba back end +unavailable: NUMBA_DISABLE_JIT", python("-m", "visops", "info", NUMBA_DISABLE_JIT=1)
    )


@slow
@pytest.mark.parametrize("buffering", ["", "1"], ids=["buffered", "unbuffered"])
def test_a_reader_may_leave_early(buffering):
    command, variables = [sys.executable, "-m", "visops", "info"], os.environ | {"PYTHONUNBUFFERED": buffering}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=variables) as process:
        process.stdout.close()
        assert b"BrokenPipeError" not in process.stderr.read()
    assert process.returncode == 141


def _rows(capsys):
    return {cells[0]: cells[1:] for cells in map(str.split, capsys.readouterr().out.splitlines()[2:-1])}


@slow
@quick_on("dtype", examples.DTYPES)
def test_check_passes_every_public_function(dtype, capsys):
    main(["check", "--dtype", dtype, "--device", "cpu"])
    rows = _rows(capsys)
    layers = {"sync_batch_norm", "sparse_layers", "RoIAwarePool3d", "RoIPointPool3d"}
    assert rows.keys() == {name for name in visops.__all__ if name.islower()} - {"backend"} | layers
    assert {name for name, cells in rows.items() if cells[1] != "numba"} < {
        *FAMILIES,
        "fused_bias_leakyrelu",
        "scatter_nd",
    }
    assert [rows[name][1] for name in ("roi_align", "filtered_lrelu", "psa_mask")] == ["numba", "numba", "pytorch"]
    assert all(cells[-1] == "ok" and float(cells[2]) <= check.TOLERANCES[dtype] for cells in rows.values())


@pytest.mark.parametrize(
    ("function", "fault", "verdict"),
    [
        ("tin_shift", lambda call: call.output.mul_(1.001), "MISMATCH:"),
        ("tin_shift", lambda call: call.output[0, 0, 0, :1].fill_(torch.nan), "MISMATCH:"),
        ("tin_shift_blend_backward_shift", lambda call: call.output[-1, -1].mul_(2), "MISMATCH:"),
        ("tin_shift", lambda call: 1 / 0, "FAILED:"),
    ],
    ids=["scaled", "nan", "gradient", "raises"],
)
def test_check_finds_a_faulty_kernel_and_goes_on(function, fault, verdict, monkeypatch, capsys):
    kernels = importlib.import_module("visops._ops.tin_shift.cpu")
    sound = getattr(kernels, function)

    def faulty(call):
        sound(call)
        fault(call)

    monkeypatch.setattr(kernels, function, faulty)
    monkeypatch.setattr(OPERATORS[function].implementations, "_fillers", {})
    with pytest.raises(SystemExit) as ending:
        main(["check", "tin_shift", "psa_mask", "--device", "cpu"])
    rows = _rows(capsys)
    assert ending.value.code == 1 and list(rows) == ["tin_shift", "psa_mask"]
    assert rows["tin_shift"][4] == verdict and rows["psa_mask"][4] == "ok"


@slow
def test_after_warmup_a_new_process_compiles_nothing(tmp_path):
    assert "Ready" in python("-m", "visops", "warmup", "tin_shift", VISOPS_CACHE_DIR=tmp_path)
    entries = set(tmp_path.iterdir())
    source = """
        import torch, visops
        for shift in (torch.ones(3, 4, dtype=torch.int32), torch.rand(3, 4, requires_grad=True)):
            visops.tin_shift(torch.randn(3, 8, 64, 7, 7, requires_grad=True), shift).sum().backward()
    """
    script(source, VISOPS_CACHE_DIR=tmp_path)
    assert entries and set(tmp_path.iterdir()) == entries


@pytest.mark.parametrize("dtype", examples.DTYPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_valid_examples(family, dtype):
    with visops.backend("reference"):
        calls = list(examples.calls(family, dtype, (2, 4, 8, 8)))
        assert calls and all(examples.run(call, torch.device("cpu"))[0] for call in calls)
