"""Writing and adding at indices. Each gives a new tensor, and repeats bit for bit."""

from collections.abc import Callable

import numpy as np

from graphrt.composites.picking import along, as_vector, flat_positions, rows_and_offsets, stretched
from graphrt.core import dtypes
from graphrt.core.arguments import as_axis, as_flag, check_choice
from graphrt.core.dims import Dim
from graphrt.core.dtypes import Array
from graphrt.core.registry import register_op
from graphrt.core.shape import public
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, beside
from graphrt.ops.adjoints import fitted, of_extreme, of_product, positions_beside, zeros_beside
from graphrt.ops.arithmetic import maximum
from graphrt.ops.checks import shaped
from graphrt.ops.composite import in_ops, written_in_ops
from graphrt.ops.creation import full_like, zeros
from graphrt.ops.elementwise import as_update, cast
from graphrt.ops.indexing import READ
from graphrt.ops.joining import concat
from graphrt.ops.layout import FLATTEN, flatten, reshaped, transpose
from graphrt.ops.logic import where
from graphrt.ops.operands import (
    Pulls,
    SizeLike,
    TensorLike,
    as_indices,
    as_size,
    as_tensor,
    check_indices,
    unsigned_limit,
)
from graphrt.ops.scatter import SCATTER
from graphrt.tensor import Tensor, method

_REDUCES = {"assign": "assign", "add": "add", "mean": "add", "amax": "maximum", "amin": "minimum"}
_REDUCES |= {"mul": "multiply", "multiply": "multiply"}


def scattered(op: str, x: Tensor, index: Tensor, rows: TensorLike, how: str) -> Tensor:
    return apply(SCATTER, (x, index, as_update(op, "the updates", rows, x)), how, op)


@method
def scatter(
    x: TensorLike, index: TensorLike, updates: TensorLike, overwrite: bool = True
) -> Tensor:
    """`x` with row `index[i]` replaced by `updates[i]`.

    Args:
        overwrite: where an index repeats, the last write wins. Without it, the updates add up.

    >>> gr.scatter(gr.to_tensor([1, 1, 1]), [2, 2], [5, 7], overwrite=False)
    Tensor([ 1,  1, 12], int64[3])
    """
    op = "scatter"
    x, index = as_tensor(op, "x", x), as_indices(op, "index", index)
    updates = as_update(op, "updates", updates, x)
    if not index.ndim and updates.ndim < x.ndim:
        updates = updates[None]
    index = as_vector(op, index)
    if updates.ndim and updates._type.shape[:1] != index._type.shape:  # Paddle allows spare rows
        updates = apply(READ, (updates,), ((None, index._type.shape[0], None),))
    if as_flag(op, "overwrite", overwrite):
        return scattered(op, x, index, updates, "assign")
    return scattered(op, scattered(op, x, index, False, "assign"), index, updates, "add")


@method
def index_add(x: TensorLike, index: TensorLike, axis: int, value: TensorLike) -> Tensor:
    """`x` with slice i of `value` added to slice `index[i]`, along `axis`.

    >>> gr.index_add(gr.to_tensor([1, 1, 1]), [2, 2], 0, [5, 7])
    Tensor([ 1,  1, 13], int64[3])
    """
    op = "index_add"
    x, index = as_tensor(op, "x", x), as_vector(op, index)
    value, axis, sizes = as_update(op, "value", value, x), as_axis(op, axis, x.ndim), x._type.shape
    if not axis:
        return scattered(op, x, index, value, "add")
    value = shaped(
        op, "value", value, "be", (*sizes[:axis], *index._type.shape, *sizes[axis + 1 :])
    )
    swap = [axis, *range(1, axis), 0, *range(axis + 1, x.ndim)]
    return transpose(scattered(op, transpose(x, swap), index, transpose(value, swap), "add"), swap)


@method
def scatter_nd_add(x: TensorLike, index: TensorLike, updates: TensorLike) -> Tensor:
    """`x` with `updates` added where `gather_nd` would read them.

    >>> gr.scatter_nd_add(gr.zeros([2, 2], "int64"), [[1, 0], [1, 0]], [5, 7]).tolist()
    [[0, 0], [12, 0]]
    """
    op = "scatter_nd_add"
    x = as_tensor(op, "x", x)
    rows, offsets = rows_and_offsets(op, x, index)
    updates = as_update(op, "updates", updates, x)
    updates = shaped(op, "updates", updates, "be", offsets._type.shape + rows._type.shape[1:])
    updates = apply(FLATTEN, (updates,), 0, offsets.ndim)
    return reshaped(scattered(op, rows, flatten(offsets), updates, "add"), x._type.shape)


