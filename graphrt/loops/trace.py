"""Running the bodies of a group of ops on symbolic indices, to get one expression for its result.

A load from a value that the group computes calls that value's own body: that is all of fusion.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from graphrt.core.dtypes import DType
from graphrt.core.graph import Call, Value
from graphrt.core.types import TensorType
from graphrt.loops import ir
from graphrt.loops.ir import Expr, Index


@dataclass
class Nest:
    """A result as loops around an expression. The renderer adds nothing that depends on an op."""

    title: str
    variables: Index  # for the axes of the result, in row-major order, but those known to be 1
    element: Expr
    # A buffer is an input, or a dtype's 0-d constants side by side. A size is an axis of a value;
    # with no axis, its number of elements; and with no value, the parts of a shared span, or (with
    # the axis 0) the length of each.
    buffers: list[Value | DType]
    sizes: list[tuple[Value | None, int | None]]
    scalars: dict[DType, list[Value]]
    # A costly value of the result's shape and dtype, as a reduction along the last axis computes it
    # and as the result does. A renderer may keep it in the result meanwhile.
    repeated: tuple[Expr, Expr] | None = None
    is_shared: bool = False  # the first variable runs over the parts of a shared span

    def sizes_for(
        self, types: Mapping[Value, TensorType], parts: int, length: int
    ) -> tuple[int, ...]:
        def size(value: Value | None, axis: int | None) -> int:
            if value is None:
                return parts if axis is None else length
            return math.prod(types[value].sizes) if axis is None else types[value].sizes[axis]

        return tuple(size(*each) for each in self.sizes)


def trace(calls: Sequence[Call], scalars: Sequence[Value]) -> Nest:
    """The nest for the output of the last call. `scalars` are the 0-d constants that they read."""
    root, tracer = calls[-1].outputs[0], _Tracer(calls, scalars)
    whole = tuple(
        ir.ZERO if size == 1 else ir.variable(tracer.size(root, axis))
        for axis, size in enumerate(root.shape)
    )
    element, index = tracer.element(root, whole), tuple(at for at in whole if at is not ir.ZERO)
    flat = None if tracer.part else _flattened(element, index, ir.variable(tracer.size(root, None)))
    if flat:
        index, element = flat
    index = (tracer.part, *index) if tracer.part else index
    title = " ".join(call.op.name for call in calls)
    tables = list(tracer.buffers), list(tracer.sizes), tracer.scalars
    repeated = None if flat or tracer.part or whole[-1:] != index[-1:] else tracer.repeated(whole)
    return Nest(title, index, element, *tables, repeated=repeated, is_shared=bool(tracer.part))


def offset_of(index: Index, extents: Sequence[Expr]) -> Expr:
    offset = ir.ZERO
    for at, extent in zip(index, extents):
        # Taking the extent from a variable makes the offsets of equal shapes one expression.
        offset = offset * (at.args[0] if at.kind == "variable" else extent) + at
    return offset


def _flattened(element: Expr, index: Index, flat: Expr) -> tuple[Index, Expr] | None:
    """One loop in place of several, if every load follows the result's own order."""
    replaced = {offset_of(index, [at.args[0] for at in index]): flat} if index else {}

    def rewrite(x: Expr) -> Expr:
        if x not in replaced:
            is_plain = x.kind not in ("variable", "reduce") and x.variables
            replaced[x] = (
                ir.node(x.kind, x.dtype, tuple(map(rewrite, x.args)), x.detail) if is_plain else x
            )
        return replaced[x]

    result = rewrite(element)
    return ((flat,), result) if len(index) != 1 and result.variables <= {flat} else None


class _Tracer:
    def __init__(self, calls: Sequence[Call], scalars: Sequence[Value]) -> None:
        self.calls = {call.outputs[0]: call for call in calls}
        self.root = calls[-1]
        self.buffers: dict[Value | DType, int] = {}
        self.sizes: dict[tuple[Value | None, int | None], int] = {}
        self.scalars: dict[DType, list[Value]] = {}
        self.part: Expr | None = None
        self._elements: dict[tuple[Value, Index], Expr] = {}
        for value in scalars:
            self.scalars.setdefault(value.dtype, []).append(value)

    def size(self, value: Value | None, axis: int | None) -> Expr:
        return ir.node("size", None, (), self.sizes.setdefault((value, axis), len(self.sizes)))

    def element(self, value: Value, index: Index) -> Expr:
        if (value, index) not in self._elements:
            self._elements[value, index] = self._compute(value, index)
        return self._elements[value, index]

    def repeated(self, index: Index) -> tuple[Expr, Expr] | None:
        root = self.root.outputs[0]
        for (value, at), x in self._elements.items():
            again = self._elements.get((value, index))
            is_alike = at[:-1] == index[:-1] and at[-1:] != index[-1:] and value.dtype == root.dtype
            if again and is_alike and x.kind in ir.COSTLY and at[-1].kind == "variable":
                return x, again
        return None

    def _compute(self, value: Value, index: Index) -> Expr:
        if call := self.calls.get(value):
            assert call.op.form
            out = _Element(self, call, value.dtype, index)
            operands = [_Operand(self, x, x.dtype, x.ndim) for x in call.inputs]
            return call.op.form.body(out, *operands, *call.attrs)
        buffer: Value | DType = value
        axes = [i for i, size in enumerate(value.shape) if size != 1 or index[i] is not ir.ZERO]
        offset = offset_of(tuple(index[i] for i in axes), [self.size(value, i) for i in axes])
        if value in self.scalars.get(value.dtype, ()):
            buffer, offset = value.dtype, ir.literal(self.scalars[value.dtype].index(value))
        number = self.buffers.setdefault(buffer, len(self.buffers))
        return ir.node("load", value.dtype, (offset,), number)


@dataclass
class _Operand:
    tracer: _Tracer
    value: Value
    dtype: DType
    ndim: int

    def __getitem__(self, index: Index) -> Expr:
        return self.tracer.element(self.value, index)

    def broadcast(self, index: Index) -> Expr:
        paired = zip(index[len(index) - self.ndim :], self.value.shape)
        return self[tuple(ir.ZERO if size == 1 else at for at, size in paired)]

    def size(self, axis: int) -> Expr:
        return self.tracer.size(self.value, axis)


@dataclass
class _Element:
    tracer: _Tracer = field(repr=False)
    call: Call
    dtype: DType
    index: Index

    def share(self, extent: Expr) -> tuple[Expr, Expr]:
        tracer = self.tracer
        if self.call is not tracer.root:
            return ir.ZERO, extent
        tracer.part, length = ir.variable(tracer.size(None, None)), tracer.size(None, 0)
        return tracer.part * length, ir.call("minimum", tracer.part * length + length, extent)
