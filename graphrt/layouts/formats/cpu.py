"""The CPU kernels of the conversions among layouts."""

import math
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.backends.cpu.ragged import row_pointers
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.registry import Launch
from graphrt.core.types import Sizes, TensorType
from graphrt.layouts.addends import as_addends, from_addends
from graphrt.layouts.coordinates.cpu import relocate
from graphrt.layouts.formats import COMPRESS, EXPAND, FROM_DENSE, SCATTER, SPREAD, TO_DENSE

ENTRIES_AHEAD = 32  # how far prefetching runs ahead: enough to cover the latency of memory
RUN_LANES = 16  # row numbers written at once; most rows then take one store and no loop


@TO_DENSE.kernel("cpu")
def _to_dense(indices: Array, values: Array, shape: Sizes) -> Array:
    dense = memory.full(shape, 0, dtypes.accumulator(values.dtype))
    if not values.size:
        return dense.astype(values.dtype, copy=False)
    sizes = shape[: len(indices)]
    (offsets,) = relocate("to_dense", indices, sizes, (math.prod(sizes),), dtypes.int64, axis=0)
    return _added(dense, offsets, values)


@SCATTER.kernel("cpu")
def _scatter(indices: Array, values: Array, default: Array, shape: Sizes) -> Array:
    dense = memory.full(shape, default, dtypes.accumulator(values.dtype))
    indices = indices if indices.ndim == 2 else indices.reshape(-1, 1)
    offsets = relocate("sparse_to_dense", indices, shape, (dense.size,), dtypes.int64, axis=1)[:, 0]
    if default != 0:
        dense.reshape(-1)[offsets] = 0
    return _added(dense, offsets, values if values.ndim else values.repeat(len(offsets)))


def _added(dense: Array, offsets: Array, values: Array) -> Array:
    """`dense` with `values` added at `offsets` in their order, in the dtype of `values`."""
    sums = as_addends(dense.reshape(-1, *values.shape[1:]))
    _add_at(offsets, as_addends(values), sums)
    return from_addends(sums, dense.shape, values.dtype)


@kernel
def _add_at(offsets: Array, values: Array, sums: Array) -> None:
    for i in range(len(offsets)):
        simd.prefetch(sums, offsets[min(i + ENTRIES_AHEAD, len(offsets) - 1)] * sums.shape[1])
        to = np.uint64(offsets[i])
        if sums.shape[1] == 1:
            sums[to, 0] += values[i, 0]
        else:
            for j in range(sums.shape[1]):
                sums[to, j] += values[i, j]


@FROM_DENSE.kernel("cpu", staged=True)
def _from_dense(outs: tuple[TensorType, ...], x: TensorType, sparse_dim: int) -> Launch:
    sizes, dense_dims = x.sizes[:sparse_dim], x.sizes[sparse_dim:]
    flat, dense_axes = (math.prod(sizes),), tuple(range(1, 1 + len(dense_dims)))

    def launch(x: Array) -> tuple[Array, Array]:
        x = x.reshape(flat + dense_dims)
        stored: Any = x.any(dense_axes) if dense_axes else x.astype(bool)
        (offsets,) = stored.nonzero()
        indices = relocate("to_sparse_coo", offsets[None], flat, sizes, dtypes.int64, axis=0)
        return indices, x.take(offsets, 0)

    return launch


@SPREAD.kernel("cpu", staged=True)
def _spread(
    outs: tuple[TensorType, ...], old: TensorType, values: TensorType, sparse_dim: int
) -> Launch:
    known, nnz = old.sizes
    sizes = values.sizes[1 : 1 + sparse_dim - known]

    def launch(indices: Array, values: Array) -> tuple[Array, Array]:
        spread = memory.empty(outs[0].sizes, dtypes.int64)
        if spread.size:
            grid = spread.reshape(sparse_dim, nnz, -1)
            grid[:known] = indices[:, :, None]
            grid[known:] = np.indices(sizes).reshape(len(sizes), 1, -1)
        return spread, values.reshape(outs[1].sizes)

    return launch


@COMPRESS.kernel("cpu", staged=True)
def _compress(outs: tuple[TensorType, ...], indices: TensorType, shape: Sizes) -> Launch:
    rows, (_, nnz), dtype = math.prod(shape[:-1]), indices.sizes, indices.dtype

    def small(indices: Array) -> tuple[Array, Array]:
        crows = np.empty(rows + 1, dtype)
        row_pointers(indices, crows, 0, rows)
        return crows, indices[1]

    def launch(indices: Array) -> tuple[Array, Array]:
        tall = indices
        if len(shape) == 3:
            tall = relocate("to_sparse_csr", indices[:2], shape[:2], (rows,), dtypes.int64, axis=0)
        crows = memory.empty((rows + 1,), dtype)
        threads.over_range(row_pointers, rows, rows + nnz, tall, crows)
        return crows, indices[-1]

    return small if len(shape) == 2 and rows + nnz < threads.GRAIN else launch


@EXPAND.kernel("cpu", staged=True)
def _expand(out: TensorType, crows: TensorType, cols: TensorType, shape: Sizes) -> Launch:
    rows, nnz, dtype = crows.sizes[0] - 1, cols.sizes[0], out.dtype

    def small(crows: Array, cols: Array) -> Array:
        indices = np.empty((2, nnz), dtype)
        _coordinates(crows, cols, indices, 0, rows)
        return indices

    def launch(crows: Array, cols: Array) -> Array:
        indices = memory.empty((2, nnz), dtype)
        threads.over_cuts(
            _coordinates, threads.ragged_cuts(crows, rows + nnz), crows, cols, indices
        )
        if len(shape) == 2:
            return indices
        return relocate("to_sparse_coo", indices, (rows, shape[2]), shape, dtype, axis=0)

    return small if len(shape) == 2 and rows + nnz < threads.GRAIN else launch


@kernel
def _coordinates(crows: Array, cols: Array, indices: Array, start: int, stop: int) -> None:
    end = crows[stop]
    for row in range(start, stop):
        for at in range(crows[row], crows[row + 1], RUN_LANES):  # the next row mends any excess
            simd.store_first(indices, at, end - at, simd.splat(indices, row, RUN_LANES))
    for at in range(np.uint64(crows[start]), np.uint64(end)):
        indices[1, at] = cols[at]
