"""The CPU kernels of the sorting ops: any axis as rows, and the rows in cache-sized blocks."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from graphrt.backends.cpu import memory, threads
from graphrt.backends.cpu.sorting import SORT_COST
from graphrt.backends.cpu.transpose import swap_last_axes
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.ops.sort import ARGSORT, SORT, TOPK
from graphrt.ops.sort.keys import order_of
from graphrt.ops.sort.rows import argsort_into, sort_into
from graphrt.ops.sort.select import select_into

# Elements in a block. It should stay in the L2 cache between passes, yet each block costs some
# turns at the GIL. Selection makes one pass, so its blocks are limited only by their scratch space.
SORTED_BLOCK = 1 << 17
SELECTED_BLOCK = 1 << 23

RowKernel = Callable[..., None]  # fills flat outputs from a flat input, for some whole rows


@SORT.kernel("cpu", staged=True)
def _sort(out: TensorType, x: TensorType, axis: int, descending: bool) -> Launch:
    if x.dtype == dtypes.string:
        first = _by_rank(x, 0, "0 is all", axis, descending, dtypes.int64)
        return lambda x: first(x)[0]
    n, (bits, order) = _length(x, axis), order_of(x.dtype, descending)

    def rows(x: Array, out: Array) -> None:
        sort_into(x.view(bits), n, order, out.view(bits))

    return _along(axis, x, [out], rows, SORT_COST, SORTED_BLOCK)


@ARGSORT.kernel("cpu", staged=True)
def _argsort(out: TensorType, x: TensorType, axis: int, descending: bool, dtype: DType) -> Launch:
    if x.dtype == dtypes.string:
        first = _by_rank(x, 0, "0 is all", axis, descending, dtype)
        return lambda x: first(x)[1]
    n, (bits, order) = _length(x, axis), order_of(x.dtype, descending)

    def rows(x: Array, out: Array) -> None:
        argsort_into(x.view(bits), n, order, out)

    return _along(axis, x, [out], rows, SORT_COST, SORTED_BLOCK // 2)


@TOPK.kernel("cpu", staged=True)
def _topk(
    outs: Sequence[TensorType],
    x: TensorType,
    k: int,
    rule: str,
    axis: int,
    largest: bool,
    dtype: DType,
) -> Launch:
    if x.dtype == dtypes.string:
        return _by_rank(x, k, rule, axis, largest, dtype)
    n, k, (bits, order) = _length(x, axis), _length(outs[0], axis), order_of(x.dtype, largest)

    def rows(x: Array, values: Array, indices: Array) -> None:
        positions = indices if dtype == dtypes.int64 else np.empty(len(indices), np.int64)
        best = values.view(bits).reshape(-1, k), positions.reshape(-1, k)
        select_into(x.view(bits), n, order, *best)
        if positions is not indices:
            indices[:] = positions

    if n > 256 * k:
        return _along(axis, x, outs, rows, 1, SELECTED_BLOCK)
    return _along(axis, x, outs, rows, SORT_COST // 2, SORTED_BLOCK * 2)


def _by_rank(x: TensorType, k: int, rule: str, axis: int, largest: bool, dtype: DType) -> Launch:
    """The top-k of strings, as that of their ranks."""

    def launch(x: Array) -> tuple[Array, Array]:
        # As Python's strings: NumPy's own comparison stops at a NUL.
        ranks = np.asarray(np.unique(x.astype(object), return_inverse=True)[1]).reshape(x.shape)
        positions = TOPK.run([ranks], (k, rule, axis, largest, dtypes.int64))[1]
        return np.take_along_axis(x, positions, axis) if x.ndim else x.copy(), positions.astype(
            dtype
        )

    return launch


def _length(x: TensorType, axis: int) -> int:
    return x.sizes[axis] if x.shape else 1


def _along(
    axis: int, x: TensorType, outs: Sequence[TensorType], kernel: RowKernel, cost: int, block: int
) -> Launch:
    """A launch that applies `kernel` to the rows of `x` along `axis`."""
    outer, inner = math.prod(x.sizes[:axis]), math.prod(x.sizes[axis + 1 :])
    rows, n, k = outer * inner, _length(x, axis), _length(outs[0], axis)
    shape, flat, out_dtypes = outs[0].sizes, (rows * k,), [out.dtype for out in outs]

    def some_rows(x: Array, results: list[Array], start: int, stop: int) -> None:
        kernel(x[start * n : stop * n], *[result[start * k : stop * k] for result in results])

    def launch(x: Array) -> Array | tuple[Array, ...]:
        results = [memory.empty(flat, dtype) for dtype in out_dtypes]
        if rows * k:
            x = (swap_last_axes(x.reshape(outer, n, inner)) if inner > 1 else x).reshape(-1)
            if x.size * cost < 2 * threads.GRAIN:
                kernel(x, *results)
            elif n > block and rows < 2 * threads.available():  # threads share each row instead
                for row in range(rows):
                    some_rows(x, results, row, row + 1)
            else:
                sharing = threads.count_threads(x.size * cost)
                parts = sharing * max(1, x.size // (sharing * block))
                threads.over_cuts(some_rows, threads.even_cuts(rows, parts), x, results)
            if inner > 1:
                results = [swap_last_axes(result.reshape(outer, inner, k)) for result in results]
        if len(results) == 1:
            return results[0].reshape(shape)
        return tuple([result.reshape(shape) for result in results])

    return launch
