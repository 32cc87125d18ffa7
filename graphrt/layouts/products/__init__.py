"""Matrix products in which one side, or both, is sparse."""

import weakref
from functools import partial
from typing import Any

from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import DType
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, mode
from graphrt.layouts import selection
from graphrt.layouts.adjoints import ROW_DOTS, TRIPLES, row_dots
from graphrt.layouts.duplicates import coalesce
from graphrt.layouts.formats import ROWS, as_coo, entries_of, to_sparse_coo, to_sparse_csr
from graphrt.layouts.handles import Coo, Csr, SparseTensor
from graphrt.layouts.merging import with_dtype
from graphrt.ops import claims
from graphrt.ops.elementwise import cast
from graphrt.ops.gather import gather
from graphrt.ops.joining import stack
from graphrt.ops.layout import transpose
from graphrt.ops.operands import Pulls, check_numeric
from graphrt.ops.segments import SEGMENTS
from graphrt.ops.sort import TOPK
from graphrt.tensor import Tensor

_OP = "sparse.matmul"


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """The product of two matrices, of which one may be dense, or a dense vector."""
    dtype = _checked_dtype(x, y)
    x, y = _operand(x, dtype), _operand(y, dtype)
    if not isinstance(x, SparseTensor):
        y, flip = as_coo(y), [1, 0][2 - x.ndim :]
        x = transpose(x, flip) if x.ndim == 2 else x
        product = apply(COO_DENSE, (y._indices, y._values, x), y._shape, True)
        return transpose(product, flip) if product.ndim == 2 else product
    if isinstance(y, SparseTensor):
        return _sparse_product(x, y)
    if isinstance(x, Coo) and not x._coalesced:
        return apply(COO_DENSE, (x._indices, x._values, y), x._shape, False)
    x = to_sparse_csr(x)
    return apply(CSR_DENSE, (x._crows, x._cols, x._values, y), x._shape)


def _checked_dtype(x: Tensor, y: Tensor) -> DType:
    if not (isinstance(x, SparseTensor) or isinstance(y, SparseTensor)):
        raise TypeError(f"{_OP}: x or y must be a sparse tensor; got two dense ones")
    types = {"x": x._type, "y": y._type}
    for (name, type_), side in zip(types.items(), (x, y)):
        check_numeric(_OP, name, type_)
        if type_.ndim != 2 and (type_.ndim != 1 or isinstance(side, SparseTensor)):
            raise ValueError(f"{_OP}: {name} must be a matrix or a dense vector; got {type_}")
    _check_inner(types["x"].shape, types["y"].shape)
    return dtypes.promote(types["x"].dtype, types["y"].dtype)


def _check_inner(x: Dims, y: Dims) -> None:
    if dims.differ(x[-1], y[0]):
        raise ValueError(
            f"{_OP}: the last dim of x must be the first of y; got shapes {list(x)} and {list(y)}"
        )


def _operand(x: Tensor, dtype: DType) -> Any:
    """`x` in `dtype`, with no dense dims if it is sparse."""
    if not isinstance(x, SparseTensor):
        return x if x._data.dtype == dtype else cast(x, dtype)
    return with_dtype(to_sparse_coo(x) if x._values._data.ndim > 1 else x, dtype)


def _sparse_product(x: SparseTensor, y: SparseTensor) -> SparseTensor:
    shape = x._shape[0], y._shape[1]
    if isinstance(x, Csr) and isinstance(y, Csr):
        parts = (x._crows, x._cols, x._values, y._crows, y._cols, y._values)
        crows, cols, values = apply(CSR_CSR, parts, x._shape, y._shape)
        return Csr(crows, cols, values, shape, unique=True, ordered=False)
    a, b = coalesce(as_coo(x)), coalesce(as_coo(y))
    indices, values = apply(
        COO_COO, (a._indices, a._values, b._indices, b._values), a._shape, b._shape
    )
    product = Coo(indices, values, shape, coalesced=False)
    return product if isinstance(x, Coo) else to_sparse_csr(product)


@register_op("sparse.matmul.csr_dense", package=__name__)
def CSR_DENSE(
    crows: TensorType, cols: TensorType, values: TensorType, dense: TensorType, shape: Dims
) -> TensorType:
    _check_inner(shape, dense.shape)
    return TensorType((shape[0], *dense.shape[1:]), values.dtype)


@register_op("sparse.matmul.coo_dense", package=__name__)
def COO_DENSE(
    indices: TensorType, values: TensorType, dense: TensorType, shape: Dims, transposed: bool
) -> TensorType:
    """With `transposed`, this is the transpose of the product of `dense`'s transpose with it."""
    _check_inner(*((dense.shape[::-1], shape) if transposed else (shape, dense.shape)))
    return TensorType((shape[transposed], *dense.shape[1:]), values.dtype)


@register_op("sparse.matmul.csr_csr", package=__name__)
def CSR_CSR(
    x_crows: TensorType,
    x_cols: TensorType,
    x_values: TensorType,
    y_crows: TensorType,
    y_cols: TensorType,
    y_values: TensorType,
    x_shape: Dims,
    y_shape: Dims,
) -> tuple[TensorType, ...]:
    _check_inner(x_shape, y_shape)
    index, nnz = dtypes.promote(x_cols.dtype, y_cols.dtype), dims.fresh()
    return (
        TensorType(x_crows.shape, index),
        TensorType((nnz,), index),
        TensorType((nnz,), x_values.dtype),
    )


