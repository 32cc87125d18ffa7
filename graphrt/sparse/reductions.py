"""Sums and softmaxes of the stored entries."""

from graphrt.composites.distinct import unique
from graphrt.composites.graphs import compacted, softmax_by_ids
from graphrt.core import dtypes
from graphrt.core.arguments import as_axis, as_flag
from graphrt.core.dtypes import DTypeLike
from graphrt.core.shape import public
from graphrt.dispatch import apply, beside
from graphrt.layouts.duplicates import coalesce
from graphrt.layouts.formats import as_coo, coordinates, to_sparse_coo
from graphrt.layouts.handles import Coo, Csr, SparseTensor, expect
from graphrt.layouts.merging import in_layout_of, with_dtype, without_duplicates
from graphrt.nn import functional
from graphrt.ops.creation import zeros, zeros_like
from graphrt.ops.elementwise import cast
from graphrt.ops.joining import concat, stack
from graphrt.ops.ranges import NONZERO
from graphrt.ops.reduction import AxesLike, as_axes, summed
from graphrt.ops.segments import over_spans
from graphrt.tensor import Tensor, method_of


def sum(
    x: Tensor, axis: AxesLike = None, dtype: DTypeLike | None = None, keepdim: bool = False
) -> Tensor:
    """The sum over some axes, or over all, as a sparse tensor. Bools and integers give int64.

    As in Paddle, a CSR result keeps its dims, and a COO one has at least one.

    >>> gr.sparse.sum(gr.to_tensor([[0, 5], [3, 1]]).to_sparse_coo(), 0).to_dense().tolist()
    [3, 6]
    """
    op = "sparse.sum"
    x = expect(op, x, SparseTensor)
    gone, keepdim = as_axes(op, axis, x.ndim) or range(x.ndim), as_flag(op, "keepdim", keepdim)
    dtype = summed(x.dtype) if dtype is None else dtypes.as_dtype(op, dtype)
    x = with_dtype(x, dtype)
    if isinstance(x, Csr) and tuple(gone) == (x.ndim - 1,):
        return _row_sums(x)
    kept = [axis for axis in range(x.ndim) if axis not in gone or keepdim or isinstance(x, Csr)]
    count = x.ndim + 1 - x._values.ndim
    if kept and kept[0] >= count:  # a dense dim must take over
        x, count = to_sparse_coo(x, kept[0] + 1), kept[0] + 1
    values = cast(x._values, dtypes.promote(dtype, dtypes.float64) if dtype.kind in "fc" else dtype)
    if dense_axes := [axis + 1 - count for axis in gone if axis >= count]:
        values = values.sum(dense_axes, values.dtype, keepdim)
    # Only the coordinates that remain are sorted. Those that stay as a 1 are put back afterwards.
    left = [axis for axis in range(count) if axis not in gone]
    with beside(op, x):
        indices = (
            stack([coordinates(x, axis) for axis in left])
            if left
            else zeros([1, public(values._type.shape[0])], "int32")
        )
    sizes = tuple(x._shape[axis] for axis in left) or (1,)
    sums = coalesce(Coo(indices, values, sizes + values._type.shape[1:], False))
    rows = [
        sums._indices[left.index(axis)] if axis in left else zeros_like(sums._indices[0])
        for axis in kept
        if axis < count
    ]
    shape = tuple(1 if axis in gone else x._shape[axis] for axis in kept) or (1,)
    return in_layout_of(
        x, Coo(stack(rows) if rows else sums._indices, cast(sums._values, dtype), shape, True)
    )


def _row_sums(x: Csr) -> Csr:
    with beside("sparse.sum", x):
        sums = cast(over_spans("sum", x._values, x._crows), x.dtype)
        is_stored = x._crows[1:] > x._crows[:-1]
        crows = cast(concat([zeros([1], "int64"), is_stored.cumsum()]), x._crows.dtype)
    rows = apply(NONZERO, (is_stored,))
    return Csr(crows, zeros_like(rows, crows.dtype), sums[rows], (*x._shape[:-1], 1), True, True)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """The softmax of the stored entries along `axis`. The others count as -inf, and stay unstored.

    >>> gr.sparse.softmax(gr.to_tensor([[0, 5], [3, 3]]).to_sparse_csr()).to_dense().tolist()
    [[0.0, 1.0], [0.5, 0.5]]
    """
    op = "sparse.softmax"
    x = expect(op, x, SparseTensor)
    axis = as_axis(op, axis, x.ndim)
    x = without_duplicates(x)
    if isinstance(x, Csr) and x.ndim == 2 and axis:
        return x._with_values(
            softmax_by_ids(op, x._values, coordinates(x, 0), x._shape[0], x._crows)
        )
    if isinstance(x, Csr) and x.ndim == 2:
        return x._with_values(softmax_by_ids(op, x._values, *compacted(op, x._cols, x._shape[1])))
    indices = as_coo(x)._indices
    if axis >= len(indices):
        return x._with_values(functional.softmax(x._values, axis + 1 - len(indices)))
    others = indices[[dim for dim in range(len(indices)) if dim != axis]]
    lines, ids = (
        unique(others.T, return_inverse=True, axis=0)
        if len(others) != 1
        else unique(others, return_inverse=True)
    )
    return x._with_values(softmax_by_ids(op, x._values, ids, lines._type.shape[0]))


method_of(SparseTensor, sum=sum)
