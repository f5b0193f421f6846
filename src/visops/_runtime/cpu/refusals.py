"""Compiler passes that refuse what Numba would allow: exceptions, which nothing could take, and lossy conversions."""

import operator

from numba.core import ir, types
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import AnalysisPass, FunctionPass, register_pass
from numba.core.ir_utils import build_definitions

from .primitives import KernelError
from .promotion import check_assignable, promoted

_SHIFTS = operator.lshift, operator.rshift, operator.ilshift, operator.irshift


@register_pass(mutates_CFG=False, analysis_only=True)
class RefuseRaising(AnalysisPass):
    _name = "visops_refuse_raising"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts((ir.Raise, ir.TryRaise)):
                raise KernelError(f"line {statement.loc.line}: a kernel cannot `raise` or `assert`; use `flag`")
        return False


@register_pass(mutates_CFG=False, analysis_only=False)
class DecideNoneTests(FunctionPass):
    """Numba drops the dead branch of ``argument is None`` only if it is None, and else makes an optional result."""

    _name = "visops_decide_none_tests"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        blocks = state.func_ir.blocks
        sole = {name: values[0] for name, values in build_definitions(blocks).items() if len(values) == 1}
        for block in blocks.values():
            for statement in block.find_insts(ir.Assign):
                test = statement.value
                if isinstance(test, ir.Expr) and test.op == "binop" and test.fn in (operator.is_, operator.is_not):
                    left, right = sole.get(test.lhs.name), sole.get(test.rhs.name)
                    if isinstance(left, ir.Arg) and isinstance(right, ir.Const) and right.value is None:
                        statement.value = ir.Const(test.fn(state.args[left.index], types.none), test.loc)
        state.func_ir._definitions = build_definitions(blocks)
        return True


@register_pass(mutates_CFG=False, analysis_only=True)
class RefuseOptionals(AnalysisPass):
    """Numba would raise wherever such a value is used and turns out to be None."""

    _name = "visops_refuse_optionals"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        for typ in (state.return_type, *state.typemap.values()):
            if isinstance(typ, types.Optional):
                raise KernelError(f"a value is {typ.type} or None, and which it is must be known when compiling")
        return False


@register_pass(mutates_CFG=False, analysis_only=True)
class RefuseLossyScalars(AnalysisPass):
    """Numba truncates a float for the likes of `range`, and wraps or rounds a uint64 that meets a signed integer."""

    _name = "visops_refuse_lossy_scalars"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        for node, signature in state.calltypes.items():
            if not isinstance(node, ir.Expr) or node.op not in ("call", "binop", "inplace_binop"):
                continue
            operands = node.args if node.op == "call" else [node.lhs, node.rhs]
            given = [types.unliteral(state.typemap[operand.name]) for operand in operands]
            try:
                for source, to in zip(given, signature.args, strict=False):
                    check_assignable(source, to)
                if node.op != "call" and node.fn not in _SHIFTS and all(isinstance(t, types.Integer) for t in given):
                    promoted(*given)
            except KernelError as error:
                raise KernelError(f"line {node.loc.line}: {error}") from None
        return False
