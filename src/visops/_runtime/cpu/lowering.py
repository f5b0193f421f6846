"""From a Python function to LLVM IR that is not yet optimised.

Numba's own ``njit`` optimises and assembles every function, and again inside each caller. Here Numba only types and
lowers them, and `assemble` optimises the whole once, which makes the first call several times shorter.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

from llvmlite import ir
from numba.core import codegen, compiler, registry
from numba.core.compiler_machinery import PassManager
from numba.core.funcdesc import FunctionDescriptor
from numba.core.typed_passes import NopythonRewrites, NopythonTypeInference
from numba.core.typing import Signature
from numba.core.untyped_passes import InlineClosureLikes, IRProcessing, ReconstructSSA

from .constants import WeakenConstants
from .primitives import KernelError, NumbaType
from .refusals import DecideNoneTests, RefuseLossyScalars, RefuseOptionals, RefuseRaising

_FLAGS = {"no_compile": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


class Lowered(NamedTuple):
    library: "Unoptimised"
    descriptor: FunctionDescriptor
    signature: Signature


@functools.cache
def lower_function(function: Callable[..., object], args: tuple[NumbaType, ...], attribute: str) -> Lowered:
    """A function's IR for these argument types, with an LLVM attribute that decides whether it is inlined."""
    flags = compiler.Flags()
    for name, value in _FLAGS.items():
        setattr(flags, name, value)
    typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = Unoptimised(target.codegen(), function.__name__)
    try:
        lowered = compiler.compile_extra(typing, target, function, args, None, flags, {}, library, _Compiler)
    except KernelError as error:
        raise KernelError(f"in {function.__module__}.{function.__qualname__}: {error}") from None
    library.get_function(lowered.fndesc.mangled_name).attributes.add(attribute)
    return Lowered(library, lowered.fndesc, lowered.signature)


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(RefuseRaising, IRProcessing)
        passes.add_pass_after(DecideNoneTests, RefuseRaising)
        passes.add_pass_after(WeakenConstants, ReconstructSSA)
        passes.add_pass_after(RefuseOptionals, NopythonTypeInference)
        passes.add_pass_after(RefuseLossyScalars, RefuseOptionals)
        # These serve closures, arrays and strings, which kernels lack, and take a tenth of the time.
        passes.passes = [entry for entry in passes.passes if entry[0] not in (InlineClosureLikes, NopythonRewrites)]
        passes.finalize()
        return [passes]


class Unoptimised(codegen.CodeLibrary):
    """A Numba code library that only collects IR."""

    def __init__(self, generator: codegen.CPUCodegen, name: str) -> None:
        super().__init__(generator, name)
        self.modules: list[ir.Module] = []
        self.callees: list[codegen.CodeLibrary] = []

    def add_ir_module(self, module: ir.Module) -> None:
        self.modules.append(module)

    def add_linking_library(self, library: codegen.CodeLibrary) -> None:
        self.callees.append(library)

    def get_function(self, name: str) -> ir.Function:
        return next(module.globals[name] for module in self.modules if name in module.globals)

    def sources(self, seen: set[codegen.CodeLibrary]) -> Iterator[str]:
        """The IR of this library and of all that it calls, leaving out the libraries in `seen`."""
        yield from map(str, self.modules)
        for callee in self.callees:
            if callee not in seen:
                seen.add(callee)
                if isinstance(callee, Unoptimised):
                    yield from callee.sources(seen)
                else:
                    yield str(cast(codegen.CPUCodeLibrary, callee)._get_module_for_linking())

    def finalize(self) -> None:
        """There is nothing to assemble."""

    def get_llvm_str(self) -> str:
        return "\n".join(map(str, self.modules))

    def get_asm_str(self) -> str:
        raise NotImplementedError("an unoptimised library has no machine code")
