"""The types of the values in a kernel, for readers and for mypy. Numba infers its own, and never looks at these."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, cast

import numba
from torch import Tensor

if TYPE_CHECKING:
    import typing_extensions

    Element = typing_extensions.TypeVar("Element", default=float)
    Made = typing_extensions.TypeVar("Made", covariant=True, default=float)
else:
    # Before Python 3.13 only type checkers know defaults.
    Element, Made = TypeVar("Element"), TypeVar("Made", covariant=True)

# A number whose dtype follows the tensors'. A plain `float` is a float64, and an `int` an int64.
Scalar: TypeAlias = float
Pair: TypeAlias = tuple[int, int]
# What an engine only hands on to a family's hooks. Named tuples cannot be generic before Python 3.11.
Opaque: TypeAlias = Any


class DType(Protocol[Made]):
    """An element type. Calling it converts a scalar."""

    def __call__(self, number: float, /) -> Made: ...


uint8, int32, int64, uint32, uint64 = cast(
    list[DType[int]], [numba.uint8, numba.int32, numba.int64, numba.uint32, numba.uint64]
)
float32, float64 = cast(list[DType], [numba.float32, numba.float64])


class Task(Protocol):
    """One thread's share of a launch."""

    def __iter__(self) -> Iterator[int]: ...


class Pointer(Protocol[Element]):
    """An address, which is indexed and moved in elements."""

    dtype: DType[Element]
    stored: DType[Element]

    def __getitem__(self, index: int) -> Element: ...
    def __setitem__(self, index: int, value: Element) -> None: ...
    def __add__(self, elements: int) -> "Pointer[Element]": ...


class View(Protocol[Element]):
    """A tensor."""

    dtype: DType[Element]
    stored: DType[Element]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def __getitem__(self, index: int | tuple[int, ...]) -> Element: ...
    def __setitem__(self, index: int | tuple[int, ...], value: Element) -> None: ...


def as_view(tensor: Tensor) -> View[Element]:
    """A tensor, for a field of a named tuple that is declared as a kernel sees it."""
    return cast("View[Element]", tensor)


def as_tensor(view: View[Element]) -> Tensor:
    """Such a field, read outside the kernel."""
    return cast(Tensor, view)


class Lanes(Protocol):
    """The dtype and length of a vector. Both are known when compiling."""

    count: int

    @property
    def dtype(self) -> DType: ...


class Mask(Protocol):
    """A vector of booleans."""

    count: int

    def __getitem__(self, lane: int) -> bool: ...
    def __and__(self, other: "Mask | bool") -> "Mask": ...
    def __or__(self, other: "Mask | bool") -> "Mask": ...
    def __xor__(self, other: "Mask | bool") -> "Mask": ...
    def __invert__(self) -> "Mask": ...


Operand: TypeAlias = "Vector | Scalar"


class Vector(Protocol):
    count: int
    dtype: DType
    lanes: Lanes

    def __getitem__(self, lane: int) -> Scalar: ...
    def __neg__(self) -> "Vector": ...
    def __abs__(self) -> "Vector": ...
    def __invert__(self) -> "Vector": ...
    def __add__(self, other: Operand) -> "Vector": ...
    def __sub__(self, other: Operand) -> "Vector": ...
    def __mul__(self, other: Operand) -> "Vector": ...
    def __truediv__(self, other: Operand) -> "Vector": ...
    def __radd__(self, other: Scalar) -> "Vector": ...
    def __rsub__(self, other: Scalar) -> "Vector": ...
    def __rmul__(self, other: Scalar) -> "Vector": ...
    def __rtruediv__(self, other: Scalar) -> "Vector": ...
    def __and__(self, other: "Vector | int") -> "Vector": ...
    def __or__(self, other: "Vector | int") -> "Vector": ...
    def __xor__(self, other: "Vector | int") -> "Vector": ...
    def __lshift__(self, other: "Vector | int") -> "Vector": ...
    def __rshift__(self, other: "Vector | int") -> "Vector": ...
    def __lt__(self, other: Operand) -> Mask: ...
    def __le__(self, other: Operand) -> Mask: ...
    def __gt__(self, other: Operand) -> Mask: ...
    def __ge__(self, other: Operand) -> Mask: ...
    def __eq__(self, other: Operand) -> Mask: ...  # type: ignore[override]
    def __ne__(self, other: Operand) -> Mask: ...  # type: ignore[override]
