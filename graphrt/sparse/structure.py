"""Moving the entries of sparse tensors: transposing, picking and joining."""

import builtins
import functools
from collections.abc import Sequence
from typing import Any

from graphrt.composites.picking import repeat_interleave
from graphrt.core import dtypes
from graphrt.core.arguments import as_axis
from graphrt.core.dims import Dim, Dims
from graphrt.core.registry import register_op
from graphrt.core.shape import public
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, beside
from graphrt.jit import fused
from graphrt.layouts.duplicates import coalesce
from graphrt.layouts.formats import as_coo, check_fits, coordinates, to_sparse_coo
from graphrt.layouts.handles import Coo, Csr, SparseTensor, expect
from graphrt.layouts.merging import in_layout_of, same_shape, with_dtype
from graphrt.layouts.rows import PICK, TRANSPOSE
from graphrt.ops import joining
from graphrt.ops.composite import written_in_ops
from graphrt.ops.creation import arange
from graphrt.ops.elementwise import cast
from graphrt.ops.indexing import READ, WHOLE
from graphrt.ops.operands import (
    SizesLike,
    TensorLike,
    as_indices,
    as_size,
    as_sizes,
    as_tensor,
    check_sizes,
)
from graphrt.ops.ranges import NONZERO, RANGES
from graphrt.ops.scatter import RAVEL
from graphrt.ops.searching import searchsorted
from graphrt.tensor import Tensor, method_of


def _with_coordinates(x: SparseTensor, count: int) -> Coo:
    """`x` as COO, with coordinates for at least so many dims."""
    x = as_coo(x)
    return to_sparse_coo(x, max(count, x._sparse_dim))


def transpose(x: Tensor, perm: Sequence[int]) -> Tensor:
    """`x` with its axes in the order `perm`, in its own layout. Also `x.T`.

    >>> gr.to_tensor([[0, 5], [0, 0]]).to_sparse_csr().T.crows().tolist()
    [0, 0, 1]
    """
    op = "sparse.transpose"
    x = expect(op, x, SparseTensor)
    axes = [as_axis(op, axis, x.ndim) for axis in perm] if isinstance(perm, list | tuple) else []
    if sorted(axes) != list(range(x.ndim)):
        raise ValueError(f"{op}: perm must name each of {x.ndim} axes once; got {perm!r}")
    shape = tuple(x._shape[axis] for axis in axes)
    if axes == sorted(axes):
        return x._handle()
    if isinstance(x, Csr) and x.ndim == 2:
        crows, cols, values = apply(TRANSPOSE, (x._crows, x._cols, x._values), shape[0])
        return Csr(crows, cols, values, shape, unique=x._unique, ordered=x._unique)
    coo = as_coo(x)
    count = next(n for n in range(coo._sparse_dim, x.ndim + 1) if max(axes[:n]) < n)
    coo = _with_coordinates(coo, count)
    values = (
        coo._values.transpose([0, *(axis + 1 - count for axis in axes[count:])])
        if count < x.ndim
        else coo._values
    )
    return in_layout_of(x, Coo(coo._indices[axes[:count]], values, shape, coalesced=False))


def gather(x: Tensor, index: TensorLike, axis: int | None = None) -> Tensor:
    """The rows of `x`, or its slices along `axis`, at a vector of indices. Also `x[index]`.

    >>> gr.sparse.gather(gr.to_tensor([[0, 5], [3, 0]]).to_sparse_csr(), [1, 1]).to_dense().tolist()
    [[3, 0], [3, 0]]
    """
    op = "sparse.gather"
    x, index = expect(op, x, SparseTensor), as_indices(op, "index", index)
    if index.ndim != 1:
        raise ValueError(f"{op}: index must have one dim; got {index._type}")
    if axis := as_axis(op, 0 if axis is None else axis, x.ndim):
        swap = [axis, *range(1, axis), 0, *range(axis + 1, x.ndim)]
        return in_layout_of(x, transpose(gather(transpose(as_coo(x), swap), index), swap))  # type: ignore[arg-type]
    rows, shape = (
        apply(RAVEL, (index[:, None],), x._shape[:1], op),
        index._type.shape + x._shape[1:],
    )
    if isinstance(x, Csr) and x.ndim == 2:
        return _picked(x, rows, None, shape)
    coo = coalesce(as_coo(x))
    starts, ends = (searchsorted(coordinates(coo, 0), rows, right=right) for right in (False, True))
    picks, _ = apply(RANGES, (starts, ends - starts), 1, op)
    with beside(op, picks):
        owners = repeat_interleave(arange(public(shape[0])), ends - starts)
    indices = joining.concat([owners[None], coo._indices[1:].gather(picks, 1)])
    return in_layout_of(x, Coo(indices, coo._values[picks], shape, coalesced=True))


