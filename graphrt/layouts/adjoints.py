"""What the gradient rules of sparse ops share. Memory follows the number of entries."""

import itertools
import math
from typing import Any

from graphrt.core import dtypes
from graphrt.core.dims import Dims
from graphrt.core.registry import DEVICES, register_op
from graphrt.core.types import Sizes, TensorType
from graphrt.dispatch import apply
from graphrt.loops import ir
from graphrt.loops.group import runs_as_loop
from graphrt.ops import claims, functions
from graphrt.ops.adjoints import added_at
from graphrt.ops.composite import written_in_ops
from graphrt.ops.creation import arange, zeros
from graphrt.ops.elementwise import cast
from graphrt.ops.joining import concat
from graphrt.ops.operands import Pulls
from graphrt.ops.ranges import RANGES
from graphrt.ops.searching import searchsorted
from graphrt.tensor import Tensor

MIN_BATCH = 1 << 20  # products that are listed at once, unless the entries are more


def row_dots(x: Tensor, y: Tensor, rows: Tensor, cols: Tensor) -> Tensor:
    """The inner product of `x[rows[i]]` and `y[cols[i]]` for each i. The positions are trusted."""
    dtype = dtypes.promote(x.dtype, y.dtype)
    if dtype.kind == "c":  # which the CPU's loops lack, as they do float16
        a, b, c, d = (part(side) for side in (x, y) for part in (functions.real, functions.imag))
        real, imag = (concat(pair, 1) for pair in ([c, -d], [d, c]))
        return functions.complex(
            *(row_dots(concat([a, b], 1), each, rows, cols) for each in (real, imag))
        )
    x, y = (cast(side, dtypes.accumulator(dtype)) for side in (x, y))
    return cast(apply(ROW_DOTS, (x, y, rows, cols)), dtype)


@register_op("row_dots")
def ROW_DOTS(x: TensorType, y: TensorType, rows: TensorType, cols: TensorType) -> TensorType:
    return TensorType(rows.shape, x.dtype)


ROW_DOTS.assumes(lambda x, y, *_: x.ndim == 2 and x.dtype == y.dtype and x.dtype in ir.DTYPES)


@ROW_DOTS.trusts
def _(x: Tensor, y: Tensor, rows: Tensor, cols: Tensor) -> tuple[Tensor, ...]:
    (height, width), count = x._type.shape, y._type.shape[0]
    y = claims.sized(y, (count, width))
    cols = claims.sized(claims.below(cols, count), rows._type.shape)
    return x, y, claims.below(rows, height), cols


@ROW_DOTS.loop(applies=lambda *_: False)
def _row_dot(
    out: ir.Element, x: ir.Operand, y: ir.Operand, rows: ir.Operand, cols: ir.Operand
) -> ir.Expr:
    row = ir.position(rows[out.index], x.size(0), trusted=True)
    col = ir.position(cols[out.index], y.size(0), trusted=True)
    return ir.reduce("add", x.size(1), lambda j: x[row, j] * y[col, j])


runs_as_loop(ROW_DOTS, *DEVICES)


def located(entries: Tensor, wanted: Tensor, shape: Dims) -> Tensor:
    """Which of some distinct coordinates `[dims, nnz]` each of `wanted` is."""
    return apply(LOCATE, (entries, wanted), shape)


@register_op("sparse.locate")
def LOCATE(entries: TensorType, wanted: TensorType, shape: Dims) -> TensorType:
    return TensorType(wanted.shape[1:], dtypes.int64)


LOCATE.assumes(lambda entries, wanted, shape: entries.ndim == wanted.ndim == 2 and shape)


@written_in_ops(LOCATE)
def _locate(entries: Tensor, wanted: Tensor, shape: Sizes) -> Tensor:
    both, count = cast(concat([entries, wanted], 1), dtypes.int64), entries.shape[1]
    keys, limit = both[0], shape[0]
    for more, size in zip(both[1:], shape[1:]):
        if limit * size > dtypes.INT64_MAX:
            keys, more, limit, size = _ranks(keys), _ranks(more), len(keys), len(keys)
        keys, limit = keys * size + more, limit * size
    order = keys[:count].argsort()
    return order[searchsorted(keys[:count][order], keys[count:])]


def _ranks(x: Tensor) -> Tensor:
    """Numbers below the length of `x` that are equal where its own are."""
    return searchsorted(x.sort(), x)


@register_op("sparse.triples", attrs=("side",))
def TRIPLES(*arguments: Any) -> TensorType:
    """A derivative of the sum of `x[i, k] * y[k, j] * z[i, j]`, by the values of one side.

    It takes the coordinates of the three, and the values of the other two.
    """
    return TensorType(arguments[arguments[-1]].shape[1:], arguments[3].dtype)


@TRIPLES.assumes
def _(*arguments: Any) -> bool:
    *inputs, side = arguments
    return [x.ndim for x in inputs] == [2, 2, 2, 1, 1] and type(side) is int and 0 <= side < 3


@TRIPLES.gradient
def _(out: Tensor, *arguments: Any) -> Pulls:
    *entries, first, second, side = arguments
    a, b = (each for each in range(3) if each != side)

    def by(wanted: int, values: dict[int, Tensor]) -> Tensor:
        return apply(TRIPLES, (*entries, *(values[each] for each in sorted(values))), wanted)

    return *[None] * 3, lambda g: by(a, {side: g, b: second}), lambda g: by(b, {side: g, a: first})


@written_in_ops(TRIPLES)
def _triples(x: Tensor, y: Tensor, z: Tensor, first: Tensor, second: Tensor, side: int) -> Tensor:
    counts, wide = [each.shape[1] for each in (x, y, z)], dtypes.accumulator(first.dtype)
    rows, cols = _ranks(concat([x[0], z[0]])), _ranks(concat([y[1], z[1]]))
    x_keys, y_keys = rows[: counts[0]] * len(cols), cols[: counts[1]]
    z_keys = rows[counts[0] :] * len(cols) + cols[counts[1] :]
    y_order, z_order = y[0].argsort(), z_keys.argsort()
    starts, stops = (searchsorted(y[0][y_order], x[1], right=right) for right in (False, True))
    lengths, z_keys, total = stops - starts, z_keys[z_order], zeros([counts[side]], wide)
    ends, batch = lengths.cumsum(), max(MIN_BATCH, sum(counts))
    products = ends[-1].item() if counts[0] else 0
    cuts = searchsorted(ends, arange(math.ceil(products / batch) + 1) * batch, right=True).tolist()
    for start, stop in itertools.pairwise(cuts):
        i = arange(start, stop).repeat_interleave(lengths[start:stop])
        k = y_order[apply(RANGES, (starts[start:stop], lengths[start:stop]), 1, "a gradient")[0]]
        places = [i, k, z_order[searchsorted(z_keys, x_keys[i] + y_keys[k])]]
        own = places.pop(side)
        total += added_at(cast(first[places[0]], wide) * second[places[1]], own, counts[side])
    return cast(total, first.dtype)
