"""`Lanes`: a vector under construction, on which Python's operators write LLVM."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types

from graphrt.backends.cpu.simd import Emitter, VectorType


def _arithmetic(floats: str, integers: str, bools: str = "") -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        name = floats if self.is_float else bools if bools and self.is_bool else integers
        return self.like(getattr(self.e.builder, name)(self.value, self.lift(other).value))

    return method


def _comparison(symbol: str) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        b = self.e.builder
        compare = b.icmp_signed if self.is_signed else b.icmp_unsigned
        if self.is_float:
            compare = b.fcmp_unordered if symbol == "!=" else b.fcmp_ordered
        return self.like(compare(symbol, self.value, self.lift(other).value), types.boolean)

    return method


@dataclass(eq=False)
class Lanes:
    """Arithmetic stays in the dtype, as in NumPy, and a Python number takes the vector's dtype."""

    e: Emitter
    type: VectorType
    value: Any

    @property
    def is_float(self) -> bool:
        return isinstance(self.type.dtype, types.Float)

    @property
    def is_bool(self) -> bool:
        return self.type.dtype == types.boolean

    @property
    def is_signed(self) -> bool:
        return getattr(self.type.dtype, "signed", False)

    @property
    def width(self) -> int:
        return getattr(self.type.dtype, "bitwidth", 1)

    def like(self, value: Any, dtype: Any = None) -> Lanes:
        return Lanes(self.e, VectorType(dtype or self.type.dtype, self.type.lanes), value)

    def lift(self, x: Lanes | float) -> Lanes:
        return x if isinstance(x, Lanes) else self.like(self.type.llvm([x] * self.type.lanes))

    def intrinsic(self, name: str, *others: Lanes | float) -> Lanes:
        args = self.value, *(self.lift(x).value for x in others)
        return self.like(self.e.call(f"llvm.{name}.{self.type.suffix}", self.value.type, *args))

    def choose(self, yes: Lanes | float, no: Lanes) -> Lanes:
        """`yes` where these bool lanes are set, and `no` elsewhere."""
        return no.like(self.e.builder.select(self.value, no.lift(yes).value, no.value))

    def reinterpreted(self) -> Lanes:
        """The bits of floats as integers, and the other way round."""
        dtype = getattr(types, f"{'int' if self.is_float else 'float'}{self.width}")
        return self.like(
            self.e.builder.bitcast(self.value, VectorType(dtype, self.type.lanes).llvm), dtype
        )

    def to(self, dtype: Any) -> Lanes:
        """A cast that is not from floats to integers."""
        if dtype == types.boolean:
            return self.differs(0)
        result = self.like(None, dtype)
        if self.is_float:
            change = "fpext" if result.width > self.width else "fptrunc"
        elif result.is_float:
            change = "sitofp" if self.is_signed else "uitofp"
        else:
            change = "trunc" if result.width < self.width else "sext" if self.is_signed else "zext"
        result.value = getattr(self.e.builder, change)(self.value, result.type.llvm)
        return result

    def __neg__(self) -> Lanes:
        return self.like(self.e.builder.fneg(self.value)) if self.is_float else self.lift(0) - self

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __abs__(self) -> Lanes:
        if self.is_float:
            return self.intrinsic("fabs")
        return (self < 0).choose(-self, self) if self.is_signed else self

    def halves(self) -> tuple[Lanes, Lanes]:
        half = VectorType(self.type.dtype, self.type.lanes // 2)
        low, high = (
            self.e.shuffle(self.value, self.value, list(range(start, start + half.lanes)))
            for start in (0, half.lanes)
        )
        return Lanes(self.e, half, low), Lanes(self.e, half, high)

    def first(self) -> Any:
        return self.e.builder.extract_element(self.value, ir.IntType(32)(0))

    __add__ = _arithmetic("fadd", "add", "or_")
    __sub__ = _arithmetic("fsub", "sub")
    __mul__ = _arithmetic("fmul", "mul")
    __truediv__ = _arithmetic("fdiv", "")
    __and__, __or__, __xor__ = (
        _arithmetic("", "and_"),
        _arithmetic("", "or_"),
        _arithmetic("", "xor"),
    )
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")