def _picked(x: Csr, rows: Tensor, window: Dims | None, shape: Dims) -> Csr:
    crows, cols, values = apply(PICK, (x._crows, x._cols, x._values, rows), window)
    return Csr(crows, cols, values, shape, x._unique, x._ordered)


@register_op("sparse.pointers", aliases=True)
def POINTERS(crows: TensorType, cols: TensorType, op: str) -> TensorType:
    """Row pointers in the dtype of the columns."""
    check_fits(op, "entries", cols.shape[0], cols.dtype)
    return TensorType(crows.shape, cols.dtype)


POINTERS.assumes(lambda crows, cols, _: crows.dtype.kind == cols.dtype.kind == "i")


written_in_ops(POINTERS)(lambda crows, cols, op: cast(crows, cols.dtype))


def slice(x: Tensor, axes: Sequence[int], starts: SizesLike, ends: SizesLike) -> Tensor:
    """`x[start:end]` along each of `axes`, which `[]` also takes.

    >>> gr.sparse.slice(gr.to_tensor([0, 5, 7]).to_sparse_coo(), [0], [-2], [9]).indices().tolist()
    [[0, 1]]
    """
    op = "sparse.slice"
    x, bounds = (
        expect(op, x, SparseTensor),
        (as_sizes(op, "starts", starts), as_sizes(op, "ends", ends)),
    )
    axes = axes.tolist() if hasattr(axes, "tolist") else axes
    if not isinstance(axes, list | tuple) or {len(axes)} != set(map(len, bounds)):
        raise ValueError(f"{op}: axes, starts and ends must be lists of one length")
    return _sliced(x, {as_axis(op, axis, x.ndim): pair for axis, *pair in zip(axes, *bounds)})


def _sliced(x: Any, spans: dict[int, Any]) -> Tensor:
    spans = {
        axis: apply(SPAN, (), x._shape[axis], *pair)._elements() for axis, pair in spans.items()
    }
    if not spans:
        return x._handle()
    shape = tuple(spans[axis][1] if axis in spans else size for axis, size in enumerate(x._shape))
    if isinstance(x, Csr) and x.ndim == 2:
        first, length = spans.get(0, (0, shape[0]))
        with beside("sparse.slice", x):
            return _picked(x, arange(public(first), public(first + length)), spans.get(1), shape)
    count, inside = x.ndim + 1 - x._values.ndim, None
    key = [
        (spans[a][0], sum(spans[a]), None) if a in spans else WHOLE for a in range(count, x.ndim)
    ]
    for axis in (axis for axis in spans if axis < count):
        first, length = (as_tensor("sparse.slice", "a bound", public(n)) for n in spans[axis])
        within = _within(coordinates(x, axis), first, length)
        inside = within if inside is None else inside & within
    values = apply(READ, (x._values,), (WHOLE, *key)) if key else x._values
    if inside is None:
        return x._rebuilt([x._indices, values], shape)
    picks = apply(NONZERO, (inside,))

    def moved(axis: int) -> Tensor:
        at = coordinates(x, axis)[picks]
        return (
            at - as_tensor("sparse.slice", "a bound", public(spans[axis][0]))
            if axis in spans
            else at
        )

    is_ordered = x._ordered if isinstance(x, Csr) else x._coalesced
    return in_layout_of(
        x, Coo(joining.stack(list(map(moved, range(count)))), values[picks], shape, is_ordered)
    )


@fused
def _within(at: Tensor, first: Tensor, length: Tensor) -> Tensor:
    return (at >= first) & (at < first + length)


@register_op("sparse.span")
def SPAN(size: Dim, start: Dim | None, stop: Dim | None) -> TensorType:
    """The first position of a slice, and its length."""
    return TensorType((2,), dtypes.int64)


