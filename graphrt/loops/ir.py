"""Expressions for one element of a result, the same for every device.

An expression is a number of some dtype, or an index (with no dtype). Equal expressions are one
object, and each knows the loop variables that it depends on, which is all that a renderer needs to
share work and to hoist it out of loops.

| kind       | args                        | detail                                        |
|------------|-----------------------------|-----------------------------------------------|
| "literal"  |                             | its `repr`                                    |
| "size"     |                             | a position among the kernel's sizes           |
| "variable" | its extent                  | a token of its own                            |
| "load"     | a flat offset               | a position among the kernel's buffers         |
| "position" | a number, an extent         | True if it counts from the end and is checked |
| "reduce"   | variable, start, stop, term | the combiner                                  |
| any other  | the operands of a primitive |                                               |
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from graphrt.core import dtypes
from graphrt.core.dtypes import DType

# What fuses. On the CPU, ops on other dtypes keep their own kernels.
DTYPES = (dtypes.bool_, *dtypes.INTEGERS, dtypes.float32, dtypes.float64)
COSTLY = ("exp", "log", "log1p", "tanh", "sigmoid", "erf")
COMPARISONS = ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")


def _operator(primitive: str, *, reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    return lambda a, b: call(primitive, b, a) if reflected else call(primitive, a, b)


@dataclass(eq=False, repr=False)
class Expr:
    kind: str
    dtype: DType | None
    args: tuple[Expr, ...]
    detail: Any
    variables: frozenset[Expr]

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __gt__ = _operator("less_than"), _operator("greater_than")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")

    def walk(self) -> Iterator[Expr]:
        """This expression and all within it, once each."""
        seen, pending = {self}, [self]
        while pending:
            yield (found := pending.pop())
            pending += [arg for arg in dict.fromkeys(found.args) if arg not in seen]
            seen.update(found.args)


Index: TypeAlias = tuple[Expr, ...]


class Operand(Protocol):
    """An input of an op, as its body sees it."""

    dtype: DType
    ndim: int

    def __getitem__(self, index: Index) -> Expr:
        """An element. A loop variable that is passed on unchanged must have this axis's extent."""

    def broadcast(self, index: Index) -> Expr:
        """The element that NumPy's rule pairs with an index of the output."""

    def size(self, axis: int) -> Expr: ...


class Element(Protocol):
    """The output element that a body is asked for."""

    dtype: DType
    index: Index

    def share(self, extent: Expr) -> tuple[Expr, Expr]:
        """The span of a reduction's first axis to cover; the rest is done apart and combined."""


_interned: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()


def node(kind: str, dtype: DType | None, args: Index = (), detail: Hashable = None) -> Expr:
    key = kind, str(dtype), args, detail
    if (found := _interned.get(key)) is None:
        variables = frozenset().union(*(arg.variables for arg in args))
        found = _interned[key] = Expr(kind, dtype, args, detail, variables)
        if kind == "variable":
            found.variables = frozenset([found])
        elif kind == "reduce":
            found.variables -= {args[0]}
    return found


def literal(value: float, dtype: DType | None = None) -> Expr:
    return node("literal", dtype, (), repr(value if dtype is None else dtype.type(value).item()))


ZERO = literal(0)


def variable(extent: Expr) -> Expr:
    return node("variable", None, (extent,), object())


def call(primitive: str, *operands: Expr | float) -> Expr:
    """A primitive of operands of one dtype, which Python numbers among them take."""
    dtype = next(x.dtype for x in operands if isinstance(x, Expr))
    args = tuple(x if isinstance(x, Expr) else literal(x, dtype) for x in operands)
    if dtype is None and ZERO in args and primitive in ("add", "multiply"):
        return ZERO if primitive == "multiply" else args[args[0] is ZERO]
    if dtype is not None and dtype.kind == "c" and primitive in ("abs", "real", "imag"):
        dtype = np.finfo(dtype).dtype
    return node(primitive, dtypes.bool_ if primitive in COMPARISONS else dtype, args)


def cast(x: Expr, dtype: DType) -> Expr:
    """A number or an index in `dtype`. The CPU's loops cannot turn floats into integers."""
    return x if x.dtype is not None and x.dtype == dtype else node("cast", dtype, (x,))


def where(condition: Expr, yes: Expr, no: Expr | float) -> Expr:
    no = no if isinstance(no, Expr) else literal(no, yes.dtype)
    return node("where", yes.dtype, (condition, yes, no))


def position(number: Expr, extent: Expr, *, trusted: bool = False) -> Expr:
    """An integer as an index. Unless `trusted`, a negative one counts from the end, and one out of
    range makes the kernel fail."""
    return node("position", None, (number, extent), not trusted)


def reduce(
    combiner: str, extent: Expr, term: Callable[[Expr], Expr], span: tuple[Expr, Expr] | None = None
) -> Expr:
    """`term(j)` combined in any order, for each j in `span`: by default, for all below `extent`."""
    j = variable(extent)
    body = term(j)
    return node("reduce", body.dtype, (j, *(span or (ZERO, extent)), body), combiner)


def identity(combiner: str, dtype: DType) -> Expr:
    """What a reduction of nothing gives."""
    if combiner in ("add", "multiply"):
        return literal(combiner == "multiply", dtype)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return literal(low if combiner == "maximum" else high, dtype)
    low_high = (-math.inf, math.inf) if dtype.kind == "f" else (False, True)
    return literal(low_high[combiner == "minimum"], dtype)
