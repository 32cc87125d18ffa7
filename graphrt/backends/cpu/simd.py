"""Explicit vectors for kernels, on LLVM's portable vector types.

A vector has a dtype and a number of lanes that is constant at compile time. `+ - * & | ^ << >>`
and `< <= > >= ==` work lane by lane in that dtype, with no widening, and a scalar on the right is
converted to it. Positions count elements from the start of a contiguous array, unchecked.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any  # a value of `VectorType`, inside a kernel
Lowering: TypeAlias = tuple[Any, Callable[..., Any]]  # a result type, and the code that makes it

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32
CACHE_LINE = 64

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")

    @property
    def llvm(self) -> Any:
        if isinstance(self.dtype, types.Float):
            element = ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType()
        else:
            element = ir.IntType(getattr(self.dtype, "bitwidth", 1))
        return ir.VectorType(element, self.lanes)

    @property
    def suffix(self) -> str:
        """How LLVM spells the type in the name of an intrinsic."""
        return f"v{self.lanes}{self.llvm.element.intrinsic_name}"


register_model(VectorType)(lambda manager, type_: models.PrimitiveModel(manager, type_, type_.llvm))


class Emitter:
    """An LLVM builder that knows vectors."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def call(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), args
        )

    def integer(self, value: Any, type_: Any) -> Any:
        return self.context.cast(self.builder, value, type_, types.int64)

    def data(self, array: Any, type_: Any) -> Any:
        return self.context.make_array(type_)(self.context, self.builder, array).data

    def address(self, data: Any, at: Any, vector: VectorType) -> Any:
        return self.builder.bitcast(self.builder.gep(data, [at]), vector.llvm.as_pointer())

    def load(self, data: Any, at: Any, vector: VectorType) -> Any:
        return self.builder.load(self.address(data, at, vector), align=1)

    def store(self, data: Any, at: Any, vector: VectorType, value: Any) -> Any:
        return self.builder.store(value, self.address(data, at, vector), align=1)

    def shuffle(self, a: Any, b: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(lanes))(lanes))

    def interleave(self, a: Any, b: Any) -> list[Any]:
        """The two vectors that hold a0, b0, a1, b1, ..."""
        lanes = a.type.count
        order = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
        return [self.shuffle(a, b, order[:lanes]), self.shuffle(a, b, order[lanes:])]

    def spread(self, value: Any, type_: Any, vector: VectorType) -> Any:
        """`value` as a vector, if it is not one yet."""
        if isinstance(type_, VectorType):
            return value
        scalar = self.context.cast(self.builder, value, type_, vector.dtype)
        one = self.builder.insert_element(vector.llvm(ir.Undefined), scalar, _I32(0))
        return self.shuffle(one, one, [0] * vector.lanes)

    def first_lanes(self, count: Any, lanes: int) -> Any:
        """A mask of the lanes below `count`."""
        numbers = VectorType(types.int32, lanes)
        count = self.call("llvm.smin.i64", _I64, count, _I64(lanes))
        count = self.call("llvm.smax.i64", _I64, count, _I64(0))
        limit = self.spread(count, types.int64, numbers)
        return self.builder.icmp_signed("<", numbers.llvm(list(range(lanes))), limit)

    def if_whole(
        self, count: Any, vector: VectorType, whole: Callable[[], Any], part: Callable[[Any], Any]
    ) -> Any:
        """`whole()` if `count` fills a vector, and otherwise `part(mask)`: masks are slow."""
        b, outcomes = self.builder, []
        with b.if_else(b.icmp_signed(">=", count, _I64(vector.lanes)), likely=True) as (yes, no):
            with yes:
                outcomes.append((whole(), b.block))
            with no:
                outcomes.append((part(self.first_lanes(count, vector.lanes)), b.block))
        if outcomes[0][0].type == ir.VoidType():
            return None
        result = b.phi(outcomes[0][0].type)
        for outcome in outcomes:
            result.add_incoming(*outcome)
        return result

    def load_first(self, data: Any, at: Any, count: Any, vector: VectorType, rest: Any) -> Any:
        b, piece = (
            self.builder,
            VectorType(
                vector.dtype, min(vector.lanes, REGISTER_BYTES * 8 // vector.dtype.bitwidth)
            ),
        )

        def part(mask: Any) -> Any:
            pieces = []
            for start in range(0, vector.lanes, piece.lanes):
                # A register with no lanes to load still waits for its line: point it at the first.
                lanes = list(range(start, start + piece.lanes))
                is_spare = b.icmp_signed("<=", count, _I64(start))
                address = self.address(data, b.select(is_spare, at, b.add(at, _I64(start))), piece)
                some, fill = self.shuffle(mask, mask, lanes), self.shuffle(rest, rest, lanes)
                pieces.append(
                    self.call(
                        f"llvm.masked.load.{piece.suffix}.p0",
                        piece.llvm,
                        address,
                        _I32(1),
                        some,
                        fill,
                    )
                )
            while len(pieces) > 1:
                both = list(range(2 * pieces[0].type.count))
                pieces = [self.shuffle(x, y, both) for x, y in zip(pieces[::2], pieces[1::2])]
            return pieces[0]

        return self.if_whole(count, vector, lambda: self.load(data, at, vector), part)

    def store_first(self, data: Any, at: Any, count: Any, vector: VectorType, value: Any) -> None:
        name, address = f"llvm.masked.store.{vector.suffix}.p0", self.address(data, at, vector)
        self.if_whole(
            count,
            vector,
            lambda: self.store(data, at, vector, value),
            lambda mask: self.call(name, ir.VoidType(), value, address, _I32(1), mask),
        )

    def prefetch(self, data: Any, at: Any) -> None:
        address = self.builder.bitcast(self.builder.gep(data, [at]), cgutils.voidptr_t)
        self.call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    def extreme(self, which: str, vector: VectorType, a: Any, b: Any) -> Any:
        """The lane-wise "min" or "max" of integers."""
        sign = "s" if vector.dtype.signed else "u"
        return self.call(f"llvm.{sign}{which}.{vector.suffix}", a.type, a, b)


def instruction(define: Callable[..., Lowering]) -> Callable[..., Any]:
    """Make a function that kernels can call, out of one that writes LLVM.

    `define` takes the Numba types of the arguments. It returns the result's type, and a function
    that takes an `Emitter` and the arguments' LLVM values and emits the result.
    """

    def typer(_: Any, *arg_types: Any) -> Any:
        result, emit = define(*arg_types)

        def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
            value = emit(Emitter(context, builder), *cgutils.unpack_tuple(builder, args[0]))
            return context.get_dummy_value() if result == types.void else value

        return result(types.StarArgTuple.from_types(arg_types)), lower

    functools.update_wrapper(typer, define)
    del typer.__wrapped__  # type: ignore[attr-defined]  # Numba must see the signature above
    return intrinsic(prefer_literal=True)(typer)


def register_lanes(itemsize: int) -> int:
    """The lanes that fill one register, or a quarter or half of one for the narrowest dtypes."""
    return min(16, REGISTER_BYTES // itemsize)


@instruction
def lanes_of(array: Any) -> Lowering:
    """`register_lanes` for the dtype of `array`, as a constant."""
    lanes = register_lanes(array.dtype.bitwidth // 8)
    return types.literal(lanes), lambda *_: _I64(lanes)


@instruction
def per_line(array: Any) -> Lowering:
    """The elements in a cache line, as a constant, which to Numba `itemsize` is not."""
    return types.int64, lambda *_: _I64(CACHE_LINE * 8 // array.dtype.bitwidth)


@instruction
def first_aligned(array: Any) -> Lowering:
    """The position of the first element that starts a cache line."""

    def emit(e: Emitter, a: Any) -> Any:
        b = e.builder
        gap = b.and_(b.neg(b.ptrtoint(e.data(a, array), _I64)), _I64(CACHE_LINE - 1))
        return b.udiv(gap, _I64(array.dtype.bitwidth // 8))

    return types.int64, emit


@instruction
def highest(array: Any) -> Lowering:
    """The largest integer in the dtype of `array`."""
    return types.int64, lambda *_: _I64(array.dtype.maxval)


@instruction
def splat(array: Any, value: Any, lanes: Any) -> Lowering:
    """`value` in every lane, in the dtype of `array`."""
    vector = VectorType(array.dtype, lanes.literal_value)
    return vector, lambda e, _, v, __: e.spread(v, value, vector)


@instruction
def lane_numbers(array: Any, lanes: Any) -> Lowering:
    """0, 1, 2, ... in the dtype of `array`."""
    vector = VectorType(array.dtype, lanes.literal_value)
    return vector, lambda *_: vector.llvm(list(range(vector.lanes)))


@instruction
def load(array: Any, at: Any, lanes: Any) -> Lowering:
    vector = VectorType(array.dtype, lanes.literal_value)
    return vector, lambda e, a, i, _: e.load(e.data(a, array), e.integer(i, at), vector)


@instruction
def store(array: Any, at: Any, vector: Any) -> Lowering:
    return types.void, lambda e, a, i, v: e.store(e.data(a, array), e.integer(i, at), vector, v)


@instruction
def load_first(array: Any, at: Any, count: Any, rest: Any) -> Lowering:
    """Up to `count` elements, followed by the lanes of `rest`. No other memory is touched."""

    def emit(e: Emitter, a: Any, i: Any, n: Any, fill: Any) -> Any:
        return e.load_first(e.data(a, array), e.integer(i, at), e.integer(n, count), rest, fill)

    return rest, emit


@instruction
def store_first(array: Any, at: Any, count: Any, vector: Any) -> Lowering:
    """Store up to `count` lanes."""

    def emit(e: Emitter, a: Any, i: Any, n: Any, v: Any) -> None:
        e.store_first(e.data(a, array), e.integer(i, at), e.integer(n, count), vector, v)

    return types.void, emit


@instruction
def stream(array: Any, at: Any, vector: Any) -> Lowering:
    """Store to an aligned cache line without reading it first. Call `fence` when done."""

    def emit(e: Emitter, a: Any, i: Any, v: Any) -> None:
        stored = e.store(e.data(a, array), e.integer(i, at), vector, v)
        stored.align = CACHE_LINE
        stored.set_metadata("nontemporal", e.builder.module.add_metadata([_I32(1)]))

    return types.void, emit


@instruction
def fence() -> Lowering:
    """Make streamed stores visible to other threads."""
    return types.void, lambda e: e.builder.fence("seq_cst")


@instruction
def prefetch(array: Any, at: Any) -> Lowering:
    """Start fetching an element into the cache. Any position is safe."""
    return types.void, lambda e, a, i: e.prefetch(e.data(a, array), e.integer(i, at))


@instruction
def convert(vector: Any, array: Any) -> Lowering:
    """Integer lanes, extended or truncated to the dtype of `array`."""
    result = VectorType(array.dtype, vector.lanes)
    grows = result.dtype.bitwidth > vector.dtype.bitwidth
    change = ("sext" if vector.dtype.signed else "zext") if grows else "trunc"
    return result, lambda e, v, _: getattr(e.builder, change)(v, result.llvm)


@instruction
def where(mask: Any, yes: Any, no: Any) -> Lowering:
    """The lanes of `yes`, which may be a scalar, where `mask` is set, and of `no` elsewhere."""
    return no, lambda e, m, a, b: e.builder.select(m, e.spread(a, yes, no), b)


@instruction
def minimum(a: Any, b: Any) -> Lowering:
    return a, lambda e, x, y: e.extreme("min", a, x, y)


@instruction
def maximum(a: Any, b: Any) -> Lowering:
    return a, lambda e, x, y: e.extreme("max", a, x, y)


@instruction
def multiply_add(vector: Any, scalar: Any, total: Any) -> Lowering:
    """`vector * scalar + total`, rounded once where the CPU can."""

    def emit(e: Emitter, v: Any, s: Any, t: Any) -> Any:
        s = e.spread(s, scalar, vector)
        if isinstance(vector.dtype, types.Float):
            return e.call(f"llvm.fmuladd.{vector.suffix}", v.type, v, s, t)
        return e.builder.add(e.builder.mul(v, s), t)

    return vector, emit


def _across(signed: str, unsigned: str) -> Callable[..., Any]:
    def across(vector: Any) -> Lowering:
        name = f"llvm.vector.reduce.{signed if vector.dtype.signed else unsigned}.{vector.suffix}"
        return vector.dtype, lambda e, v: e.call(name, v.type.element, v)

    return instruction(across)


# Of a vector's integer lanes.
least, greatest, any_bits = _across("smin", "umin"), _across("smax", "umax"), _across("or", "or")


@instruction
def bits_of(mask: Any) -> Lowering:
    """A mask as an integer, with lane i in bit i."""
    packed = ir.IntType(mask.lanes)
    return types.int64, lambda e, m: e.builder.zext(e.builder.bitcast(m, packed), _I64)


@instruction
def lowest_bit(bits: Any) -> Lowering:
    """The position of the lowest set bit of an int64."""
    return types.int64, lambda e, b: e.builder.cttz(b, cgutils.true_bit)


@instruction
def count_bits(bits: Any) -> Lowering:
    """How many bits of an int64 are set."""
    return types.int64, lambda e, b: e.builder.ctpop(b)


@instruction
def multiply_high(a: Any, b: Any) -> Lowering:
    """The upper half of the product of two uint64 scalars."""
    wide = ir.IntType(128)

    def emit(e: Emitter, x: Any, y: Any) -> Any:
        product = e.builder.mul(e.builder.zext(x, wide), e.builder.zext(y, wide))
        return e.builder.trunc(e.builder.lshr(product, wide(64)), _I64)

    return types.uint64, emit


def _define_operator(symbol: Any, name: str) -> None:
    """Give integer vectors an operator: a method of LLVM's builder, or a comparison."""
    compares = not name[0].isalpha()

    def typer(a: Any, b: Any) -> Any:
        if not isinstance(a, VectorType):
            return None
        return VectorType(types.boolean, a.lanes) if compares else a

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        a, b = args[0], Emitter(context, builder).spread(args[1], other, vector)
        if compares:
            return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(
                name, a, b
            )
        return getattr(builder, name)(a, b)

    type_callable(symbol)(lambda _: typer)
    lower_builtin(symbol, VectorType, VectorType)(lower)
    lower_builtin(symbol, VectorType, types.Integer)(lower)


for _symbol, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
    operator.lshift: "shl",
    operator.rshift: "ashr",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
}.items():
    _define_operator(_symbol, _name)
