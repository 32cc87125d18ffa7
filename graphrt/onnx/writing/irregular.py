"""The dense ops that ONNX lacks, or defines otherwise, in terms of those that it has."""

import functools
import itertools
import math
from typing import Any

from graphrt.composites.scattering import scattered
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Dims
from graphrt.core.shape import public
from graphrt.dispatch import apply
from graphrt.onnx.writing import LOWERINGS, lowers
from graphrt.ops import random
from graphrt.ops.creation import arange, full, zeros
from graphrt.ops.gather import resolve_axes
from graphrt.ops.indexing import READ, WHOLE, picked_axis, without_ellipsis
from graphrt.ops.joining import concat, pad
from graphrt.ops.layout import FLATTEN, UNIT_DIMS, reshaped
from graphrt.ops.logic import where
from graphrt.ops.operands import as_size, as_tensor
from graphrt.ops.promotion import common_dtype
from graphrt.ops.searching import searchsorted
from graphrt.tensor import Tensor

_OP = "onnx.export"
MAX_COMPARED_COLUMNS = 32  # of rows that are sorted, with a pass for each


def number(size: Dim) -> Tensor:
    return as_tensor(
        _OP, "a size", dtypes.INT64_MAX if dims.exceeds(size, dtypes.INT64_MAX) else public(size)
    )


def length(x: Tensor) -> Any:
    return public(x._type.shape[0])


def added(count: Any, index: Tensor, rows: Tensor) -> Tensor:
    """So many rows, each the sum of those that name it."""
    blank = zeros([count, *map(public, rows._type.shape[1:])], rows.dtype)
    return scattered(_OP, blank, index, rows, "add")


def pointers(lengths: Tensor) -> Tensor:
    return concat([zeros([1], "int64"), lengths.cumsum()])


def counted(count: Any, index: Tensor) -> Tensor:
    return scattered(_OP, zeros([count], "int64"), index, 1, "add")


def owners(starts: Tensor, count: Any) -> Tensor:
    """For each of so many entries, the last of the ascending `starts` that is not after it."""
    return counted(count + 1, starts).cumsum()[:-1] - 1


def runs(columns: list[Tensor], *, sorts: bool = True, nans_tie: bool = True) -> tuple[Tensor, ...]:
    """An order of some rows, the run of equals that each is in along it, and where runs start."""
    order = places = arange(length(columns[0]))
    for column in reversed(columns) if sorts else ():
        order = order[column[order].argsort()]
    begins = places == 0
    for column in columns:
        x, before = column[order], column[order[places - 1]]
        differs = x != before
        begins |= differs & ((x == x) | (before == before)) if nans_tie else differs
    return order, begins.cumsum() - 1, begins.nonzero()[:, 0]


def _real(x: Tensor) -> Tensor:
    return x.cast(dtypes.accumulator(x.dtype) if x.dtype.kind == "f" else dtypes.float32)


def _whole(*xs: Tensor) -> bool:
    return common_dtype(_OP, [x._type for x in xs]).kind != "f"


def _log1p(x: Tensor) -> Tensor:
    """The factor undoes the rounding of the sum."""
    total = 1 + x
    return where((total == 1) | (x == math.inf), x, total.log() * (x / (total - 1)))


def _expm1(x: Tensor) -> Tensor:
    half = (x / 2).tanh()
    return where(abs(x) < 1, 2 * half / (1 - half), x.exp() - 1)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    is_left, is_low = (x < 0) | (1 / x < 0), (y < 0) | (1 / y < 0)
    angle = where(y == 0, 0 * x.isnan().where(x, 0), where(abs(x) == abs(y), 1, abs(y / x)).atan())
    angle = where(is_left, math.pi - angle, angle)
    return where(is_low, -angle, angle)


def _shift(x: Tensor, y: Tensor, is_left: bool) -> Tensor:
    x, places = x.cast("int64"), where((y < 0) | (y > 63), 64, y.cast("int64"))
    for half in places // 2, places - places // 2:
        factor = as_tensor(_OP, "powers", [1 << n for n in range(33)])[half]
        x = x * factor if is_left else x // factor
    return x


