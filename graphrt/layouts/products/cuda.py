"""The CUDA kernels of the sparse products.

Sparse x dense is a ragged reduction. Sparse x sparse lists the products of a batch of whole rows, a
thread for each, and coalesces them.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from graphrt.backends.cuda import calls, scan, strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Each, Pointer
from graphrt.backends.cuda.ragged import count_below, row_pointers
from graphrt.backends.cuda.tiles import BATCH
from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.core.registry import Op
from graphrt.core.types import Sizes, TensorType
from graphrt.layouts.duplicates.cuda import coalesce
from graphrt.layouts.formats import check_fits
from graphrt.layouts.formats.cuda import expand
from graphrt.layouts.products import (
    COO_COO,
    COO_DENSE,
    CSR_CSR,
    CSR_CSR_TOPK,
    CSR_DENSE,
    CSR_DENSE_TOPK,
)
from graphrt.layouts.selection.cuda import best_of_rows
from graphrt.loops import ir
from graphrt.loops.group import runs_as_loop
from graphrt.ops.on_gpu import cast
from graphrt.ops.sort import TOPK
from graphrt.ops.sort.cuda.rows import in_order

Entries = tuple[DeviceArray, DeviceArray]  # indices `[2, nnz]` in order of their rows, and values


@CSR_DENSE.kernel("cuda")
def _csr_dense(
    crows: DeviceArray, cols: DeviceArray, values: DeviceArray, dense: DeviceArray, _: Sizes
) -> DeviceArray:
    matrix = dense.view((len(dense), math.prod(dense.shape[1:])))
    product = calls.run(_BY_ROWS, [cols, crows, values, matrix], ())
    return product.view((len(product), *dense.shape[1:]))


_BY_ROWS = Op(
    "csr_dense", lambda _, crows, x, y: TensorType((crows.shape[0] - 1, y.shape[1]), x.dtype)
)
runs_as_loop(_BY_ROWS, "cuda")


@_BY_ROWS.loop(spans=1)
def _element(
    out: ir.Element, cols: ir.Operand, crows: ir.Operand, values: ir.Operand, dense: ir.Operand
) -> ir.Expr:
    (row, column), nnz = out.index, cols.size(0)
    first, last = (ir.position(crows[(at,)], nnz, trusted=True) for at in (row, row + 1))

    def term(j: ir.Expr) -> ir.Expr:
        return values[(j,)] * dense[ir.position(cols[(j,)], dense.size(0), trusted=True), column]

    return ir.reduce("add", nnz, term, (first, last))


@COO_DENSE.kernel("cuda")
def _coo_dense(
    indices: DeviceArray, values: DeviceArray, dense: DeviceArray, shape: Sizes, transposed: bool
) -> DeviceArray:
    ascending, order = in_order(indices.row(transposed), shape[transposed])
    cols, values = (strided.take(each, order) for each in (indices.row(not transposed), values))
    crows = row_pointers(ascending, shape[transposed], dtypes.int64)
    return _csr_dense(crows, cols, values, dense, shape)


@CSR_DENSE_TOPK.kernel("cuda")
def _csr_dense_topk(
    crows: DeviceArray,
    cols: DeviceArray,
    values: DeviceArray,
    dense: DeviceArray,
    shape: Sizes,
    topk: Any,
) -> tuple[DeviceArray, ...]:
    height, found = max(BATCH // max(dense.shape[1], 1), 1), []
    for top in range(0, max(shape[0], 1), height):
        pointers = crows.view((min(height, shape[0] - top) + 1,), at=top)
        found.append(calls.run(TOPK, [_csr_dense(pointers, cols, values, dense, shape)], topk))
    return tuple(strided.joined(parts, 0) for parts in zip(*found))


@COO_COO.kernel("cuda")
def _coo_coo(*arguments: Any) -> Entries:
    x_indices, x_values, y_indices, y_values, x_shape, y_shape = arguments
    spans = empty((2, x_values.size), dtypes.int64)
    _search_spans(x_values.size, spans, x_indices.row(1), x_values.size, y_indices, y_values.size)
    shape = x_shape[0], y_shape[1]
    return _joined(_batches(x_indices.row(0), x_values, spans, y_indices.row(1), y_values, shape))


@CSR_CSR.kernel("cuda")
def _csr_csr(*arguments: Any) -> tuple[DeviceArray, ...]:
    return _as_csr(_csr_batches(*arguments), *arguments)


@CSR_CSR_TOPK.kernel("cuda")
def _csr_csr_topk(*arguments: Any) -> tuple[DeviceArray, ...]:
    *operands, k = arguments
    rows = operands[0].size - 1
    return _as_csr((best_of_rows(*each, rows, k) for each in _csr_batches(*operands)), *operands)


def _csr_batches(*arguments: Any) -> Iterator[Entries]:
    x_crows, x_cols, x_values, y_crows, y_cols, y_values, x_shape, y_shape = arguments
    spans = empty((2, x_cols.size), dtypes.int64)
    _read_spans(x_cols.size, spans, x_cols, x_cols.size, y_crows)
    rows = expand(x_crows, x_cols, x_shape).row(0)
    return _batches(rows, x_values, spans, y_cols, y_values, (x_shape[0], y_shape[1]))


def _as_csr(batches: Iterable[Entries], *arguments: Any) -> tuple[DeviceArray, ...]:
    (indices, values), (x_crows, x_cols, _, _, y_cols, *_) = _joined(batches), arguments
    index: DType = dtypes.promote(x_cols.dtype, y_cols.dtype)
    check_fits("sparse.matmul", "entries", values.size, index)
    return (
        row_pointers(indices.row(0), x_crows.size - 1, index),
        cast(indices.row(1), index),
        values,
    )


def _joined(batches: Iterable[Entries]) -> Entries:
    indices, values = zip(*batches)
    if len(values) == 1:
        return indices[0], values[0]
    return strided.joined(indices, 1), strided.joined(values, 0)


@Each
def _read_spans(i: int, spans: Pointer, inner: Pointer, nnz: int, crows: Pointer) -> None:
    """Where the row of y starts that an entry of x meets, and its length."""
    spans[i] = crows[inner[i]]
    spans[nnz + i] = crows[np.int64(inner[i]) + 1] - spans[i]


@Each
def _search_spans(
    i: int, spans: Pointer, inner: Pointer, nnz: int, rows: Pointer, count: int
) -> None:
    spans[i] = count_below(rows, count, inner[i])
    spans[nnz + i] = count_below(rows, count, np.int64(inner[i]) + 1) - spans[i]


def _batches(
    rows: DeviceArray,
    x_values: DeviceArray,
    spans: DeviceArray,
    cols: DeviceArray,
    y_values: DeviceArray,
    shape: Sizes,
) -> Iterator[Entries]:
    """The coalesced product, some rows at a time. There is at least one batch."""
    nnz, dtype = rows.size, x_values.dtype
    ends = scan.cumsum(spans.view((1, nnz, 1), at=nnz), dtypes.int64, dtypes.int64)
    done, total = 0, ends.item(nnz - 1) if nnz else 0
    operands = rows, cast(x_values, wide := dtypes.accumulator(dtype)), cols, cast(y_values, wide)
    while True:
        stop = total
        if total - done > BATCH:
            cut = empty((1,), dtypes.int64)
            _end_of_row(1, cut, ends, rows, nnz, done + BATCH)
            stop = cut.item()
        indices, products = empty((2, stop - done), dtypes.int64), empty((stop - done,), wide)
        _multiply(products.size, indices, products, products.size, done, ends, spans, nnz, operands)
        indices, sums = coalesce(indices, products, shape)
        yield indices, cast(sums, dtype)
        if (done := stop) == total:
            return


@Each
def _end_of_row(_: int, cut: Pointer, ends: Pointer, rows: Pointer, nnz: int, product: int) -> None:
    row = np.int64(rows[count_below(ends, nnz, product)])
    cut[0] = ends[count_below(rows, nnz, row + 1) - 1]


@Each
def _multiply(
    i: int, indices: Pointer, products: Pointer, count: int,
    done: int, ends: Pointer, spans: Pointer, nnz: int, operands: Any,
) -> None:  # fmt: skip
    rows, x_values, cols, y_values = operands
    entry = count_below(ends, nnz, done + i + 1)
    other = spans[entry] + spans[nnz + entry] - (ends[entry] - (done + i))
    indices[i], indices[count + i] = rows[entry], cols[other]
    products[i] = x_values[entry] * y_values[other]
