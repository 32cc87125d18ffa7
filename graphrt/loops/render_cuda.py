"""A nest as the source of a CUDA kernel.

An item is an element of the result; or a row of it, where the row's elements share a reduction. A
team of `depth` threads, `gap` apart in their block, takes each item: its members share the terms
of each outermost reduction, and then the columns of a row. float16 is computed as float32.
"""

import math

from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.loops import ir
from graphrt.loops.ir import Expr, Index
from graphrt.loops.trace import offset_of
from graphrt.loops.writer import (
    INDEX_FORMATS,
    Scope,
    Writer,
    indented,
    is_ragged,
    reductions_in,
    runs_along,
)

_FORMATS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "equal": "{} == {}",
    "less_than": "{} < {}",
    "greater_than": "{} > {}",
    "not_equal": "{} != {}",
    "less_equal": "{} <= {}",
    "greater_equal": "{} >= {}",
    "bitwise_and": "{} & {}",
    "bitwise_or": "{} | {}",
    "bitwise_xor": "{} ^ {}",
    "bitwise_not": "~{}",
    "neg": "-{}",
    "abs": "abs({})",
    "where": "{1} if {0} else {2}",
    "real": "{}.real",
    "imag": "{}.imag",
    "complex": "complex({}, {})",
    "conj": "{}",
}
_UNCHANGED = dict.fromkeys(["floor", "ceil", "trunc"], "{}")
_WHOLE = _UNCHANGED | {"remainder": "{} % {}", "pow": "integer_pow({}, {})"}
_WHOLE |= {"floor_divide": "integer_floor_divide({}, {})"}
_FORMATS_BY_KIND = {
    "b": _UNCHANGED | {"abs": "{}", "bitwise_not": "not {}"},
    "u": _WHOLE | {"abs": "{}"},
    "i": _WHOLE,
    "f": {},
    "c": {"divide": "np.divide({}, {})", "conj": "{}.conjugate()"},
}


def outermost(variables: Index, element: Expr) -> list[Expr]:
    """The reductions that are computed once for an element or a row: not for another's terms."""
    found = reductions_in(element)
    return [x for x in found if x.variables <= set(variables)]


def shared_level(reduction: Expr) -> Expr:
    """Of a reduction over several axes, the level whose terms a team shares: one along memory."""
    level = reduction
    while (inner := level.args[3]).kind == "reduce" and inner.detail == reduction.detail:
        level = inner
    return level if lies_along_memory(level) else reduction


def lies_along_memory(reduction: Expr) -> bool:
    variable, _, _, term = reduction.args
    return any(x.kind == "load" and runs_along(x.args[0], variable) for x in term.walk())


def columns_of(variables: Index, reduction: Expr) -> Index:
    """The variables that tell apart the sums of one ragged span."""
    return tuple(variable for variable in variables if variable in reduction.args[3].variables)


