"""From a kernel's Python function to an object file, and from that to an address."""

from collections.abc import Callable, Sequence

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import registry, types

from . import target, task
from .lowering import Lowered, lower_function
from .numbers import I64
from .primitives import KernelError, NumbaType
from .scratch import free_scratch

_ENTRY = "visops_entry"


def object_code(function: Callable[..., None], arguments: Sequence[NumbaType]) -> bytes:
    """Compile ``function(task, *arguments)`` behind an entry point of ``(thread, unused, context)``."""
    lowered = lower_function(function, (task.TaskType(), *arguments), "alwaysinline")
    module = llvm.parse_assembly(str(_entry_point(lowered, arguments)))
    for source in lowered.library.sources(set()):
        module.link_in(llvm.parse_assembly(source))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != _ENTRY:
            value.linkage = "internal"
    module.verify()

    machine = target.machine()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # Kernels are vectorised by hand. Doing it again to their remainder loops only lengthens the first call.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    for callee in module.functions:
        # A process that finds the object in the cache has not loaded Numba's run-time library.
        if callee.is_declaration and callee.name.startswith(("numba_", "NRT_", "Py")):
            raise KernelError(f"{function.__qualname__} needs {callee.name} from Numba's run-time library")
    return machine.emit_object(module)


def load(code: bytes) -> int:
    """The address of an object file's entry point."""
    return target.load(code, _ENTRY)


def _entry_point(lowered: Lowered, arguments: Sequence[NumbaType]) -> ir.Module:
    context = registry.cpu_target.target_context
    module = lowered.library.create_ir_module(_ENTRY)
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64, I64, I64.as_pointer()]), _ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    thread, _, shared = entry.args

    words = builder.alloca(I64, task.TASK_WORDS)
    initial = {task.CONTEXT: builder.ptrtoint(shared, I64), task.RANGE: thread}
    for index in range(task.TASK_WORDS):
        builder.store(initial.get(index, I64(0)), task.word(builder, words, index))

    values, offset = [words], task.HEADER_WORDS
    for argument in arguments:
        value_type, address = context.get_value_type(argument), task.word(builder, shared, offset)
        if argument == types.boolean:
            values.append(builder.trunc(builder.load(address), value_type))
            offset += 1
        else:
            values.append(builder.load(builder.bitcast(address, value_type.as_pointer())))
            offset += context.get_abi_sizeof(value_type) // 8

    status, _ = context.call_internal_no_propagate(builder, lowered.descriptor, lowered.signature, values)
    with builder.if_then(status.is_error, likely=False):
        builder.store_atomic(builder.sext(status.code, I64), task.word(builder, shared, task.FAILED), "monotonic", 8)
    free_scratch(builder, words)
    # Streamed stores may otherwise reach other threads after the launch has ended.
    builder.fence("seq_cst")
    builder.ret_void()
    return module