@written_in_ops(SPAN)
def _span(size: int, start: int | None, stop: int | None) -> Tensor:
    taken = range(size)[start:stop]
    return as_tensor("sparse.slice", "a bound", [taken.start, len(taken)])


def _read(x: SparseTensor, key: Any) -> Tensor:
    """Each axis takes a slice without a step, and at most one a vector of indices."""
    op, items = "[]", key if isinstance(key, tuple) else (key,)
    spans = {axis: item for axis, item in enumerate(items) if isinstance(item, builtins.slice)}
    picked = [axis for axis in range(len(items)) if axis not in spans]
    is_vector = all(
        isinstance(items[axis], list | range) or getattr(items[axis], "ndim", 0) == 1
        for axis in picked
    )
    if (
        len(items) > x.ndim
        or len(picked) > 1
        or not is_vector
        or any(s.step not in (None, 1) for s in spans.values())
    ):
        raise IndexError(
            f"{op}: a sparse {x._type} takes slices without a step, and one vector of indices"
        )
    result = gather(x, items[picked[0]], picked[0]) if picked else x
    bounds = {
        axis: [n if n is None else as_size(op, "a slice", n) for n in (s.start, s.stop)]
        for axis, s in spans.items()
    }
    return _sliced(result, {axis: pair for axis, pair in bounds.items() if pair != [None, None]})


def concat(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Sparse tensors joined along `axis`, in the layout of the first.

    >>> x = gr.to_tensor([[0, 5]]).to_sparse_csr()
    >>> gr.sparse.concat([x, x], 1).to_dense().tolist()
    [[0, 5, 0, 5]]
    """
    op = "sparse.concat"
    if not isinstance(x, list | tuple) or not x:
        raise ValueError(f"{op}: x must be a list of one or more sparse tensors")
    parts = [expect(op, part, SparseTensor, "each of x") for part in x]
    first, dtype = parts[0], functools.reduce(dtypes.promote, {part.dtype for part in parts})
    axis, starts = as_axis(op, axis, first.ndim), list[Dim]([0])

    if any(part.ndim != first.ndim for part in parts):
        raise ValueError(f"{op}: the ranks must agree; got {[str(part._type) for part in parts]}")

    def with_length(length: Dims) -> Dims:
        return first._shape[:axis] + length + first._shape[axis + 1 :]

    parts = [
        with_dtype(same_shape(op, p, with_length(p._shape[axis : axis + 1])), dtype) for p in parts
    ]
    for part in parts:
        starts.append(starts[-1] + part._shape[axis])
    shape = with_length((starts[-1],))
    check_sizes(op, "the result", shape)
    if not axis and all(isinstance(part, Csr) for part in parts):
        return _stacked_rows(parts, shape)
    count = max(axis + 1, *(part.ndim + 1 - part._values.ndim for part in parts))
    coos = [_with_coordinates(part, count) for part in parts]
    indices = joining.concat(
        [
            coo._indices
            + as_tensor(op, "a size", [public(start * (dim == axis)) for dim in range(count)])[
                :, None
            ]
            for coo, start in zip(coos, starts)
        ],
        1,
    )
    is_ordered = not axis and all(coo._coalesced for coo in coos)
    return in_layout_of(
        first, Coo(indices, joining.concat([coo._values for coo in coos]), shape, is_ordered)
    )


def _stacked_rows(parts: list[Any], shape: Dims) -> Csr:
    pointers, entries = [parts[0]._crows], parts[0]._cols._type.shape[0]
    for part in parts[1:]:
        pointers.append(cast(part._crows[1:], dtypes.int64) + public(entries))
        entries += part._cols._type.shape[0]
    cols, values = (
        joining.concat([getattr(part, name) for part in parts]) for name in ("_cols", "_values")
    )
    crows = apply(POINTERS, (joining.concat(pointers), cols), "sparse.concat")
    return Csr(
        crows,
        cols,
        values,
        shape,
        *(all(getattr(p, fact) for p in parts) for fact in ("_unique", "_ordered")),
    )


def _reversed(x: Tensor) -> Tensor:
    return transpose(x, list(range(x.ndim))[::-1])


method_of(
    SparseTensor, transpose=transpose, t=_reversed, gather=gather, slice=slice, __getitem__=_read
)
method_of(SparseTensor, _concat=staticmethod(concat))
SparseTensor.T = property(_reversed)  # type: ignore[attr-defined]
