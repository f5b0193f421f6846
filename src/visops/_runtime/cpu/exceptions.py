"""Compiler passes that keep exceptions out of kernels, which run where no interpreter could take one."""

import operator

from numba.core import ir, types
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import AnalysisPass, FunctionPass, register_pass
from numba.core.ir_utils import build_definitions

from .primitives import KernelError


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
