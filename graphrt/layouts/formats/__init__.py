"""Conversions among the dense, COO and CSR layouts."""

from typing import Any

from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_int
from graphrt.core.dims import Dims
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.layouts.duplicates import coalesce
from graphrt.layouts.handles import Coo, Csr, SparseTensor
from graphrt.ops import claims
from graphrt.ops.composite import written_in_ops
from graphrt.ops.creation import arange, zeros
from graphrt.ops.elementwise import cast
from graphrt.ops.joining import stack
from graphrt.ops.layout import FLATTEN, reshaped
from graphrt.ops.operands import (
    Pulls,
    SizesLike,
    TensorLike,
    as_indices,
    as_scalar,
    as_sizes,
    as_tensor,
    check_indices,
    check_numeric,
    check_sizes,
)
from graphrt.ops.ranges import RANGES
from graphrt.ops.scatter import RAVEL
from graphrt.tensor import Tensor, following, method


@method
def to_dense(x: Tensor) -> Tensor:
    """`x` with every element stored. Duplicates add up."""
    if not isinstance(x, SparseTensor):
        return x._handle()
    x = as_coo(x)
    return apply(TO_DENSE, (x._indices, x._values), x._shape)


@method
def to_sparse_coo(x: Tensor, sparse_dim: int | None = None) -> Coo:
    """`x` in the COO layout, with coordinates for its first `sparse_dim` dims; by default for all.

    A dense tensor gives its non-zero entries, coalesced. A sparse one keeps all that it stores.

    >>> gr.to_tensor([[0, 5], [3, 0]]).to_sparse_coo(2).indices().tolist()
    [[0, 1], [1, 0]]
    """
    ndim = len(x._shape) if isinstance(x, SparseTensor) else x._data.ndim
    count = ndim if sparse_dim is None else as_int("to_sparse_coo", "sparse_dim", sparse_dim)
    coo = as_coo(x) if isinstance(x, SparseTensor) else None
    least = 1 if coo is None else coo._sparse_dim
    if not least <= count <= ndim:
        raise ValueError(
            f"to_sparse_coo: sparse_dim must be at least {least}, "
            f"and at most the rank, {ndim}; got {count}"
        )
    if coo is None:
        indices, values = apply(FROM_DENSE, (x,), count)
        return Coo(indices, values, x._data.shape, True)
    if count == least:
        return coo
    indices, values = apply(SPREAD, (coo._indices, coo._values), count)
    return Coo(indices, values, coo._shape, coo._coalesced)


@method
def to_sparse_csr(x: Tensor) -> Csr:
    """A matrix, or a batch of them, in the CSR layout.

    A dense or COO tensor gives sorted rows without duplicates.

    >>> gr.to_tensor([[0, 5], [3, 0]]).to_sparse_csr().crows().tolist()
    [0, 1, 2]
    """
    if isinstance(x, Csr):
        return x
    if not (isinstance(x, Coo) and x._coalesced and x._values._data.ndim == 1):
        _check_matrices(x._type.shape)
        x = to_sparse_coo(coalesce(x) if isinstance(x, Coo) else x)
    crows, cols = apply(COMPRESS, (x._indices,), x._shape)
    return Csr(crows, cols, x._values, x._shape, True, True)


def coordinates(x: SparseTensor, dim: int) -> Tensor:
    """The coordinate of each entry along one of the dims that have them."""
    if isinstance(x, Csr) and dim == x.ndim - 1:
        return x._cols
    if isinstance(x, Csr) and x.ndim == 2:
        return apply(ROWS, (x._crows, x._cols))
    return as_coo(x)._indices[dim]


def entries_of(crows: Tensor, cols: Tensor) -> Tensor:
    """The coordinates `[2, nnz]` of the entries of a CSR matrix."""
    return stack([apply(ROWS, (crows, cols)), cols])


def as_coo(x: SparseTensor) -> Coo:
    """`x`, or the entries of a CSR tensor in their stored order."""
    if isinstance(x, Coo):
        return x
    indices = apply(EXPAND, (x._crows, x._cols), x._shape)
    return Coo(indices, x._values, x._shape, x._ordered)


