from ..._runtime.cpu.language import Lanes, Mask, Pointer, Vector, inline, load, maximum, store, where


@inline
def larger(held: Vector, values: Vector) -> Vector:
    return where(values != values, values, maximum(values, held))


@inline
def reaches(values: Vector, maxima: Vector) -> Mask:
    return (values == maxima) | (values != values)


@inline
def merge_row(to: Pointer, row: Pointer, channels: int, adds: bool, lanes: Lanes) -> None:
    """Add a row to another, or raise that to it."""
    for c in range(0, channels, lanes.count):
        held, values = load(to + c, lanes, channels - c), load(row + c, lanes, channels - c)
        store(to + c, held + values if adds else larger(held, values), channels - c)


@inline
def divide_row(row: Pointer, channels: int, divisor: int, lanes: Lanes) -> None:
    for c in range(0, channels, lanes.count):
        store(row + c, load(row + c, lanes, channels - c) / lanes.dtype(divisor), channels - c)


@inline
def claim(unclaimed: Pointer, row: Pointer, maxima: Pointer, count: int, lanes: Lanes) -> Vector:
    """The gradient that a member wins in some channels. It is cleared, so that no later member gets it too."""
    wins, grads = reaches(load(row, lanes, count), load(maxima, lanes, count)), load(unclaimed, lanes, count)
    store(unclaimed, where(wins, 0, grads), count)
    return where(wins, grads, 0)