LOWERINGS |= {
    "not_equal": lambda x, y: (x == y).logical_not(),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "square": lambda x: x * x,
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "trunc": lambda x: where(x < 0, x.ceil(), x.floor()),
    "floor": lambda x: x if _whole(x) else None,
    "ceil": lambda x: x if _whole(x) else None,
    "conj": lambda x: x,
    "clip": lambda x, low, high: x.maximum(low).minimum(high),
    "sigmoid": lambda x: 1 / (1 + (-_real(x)).exp()),  # a runtime's own may lose the tail
    "log2": lambda x: _real(x).log() / math.log(2),
    "log10": lambda x: _real(x).log() / math.log(10),
    "log1p": lambda x: _log1p(_real(x)),
    "expm1": lambda x: _expm1(_real(x)),
    "atan2": lambda y, x: _atan2(_real(y), _real(x)),
    "bitwise_not": lambda x: x.logical_not() if x.dtype.kind == "b" else None,
    "bitwise_left_shift": functools.partial(_shift, is_left=True),
    "bitwise_right_shift": functools.partial(_shift, is_left=False),
    "dropout": lambda x, key, p, scales, training: x * scales[1],
    "any": lambda x, axes, keepdim: x.cast("bool").sum(axes, keepdim=keepdim) > 0,
    "all": lambda x, axes, keepdim: x.logical_not().sum(axes, keepdim=keepdim) == 0,
    "cumsum": lambda x, axis: (
        x
        if not x.ndim
        else x.cumsum(axis, "float64")
        if x.dtype.kind == "f" and x.dtype.itemsize < 8
        else None
    ),
    "flip": lambda x, axes: x[
        tuple(slice(None, None, -1 if axes is None or i in axes else None) for i in range(x.ndim))
    ],
    "eye": lambda shape, dtype: arange(public(shape[0]))[:, None] == arange(public(shape[1])),
    "randperm": lambda n, dtype: random.rand([public(n)], "float64").argsort(),
    "sort": lambda x, axis, descending: x.topk(0, axis, descending)[0],
    "argsort": lambda x, axis, descending, dtype: x.topk(0, axis, descending)[1],
    "topk": lambda x, *_: None if x.ndim else (x, zeros([], "int64")),
    "kth": lambda x, k, axis, op: x.topk(public(k), axis, False)[1].gather([-1], axis),
    "limit": lambda ids, least, op: concat([ids + 1, number(least)[None]]).max(),
    "row_dots": lambda x, y, rows, cols: (x[rows] * y[cols]).sum(1),
    "bags": lambda starts, items, op: concat([starts, number(items._type.shape[0])[None]]),
}


@lowers("floor_divide")
def _(x: Tensor, y: Tensor) -> Tensor | None:
    if _whole(x, y):
        return None
    whole = where((x % y).isinf(), -1, ((x - x % y) / y).round())
    return where(y == 0, x / y, whole)


@lowers("sum")
def _(x: Tensor, axes: Any, keepdim: bool) -> Tensor | None:
    """A long float32 sum would drift. A runtime may add int64 as floats, except in CumSum."""
    if x.dtype == dtypes.int64:
        for axis in reversed(axes or range(x.ndim)):
            x = pad(x, [n * (at == axis) for at in range(x.ndim) for n in (1, 0)], value=0)
            x = x.cumsum(axis).gather([-1] if keepdim else -1, axis)
        return x
    return x.sum(axes, "float64", keepdim) if x.dtype.kind == "f" and x.dtype.itemsize < 8 else None


@lowers("mean")
def _(x: Tensor, axes: Any, keepdim: bool) -> Tensor:
    count = dims.product(x._type.shape[axis] for axis in axes or range(x.ndim))
    wide = x.cast(dtypes.accumulator(x.dtype) if x.dtype.kind == "f" else dtypes.float64)
    return wide.sum(axes, keepdim=keepdim) / number(count)


@lowers("flatten")
def _(x: Tensor, start: int, stop: int) -> Tensor:
    return reshaped(x, FLATTEN.infer(x._type, start, stop).shape)  # type: ignore[union-attr]


@lowers("linspace")
def _(start: Tensor, stop: Tensor, count: Dim) -> Tensor:
    steps, last = arange(public(count), dtype="float64"), number(count - 1).maximum(1)
    return where(steps == last, stop, start + steps * ((stop - start.cast("float64")) / last))


@lowers("randint")
def _(low: Dim, high: Dim, shape: Dims, dtype: Any) -> Tensor:
    drawn = random.rand(list(map(public, shape)), "float64") * number(high - low)
    return drawn.cast("int64") + number(low)


@lowers("matmul")
def _(x: Tensor, y: Tensor, *swaps: bool) -> Tensor | None:
    def oriented(x: Tensor, is_swapped: bool) -> Tensor:
        return x.transpose([*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]) if is_swapped else x

    return oriented(x, swaps[0]) @ oriented(y, swaps[1]) if any(swaps) else None