def sparse_to_dense(
    indices: TensorLike, shape: SizesLike, values: TensorLike, default_value: TensorLike = 0
) -> Tensor:
    """A dense tensor with `values` at `indices`, and `default_value` elsewhere.

    Args:
        indices: `[nnz, rank]`; for a 1-d shape also `[nnz]` or `[]`. Duplicates add up, and one
            outside the shape is an IndexError.
        values: `[nnz]`, or `[]` for one value at every index.

    >>> gr.sparse_to_dense([[0, 1], [1, 0]], [2, 2], [5, 3], default_value=-1).tolist()
    [[-1, 5], [3, -1]]
    """
    op = "sparse_to_dense"
    sizes, values = as_sizes(op, "shape", shape), as_tensor(op, "values", values)
    check_numeric(op, "values", values._type)
    if isinstance(indices, list | tuple) and not indices:
        indices = following(zeros([0, len(sizes)], dtypes.int64))
    default = as_tensor(op, "default_value", default_value, values.dtype, exact=True)
    if (
        default.dtype == dtypes.string
        or dtypes.promote_weak(values.dtype, default.dtype) != values.dtype
    ):
        raise TypeError(f"{op}: default_value must fit in {values.dtype}; got {default._type}")
    default = cast(as_scalar(op, "default_value", default), values.dtype)
    return apply(SCATTER, (as_indices(op, "indices", indices), values, default), sizes)


def _check_matrices(shape: Dims) -> None:
    if len(shape) not in (2, 3):
        raise ValueError(f"to_sparse_csr: x must have 2 or 3 dims; got the shape {list(shape)}")


@register_op("sparse.to_dense", package=__name__)
def TO_DENSE(indices: TensorType, values: TensorType, shape: Dims) -> TensorType:
    return TensorType(shape, values.dtype)


TO_DENSE.trusts(lambda indices, values, shape: claims.coo((indices, values), shape))


@register_op("sparse_to_dense", package=__name__)
def SCATTER(
    indices: TensorType, values: TensorType, default: TensorType, shape: Dims
) -> TensorType:
    op = "sparse_to_dense"
    check_indices(op, "indices", indices)
    check_sizes(op, "shape", shape)
    nnz, rank = (*indices.shape, 1, 1)[:2]
    if indices.ndim > 2 or dims.differ(rank, len(shape)):
        raise ValueError(
            f"{op}: indices must be [nnz, {len(shape)}] for the shape {list(shape)}; got {indices}"
        )
    if values.ndim > 1 or (values.ndim == 1 and dims.differ(values.shape[0], nnz)):
        raise ValueError(f"{op}: values must be [{nnz}] or [] for indices {indices}; got {values}")
    return TensorType(shape, values.dtype)


SCATTER.assumes(
    lambda _, x, default, shape: default == TensorType((), x.dtype) != TensorType((), dtypes.string)
)


@register_op("sparse.from_dense", package=__name__)
def FROM_DENSE(x: TensorType, sparse_dim: int) -> tuple[TensorType, TensorType]:
    check_numeric("to_sparse_coo", "x", x)
    nnz = dims.fresh()
    values = TensorType((nnz, *x.shape[sparse_dim:]), x.dtype)
    return TensorType((sparse_dim, nnz), dtypes.int64), values


FROM_DENSE.assumes(lambda x, sparse_dim: 1 <= sparse_dim <= x.ndim)


@register_op("sparse.spread", aliases=True, package=__name__)
def SPREAD(indices: TensorType, values: TensorType, sparse_dim: int) -> tuple[TensorType, ...]:
    """Give coordinates to the first dense dims of a hybrid tensor."""
    assert isinstance(indices.shape[0], int)
    taken = 1 + sparse_dim - indices.shape[0]
    nnz = dims.product(values.shape[:taken])
    return (
        TensorType((sparse_dim, nnz), dtypes.int64),
        TensorType((nnz, *values.shape[taken:]), values.dtype),
    )


