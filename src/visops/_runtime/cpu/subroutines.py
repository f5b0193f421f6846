"""Subroutines: functions that kernels can call and that are written in Python."""

from collections.abc import Callable

from .lowering import lower_function
from .primitives import Builder, Context, Emitted, Function, NumbaType, Value, define

# Each subroutine, and its LLVM attribute.
SUBROUTINES: dict[Callable[..., object], str] = {}


def inline(function: Function) -> Function:
    """A subroutine that is merged into its callers. It takes its arguments by position, and may be one itself."""
    return _subroutine(function, "alwaysinline")


def noinline(function: Function) -> Function:
    """A subroutine that stays a call: for long ones with several callers, and loops that need every register."""
    return _subroutine(function, "noinline")


def _subroutine(function: Function, attribute: str) -> Function:
    def rule(*args: NumbaType) -> Emitted:
        lowered = lower_function(function, args, attribute)

        def emit(context: Context, builder: Builder, *values: Value) -> Value:
            context.add_linking_libs([lowered.library])
            return context.call_internal(builder, lowered.descriptor, lowered.signature, values)

        return Emitted(lowered.signature.return_type, emit)

    define(function, rule)
    SUBROUTINES[function] = attribute
    return function