@lowers("split")
def _(x: Tensor, sections: Any, axis: int) -> list[Tensor]:
    total = number(x._type.shape[axis])
    if isinstance(sections, int):
        sizes = [total // sections] * sections
    else:
        sizes = [
            where(number(n) < 0, total - number(sum(sections) + 1), number(n)) for n in sections
        ]
    cuts = itertools.pairwise(itertools.accumulate(sizes, initial=number(0)))
    return [x.slice([axis], [start], [stop]) for start, stop in cuts]


@lowers("broadcast")
def _(x: Tensor, y: Tensor, axis: int | None, op: str) -> list[Tensor]:
    def beside(x: Tensor, other: Tensor) -> Tensor:
        sizes = [1 if at == axis else public(n) for at, n in enumerate(other._type.shape)]
        return where(full(sizes, True), x, x)

    return [beside(x, y), beside(y, x)]


@lowers("locate")
def _(x: Tensor, op: str, axis: int | None, keepdim: bool, dtype: Any) -> Tensor:
    rows = x.flatten() if axis is None else x
    best = (rows.max if op == "argmax" else rows.min)(axis or 0, True)
    first = ((rows == best) | (rows != rows)).topk(1, axis or 0)[1]
    if axis is None:
        return first.reshape([1] * (x.ndim * keepdim))
    return first if keepdim else first.squeeze(axis)


@lowers("gather", "lookup")
def _(x: Tensor, index: Tensor, axis: int | None, batch_dims: int, op: str) -> Tensor | None:
    along, batch = resolve_axes(x._type, index._type, axis, batch_dims)
    if not batch:
        return None if along == (axis or 0) else x.gather(index, along)
    shape, picks = x._type.shape, index.ndim - batch
    firsts = reshaped(arange(public(dims.product(shape[:batch]))), (*shape[:batch], *[1] * picks))
    x = x.transpose([*range(batch, along), *range(batch), *range(along, x.ndim)])
    at = firsts * public(shape[along]) + where(index < 0, index + number(shape[along]), index)
    found, outer = (
        apply(FLATTEN, (x,), along - batch, along + 1).gather(at, along - batch),
        along - batch,
    )
    return found.transpose([*range(outer, along), *range(outer), *range(along, found.ndim)])


@lowers("ravel")
def _(index: Tensor, sizes: Dims, op: str) -> Tensor:
    offsets = zeros(list(map(public, index._type.shape[:-1])), "int64")
    for dim, size in enumerate(map(number, sizes)):
        at = index.gather(dim, -1).cast("int64")
        offsets = offsets * size + where(at < 0, at + size, at)
    return offsets


@lowers("scatter")
def _(x: Tensor, index: Tensor, rows: Tensor, how: str, op: str) -> Tensor | None:
    """ONNX leaves open which of several writes wins, and what NaN does to an extreme."""
    if how == "assign":
        sources = arange(length(x), length(x) + length(index) if rows.ndim else length(x) + 1)
        last = scattered(
            op, arange(length(x)), index, sources if rows.ndim else sources[0], "maximum"
        )
        return concat([x, rows if rows.ndim else rows.expand([1, *x.shape[1:]])])[last]
    if how in ("maximum", "minimum") and x.dtype.kind == "f" and op != _OP:
        nans = scattered(_OP, where(x != x, x, 0), index, where(rows != rows, rows, 0), "add")
        return scattered(_OP, x, index, rows, how) - nans
    return None


@lowers("getitem")
def _(x: Tensor, *arguments: Any) -> Tensor | None:
    *tensors, key = arguments
    spelled = without_ellipsis(key, x._type, [each._type for each in tensors], ("...",))
    if all(type(item) is tuple or item == "..." for item in spelled):
        return None
    sources: list[int | None] = []  # the axes of x, with the new ones
    slices: list[Any] = []
    picks: dict[int, Tensor] = {}  # by the position in `sources`
    places: dict[int, int] = {}
    given = iter(tensors)
    for place, item in enumerate(spelled):
        if item is None or type(item) is tuple:
            sources.append(len(slices) if item else None)
            slices += [item] * bool(item)
        elif item != "...":
            index, places[place] = (
                next(given) if item == "tensor" else number(item),
                len(sources) - len(picks),
            )
            is_mask = index.dtype == dtypes.bool_
            for at in (index if index.ndim else index[None]).nonzero(True) if is_mask else [index]:
                picks[len(sources)], is_new = at, is_mask and not index.ndim
                sources.append(None if is_new else len(slices))
                slices += [WHOLE] * (not is_new)
    x = apply(UNIT_DIMS, (apply(READ, (x,), tuple(slices)),), tuple(sources))
    if not picks:
        return x
    rest, axis = [at for at in range(x.ndim) if at not in picks], picked_axis(places)
    x = x.transpose([*rest[:axis], *picks, *rest[axis:]])
    offsets = zeros([], "int64")
    for at, size in zip(picks.values(), map(number, x._type.shape[axis:])):
        offsets = offsets * size + where(at < 0, at.cast("int64") + size, at.cast("int64"))
    return apply(FLATTEN, (x,), axis, axis + len(picks)).gather(offsets, axis)


@lowers("setitem")
def _(x: Tensor, value: Tensor, *arguments: Any) -> Tensor:
    *tensors, key = arguments
    at = apply(READ, (reshaped(arange(x.size), x._type.shape), *tensors), key)
    values = where(at >= 0, value, value).flatten()
    return reshaped(scattered(_OP, x.flatten(), at.flatten(), values, "assign"), x._type.shape)


@lowers("ranges")
def _(starts: Tensor, lengths: Tensor, step: int, op: str) -> tuple[Tensor, Tensor]:
    bounds = pointers(lengths)
    total = public(as_size(op, "a size", bounds[-1]))
    run = owners(bounds, total)
    return (starts[run] + (arange(total) - bounds[run]) * step if step else starts[run]), bounds


@lowers("searchsorted")
def _(sequence: Tensor, values: Tensor, right: bool, dtype: Any) -> Tensor:
    """Both are sorted together, and each value counts the members of the sequence before it."""
    rows = values.flatten() if sequence.ndim == 1 else values
    order = concat([sequence, rows] if right else [rows, sequence], -1).argsort()
    cut = public((sequence if right else rows)._type.shape[-1])
    counts = (order < cut if right else order >= cut).cumsum(-1)
    places = order.argsort()[..., cut:] if right else order.argsort()[..., :cut]
    return reshaped(counts.gather(places, batch_dims=order.ndim - 1), values._type.shape)


@lowers("isin")
def _(x: Tensor, members: Tensor) -> Tensor:
    members = members.flatten().sort()
    return (searchsorted(members, x, right=True) > searchsorted(members, x)) & (x == x)


@lowers("distinct")
def _(x: Tensor, wanted: tuple[str, ...], op: str) -> list[Tensor]:
    width = dims.product(x._type.shape[1:])
    if not (isinstance(width, int) and 0 < width <= MAX_COMPARED_COLUMNS):
        raise NotImplementedError(f"{op} of slices that are wide, or of unknown width")
    columns = list(reshaped(x, (x._type.shape[0], width)).T)
    order, numbers, starts = runs(columns, sorts=op == "unique", nans_tie=op == "unique")
    found = {"index": order[starts], "inverse": numbers[order.argsort()]}
    found["counts"] = counted(length(starts), numbers)
    return [x[order[starts]], *(found[name] for name in wanted)]


def _count(ids: Tensor, count: Dim | None) -> Tensor:
    return concat([ids + 1, zeros([1], "int64")]).max() if count is None else number(count)


@lowers("compact")
def _(ids: Tensor, count: Dim | None, op: str) -> tuple[Tensor, Tensor]:
    if count is not None:
        return ids, number(count)
    order, numbers, starts = runs([ids], nans_tie=False)
    return numbers[order.argsort()], number(starts._type.shape[0])


lowers("segments")(lambda ids, n, op: (pointers(counted(_count(ids, n), ids)), ids.argsort()))


def _segments(how: str, x: Tensor, offsets: Tensor, *order: Tensor) -> Tensor:
    count = length(offsets) - 1
    ids = order[1] if order else owners(offsets, length(x))
    sizes = (offsets[1:] - offsets[:-1])[(..., *[None] * (x.ndim - 1))]
    if how in ("sum", "mean"):
        sums = added(count + 1, ids, x.cast("float64" if x.dtype.kind == "f" else "int64"))[:-1]
        return sums if how == "sum" else sums.cast("float64") / sizes.maximum(1)
    first = scattered(how, zeros([count + 1, *x.shape[1:]], x.dtype), ids, x, "assign")
    return scattered(how, first, ids, x, f"{how}imum")[:-1]


LOWERINGS |= {
    f"segment_{how}": functools.partial(_segments, how) for how in ("sum", "mean", "max", "min")
}
