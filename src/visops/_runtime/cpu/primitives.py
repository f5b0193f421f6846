"""How to write a primitive: a function that kernels can call and that is written in LLVM IR.

A primitive has a declaration, which its callers read, and a rule. The rule runs while a kernel compiles. It takes the
arguments' Numba types, and returns the result's type with a function that emits the instructions.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from llvmlite import ir
from numba.core import types
from numba.core.cpu import CPUContext
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing import templates

Builder: TypeAlias = ir.IRBuilder
Context: TypeAlias = CPUContext
Value: TypeAlias = ir.Value
NumbaType: TypeAlias = types.Type
Function = TypeVar("Function", bound=Callable[..., object])
_Owner = TypeVar("_Owner", bound=NumbaType)


class KernelError(TypeError):
    """A kernel does something that the language refuses."""


class Emitted(NamedTuple):
    """What a rule makes of its argument types: the result's type, and ``emit(context, builder, *values)``."""

    result: NumbaType
    emit: Callable[..., Value | None]


Rule: TypeAlias = Callable[..., Emitted]


def compile_time(typ: NumbaType) -> Emitted:
    """A value that is all in its type."""
    return Emitted(typ, lambda context, builder, *values: context.get_dummy_value())


def primitive(rule: Rule) -> Callable[[Function], Function]:
    """Give a declaration its rule. Arguments that are not of the classes in the rule's annotations are refused."""

    def declare(declaration: Function) -> Function:
        @functools.cache
        def checked(*args: NumbaType) -> Emitted:
            try:
                _check_arguments(rule, args)
                return rule(*args)
            except KernelError as error:
                raise KernelError(f"{declaration.__name__}({', '.join(map(str, args))}): {error}") from None

        define(declaration, checked)
        return declaration

    return declare


def _check_arguments(rule: Rule, args: Sequence[NumbaType]) -> None:
    signature = inspect.signature(rule)
    try:
        bound = signature.bind(*args)
    except TypeError as error:
        raise KernelError(error) from None
    for name, given in bound.arguments.items():
        for arg in given if isinstance(given, tuple) else [given]:
            if not isinstance(arg, signature.parameters[name].annotation):
                raise KernelError(f"`{name}` cannot be {arg}")


def define(function: Callable[..., object], rule: Rule, *patterns: Sequence[type]) -> None:
    """Give `function` a meaning in kernels, for arguments of the classes in any one pattern, or else for all."""

    def generic(self: object, args: Sequence[NumbaType], keywords: dict[str, NumbaType]) -> templates.Signature | None:
        args = [types.unliteral(arg) for arg in args]
        if patterns and not any(len(p) == len(args) and all(map(isinstance, args, p)) for p in patterns):
            return None
        if keywords:
            raise KernelError(f"{function.__name__} takes its arguments by position, got {', '.join(keywords)}=")
        return templates.signature(rule(*args).result, *args)

    def lower(context: Context, builder: Builder, signature: templates.Signature, values: Sequence[Value]) -> Value:
        value = rule(*signature.args).emit(context, builder, *values)
        return context.get_dummy_value() if value is None else value

    template = type(function.__name__, (templates.AbstractTemplate,), {"key": function, "generic": generic})
    templates.infer_global(function, types.Function(template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def define_attributes(owner: type[_Owner], rule: Callable[[_Owner], dict[str, Emitted]]) -> None:
    """Give a class of types the attributes that ``rule(type)`` lists."""

    def resolve(self: object, typ: _Owner, name: str) -> NumbaType | None:
        emitted = rule(typ).get(name)
        return emitted.result if emitted else None

    members = {"key": owner, "generic_resolve": resolve}
    templates.infer_getattr(type(owner.__name__, (templates.AttributeTemplate,), members))
    lower_getattr_generic(owner)(
        lambda context, builder, typ, value, name: rule(typ)[name].emit(context, builder, value)
    )
