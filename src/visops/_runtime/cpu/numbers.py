"""Conversions between element types, as IR for a scalar or a vector alike."""

import torch
from llvmlite import ir
from numba.core import types
from numba.core.datamodel import DataModelManager
from numba.extending import models, register_model

from . import target
from .primitives import Builder, Context, NumbaType, Value

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()


class Half(types.Type):
    """A 16-bit float in memory. Kernels see it as float32."""

    bitwidth = 16


@register_model(Half)
class _HalfModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, half: Half) -> None:
        super().__init__(manager, half, I16)


FLOAT16, BFLOAT16 = Half("half"), Half("bfloat")


def element_type(dtype: torch.dtype) -> NumbaType:
    """The Numba type of a tensor's elements. A boolean reads as 0 or 1."""
    special = {torch.float16: FLOAT16, torch.bfloat16: BFLOAT16, torch.bool: types.uint8}
    return special.get(dtype) or getattr(types, str(dtype).removeprefix("torch."))


def widened(element: NumbaType) -> NumbaType:
    return types.float32 if isinstance(element, Half) else element


def bit_width(element: NumbaType) -> int:
    return getattr(element, "bitwidth", 1)


def is_signed(element: NumbaType) -> bool:
    return getattr(element, "signed", False)


def _shaped(scalar: ir.Type, like: Value) -> ir.Type:
    return ir.VectorType(scalar, like.type.count) if isinstance(like.type, ir.VectorType) else scalar


def constant(of: ir.Type, number: float) -> ir.Constant:
    return ir.Constant(of, [number] * of.count if isinstance(of, ir.VectorType) else number)


def call_llvm(builder: Builder, name: str, result: ir.Type, args: list[Value], overloads: list[ir.Type]) -> Value:
    """Call ``llvm.<name>``, in its overload for these types."""

    def suffix(of: ir.Type) -> str:
        if isinstance(of, ir.VectorType):
            return f"v{of.count}{suffix(of.element)}"
        return "p0" if isinstance(of, ir.PointerType) else of.intrinsic_name

    name = ".".join(["llvm", name, *map(suffix, overloads)])
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, function_type, name), args)


def convert(context: Context, builder: Builder, value: Value, source: NumbaType, to: NumbaType) -> Value:
    """Convert as C does. A float must fit the integer type that it becomes."""
    if source == to:
        return value
    if isinstance(source, Half):
        wide = _from_bfloat16(builder, value) if source == BFLOAT16 else _from_float16(builder, value)
        return convert(context, builder, wide, types.float32, to)
    if isinstance(to, Half):
        wide = convert(context, builder, value, source, types.float32)
        return _to_bfloat16(builder, wide) if to == BFLOAT16 else _to_float16(builder, wide)
    result, signed = _shaped(context.get_value_type(to), value), is_signed(source)
    if isinstance(source, types.Float):
        if isinstance(to, types.Float):
            return (builder.fpext if to.bitwidth > source.bitwidth else builder.fptrunc)(value, result)
        return (builder.fptosi if is_signed(to) else builder.fptoui)(value, result)
    if isinstance(to, types.Float):
        return (builder.sitofp if signed else builder.uitofp)(value, result)
    if bit_width(source) > bit_width(to):
        return builder.trunc(value, result)
    return (builder.sext if signed else builder.zext)(value, result)


def _from_bfloat16(builder: Builder, value: Value) -> Value:
    bits = builder.zext(value, _shaped(I32, value))
    return builder.bitcast(builder.shl(bits, constant(bits.type, 16)), _shaped(F32, value))


def _to_bfloat16(builder: Builder, value: Value) -> Value:
    bits = builder.bitcast(value, _shaped(I32, value))
    rounded = _shift_rounding(builder, bits, 16)
    result = builder.select(builder.fcmp_unordered("uno", value, value), constant(bits.type, 0x7FC0), rounded)
    return builder.trunc(result, _shaped(I16, value))


# Without conversion instructions LLVM would call a library function that a JIT cannot find, so use the bits.


def _from_float16(builder: Builder, value: Value) -> Value:
    ints, floats = _shaped(I32, value), _shaped(F32, value)
    if target.CONVERTS_HALF:
        return builder.fpext(builder.bitcast(value, _shaped(ir.HalfType(), value)), floats)
    bits = builder.zext(value, ints)
    sign = builder.shl(builder.and_(bits, constant(ints, 0x8000)), constant(ints, 16))
    magnitude = builder.shl(builder.and_(bits, constant(ints, 0x7FFF)), constant(ints, 13))
    finite = builder.bitcast(builder.fmul(builder.bitcast(magnitude, floats), constant(floats, 2.0**112)), ints)
    special = builder.or_(magnitude, constant(ints, 0x7F800000))
    is_special = builder.icmp_unsigned(">=", magnitude, constant(ints, 0x7C00 << 13))
    return builder.bitcast(builder.or_(builder.select(is_special, special, finite), sign), floats)


def _to_float16(builder: Builder, value: Value) -> Value:
    ints = _shaped(I32, value)
    if target.CONVERTS_HALF:
        return builder.bitcast(builder.fptrunc(value, _shaped(ir.HalfType(), value)), _shaped(I16, value))
    bits = builder.bitcast(value, ints)
    magnitude = builder.and_(bits, constant(ints, 0x7FFFFFFF))
    result = _shift_rounding(builder, builder.sub(magnitude, constant(ints, 112 << 23)), 13)
    # Adding 0.5 leaves a subnormal's rounded bits at the bottom of the mantissa.
    shifted = builder.fadd(builder.bitcast(magnitude, value.type), constant(value.type, 0.5))
    subnormal = builder.sub(builder.bitcast(shifted, ints), constant(ints, 126 << 23))
    for comparison, bound, replacement in (
        ("<", 113 << 23, subnormal),
        (">=", 143 << 23, constant(ints, 0x7C00)),
        (">", 0x7F800000, constant(ints, 0x7E00)),
    ):
        result = builder.select(
            builder.icmp_unsigned(comparison, magnitude, constant(ints, bound)), replacement, result
        )
    sign = builder.and_(builder.lshr(bits, constant(ints, 16)), constant(ints, 0x8000))
    return builder.trunc(builder.or_(result, sign), _shaped(I16, value))


def _shift_rounding(builder: Builder, bits: Value, places: int) -> Value:
    """Shift right, rounding to nearest with ties to even."""
    odd = builder.and_(builder.lshr(bits, constant(bits.type, places)), constant(bits.type, 1))
    biased = builder.add(builder.add(bits, constant(bits.type, (1 << places - 1) - 1)), odd)
    return builder.lshr(biased, constant(bits.type, places))
