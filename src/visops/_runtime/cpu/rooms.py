"""Scratch memory whose size only the data tells."""

from typing import NamedTuple, TypeAlias

from .annotations import Opaque, Pointer, Task
from .arithmetic import maximum
from .scratch import scratch
from .subroutines import inline


class _Block(NamedTuple):
    start: Pointer[Opaque]
    size: int


Room: TypeAlias = Pointer[_Block]


@inline
def new_room(task: Task, like: Opaque) -> Room:
    """Empty room for elements like those of `scratch`."""
    empty = _Block(scratch(task, like, 0), 0)
    room = scratch(task, empty, 1)
    room[0] = empty
    return room


@inline
def reserve(task: Task, room: Room, count: int) -> Pointer[Opaque]:
    """At least `count` elements, whose earlier values are lost if it grows. It doubles, so it is safe in a loop."""
    if count > room[0].size:
        size = maximum(count, 2 * room[0].size)
        room[0] = _Block(scratch(task, room[0].start.stored, size), size)
    return room[0].start
