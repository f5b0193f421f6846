"""Functions that kernels can call: primitives, written in LLVM IR, and subroutines, written in Python.

Numba's own ``njit`` optimises and assembles every function, and again inside each caller. Here Numba only types and
lowers them, and `kernel` optimises the whole once, which makes the first call several times shorter.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, registry
from numba.core.imputils import lower_builtin
from numba.core.typing import templates


class Emitted(NamedTuple):
    """What a primitive makes of its argument types: its result's type, and ``emit(context, builder, *values)``."""

    result: Any
    emit: Callable[..., Any]


def extend(function: Any, rule: Callable[..., Emitted | None], *patterns: Sequence[Any]) -> None:
    """Give `function` a meaning in kernels, for the argument types that `rule` accepts and a pattern matches."""

    def generic(self: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        args = [types.unliteral(arg) for arg in args]
        matches = not patterns or any(len(p) == len(args) and all(map(_matches, args, p)) for p in patterns)
        emitted = rule(*args) if matches and not keywords else None
        return emitted and emitted.result(*args)

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        emitted = rule(*signature.args)
        assert emitted is not None
        value = emitted.emit(context, builder, *values)
        return context.get_dummy_value() if value is None else value

    template = type(rule.__name__, (templates.AbstractTemplate,), {"key": function, "generic": generic})
    templates.infer_global(function, types.Function(template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def _matches(arg: Any, pattern: Any) -> bool:
    return pattern is types.Any or isinstance(arg, pattern)


def primitive(rule: Callable[..., Emitted | None]) -> Any:
    """Define a function by a rule that maps its argument types to the IR to emit."""
    extend(rule, rule)
    return rule


def inline(function: Callable[..., Any]) -> Any:
    """A subroutine that is merged into its callers. It takes its arguments by position, and may be one itself."""
    return _subroutine(function, "alwaysinline")


def routine(function: Callable[..., Any]) -> Any:
    """A subroutine that stays a call: for long ones with several callers, and loops that need every register."""
    return _subroutine(function, "noinline")


def _subroutine(function: Callable[..., Any], attribute: str) -> Any:
    def rule(*args: Any) -> Emitted:
        lowered = lower_function(function, args, attribute)

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            context.add_linking_libs([lowered.library])
            return context.call_internal(builder, lowered.fndesc, lowered.signature, values)

        return Emitted(lowered.signature.return_type, emit)

    extend(function, rule)
    return function


@functools.cache
def lower_function(function: Callable[..., Any], args: tuple[Any, ...], attribute: str) -> Any:
    """Numba's compile result for a function, whose `library` is an `Unoptimised`."""
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = Unoptimised(target.codegen(), function.__name__)
    lowered = compiler.compile_extra(typing, target, function, args, None, flags, {}, library=library)
    library.get_function(lowered.fndesc.mangled_name).attributes.add(attribute)
    return lowered


class Unoptimised(codegen.CodeLibrary):
    """A Numba code library that only collects IR."""

    def __init__(self, generator: Any, name: str) -> None:
        super().__init__(generator, name)
        self.modules: list[ir.Module] = []
        self.callees: list[Any] = []

    def add_ir_module(self, module: ir.Module) -> None:
        self.modules.append(module)

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def get_function(self, name: str) -> ir.Function:
        return next(module.globals[name] for module in self.modules if name in module.globals)

    def sources(self, seen: set[Any]) -> Iterator[str]:
        """The IR of this library and of all that it calls, leaving out the libraries in `seen`."""
        yield from map(str, self.modules)
        for callee in self.callees:
            if callee not in seen:
                seen.add(callee)
                if isinstance(callee, Unoptimised):
                    yield from callee.sources(seen)
                else:
                    yield str(callee._get_module_for_linking())

    def finalize(self) -> None:
        """There is nothing to assemble."""

    def get_llvm_str(self) -> str:
        return "\n".join(map(str, self.modules))

    def get_asm_str(self) -> str:
        raise NotImplementedError("an unoptimised library has no machine code")