SPREAD.assumes(lambda indices, values, count: 0 < count - indices.shape[0] < values.ndim)
SPREAD.trusts(
    lambda at, x, _: claims.coo((at, x), (dtypes.INT64_MAX,) * len(at) + x._type.shape[1:])
)


@register_op("sparse.compress", aliases=True, package=__name__)
def COMPRESS(indices: TensorType, shape: Dims) -> tuple[TensorType, TensorType]:
    """The row pointers and columns of coordinates that are in row-major order."""
    _check_matrices(shape)
    check_fits("to_sparse_csr", "entries", indices.shape[1], indices.dtype)
    crows = TensorType((dims.product(shape[:-1]) + 1,), indices.dtype)
    return crows, TensorType(indices.shape[1:], indices.dtype)


COMPRESS.assumes(lambda indices, shape: indices.shape[0] == len(shape))
COMPRESS.trusts(lambda indices, shape: claims.coo((indices, None), shape, coalesced=True)[:1])


@register_op("sparse.expand", package=__name__)
def EXPAND(crows: TensorType, cols: TensorType, shape: Dims) -> TensorType:
    """The coordinates of the entries of a CSR tensor."""
    check_fits("to_sparse_coo", "rows", crows.shape[0] - 1, cols.dtype)
    return TensorType((len(shape), *cols.shape), cols.dtype)


EXPAND.trusts(lambda crows, cols, shape: claims.csr((crows, cols, None), shape)[:2])


@register_op("sparse.rows")
def ROWS(crows: TensorType, cols: TensorType) -> TensorType:
    """The row of each entry of a CSR matrix."""
    check_fits("to_sparse_coo", "rows", crows.shape[0] - 1, cols.dtype)
    return cols


ROWS.trusts(lambda crows, cols: claims.csr((crows, cols, None))[:2])


@written_in_ops(ROWS)
def _rows(crows: Tensor, cols: Tensor) -> Tensor:
    numbers = arange(len(crows) - 1, dtype=cols.dtype)
    return apply(RANGES, (numbers, crows[1:] - crows[:-1]), 0, "to_sparse_coo")[0]


def check_fits(op: str, what: str, count: dims.Dim, index: dtypes.DType) -> None:
    if index == dtypes.int32 and dims.exceeds(count, dtypes.INT32_MAX):
        raise ValueError(f"{op}: {count} {what} are too many for int32 indices; use int64 ones")


def _at(dense: Tensor, entries: Tensor, shape: Dims) -> Tensor:
    """The slices at coordinates `[nnz, dims]`, whose dims have this shape."""
    return apply(FLATTEN, (dense,), 0, len(shape))[apply(RAVEL, (entries,), shape, "a gradient")]


@TO_DENSE.gradient
def _(out: Tensor, indices: Tensor, values: Tensor, shape: Dims) -> Pulls:
    sparse_dims = shape[: len(shape) + 1 - values.ndim]
    return None, lambda g: _at(g, indices.T, sparse_dims)


@SCATTER.gradient
def _(out: Tensor, indices: Tensor, values: Tensor, default: Tensor, shape: Dims) -> Pulls:
    def of_default(g: Tensor) -> Tensor:
        unwritten = apply(
            SCATTER,
            (indices, *(as_tensor("a gradient", "a flag", x) for x in (False, True))),
            shape,
        )
        return unwritten.where(g, 0)

    return (
        None,
        lambda g: _at(g, reshaped(indices, (*indices._type.shape, 1, 1)[:2]), shape),
        of_default,
    )


@FROM_DENSE.gradient
def _(out: tuple[Tensor, Tensor], x: Tensor, sparse_dim: int) -> Pulls:
    indices, shape = out[0], x._type.shape
    return (lambda g: apply(TO_DENSE, (indices, g), shape),)


@SPREAD.gradient
def _(out: Any, indices: Tensor, values: Tensor, sparse_dim: int) -> Pulls:
    shape = values._type.shape
    return None, lambda g: reshaped(g, shape)