class Renderer(Writer):
    """`source` defines `kernel(*buffers, out, sizes, items, depth, gap)`.

    Args:
        pieces: for each ragged reduction, the buffer that holds it for whole pieces of entries.
        flag: the buffer in which a bad index is noted.
    """

    def __init__(
        self, title: str, variables: Index, element: Expr, pieces: dict[Expr, int], flag: int
    ) -> None:
        super().__init__()
        self._variables, self._pieces, self._flag = variables, pieces, flag
        self._used: set[int] = set()
        reductions = outermost(variables, element)
        self.has_columns = bool(variables) and any(
            variables[-1] not in x.variables for x in reductions
        )
        self.rows = variables[: len(variables) - self.has_columns]
        self.shared = [x for x in reductions if x.variables <= set(self.rows)]
        self._write_loops(element)
        if flag in self._used:  # noted once at the end, as a store would hold up the loads after it
            self._scopes[0].lines.insert(0, "sound = True")
            self._emit("if not sound:", f"    x{flag}[0] = 1")
        self.buffers = sorted(self._used)
        parameters = "".join(f"x{number}, " for number in self.buffers)
        head = f"def kernel({parameters}out, sizes, items, depth, gap):"
        self.source = "\n".join([f"# {title}", head, *indented(self._scopes[0].lines)]) + "\n"

    def _write_loops(self, element: Expr) -> None:
        extents = [self._name(variable.args[0]) for variable in self.rows]
        if self.shared:
            self._emit(
                "team, own = split(cuda.threadIdx.x, gap)", "team, slot = split(team, depth)"
            )
            self._emit("own, teams = own + team * gap, BLOCK // depth")
        self._scopes.append(scope := Scope(frozenset(self.rows)))
        rest = "item"
        for number, variable in reversed(list(enumerate(self.rows))):
            scope.names[variable] = f"i{number}" if number else rest
            if number:
                self._emit(f"rest, i{number} = split({rest}, {extents[number]})")
                rest = "rest"
        stored = "np.float16({})" if element.dtype == dtypes.float16 else "{}"
        if not self.shared:
            self._write_unrolled(element, stored)
            return
        if self.has_columns:
            column = self._variables[-1]
            width = self._name(column.args[0])
            self._scopes.append(Scope(frozenset([column]), names={column: "j"}))
            self._emit(f"out[item * {width} + j] = {stored.format(self._name(element))}")
            self._close(f"for j in range(slot, {width} if base + own < items else 0, depth):")
        else:
            result = stored.format(self._name(element))
            self._emit("if slot == 0 and base + own < items:", f"    out[item] = {result}")
        # A spare team repeats the last item, as all threads must reach each barrier.
        self._emit("base += cuda.gridDim.x * teams")
        self._scopes[0].lines.append("base = cuda.blockIdx.x * teams")
        self._close("while base < items:", "item = min(base + own, items - 1)")

    def _write_unrolled(self, element: Expr, stored: str) -> None:
        """A thread stores its items only after computing them all, so that their loads overlap."""
        assert element.dtype is not None
        self._emit(f"results[step] = {self._name(element)}")
        body = ["item = min(base + step * BLOCK, items - 1)", *self._scopes.pop().lines]
        store = f"out[base + step * BLOCK] = {stored.format('results[step]')}"
        self._emit(
            f"results = cuda.local.array(UNROLL, {_constructor(element.dtype)})",
            "base = cuda.blockIdx.x * (BLOCK * UNROLL) + cuda.threadIdx.x",
            "while base < items:",
            *indented(["for step in range(UNROLL):", *indented(body)]),
            "    for step in range(UNROLL):",
            "        if base + step * BLOCK < items:",
            f"            {store}",
            "    base += cuda.gridDim.x * (BLOCK * UNROLL)",
        )

    def _buffer(self, number: int) -> str:
        self._used.add(number)
        return f"x{number}"

    def _write(self, x: Expr) -> str:
        if x.kind == "size":
            return f"sizes[{x.detail}]"
        operands = [self._name(arg) for arg in x.args]
        name = f"{'k' if x.dtype is None else 'v'}{next(self._numbers)}"
        if x.kind == "position":
            self._emit(f"{name} = np.int64({operands[0]})")
            if x.detail:
                self._emit(f"{name} += {operands[1]} if {name} < 0 else 0")
                self._emit(f"inside = np.uint64({name}) < np.uint64({operands[1]})")
                self._emit(f"sound, {name} = sound & inside, {name} if inside else 0")
                self._buffer(self._flag)
        elif x.dtype is None:
            self._emit(f"{name} = {INDEX_FORMATS[x.kind].format(*operands)}")
        else:
            text = f"{self._buffer(x.detail)}[{{}}]" if x.kind == "load" else _format(x)
            self._emit(f"{name} = {_typed(x.dtype, text.format(*operands))}")
        return name

    def _write_reduction(self, x: Expr) -> str:
        assert x.dtype is not None
        number, is_shared = next(self._numbers), x in self.shared
        total = f"total{number}"
        self._emit(f"{total} = {_typed(x.dtype, self._name(ir.identity(x.detail, x.dtype)))}")
        self._write_level(x, total, shared_level(x) if is_shared else None)
        if is_shared:
            room = f"room{number} = cuda.shared.array(BLOCK, {_constructor(x.dtype)})"
            self._scopes[0].lines.insert(0, room)
            self._emit(f"{total} = team_total({x.detail}, {total}, room{number}, slot, depth, gap)")
        return total

    def _write_level(self, x: Expr, total: str, shared: Expr | None) -> None:
        """Add the terms of `x` to `total`: at the level `shared`, only those of this thread."""
        variable, start, stop, term = x.args
        assert x.dtype is not None
        first, last, j = self._name(start), self._name(stop), f"j{next(self._numbers)}"
        slot, depth = ("slot", "depth") if x is shared else ("0", "1")
        skip = []
        if is_ragged(x):
            others = columns_of(self._variables, x)
            extents = [other.args[0] for other in others]
            width = self._name(math.prod(extents, start=ir.literal(1)))
            place = f"{self._name(variable.args[0])} // PIECE, {width}, "
            place += self._name(offset_of(others, extents))
            ahead = f"{total}, {self._buffer(self._pieces[x])}, {j}_low, {j}_high, {place}"
            self._emit(
                f"{j}_low, {j}_high = whole_pieces({first}, {last})",
                f"{total} = {_typed(x.dtype, f'add_pieces({x.detail}, {ahead}, {slot}, {depth})')}",
                f"{j}_done = ({j}_high - {j}_low) * PIECE",
            )
            last, skip = f"{last} - {j}_done", [f"{j} += {j}_done if {j} >= {j}_low * PIECE else 0"]
        self._scopes.append(Scope(frozenset([variable]), names={variable: j}))
        if shared in (None, x):
            self._emit(f"{total} = {_typed(x.dtype, f'{x.detail}({self._name(term)}, {total})')}")
        else:
            self._write_level(term, total, shared)
        self._close(f"for {j} in range({first} + {slot}, {last}, {depth}):", *skip)


def _constructor(dtype: DType) -> str:
    return "np.bool_" if dtype.kind == "b" else f"np.{dtypes.accumulator(dtype)}"


def _typed(dtype: DType, text: str) -> str:
    """Numba would widen integers to 64 bits."""
    return f"{_constructor(dtype)}({text})"


def _format(x: Expr) -> str:
    source = x.args[-1].dtype
    assert x.dtype is not None
    if x.kind == "cast":
        return _cast_format(dtypes.int64 if source is None else source, x.dtype)
    assert source is not None
    if known := _FORMATS_BY_KIND[source.kind].get(x.kind, _FORMATS.get(x.kind)):
        return known
    name = f"complex_{x.kind}" if source.kind == "c" else x.kind
    name = f"round_{dtypes.accumulator(source)}" if name == "round" else name
    return f"{name}({', '.join(['{}'] * len(x.args))})"


def _cast_format(source: DType, target: DType) -> str:
    if target.kind == "b":
        return "{} != 0"
    value = "{}.real" if source.kind == "c" and target.kind != "c" else "{}"
    if source.kind in "fc" and target.kind in "iu":
        return f"to_integer({value}, {2.0 ** (63 if target.itemsize == 8 else 31)})"
    return f"np.float16({value})" if target == dtypes.float16 else value