@method
def put_along_axis(
    arr: TensorLike,
    indices: TensorLike,
    values: TensorLike,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`arr` with `values` written where `take_along_axis` would read them.

    Args:
        reduce: "assign", where the last write wins; "add", "mul", "mean", "amax" or "amin".
        include_self: an element that is written to takes part in its reduction.
        broadcast: stretch `indices` and `values`. Without it, `values` may be the larger.

    >>> gr.put_along_axis(gr.to_tensor([[1, 2], [3, 4]]), [[1], [0]], 10, 1, "add").tolist()
    [[1, 12], [13, 4]]
    """
    op = "put_along_axis"
    check_choice(op, "reduce", reduce, _REDUCES)
    arr, how = as_tensor(op, "arr", arr), _REDUCES[reduce]
    indices, axis = along(op, arr, indices, axis, broadcast)
    values, sizes = as_update(op, "values", values, arr), indices._type.shape
    if values.ndim and broadcast:
        values = flatten(stretched(op, "values", values, sizes))
    elif values.ndim:
        key = tuple((None, size, None) for size in sizes)
        values = flatten(apply(READ, (shaped(op, "values", values, "be at least", sizes),), key))
    at, flat = flatten(flat_positions(op, arr, indices, axis)), flatten(arr)
    if reduce == "mean":  # whose sum must not overflow
        wide = dtypes.int64 if arr.dtype.kind in "biu" else dtypes.accumulator(arr.dtype)
        flat, values = cast(flat, wide), cast(values, wide)
    keeps = as_flag(op, "include_self", include_self) or how == "assign"
    if not keeps:
        flat = scattered(op, flat, at, {"add": False, "multiply": True}.get(how, values), "assign")
    flat = scattered(op, flat, at, values, how)
    if reduce == "mean":
        with beside(op, flat):
            counts = scattered(op, zeros(public(flat._type.shape[0]), "int64"), at, 1, "add")
        counts = maximum(counts + keeps, 1)
        flat = cast(flat / counts if arr.dtype.kind in "fc" else flat // counts, arr.dtype)
    return reshaped(flat, arr._type.shape)


@method
def bincount(x: TensorLike, weights: TensorLike = None, minlength: SizeLike = 0) -> Tensor:
    """How often each integer from 0 on occurs in a vector; or the sum of its `weights`.

    Sums are float32 for float32 weights, and otherwise float64.

    >>> gr.bincount([3, 1, 3])
    Tensor([0, 1, 0, 2], int64[4])
    """
    op = "bincount"
    x = as_indices(op, "x", x)
    x = cast(x, dtypes.int64) if x.dtype in dtypes.INTEGERS[:3] else x
    size = apply(LIMIT, (x,), as_size(op, "minlength", minlength), op)
    with beside(op, x):
        if weights is None:
            return scattered(op, zeros([size], "int64"), x, 1, "add")
        weights = shaped(op, "weights", as_tensor(op, "weights", weights), "be", x._type.shape)
        sums = scattered(op, zeros([size], "float64"), x, weights, "add")
    return cast(sums, dtypes.float32) if weights.dtype == dtypes.float32 else sums


@register_op("limit")
def LIMIT(ids: TensorType, least: Dim, op: str) -> TensorType:
    """One more than the largest id, or `least` if that is more."""
    check_indices(op, "the ids", ids)
    if ids.ndim != 1 or (isinstance(least, int) and not 0 <= least <= dtypes.INT64_MAX):
        raise ValueError(
            f"{op}: it takes a vector, and a length of at least 0; got {ids} and {least}"
        )
    return TensorType((), dtypes.int64)


@LIMIT.kernel("cpu")
def _limit_in_one_pass(ids: Array, least: int, op: str) -> Array:
    if (limit := unsigned_limit(ids)) >= 1 << 8 * ids.itemsize - 1:
        return in_ops("cpu", _limit, ids, least, op)
    return np.array(max(limit, least), np.int64)


@written_in_ops(LIMIT, "cuda")
def _limit(ids: Tensor, least: int, op: str) -> Tensor:
    low, high = (ids.min().item(), ids.max().item()) if len(ids) else (0, -1)
    if low < 0:
        raise (ValueError if op == "bincount" else IndexError)(
            f"{op}: an id must not be negative; got {low}"
        )
    return as_tensor(op, "the length", max(high + 1, least))


@SCATTER.gradient
def _(out: Tensor, x: Tensor, index: Tensor, rows: Tensor, how: str, op: str) -> Pulls:
    if how == "add":
        return lambda g: g, None, lambda g: g[index]
    count, picks = x._type.shape[0], index._type.shape

    def of_rows(g: Tensor) -> Tensor:
        numbers = positions_beside(g, picks)
        last = scattered(op, zeros_beside(g, (count,), dtypes.int64), index, numbers, "assign")
        return where((last[index] == numbers)[(..., *[None] * (g.ndim - 1))], g[index], 0)

    if how == "assign":
        return lambda g: scattered(op, g, index, 0, "assign"), None, of_rows

    def of_members(g: Tensor) -> list[Tensor]:
        """Each row of `x` is in a group with those that go to it."""
        members = concat([x, fitted(rows, picks + x._type.shape[1:])])
        ids = concat([positions_beside(g, (count,)), index])

        def reduced(blank: int, how: str) -> Callable[[Tensor], Tensor]:
            return lambda each: scattered(op, full_like(x, blank), ids, each, how)

        if how == "multiply":
            found = of_product(g, members, reduced(0, "add"), lambda y: y[ids], reduced(1, how))
        else:
            found = of_extreme(g, members, out, reduced(0, "add"), lambda y: y[ids])
        return found.split([public(count), -1])

    return lambda g: of_members(g)[0], None, lambda g: of_members(g)[1]
