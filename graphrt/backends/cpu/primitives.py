"""The instructions that generated loops are written in.

Arithmetic takes scalars and vectors alike, and gives a vector if any operand is one. `count` is how
many elements are left: lanes past it are neither read, written nor checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from graphrt.backends.cpu import simd, transcendental
from graphrt.backends.cpu.lanes import Lanes
from graphrt.backends.cpu.simd import Emitter, Lowering, VectorType

INSTRUCTIONS: dict[str, Any] = {}
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _instruction(define: Callable[..., Lowering]) -> None:
    INSTRUCTIONS[define.__name__] = simd.instruction(define)


def _element(type_: Any) -> Any:
    return type_.dtype if isinstance(type_, VectorType) else types.unliteral(type_)


def _as_lanes(e: Emitter, value: Any, type_: Any, lanes: int) -> Lanes:
    vector = VectorType(_element(type_), lanes)
    return Lanes(e, vector, e.spread(value, types.unliteral(type_), vector))


def _arithmetic(name: str, compute: Callable[..., Lanes], dtype: Any = None) -> None:
    """Define an instruction whose result has `dtype`, or else that of its last operand."""

    def define(*operands: Any) -> Lowering:
        lanes = max(getattr(type_, "lanes", 0) for type_ in operands)
        element = dtype or _element(operands[-1])

        def emit(e: Emitter, *values: Any) -> Any:
            result = compute(*(_as_lanes(e, *pair, lanes or 1) for pair in zip(values, operands)))
            return result.value if lanes else result.first()

        return VectorType(element, lanes) if lanes else element, emit

    define.__name__ = name
    _instruction(define)


def _rounding(name: str) -> Callable[[Lanes], Lanes]:
    return lambda x: x.intrinsic(name) if x.is_float else x


def _across(name: str, combine: Callable[[Lanes, Lanes], Lanes]) -> None:
    def define(vector: Any) -> Lowering:
        def emit(e: Emitter, value: Any) -> Any:
            rest = Lanes(e, vector, value)
            while rest.type.lanes > 1:
                rest = combine(*rest.halves())
            return rest.first()

        return vector.dtype, emit

    define.__name__ = f"across_{name}"
    _instruction(define)


_COMBINERS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "maximum": lambda a, b: a.differs(a).choose(a, (a > b).choose(a, b)),
    "minimum": lambda a, b: a.differs(a).choose(a, (a < b).choose(a, b)),
}
_OTHERS: dict[str, Callable[..., Lanes]] = {
    "subtract": operator.sub,
    "divide": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_right_shift": operator.rshift,  # by less than the width
    "bitwise_not": operator.invert,
    "where": Lanes.choose,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "round": _rounding("rint"),
    **{
        name: getattr(transcendental, name)
        for name in ("exp", "log", "log1p", "tanh", "sigmoid", "erf")
    },
}
_COMPARISONS: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    "equal": Lanes.equals,
    "not_equal": Lanes.differs,
    "less_than": operator.lt,
    "less_equal": operator.le,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
}
for _name, _compute in (_COMBINERS | _OTHERS).items():
    _arithmetic(_name, _compute)
for _name, _compute in _COMPARISONS.items():
    _arithmetic(_name, _compute, types.boolean)
for _name, _compute in _COMBINERS.items():
    _across(_name, _compute)
for _name in "bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64":
    _dtype = types.boolean if _name == "bool" else getattr(types, _name)
    _arithmetic(f"to_{_name}", operator.methodcaller("to", _dtype), _dtype)


def _from_start(index: Lanes, extent: Lanes) -> Lanes:
    index = index.to(types.int64)
    return index + (extent & index >> 63)


_arithmetic("from_start", _from_start, types.int64)
_arithmetic("as_index", lambda index, _: index.to(types.int64), types.int64)


@_instruction
def outside(index: Any, extent: Any, count: Any) -> Lowering:
    lanes = getattr(index, "lanes", 1)

    def emit(e: Emitter, at: Any, size: Any, n: Any) -> Any:
        at, size = _as_lanes(e, at, index, lanes).value, _as_lanes(e, size, extent, lanes).value
        bad = e.builder.and_(e.builder.icmp_unsigned(">=", at, size), e.first_lanes(n, lanes))
        return e.builder.icmp_unsigned(
            "!=", e.builder.bitcast(bad, ir.IntType(lanes)), ir.IntType(lanes)(0)
        )

    return types.boolean, emit


@_instruction
def splat(x: Any, lanes: Any) -> Lowering:
    vector = VectorType(_element(x), lanes.literal_value)
    return vector, lambda e, value, _: _as_lanes(e, value, x, vector.lanes).value


@_instruction
def lanes_from(start: Any, lanes: Any) -> Lowering:
    vector = VectorType(types.int64, lanes.literal_value)
    steps = vector.llvm(list(range(vector.lanes)))
    return vector, lambda e, at, _: e.builder.add(e.spread(at, types.int64, vector), steps)


@_instruction
def first_or(x: Any, count: Any, other: Any, lanes: Any) -> Lowering:
    """The first `count` lanes of `x`, and then `other`."""
    vector = VectorType(_element(x), lanes.literal_value)

    def emit(e: Emitter, value: Any, n: Any, rest: Any, _: Any) -> Any:
        value, rest = (
            _as_lanes(e, *pair, vector.lanes).value for pair in [(value, x), (rest, other)]
        )
        return e.if_whole(
            n, vector, lambda: value, lambda mask: e.builder.select(mask, value, rest)
        )

    return vector, emit


def _stored(array: Any, lanes: int) -> VectorType:
    """How lanes of an array lie in memory, where a bool is a byte."""
    return VectorType(types.uint8 if array.dtype == types.boolean else array.dtype, lanes)


def _loaded(e: Emitter, array: Any, value: Any) -> Lanes:
    found = Lanes(e, _stored(array, value.type.count), value)
    return found.differs(0) if array.dtype == types.boolean else found


@_instruction
def read_one(array: Any, at: Any) -> Lowering:
    stored = _stored(array, 1)
    return array.dtype, lambda e, a, i: _loaded(
        e, array, e.load(e.data(a, array), i, stored)
    ).first()


@_instruction
def read(array: Any, at: Any, count: Any, lanes: Any) -> Lowering:
    stored = _stored(array, lanes.literal_value)

    def emit(e: Emitter, a: Any, i: Any, n: Any, _: Any) -> Any:
        # Spare lanes hold 1, on which no arithmetic is slow.
        value = e.load_first(e.data(a, array), i, n, stored, stored.llvm([1] * stored.lanes))
        return _loaded(e, array, value).value

    return VectorType(array.dtype, stored.lanes), emit


@_instruction
def read_each(array: Any, offsets: Any, count: Any) -> Lowering:
    """An element at the offset in each lane."""
    stored = _stored(array, offsets.lanes)

    def emit(e: Emitter, a: Any, at: Any, n: Any) -> Any:
        data, value = e.data(a, array), stored.llvm(ir.Undefined)
        first = e.shuffle(at, at, [0] * stored.lanes)  # which spare lanes read again
        at = e.if_whole(n, offsets, lambda: at, lambda mask: e.builder.select(mask, at, first))
        for lane in map(_I32, range(stored.lanes)):  # gather instructions are no faster
            element = e.builder.load(e.builder.gep(data, [e.builder.extract_element(at, lane)]))
            value = e.builder.insert_element(value, element, lane)
        return _loaded(e, array, value).value

    return VectorType(array.dtype, stored.lanes), emit


@_instruction
def write(array: Any, at: Any, count: Any, x: Any, lanes: Any) -> Lowering:
    stored = _stored(array, lanes.literal_value)

    def emit(e: Emitter, a: Any, i: Any, n: Any, value: Any, _: Any) -> None:
        value = _as_lanes(e, value, x, stored.lanes)
        value = value.to(stored.dtype) if value.is_bool else value
        e.store_first(e.data(a, array), i, n, stored, value.value)

    return types.void, emit


@_instruction
def peek(array: Any, at: Any) -> Lowering:
    """An integer from an array that is not empty, or its last if `at` is past the end."""

    def emit(e: Emitter, a: Any, i: Any) -> Any:
        parts = e.context.make_array(array)(e.context, e.builder, a)
        i = e.call("llvm.umin.i64", _I64, i, e.builder.sub(parts.nitems, _I64(1)))
        return e.integer(e.builder.load(e.builder.gep(parts.data, [i])), array.dtype)

    return types.int64, emit


@_instruction
def prefetch(array: Any, at: Any, count: Any, lanes: Any) -> Lowering:
    """Start fetching what `read` would read. Any position is safe."""
    most = lanes.literal_value
    step = simd.CACHE_LINE * 8 // _stored(array, 1).dtype.bitwidth

    def emit(e: Emitter, a: Any, i: Any, n: Any, _: Any) -> None:
        last = e.builder.sub(n, _I64(1))
        for lane in sorted({*range(0, most, step), most - 1}):
            e.prefetch(
                e.data(a, array), e.builder.add(i, e.call("llvm.smin.i64", _I64, last, _I64(lane)))
            )

    return types.void, emit
