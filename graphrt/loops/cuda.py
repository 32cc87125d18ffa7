"""Launching a group's loop on the GPU: the size of its teams, and the passes around it.

A long dense reduction is cut into parts, which a second kernel folds. The entries of ragged ones
are cut into pieces of one length, and those that lie within a span are reduced ahead of it. So no
thread has much more to do than another, and no atomics are needed.
"""

import dataclasses
import functools
import hashlib
import linecache
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphrt.backends.cuda import primitives
from graphrt.backends.cuda.array import DeviceArray, constant, empty
from graphrt.backends.cuda.faults import Check, guarded
from graphrt.backends.cuda.jit import Each, Family, Pointer
from graphrt.backends.cuda.ragged import row_of
from graphrt.backends.cuda.tiles import BLOCK, FULL, ITEMS, PIECE, UNROLL, WARP, power_of_two
from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.core.graph import Value
from graphrt.core.registry import Launch
from graphrt.core.types import Sizes, TensorType
from graphrt.loops import ir
from graphrt.loops.group import Group
from graphrt.loops.ir import Expr, Index
from graphrt.loops.render_cuda import Renderer, columns_of, lies_along_memory, shared_level
from graphrt.loops.writer import is_ragged, reductions_in

MIN_TERMS = 4  # for each thread of a team: fewer would not pay for the barriers
MAX_TERMS = 1024  # for each thread of a long reduction: float32 sums of more lose accuracy

Run = Callable[[Sequence[Any], DeviceArray], None]  # takes the buffers by number, and the result


@Family
def _generated(source: str) -> Callable[..., None]:
    name = f"loop_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    linecache.cache[f"<{name}>"] = len(source), None, source.splitlines(True), f"<{name}>"
    names: dict[str, Any] = primitives.NAMES | {"__name__": primitives.__name__}
    exec(compile(source, f"<{name}>", "exec"), names)
    names["kernel"].__qualname__ = name
    return names["kernel"]


def _extent(variable: Expr, sizes: Sizes) -> int:
    return sizes[variable.args[0].detail]


def _terms(reduction: Expr, sizes: Sizes) -> int:
    inner = reduction.args[3]
    return _extent(reduction.args[0], sizes) * (
        _terms(inner, sizes) if inner.kind == "reduce" else 1
    )


