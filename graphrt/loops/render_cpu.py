"""A nest as the source of a Numba kernel.

Each expression is written in the innermost loop that it depends on. One loop in each nest of them
runs a vector at a time: the result's last axis, or a reduction that lies along memory.
"""

from __future__ import annotations

from graphrt.core.graph import Value
from graphrt.loops import ir
from graphrt.loops.ir import Expr
from graphrt.loops.trace import Nest
from graphrt.loops.writer import (
    INDEX_FORMATS,
    Scope,
    Writer,
    indented,
    indirections,
    is_ragged,
    reductions_in,
    runs_along,
)

STEPS_AHEAD = 56  # how far prefetching runs ahead of each level of indirection
ELEMENTS_AHEAD = 1024  # and ahead of a reduction along a row, so that the next row is on its way


class Renderer(Writer):
    """`source` defines `kernel(*inputs, *scalars, sizes, out, left, right, start, stop)`.

    It fills columns `left` to `right` of rows `start` to `stop`, and returns False on a bad index.
    """

    def __init__(self, nest: Nest, inputs: tuple[Value, ...]) -> None:
        super().__init__()
        variables, reductions = nest.variables, reductions_in(nest.element)
        last = variables[-1] if len(variables) > nest.is_shared else None
        self.has_columns = last is not None and _suits_lanes(last, nest.element)
        self.sums_columns = self.has_columns and any(last in x.variables for x in reductions)
        self.sums_rows = any(last not in x.variables for x in reductions) or not self.has_columns
        self._kept: Expr | None = None  # what a reduction leaves in `out` for the loop over columns
        self._width = ""
        self._buffers = [
            f"x{inputs.index(b)}" if isinstance(b, Value) else f"{b}_scalars" for b in nest.buffers
        ]
        parameters = [f"x{number}" for number in range(len(inputs))]
        parameters += [name for name in self._buffers if name not in parameters]
        self._write_loops(nest)
        head = f"def kernel({', '.join([*parameters, 'sizes'])}, out, left, right, start, stop):"
        lines = [f"# {nest.title}", head, *indented([*self._scopes[0].lines, "return True"])]
        self.source = "\n".join(lines) + "\n"

    def _write_loops(self, nest: Nest) -> None:
        rows = nest.variables[: len(nest.variables) - self.has_columns]
        extents = [self._name(variable.args[0]) for variable in rows]
        # Indices are found once and then count on: a division for each row would slow short ones.
        names, rest, steps = [f"i{number}" for number in range(len(rows))], "start", list[str]()
        for name, extent in list(zip(names, extents))[:0:-1]:
            self._emit(f"i0, {name} = divmod({rest}, {extent})")
            rest = "i0"
        for name, extent in zip(names, extents) if len(rows) > 1 else ():
            carry = [f"if {name} == {extent}:", *indented([f"{name} = 0", *steps])]
            steps = [f"{name} += 1", *(carry if steps else [])]
        self._scopes.append(
            Scope(frozenset(rows), names=dict(zip(rows, names if steps else ["row"])))
        )
        if self.has_columns:
            column = nest.variables[-1]
            self._width = self._name(column.args[0])
            kept = self._keep_repeated(nest)
            self._scopes.append(Scope(frozenset([column]), column, names={column: "j"}))
            at = f"row * {self._width} + j"
            if kept:
                self._emit(f"kept = read(out, {at}, j_left, LANES)")
                self._scopes[-1].names[kept] = "kept"
            self._emit(f"write(out, {at}, j_left, {self._name(nest.element)}, LANES)")
            self._close("for j in range(left, right, LANES):", "j_left = right - j")
        else:
            self._emit(f"write(out, row, 1, {self._name(nest.element)}, 1)")
        self._emit(*steps)
        self._close("for row in range(start, stop):")

    def _keep_repeated(self, nest: Nest) -> Expr | None:
        """Write the reduction that first computes a repeated value, and return its second use."""
        if nest.repeated:
            first, again = nest.repeated
            for x in reductions_in(nest.element):
                variable, _, _, term = x.args
                is_per_row = x.variables and x.variables <= set(nest.variables[:-1])
                if variable in first.variables and is_per_row and _suits_lanes(variable, term):
                    self._kept = first
                    self._name(x)
                    return again
        return None

    def _lane_of(self, x: Expr) -> Expr | None:
        """The vector variable that `x` differs along, if any."""
        return next((scope.lane for scope in self._scopes if scope.lane in x.variables), None)

    def _write(self, x: Expr) -> str:
        name, lane = f"{'k' if x.dtype is None else 'v'}{next(self._numbers)}", self._lane_of(x)
        if x.kind == "size":
            text = f"sizes[{x.detail}]"
        elif x.kind == "load":
            text = self._load(x, lane)
        elif x.kind == "position":
            number, extent = map(self._name, x.args)
            text = f"{'from_start' if x.detail else 'as_index'}({number}, {extent})"
            if x.detail:
                count = f"{self._name(lane)}_left" if lane else "1"
                self._scopes[-1].lines += [
                    f"{name} = {text}",
                    f"if outside({name}, {extent}, {count}):",
                    "    return False",
                ]
                return name
        elif x.dtype is None and not lane:
            text = INDEX_FORMATS[x.kind].format(*map(self._name, x.args))
        else:
            operands = [self._spread(arg, lane) for arg in x.args]
            text = (
                f"to_{x.dtype}({operands[0]})"
                if x.kind == "cast"
                else f"{x.kind}({', '.join(operands)})"
            )
        self._emit(f"{name} = {text}")
        return name

    def _spread(self, x: Expr, lane: Expr | None) -> str:
        """As `_name`, but the vector variable stands for all of its lanes and not for the first."""
        return f"lanes_from({self._name(x)}, LANES)" if x is lane else self._name(x)

    def _load(self, x: Expr, lane: Expr | None) -> str:
        buffer, (offset,) = self._buffers[x.detail], x.args
        if lane and not runs_along(offset, lane):
            return f"read_each({buffer}, {self._name(offset)}, {self._name(lane)}_left)"
        at = self._first_lane(offset, lane)
        if lane and not indirections(offset) and self._name(lane) != "j":
            self._emit(f"prefetch({buffer}, {at} + {ELEMENTS_AHEAD}, 1, 1)")
        elif depth := indirections(offset):
            ahead = self._ahead(offset, STEPS_AHEAD * (1 if lane else 1 + depth))
            extent = f"{self._name(lane)}_left, LANES" if lane else "1, 1"
            self._emit(f"prefetch({buffer}, {ahead}, {extent})")
        return (
            f"read({buffer}, {at}, {self._name(lane)}_left, LANES)"
            if lane
            else f"read_one({buffer}, {at})"
        )

    def _first_lane(self, offset: Expr, lane: Expr | None) -> str:
        if lane is None or offset is lane:
            return self._name(offset)
        return f"{self._name(offset.args[0])} + {self._name(lane)}"

    def _ahead(self, x: Expr, steps: int) -> str:
        """An index as it will be some steps later in the arrays that it is read from; unchecked."""
        if x.kind == "load":
            (offset,) = x.args
            later = (
                self._ahead(offset, steps)
                if indirections(offset)
                else f"{self._name(offset)} + {steps}"
            )
            return f"peek({self._buffers[x.detail]}, {later})"
        if x.kind == "position":
            return self._ahead(x.args[0], steps)
        if not indirections(x):
            return self._name(x)
        return f"({INDEX_FORMATS[x.kind].format(*(self._ahead(arg, steps) for arg in x.args))})"

    def _write_reduction(self, x: Expr) -> str:
        variable, start, stop, term = x.args
        assert x.dtype is not None
        number = next(self._numbers)
        total, j = f"total{number}", f"j{number}"
        nothing = self._name(ir.identity(x.detail, x.dtype))
        first, last, outer_lane = self._name(start), self._name(stop), self._lane_of(x)
        # Ragged spans are mostly too short to repay a vector of scattered loads.
        is_scattered = is_ragged(x) and indirections(term) > 1
        in_lanes = not outer_lane and _suits_lanes(variable, term) and not is_scattered
        self._scopes.append(
            Scope(frozenset([variable]), variable if in_lanes else None, names={variable: j})
        )
        addend = self._name(term)
        if in_lanes and self._kept and variable in self._kept.variables:
            self._emit(
                f"write(out, row * {self._width} + {j}, {j}_left, {self._name(self._kept)}, LANES)"
            )
        if in_lanes:
            addend = f"first_or({addend}, {j}_left, {nothing}, LANES)"
        self._emit(f"{total} = {x.detail}({addend}, {total})")
        initial = f"splat({nothing}, LANES)" if in_lanes or outer_lane else nothing
        self._scopes[-2].lines.append(f"{total} = {initial}")
        if not in_lanes:
            self._close(f"for {j} in range({first}, {last}):")
            return total
        self._close(f"for {j} in range({first}, {last}, LANES):", f"{j}_left = {last} - {j}")
        self._emit(f"v{number} = across_{x.detail}({total})")
        return f"v{number}"


def _suits_lanes(variable: Expr, body: Expr) -> bool:
    """A reduction runs across the lanes only if they share its span and lie side by side."""
    for reduction in (x for x in reductions_in(body) if variable in x.variables):
        _, start, stop, term = reduction.args
        offsets = [x.args[0] for x in term.walk() if x.kind == "load" and variable in x.variables]
        if variable in start.variables | stop.variables:
            return False
        if not all(runs_along(offset, variable) for offset in offsets):
            return False
    return True
