"""The CPU kernels of the sparse products, in the few dtypes that they are compiled for."""

import math
from typing import Any

import numpy as np

from graphrt.backends.cpu import threads, ufuncs
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.core.types import Sizes
from graphrt.layouts import selection
from graphrt.layouts.formats import COMPRESS, EXPAND
from graphrt.layouts.products import (
    COO_COO,
    COO_DENSE,
    CSR_CSR,
    CSR_CSR_TOPK,
    CSR_DENSE,
    CSR_DENSE_TOPK,
)
from graphrt.layouts.products.by_dense import coo_times_dense, csr_times_dense
from graphrt.layouts.products.by_sparse import Rows, count_products, multiply
from graphrt.ops.sort import TOPK

BLOCK_SCORES = 1 << 19  # of a product that goes on to a top-k: they stay in the cache until then
MAX_ROWS_PER_ENTRY = 8  # with more, a pointer for each row would cost more than the entries


@CSR_DENSE.kernel("cpu")
def _csr_dense(crows: Array, cols: Array, values: Array, dense: Array, shape: Sizes) -> Array:
    if values.dtype.kind == "c" and dense.ndim == 2:  # vectors hold no complex numbers
        return _coo_dense(EXPAND.run([crows, cols], (shape,)), values, dense, shape, False)
    product = csr_times_dense(crows, cols, _widened(values), _as_matrix(_widened(dense)))
    return _narrowed(product, values.dtype).reshape(shape[:1] + dense.shape[1:])


@COO_DENSE.kernel("cpu")
def _coo_dense(
    indices: Array, values: Array, dense: Array, shape: Sizes, transposed: bool
) -> Array:
    rows, cols = indices[::-1] if transposed else indices
    height = shape[transposed]
    product = coo_times_dense(rows, cols, _widened(values), _as_matrix(_widened(dense)), height)
    return _narrowed(product, values.dtype).reshape((height, *dense.shape[1:]))


@CSR_CSR.kernel("cpu")
def _csr_csr(
    x_crows: Array,
    x_cols: Array,
    x_values: Array,
    y_crows: Array,
    y_cols: Array,
    y_values: Array,
    x_shape: Sizes,
    y_shape: Sizes,
) -> tuple[Array, ...]:
    x, y = Rows(x_crows, x_cols, _widened(x_values)), Rows(y_crows, y_cols, _widened(y_values))
    crows, cols, values = multiply(x, y, y_shape[1], np.promote_types(x_cols.dtype, y_cols.dtype))
    return crows, cols, _narrowed(values, x_values.dtype)


@COO_COO.kernel("cpu")
def _coo_coo(
    x_indices: Array,
    x_values: Array,
    y_indices: Array,
    y_values: Array,
    x_shape: Sizes,
    y_shape: Sizes,
) -> tuple[Array, Array]:
    x_labels, x_crows = _row_pointers(x_indices, x_shape)
    y_labels, y_crows = _row_pointers(y_indices, y_shape)
    inner = x_indices[1]
    if y_labels is not None:  # columns of x that meet no row of y get an empty one at the end
        places = y_labels.searchsorted(inner)
        inner = np.where(np.append(y_labels, -1)[places] == inner, places, len(y_labels))
        y_crows = np.append(y_crows, y_crows[-1])
    x, y = Rows(x_crows, inner, _widened(x_values)), Rows(y_crows, y_indices[1], _widened(y_values))
    crows, cols, values = multiply(x, y, y_shape[1], dtypes.int64)
    indices = EXPAND.run([crows, cols], ((len(crows) - 1, y_shape[1]),))
    if x_labels is not None:
        indices[0] = x_labels[indices[0]]
    return indices, _narrowed(values, x_values.dtype)


@CSR_CSR_TOPK.kernel("cpu")
def _csr_csr_topk(*arguments: Any) -> tuple[Array, ...]:
    *parts, x_shape, y_shape, k = arguments
    x, y = Rows(*parts[:3]), Rows(*parts[3:])
    products, select = count_products(x, y), selection.TOPK.load("cpu").function
    # Each block clears a slot for every column, so it should have work in proportion.
    blocks = int(products[-1]) // max(BLOCK_SCORES, min(y_shape[1], len(y.cols))) + 1
    cuts = threads.weighted_cuts(
        products, max(blocks, threads.count_threads(4 * int(products[-1])))
    )

    def best_of(start: int, stop: int) -> tuple[Array, ...]:
        return select(*_csr_csr(*x.between(start, stop), *y, x_shape, y_shape), k)

    crows, cols, values = zip(*threads.over_cuts(best_of, cuts))
    counts = np.concatenate([np.diff(each) for each in crows])
    return np.cumulative_sum(counts, dtype=counts.dtype, include_initial=True), *map(
        np.concatenate, (cols, values)
    )


@CSR_DENSE_TOPK.kernel("cpu")
def _csr_dense_topk(
    crows: Array, cols: Array, values: Array, dense: Array, shape: Sizes, topk: Any
) -> Any:
    def best_of(start: int, stop: int) -> Any:
        block = Rows(crows, cols, values).between(start, stop)
        return TOPK.run([_csr_dense(*block, dense, (stop - start, shape[1]))], topk)

    cuts = threads.even_cuts(shape[0], shape[0] * dense.shape[1] // BLOCK_SCORES)
    return tuple(map(np.concatenate, zip(*threads.over_cuts(best_of, cuts))))


def _row_pointers(indices: Array, shape: Sizes) -> tuple[Array | None, Array]:
    """Pointers for all rows; or, where few have entries, those rows and their pointers."""
    if shape[0] <= MAX_ROWS_PER_ENTRY * indices.shape[1]:
        return None, COMPRESS.run([indices], (shape,))[0]
    labels, starts = np.unique(indices[0], return_index=True)
    return labels, np.append(starts, indices.shape[1])


def _as_matrix(dense: Array) -> Array:
    return dense.reshape(len(dense), math.prod(dense.shape[1:]))


def _widened(x: Array) -> Array:
    if x.itemsize >= 4:
        return x
    return ufuncs.cast(x, dtypes.float32 if x.dtype == dtypes.float16 else dtypes.int32)


def _narrowed(x: Array, dtype: DType) -> Array:
    return x if x.dtype == dtype else ufuncs.cast(x, dtype)
