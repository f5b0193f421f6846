"""Python's own numbers are weak, as in NumPy 2: a constant takes the type of the operands beside it.

Numba types every constant as int64 or float64, so before it infers types this pass turns ``x * 0.5`` into
``x * _beside(0.5, x)``.
"""
# mypy: disable-error-code="empty-body"

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import cast

from numba.core import ir, types
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions

from .annotations import Operand, Scalar
from .numbers import bit_width, convert
from .primitives import Builder, Context, Emitted, KernelError, NumbaType, Value, primitive
from .promotion import FIRST_OPERAND, promoted
from .vectors import VectorType, element_of

_OPERATORS = {
    getattr(operator, name)
    for names in ("add sub mul truediv floordiv mod", "and_ or_ xor lshift rshift", "lt le gt ge eq ne")
    for name in names.split()
}
_Definitions = Mapping[str, Sequence[ir.Inst]]


class _Weak(types.Dummy):
    def __init__(self, number: float, in_operator: bool) -> None:
        self.number, self.in_operator = number, in_operator
        super().__init__(f"constant({number!r}{', in an operator' * in_operator})")


def _adopted_type(weak: _Weak, others: Sequence[NumbaType]) -> NumbaType:
    own = types.float64 if isinstance(weak.number, float) else types.int64 if weak.number < 2**63 else types.uint64
    if not all(isinstance(element_of(other), types.Number | types.Boolean) for other in others):
        return own
    common = promoted(*others)
    element, is_vector = element_of(common), isinstance(common, VectorType)
    if isinstance(element, types.Float):
        return element
    if isinstance(weak.number, float) or not isinstance(element, types.Integer):
        return own
    if not element.minval <= weak.number <= element.maxval:
        if is_vector:
            raise KernelError(f"the constant {weak.number} does not fit {common}")
        return own
    # Numba's operators work in 64 bits, where an unsigned constant would make ``byte - 1`` wrap around.
    return own if weak.in_operator and not is_vector and bit_width(element) < 64 else element


def _adopt(constant: types.TypeRef, *others: NumbaType) -> Emitted:
    weak = cast(_Weak, constant.instance_type)
    result = _adopted_type(weak, others)
    exact = types.float64 if isinstance(result, types.Float) else result

    def emit(context: Context, builder: Builder, *_: Value) -> Value:
        number = float(weak.number) if exact == types.float64 else weak.number
        return convert(context, builder, context.get_constant(exact, number), exact, result)

    return Emitted(result, emit)


@primitive(_adopt)
def _beside(constant: _Weak, *others: Operand) -> Scalar:
    """A constant, in the type that it has beside these operands."""


@register_pass(mutates_CFG=False, analysis_only=False)
class WeakenConstants(FunctionPass):
    _name = "visops_weaken_constants"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        blocks = state.func_ir.blocks
        definitions = build_definitions(blocks)
        for block in blocks.values():
            block.body = [new for old in block.body for new in (*_weakened(old, block.scope, definitions), old)]
        state.func_ir._definitions = build_definitions(blocks)
        return True


def _weakened(statement: ir.Stmt, scope: ir.Scope, definitions: _Definitions) -> Iterator[ir.Assign]:
    """Replace a statement's constant operands, and yield the statements that must come before it."""
    expression = getattr(statement, "value", None)
    if not isinstance(expression, ir.Expr):
        return
    in_operator = _operator_of(expression) in _OPERATORS
    if in_operator:
        operands, first = [expression.lhs, expression.rhs], 0
    elif expression.op == "call" and not expression.vararg:
        callee = _evaluate(expression.func, definitions)
        if not isinstance(callee, FunctionType) or callee not in FIRST_OPERAND:
            return
        operands, first = list(expression.args), FIRST_OPERAND[callee]
    else:
        return

    known = {i: _evaluate(operands[i], definitions) for i in range(first, len(operands))}
    numbers = {i: number for i, number in known.items() if type(number) is int or type(number) is float}
    others, place = [operands[i] for i in known if i not in numbers], expression.loc
    for i, number in numbers.items() if others else ():
        function, weak, operands[i] = (scope.redefine("$weak", place) for _ in range(3))
        yield ir.Assign(ir.Global("_beside", _beside, place), function, place)
        yield ir.Assign(ir.Global("constant", _Weak(number, in_operator), place), weak, place)
        yield ir.Assign(ir.Expr.call(function, [weak, *others], (), place), operands[i], place)
    if in_operator:
        expression.lhs, expression.rhs = operands
    else:
        expression.args = operands


def _operator_of(expression: ir.Expr) -> object:
    if expression.op == "inplace_binop":
        return expression.immutable_fn
    return expression.fn if expression.op == "binop" else None


def _evaluate(node: ir.Inst, definitions: _Definitions) -> object:
    """The value of a literal, a global, a module's attribute or arithmetic on those, and else None."""
    evaluate = functools.partial(_evaluate, definitions=definitions)
    if isinstance(node, ir.Var):
        return evaluate(definitions[node.name][0]) if len(definitions[node.name]) == 1 else None
    if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
        return node.value
    if not isinstance(node, ir.Expr):
        return None
    if node.op == "getattr":
        owner = evaluate(node.value)
        return getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None
    if node.op not in ("unary", "binop"):
        return None
    values = []
    for operand in [node.value] if node.op == "unary" else [node.lhs, node.rhs]:
        values.append(evaluate(operand))
        if type(values[-1]) not in (int, float):
            return None
    try:
        return node.fn(*values)
    except ArithmeticError:
        return None
