"""Numbering distinct keys in the order in which they come, by an open-addressing table."""

from typing import NamedTuple

from ..._runtime.cpu.language import Pointer, Task, inline, int32, int64, prefetch, scratch, zeros

# 2^64 over the golden ratio, which spreads neighbouring keys evenly.
_SCRAMBLER = 0x9E3779B97F4A7C15 - 2**64


class Numbering(NamedTuple):
    # Each place holds a key's number plus one, or 0.
    table: Pointer[int]
    keys: Pointer[int]
    bits: int


@inline
def new_numbering(task: Task, most: int) -> Numbering:
    """At most a third of the table is ever used, so few searches take a second step."""
    bits = 1
    while 1 << bits <= 3 * most:
        bits += 1
    return Numbering(zeros(task, int32, 1 << bits), scratch(task, int64, most + 2) + 1, bits)


@inline
def fetch_ahead(numbering: Numbering, key: int) -> None:
    prefetch(numbering.table + _home(numbering, key))


@inline
def number_of(numbering: Numbering, key: int, count: int, is_full: bool) -> int:
    """A new key gets the number `count`, or -1 if there may be no more."""
    table, keys, place = numbering.table, numbering.keys, _home(numbering, key)
    # An empty place thus ends the search as a match does, and no branch asks which it was.
    keys[-1] = keys[count] = key
    while keys[table[place] - 1] != key:
        place = place + 1 & (1 << numbering.bits) - 1
    entry = table[place] + (table[place] == 0) * (0 if is_full else count + 1)
    table[place] = entry
    return entry - 1


@inline
def _home(numbering: Numbering, key: int) -> int:
    return key * _SCRAMBLER >> 64 - numbering.bits & (1 << numbering.bits) - 1
