"""How the demo's results are drawn."""

import math
import os
from pathlib import Path
from typing import Any

import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle
from torch import Tensor

from .scenes import BINS, Results

_FORMATS = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".pdf", ".svg")
_BOX_COLOURS = ("#00d0ff", "#ffd500", "#ff3df2")


def check_destination(out: Path, photo: Path | None) -> None:
    if out.suffix.lower() not in _FORMATS:
        raise ValueError(f"--out must end in one of {' '.join(_FORMATS)}, got {out}")
    if not out.parent.is_dir():
        raise ValueError(f"--out must be in a folder that exists, got {out}")
    if out.is_dir() or not os.access(out if out.exists() else out.parent, os.W_OK):
        raise ValueError(f"--out must be a file that can be written, got {out}")
    if photo and photo.exists() and out.exists() and out.samefile(photo):
        raise ValueError(f"--out must not be the photo itself, got {out}")


def draw(results: Results) -> Figure:
    figure = Figure(figsize=(10.5, 8.4), dpi=100, layout="constrained")
    grid = figure.add_gridspec(3, 3, hspace=0.04, wspace=0.02)

    def panel(place: Any, title: str) -> SubFigure:
        part = figure.add_subfigure(place)
        part.suptitle(title, size=11)
        return part

    _boxes(panel(grid[0, 0], "Three boxes on a photo\n(the smallest has fewer pixels than bins)"), results)
    _crops(panel(grid[0, 1], f"The same boxes through three\npoolings, to {BINS} x {BINS} bins"), results)
    _pull(panel(grid[0, 2], "prroi_pool's coordinate gradient\npulls a box onto its target"), results)
    _masked(panel(grid[1, 0], "masked_conv2d: an edge filter,\ncomputed only under the mask"), results)
    _clips(panel(grid[1, 1:], "tin_shift: red moves one frame later\nand blue one frame earlier"), results)
    turned = results.turned
    _turned(
        panel(grid[2, 0], f"A rotated box, at {float(turned.box[4]):.1f} radians\nclockwise"),
        results.photo,
        turned.box[None],
    )
    _show(panel(grid[2, 1], "roi_align_rotated crops it,\nwith its width along the rows").subplots(), turned.crop)
    title = f"nms_rotated keeps {len(turned.kept)}\nof {len(turned.guesses)} guesses"
    _turned(panel(grid[2, 2], title), results.photo * 0.7, turned.kept, turned.guesses)
    return figure


def _boxes(panel: SubFigure, results: Results) -> None:
    axes = _show(panel.subplots(), results.photo)
    for box, colour in zip(results.boxes, _BOX_COLOURS, strict=True):
        _outline(axes, box, edgecolor=colour, linewidth=2)


def _crops(panel: SubFigure, results: Results) -> None:
    columns = panel.subplots(len(results.boxes), len(results.crops)).T
    for column, (name, crops) in zip(columns, results.crops.items(), strict=True):
        column[-1].set_xlabel(name)
        for axes, crop, colour in zip(column, crops, _BOX_COLOURS, strict=True):
            _show(axes, crop, interpolation="nearest").spines[:].set(visible=True, color=colour, linewidth=2.5)


def _pull(panel: SubFigure, results: Results) -> None:
    axes, path = _show(panel.subplots(), results.photo * 0.7), results.pull.path
    for box in path[4:60:6]:
        _outline(axes, box, edgecolor="white", linewidth=0.7, alpha=0.6)
    _outline(axes, path[0], edgecolor="#ff4d4d", linewidth=2, label="start")
    _outline(axes, path[-1], edgecolor="#35e06b", linewidth=3, label=f"after {len(path) - 1} steps")
    _outline(axes, results.pull.target, edgecolor="white", linewidth=1.2, linestyle=(0, (3, 3)), label="target")
    axes.legend(loc="lower right", fontsize=9, facecolor="black", labelcolor="white", edgecolor="none")


def _masked(panel: SubFigure, results: Results) -> None:
    edges = results.edges.new_tensor(colormaps["inferno"](results.edges.clamp(max=1).pow(0.8).numpy())[..., :3])
    _show(panel.subplots(), edges.permute(2, 0, 1).where(results.mask, results.photo * 0.45 + 0.55))


def _clips(panel: SubFigure, results: Results) -> None:
    rows = panel.subplots(2, len(results.clip))
    for row, clip, name in zip(rows, (results.clip, results.shifted), ("clip", "shifted"), strict=True):
        row[0].set_ylabel(name)
        for axes, frame in zip(row, clip, strict=True):
            _show(axes, frame)
    for number, axes in enumerate(rows[-1]):
        axes.set_xlabel(f"frame {number}")


def _turned(panel: SubFigure, photo: Tensor, boxes: Tensor, faint: Tensor | tuple[()] = ()) -> None:
    axes = _show(panel.subplots(), photo)
    for some, style in (
        (faint, {"edgecolor": "white", "linewidth": 0.5, "alpha": 0.5}),
        (boxes, {"edgecolor": _BOX_COLOURS[0], "linewidth": 2}),
    ):
        for box in some:
            corners = torch.cat([box[:2] - box[2:4] / 2, box[:2] + box[2:4] / 2])
            _outline(axes, corners, angle=math.degrees(box[4]), rotation_point="center", **style)


def _show(axes: Axes, image: Tensor, **style: Any) -> Axes:
    axes.imshow(image.permute(1, 2, 0).clamp(0, 1).numpy(), **style)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    return axes


def _outline(axes: Axes, box: Tensor, **style: Any) -> None:
    x1, y1, x2, y2 = box.tolist()
    axes.add_artist(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, **style))
