"""Running compiled code on PyTorch's own threads."""

import ctypes
import struct
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .. import recording
from . import task
from .arguments import Table, Word
from .threads import pool


class Code:
    """A kernel compiled for one combination of argument types, whose words have this `struct` format."""

    def __init__(self, name: str, address: int, word_format: str) -> None:
        self.name = name
        self.address = address
        self.run_alone = ctypes.CFUNCTYPE(None)(address)
        self.pack_into = struct.Struct("q" * task.HEADER_WORDS + word_format).pack_into
        self.tensor_words = [slot for slot, letter in enumerate(word_format) if letter == "Q"]


class Launch:
    """A kernel's run. `flagged` tells whether any thread called `flag`."""

    def __init__(self, code: Code, items: int, threads: int, words: list[Word], tables: list[Table]) -> None:
        self._code, self._items, self._words, self._tables = code, items, words, tables
        self._threads = 1 if items == 1 else min(items, threads, torch.get_num_threads())
        self.flagged = self._run(self._new_context())
        if noted := recording.current.get():
            noted.steps.append(self._repeater(noted.values))

    def _repeater(self, values: Sequence[object]) -> Callable[[Sequence[Tensor]], bool] | None:
        """A function that runs the kernel again on other tensors in these places, and returns whether it was flagged.

        There is none unless each tensor that the kernel got starts at exactly one of `values`. A copy does not.
        """
        starts = [value.data_ptr() if isinstance(value, Tensor) else None for value in values]
        places = []
        for slot in self._code.tensor_words:
            if address := int(self._words[slot]):
                if starts.count(address) != 1:
                    return None
                places.append((task.HEADER_WORDS + slot, starts.index(address)))
        original = self._new_context()
        copy = type(original).from_buffer_copy

        def repeat(others: Sequence[Tensor]) -> bool:
            context = copy(original)
            for slot, place in places:
                context[slot] = others[place].data_ptr()
            return self._run(context)

        return repeat

    def _new_context(self) -> Table:
        counters = task.HEADER_WORDS + len(self._words) + task.COUNTER_WORDS
        context = (ctypes.c_int64 * (counters + self._threads * task.COUNTER_WORDS))()
        self._code.pack_into(context, 0, 0, 0, self._items, self._threads, counters, *self._words)
        return context

    def _run(self, context: Table) -> bool:
        if self._threads > 1 and pool:
            pool(self._threads, self._code.address, ctypes.addressof(context))
        elif self._threads:
            # It goes on to every other thread's items.
            self._code.run_alone(None, None, context)
        if context[task.FAILED]:
            raise _failure(self._code.name, context[task.FAILED])
        return context[task.FLAGGED] != 0


def _failure(kernel: str, reason: int) -> Exception:
    if reason == task.OUT_OF_MEMORY:
        return MemoryError(f"visops: {kernel} could not allocate its working memory")
    if reason == task.OVERRAN:
        return RuntimeError(f"visops: {kernel} wrote outside its scratch memory")
    return RuntimeError(f"visops: {kernel} failed one of Numba's checks, such as of a tuple's index or a range's step")