class _Pass:
    """One generated kernel."""

    def __init__(
        self, title: str, variables: Index, element: Expr, pieces: dict[Expr, int], flag: int
    ) -> None:
        self.renderer = Renderer(title, variables, element, pieces, flag)
        self._variables = variables

    def teams(self, sizes: Sizes, terms: int | None = None) -> tuple[int, int, int]:
        """The number of items, and the depth and gap of a team. Sizes alone decide them."""
        renderer = self.renderer
        items = math.prod(_extent(variable, sizes) for variable in renderer.rows)
        if not renderer.shared or not items:
            return items, 1, 1
        reduction = renderer.shared[0]
        level, width = shared_level(reduction), 1
        terms = _extent(level.args[0], sizes) if terms is None else terms
        if is_ragged(reduction):
            width = math.prod(_extent(x, sizes) for x in columns_of(self._variables, reduction))
            terms = terms * width // items
        elif not renderer.has_columns and (terms == 1 or not lies_along_memory(level)):
            width = _extent(renderer.rows[-1], sizes) if renderer.rows else 1
        gap = min(power_of_two(width), WARP)  # neighbouring threads read neighbouring elements
        is_busy = items >= FULL and width >= WARP // 4 and width > 1
        return items, 1 if is_busy else min(power_of_two(terms // MIN_TERMS), BLOCK // gap), gap

    def prepare(self, sizes: Sizes, terms: int | None = None) -> Run:
        items, depth, gap = self.teams(sizes, terms)
        kernel, numbers = _generated(self.renderer.source), self.renderer.buffers
        blocks = -(-items * depth // (BLOCK if self.renderer.shared else BLOCK * UNROLL))
        rest = sizes, items, depth, gap
        return lambda buffers, out: kernel(blocks, *[buffers[n] for n in numbers], out, *rest)


@functools.cache
def _fold(combiner: str, source: DType, dtype: DType) -> _Pass:
    """Reduces the middle axis of a buffer, whose three sizes it takes."""
    groups, count, width = (ir.node("size", None, (), number) for number in range(3))
    group, column = ir.variable(groups), ir.variable(width)
    carrier = dtypes.float64 if combiner == "add" and source.kind == "f" else source

    def term(j: Expr) -> Expr:
        return ir.cast(ir.node("load", source, ((group * count + j) * width + column,), 0), carrier)

    total = ir.cast(ir.reduce(combiner, count, term), dtype)
    return _Pass(f"fold by {combiner}", (group, column), total, {}, 0)


@Each
def _measure_pieces(piece: int, lengths: Pointer, offsets: Pointer, spans: int) -> None:
    """A piece that does not lie within one span gets no entries."""
    span = row_of(offsets, spans + 1, piece * PIECE)
    lengths[piece] = PIECE if 0 <= span < spans and offsets[span + 1] >= (piece + 1) * PIECE else 0


@dataclasses.dataclass
class _Pieces:
    """A ragged reduction of each whole piece of entries, then of each piece of those, and so on."""

    reduction: Expr
    columns: Index
    first_level: _Pass

    @staticmethod
    def of(title: str, variables: Index, reduction: Expr, flag: int, spare_size: int) -> "_Pieces":
        piece, columns = (
            ir.variable(ir.node("size", None, (), spare_size)),
            columns_of(variables, reduction),
        )
        j, _, _, term = reduction.args
        lengths = ir.node("load", dtypes.int32, (piece,), flag + 1)
        length = ir.position(lengths, j.args[0], trusted=True)
        span = piece * PIECE, piece * PIECE + length
        total = ir.node("reduce", reduction.dtype, (j, *span, term), reduction.detail)
        assert total.dtype is not None
        total = ir.cast(total, dtypes.accumulator(total.dtype))
        return _Pieces(
            reduction, columns, _Pass(f"pieces of {title}", (piece, *columns), total, {}, flag)
        )

    def prepare(self, sizes: Sizes) -> Callable[[Sequence[Any]], DeviceArray]:
        j, start, _, _ = self.reduction.args
        assert self.reduction.dtype is not None
        dtype, offsets = dtypes.accumulator(self.reduction.dtype), start.args[0].detail
        width, counts = (
            math.prod(_extent(x, sizes) for x in self.columns),
            [_extent(j, sizes) // PIECE],
        )
        while counts[-1] >= PIECE:
            counts.append(counts[-1] // PIECE)
        first_level = self.first_level.prepare((*sizes, counts[0]), PIECE)
        fold = _fold(self.reduction.detail, dtype, dtype)
        higher = [fold.prepare((count, PIECE, width)) for count in counts[1:]]

        def launch(buffers: Sequence[Any]) -> DeviceArray:
            level = pieces = empty((sum(counts) * width,), dtype)
            if pieces.size:
                lengths = empty((counts[0],), dtypes.int32)
                _measure_pieces(counts[0], lengths, buffers[offsets], buffers[offsets].size - 1)
                first_level([*buffers, lengths], pieces)
                for count, run in zip(counts, higher):
                    below, level = (
                        level,
                        level.view((level.size - count * width,), at=count * width),
                    )
                    run([below], level)
            return pieces

        return launch


class Loop:
    def __init__(self, group: Group) -> None:
        self._group, nest = group, group.nest
        self._packs = {dtype: constant(pack) for dtype, pack in group.packs().items()}
        # After the nest's own buffers come the flag, and then the pieces.
        flag, ragged = len(nest.buffers), [x for x in reductions_in(nest.element) if is_ragged(x)]
        self._pieces = [
            _Pieces.of(nest.title, nest.variables, x, flag, len(nest.sizes)) for x in ragged
        ]
        numbers = {x: flag + 1 + number for number, x in enumerate(ragged)}
        self._whole = _Pass(nest.title, nest.variables, nest.element, numbers, flag)
        self._is_checked = flag in self._whole.renderer.buffers
        self.source = self._whole.renderer.source

    @functools.cached_property
    def _in_parts(self) -> _Pass:
        """As `_whole`, without rounding each part to float16."""
        nest, element = self._group.nest, self._group.nest.element
        if element.dtype != dtypes.float16:
            return self._whole
        wide = ir.cast(element.args[0] if element.kind == "cast" else element, dtypes.float32)
        return _Pass(nest.title, nest.variables, wide, {}, len(nest.buffers))

    def prepare(self, types: Mapping[Value, TensorType]) -> Launch:
        """The launch for values of these types."""
        group, nest = self._group, self._group.nest
        out = types[group.calls[-1].outputs[0]]
        parts, length = self._parts(types) if nest.is_shared else (1, 0)
        sizes = nest.sizes_for(types, parts, length)
        run = self._folding(sizes, parts, length, out) if parts > 1 else self._whole.prepare(sizes)
        sources = [group.inputs.index(x) if isinstance(x, Value) else x for x in nest.buffers]
        ahead = [pieces.prepare(sizes) for pieces in self._pieces]
        evidence, explain = group.verifier(types)

        def launch(*inputs: DeviceArray) -> DeviceArray:
            result = empty(out.sizes, out.dtype)
            buffers: list[Any] = [
                inputs[x] if isinstance(x, int) else self._packs[x] for x in sources
            ]
            check = Check(explain, *[inputs[at] for at in evidence]) if self._is_checked else None
            buffers.append(check and check.flag)
            if result.size:
                run(buffers + [pieces(buffers) for pieces in ahead], result)
            return guarded(result, [check]) if check else result

        return launch

    def _shared_reduction(self) -> Expr:
        part = self._group.nest.variables[0]
        return next(
            x for x in reductions_in(self._group.nest.element) if part in x.args[1].variables
        )

    def _parts(self, types: Mapping[Value, TensorType]) -> tuple[int, int]:
        """Into how many parts the root's first reduced axis is cut, and their length."""
        reduction, sizes = self._shared_reduction(), self._group.nest.sizes_for(types, 1, 0)
        extent, (items, depth, _) = _extent(reduction.args[0], sizes), self._whole.teams(sizes)
        if self._whole.renderer.shared != [reduction] or not items * extent:
            return 1, extent  # each part would repeat the other reductions
        terms = _terms(reduction, sizes) // depth
        wanted = max(min(FULL // (items * depth), terms // (2 * ITEMS)), terms // MAX_TERMS, 1)
        length = -(-extent // wanted)
        return -(-extent // length), length

    def _folding(self, sizes: Sizes, parts: int, length: int, out: TensorType) -> Run:
        reduction, carrier = self._shared_reduction(), dtypes.accumulator(out.dtype)
        first = self._in_parts.prepare(
            sizes, length if shared_level(reduction) is reduction else None
        )
        fold = _fold(reduction.detail, carrier, out.dtype).prepare((1, parts, math.prod(out.sizes)))

        def run(buffers: Sequence[Any], result: DeviceArray) -> None:
            partial = empty((parts, result.size), carrier)
            first(buffers, partial)
            fold([partial], result)

        return run
