"""The instructions that load and store a vector, or its first lanes.

NEON and SSE have no masked access, and AVX2 none of 16-bit elements, so LLVM would test and move each lane alone. There
a whole vector takes one branch instead, and a part of one an ordinary access for each bit of its length.
"""

from collections.abc import Callable

from llvmlite import ir

from . import target
from .numbers import I32, I64, call_llvm, constant
from .primitives import Builder, Value
from .vectors import shuffle


def load_first(builder: Builder, address: Value, count: int, bits: int, limit: Value) -> Value:
    """A vector of `count` elements of so many bits, with zeros from the int64 `limit` on."""
    kind = ir.VectorType(address.type.pointee, count)
    if _takes_a_mask(count, bits):
        address = builder.bitcast(address, kind.as_pointer())
        args = [address, I32(1), _mask(builder, count, limit), constant(kind, 0)]
        return call_llvm(builder, "masked.load", kind, args, [kind, address.type])
    return _either(
        builder,
        builder.icmp_signed(">=", limit, I64(count)),
        lambda: load_all(builder, address, count),
        lambda: _load_part(builder, address, count, _not_negative(builder, limit)),
    )


def store_first(builder: Builder, address: Value, value: Value, bits: int, limit: Value) -> None:
    count = value.type.count
    takes_a_mask = _takes_a_mask(count, bits)
    if takes_a_mask and not target.MASKS_STORES_SLOWLY:
        _store_masked(builder, address, value, limit)
        return
    with builder.if_else(builder.icmp_signed(">=", limit, I64(count)), likely=True) as (whole, part):
        with whole:
            store_all(builder, address, value)
        with part:
            (_store_masked if takes_a_mask else _store_part)(builder, address, value, _not_negative(builder, limit))


def store_packed(builder: Builder, address: Value, value: Value, mask: Value) -> Value:
    """Store the chosen lanes side by side, and return their number. LLVM's own compressing store branches on each."""
    if target.REGISTER_BYTES == 64 and value.type == ir.VectorType(I32, 16):
        packed = call_llvm(builder, "x86.avx512.mask.compress", value.type, [value, value, mask], [value.type])
        store_all(builder, address, packed)
        return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(16)), I64))
    count = I64(0)
    for lane in map(I32, range(value.type.count)):
        builder.store(builder.extract_element(value, lane), builder.gep(address, [count]))
        count = builder.add(count, builder.zext(builder.extract_element(mask, lane), I64))
    return count


def _takes_a_mask(count: int, bits: int) -> bool:
    return target.REGISTER_BYTES == 64 or (target.REGISTER_BYTES == 32 and bits >= 32) or count.bit_count() != 1


def _mask(builder: Builder, count: int, limit: Value) -> Value:
    lanes = ir.Constant(ir.VectorType(I32, count), list(range(count)))
    limit = builder.select(builder.icmp_signed("<", limit, I64(count)), limit, I64(count))
    limits = builder.insert_element(lanes, builder.trunc(limit, I32), I32(0))
    return builder.icmp_signed("<", lanes, shuffle(builder, limits, limits, [0] * count))


def _not_negative(builder: Builder, limit: Value) -> Value:
    return builder.select(builder.icmp_signed("<", limit, I64(0)), I64(0), limit)


def _load_part(builder: Builder, address: Value, count: int, limit: Value) -> Value:
    """The bits of `limit` below `count` tell how many lanes there are."""
    half = count // 2
    if half == 0:
        return constant(ir.VectorType(address.type.pointee, 1), 0)
    skipped = builder.and_(limit, I64(half))
    rest = _load_part(builder, builder.gep(address, [skipped]), half, limit)
    return _either(
        builder,
        builder.icmp_signed("!=", skipped, I64(0)),
        lambda: shuffle(builder, load_all(builder, address, half), rest, range(count)),
        lambda: shuffle(builder, rest, constant(rest.type, 0), range(count)),
    )


def _store_masked(builder: Builder, address: Value, value: Value, limit: Value) -> None:
    address = builder.bitcast(address, value.type.as_pointer())
    args = [value, address, I32(1), _mask(builder, value.type.count, limit)]
    call_llvm(builder, "masked.store", ir.VoidType(), args, [value.type, address.type])


def _store_part(builder: Builder, address: Value, value: Value, limit: Value) -> None:
    while half := value.type.count // 2:
        low, high = (shuffle(builder, value, value, range(first, first + half)) for first in (0, half))
        skipped = builder.and_(limit, I64(half))
        has_low = builder.icmp_signed("!=", skipped, I64(0))
        with builder.if_then(has_low):
            store_all(builder, address, low)
        address, value = builder.gep(address, [skipped]), builder.select(has_low, high, low)


def load_all(builder: Builder, address: Value, count: int) -> Value:
    return builder.load(builder.bitcast(address, ir.VectorType(address.type.pointee, count).as_pointer()), align=1)


def store_all(builder: Builder, address: Value, value: Value) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def _either(builder: Builder, condition: Value, chosen: Callable[[], Value], other: Callable[[], Value]) -> Value:
    results = []
    with builder.if_else(condition) as branches:
        for branch, emit in zip(branches, (chosen, other), strict=True):
            with branch:
                results.append((emit(), builder.block))
    result = builder.phi(results[0][0].type)
    for value, block in results:
        result.add_incoming(value, block)
    return result
