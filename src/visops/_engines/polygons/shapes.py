"""The kinds of shape, and how two are compared. All back ends take these."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from torch import Tensor

from ..._runtime.checks import check_float
from ..._runtime.dispatch.schema import Call
from ..._runtime.memory import TensorSpec

# A coordinate from here on counts as infinite, so that no area overflows float32.
LARGEST = 1e18
# What rounding may leave of disjoint shapes' overlap, in units of the last place of the largest term.
NOISE = 2
TINY = 1e-30
# The first fields of every described shape: its bounds, its area or volume, and then its outline.
SIZE, OUTLINE = 4, 5
IOU, IOF, AREA = range(3)
MODES = ("iou", "iof")


class Shape(NamedTuple):
    """How many numbers a user gives, and how many describe the shape to a kernel."""

    coordinates: int
    fields: int


# A rectangle's outline is its centre, half its sides, and its angle's cosine and sine. A solid adds its z and height.
RECTANGLE, FOOTPRINT, SOLID = Shape(5, OUTLINE + 6), Shape(7, OUTLINE + 6), Shape(7, OUTLINE + 8)
# A polygon's is its corners. Those of a hull end in repeats of the first.
QUADRILATERAL, POINT_SET = Shape(8, OUTLINE + 8), Shape(18, OUTLINE + 18)


class Comparison(NamedTuple):
    first: Shape
    second: Shape
    mode: int = IOU
    turn: int = 1  # The factor that makes angles clockwise.
    least_area: float = 1e-14  # A smaller shape is empty.
    least_divisor: float = TINY  # With 0, two empty shapes give NaN.


def of_boxes(shape: Shape, mode: str = "iou", clockwise: bool = True) -> Comparison:
    return Comparison(shape, shape, MODES.index(mode), 1 if clockwise else -1)


def without_epsilon(first: Shape, second: Shape) -> Comparison:
    return Comparison(first, second, least_area=0.0, least_divisor=0.0)


def of_matches(boxes: Tensor) -> Comparison:
    """That of the differentiable IoU, for boxes of five numbers or seven."""
    shape = RECTANGLE if boxes.shape[-1] == RECTANGLE.coordinates else SOLID
    return without_epsilon(shape, shape)


HULL_IOU = without_epsilon(POINT_SET, QUADRILATERAL)


def is_polygon(shape: Shape) -> bool:
    return shape in (QUADRILATERAL, POINT_SET)


def pair_axes(first: str, second: str) -> tuple[Callable[[Call], dict[str, int]], ...]:
    """Where a definition over all pairs may be split, or over matching rows if its call is ``aligned``."""

    def axis(name: str, dim: int, call: Call) -> dict[str, int]:
        return {first: 0, second: 0, "output": 0} if getattr(call, "aligned", False) else {name: 0, "output": dim}

    return partial(axis, first, 0), partial(axis, second, 1)


def pair_folds(first: str, second: str) -> list[dict[str, int]]:
    return [{first: 0, "output": 0}, {second: 0, "output": 1}]


def check_mode(op: str, mode: str) -> None:
    if mode not in MODES:
        raise ValueError(f"{op}: mode must be 'iou' or 'iof', got {mode!r}")


def count_rows(op: str, name: str, rows: Tensor, columns: int, takes_more: bool = False) -> int:
    if rows.dim() != 2 or rows.shape[1] < columns or (not takes_more and rows.shape[1] > columns):
        raise ValueError(
            f"{op}: {name} must have shape (n, {columns}{' or more' * takes_more}), got {tuple(rows.shape)}"
        )
    check_float(op, name, rows)
    return rows.shape[0]


def pairs_spec(op: str, like: Tensor, first: int, second: int, aligned: bool) -> TensorSpec:
    """One result for each pair of so many rows and so many or, if `aligned`, for each row with its match."""
    if aligned and first != second:
        raise ValueError(f"{op}: matching rows needs as many on both sides, got {first} and {second}")
    return TensorSpec((first,) if aligned else (first, second), like.dtype)
