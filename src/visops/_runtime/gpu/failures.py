"""Whatever keeps Triton from compiling or launching a kernel, as one error of one line."""

import re
import sys
import threading
from typing import Any

from .. import forking
from ..dispatch.backends import KernelFailure

_LONGEST_REASON = 200


class Reported:
    """A block in which an error becomes a `KernelFailure`.

    When the assembler refuses a kernel, Triton prints all its thousands of lines. So the block stands in for
    ``sys.stdout``, and holds back what its own thread writes until it has succeeded.
    """

    def __enter__(self) -> None:
        forking.first_call.acquire()
        self._thread: int | None = threading.get_ident()
        self._held: list[str] = []
        self._stream, sys.stdout = sys.stdout, self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        sys.stdout, self._thread = self._stream, None
        forking.first_call.release()
        if isinstance(error, Exception):
            raise KernelFailure(_reason(error)) from error
        if self._held:
            self.write("".join(self._held))

    def write(self, text: str) -> int:
        if threading.get_ident() == self._thread:
            self._held.append(text)
        elif self._stream:
            self._stream.write(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _reason(error: BaseException) -> str:
    """The assembler's first complaint, or else the last line of the innermost error."""
    while error.__cause__:
        error = error.__cause__
    complaint = re.search(r"^ptxas .*?(?:error|fatal) +: (.*)", str(error), re.MULTILINE)
    line = complaint[1] if complaint else str(error).strip().rpartition("\n")[2]
    return f"{type(error).__name__}: {line}"[:_LONGEST_REASON]