@register_op("sparse.matmul.coo_coo", package=__name__)
def COO_COO(
    x_indices: TensorType,
    x_values: TensorType,
    y_indices: TensorType,
    y_values: TensorType,
    x_shape: Dims,
    y_shape: Dims,
) -> tuple[TensorType, ...]:
    """Both sides are coalesced."""
    _check_inner(x_shape, y_shape)
    nnz = dims.fresh()
    return TensorType((2, nnz), dtypes.int64), TensorType((nnz,), x_values.dtype)


@register_op("sparse.matmul_topk.csr_csr", package=__name__, attrs=("x_shape", "y_shape", "k"))
def CSR_CSR_TOPK(*arguments: Any) -> Any:
    """`sparse.topk` of a product that is never held whole."""
    return selection.TOPK.infer(*CSR_CSR.infer(*arguments[:-1]), arguments[-1])


@register_op("sparse.matmul_topk.csr_dense", package=__name__, attrs=("shape", "topk"))
def CSR_DENSE_TOPK(*arguments: Any) -> Any:
    """The top-k of each row of a product that is never held whole."""
    return TOPK.infer(CSR_DENSE.infer(*arguments[:-1]), *arguments[-1])


def _suits(values: TensorType, other: TensorType, *shapes: Dims) -> bool:
    is_scalar = values.ndim == 1 and values.dtype == other.dtype and other.ndim in (1, 2)
    return is_scalar and all(len(shape) == 2 for shape in shapes)


CSR_DENSE.assumes(lambda crows, cols, *rest: _suits(*rest))
COO_DENSE.assumes(lambda indices, *rest: _suits(*rest[:3]))
CSR_CSR.assumes(lambda *xs: _suits(xs[2], xs[5], *xs[6:]))
COO_COO.assumes(lambda *xs: _suits(xs[1], xs[3], *xs[4:]) and xs[3].ndim == 1)
CSR_DENSE.trusts(lambda *xs: (*claims.csr(xs[:3], xs[4]), xs[3]))
COO_DENSE.trusts(lambda *xs: (*claims.coo(xs[:2], xs[3]), xs[2]))
CSR_CSR.trusts(lambda *xs: claims.csr(xs[:3], xs[6]) + claims.csr(xs[3:6], xs[7]))
COO_COO.trusts(lambda *xs: claims.coo(xs[:2], xs[4], True) + claims.coo(xs[2:4], xs[5], True))
CSR_CSR_TOPK.is_never_saved()
CSR_DENSE_TOPK.is_never_saved()


def _as_matrix(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x[:, None]


# By the id of the columns, for as long as they live: a sparse tensor's indices never change.
_transposed: dict[int, tuple[Any, Dim, tuple[Tensor, ...]]] = {}


def _by_columns(crows: Tensor, cols: Tensor, width: Dim) -> tuple[Tensor, ...]:
    """The pattern of the transpose, and the order of its entries. Eager steps share the first's."""
    key, is_eager = id(cols._data), mode.block is None
    if is_eager and (kept := _transposed.get(key)) and kept[0] is crows._data and kept[1] == width:
        return kept[2]
    starts, order = apply(SEGMENTS, (cols,), width, "a gradient")
    found = cast(starts, cols.dtype), apply(ROWS, (crows, cols))[order], cast(order, cols.dtype)
    if is_eager:
        if key not in _transposed:
            weakref.finalize(cols._data, _transposed.pop, key, None)
        _transposed[key] = crows._data, width, found
    return found


@CSR_DENSE.gradient
def _(
    out: Tensor, crows: Tensor, cols: Tensor, values: Tensor, dense: Tensor, shape: Dims
) -> Pulls:
    def of_dense(g: Tensor) -> Tensor:
        """The pattern is transposed apart from the values, so that a constant one folds."""
        starts, rows, order = _by_columns(crows, cols, shape[1])
        return apply(CSR_DENSE, (starts, rows, gather(values, order), g), shape[::-1])

    def of_values(g: Tensor) -> Tensor:
        return row_dots(_as_matrix(g), _as_matrix(dense), apply(ROWS, (crows, cols)), cols)

    return None, None, of_values, of_dense


@COO_DENSE.gradient
def _(
    out: Tensor, indices: Tensor, values: Tensor, dense: Tensor, shape: Dims, transposed: bool
) -> Pulls:
    return (
        None,
        lambda g: row_dots(
            _as_matrix(g), _as_matrix(dense), indices[int(transposed)], indices[1 - transposed]
        ),
        lambda g: apply(COO_DENSE, (indices, values, g), shape, not transposed),
    )


@ROW_DOTS.gradient
def _(out: Tensor, x: Tensor, y: Tensor, rows: Tensor, cols: Tensor) -> Pulls:
    shape = x._type.shape[0], y._type.shape[0]
    return (
        lambda g: apply(COO_DENSE, (stack([rows, cols]), g, y), shape, False),
        lambda g: apply(COO_DENSE, (stack([rows, cols]), g, x), shape, True),
    )


@CSR_CSR.gradient
def _(out: tuple[Tensor, ...], *parts: Any) -> Pulls:
    patterns, x_values, y_values = (parts[:2], parts[3:5], out[:2]), parts[2], parts[5]

    def by(side: int, other: Tensor, g: Tensor) -> Tensor:
        return apply(TRIPLES, (*(entries_of(*each) for each in patterns), other, g), side)

    return None, None, partial(by, 0, y_values), None, None, partial(by, 1, x_values)


@COO_COO.gradient
def _(
    out: tuple[Tensor, ...], x: Tensor, x_values: Tensor, y: Tensor, y_values: Tensor, *_: Dims
) -> Pulls:
    z = out[0]
    return (
        None,
        lambda g: apply(TRIPLES, (x, y, z, y_values, g), 0),
        None,
        lambda g: apply(TRIPLES, (x, y, z, x_values, g), 1),
    )
