"""Sparse times sparse on the CPU: Gustavson's method, once to count and once to fill."""

from typing import NamedTuple

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.layouts.formats import check_fits

# Each part clears a slot for every column. With more columns than this for each entry read, and
# than the minimum, it is cheaper to number the ones that occur.
MAX_COLUMNS_PER_ENTRY = 16
MIN_RENUMBERED_COLUMNS = 1 << 17
MAX_UNCOUNTED = 1 << 20  # up to this many products, one thread just makes room for them all
ENTRIES_AHEAD = 6  # how far prefetching runs ahead in x: enough to cover the latency of memory


class Rows(NamedTuple):
    crows: Array
    cols: Array
    values: Array

    def between(self, start: int, stop: int) -> "Rows":
        entries = slice(self.crows[start], self.crows[stop])
        return Rows(
            self.crows[start : stop + 1] - entries.start, self.cols[entries], self.values[entries]
        )


def count_products(x: Rows, y: Rows) -> Array:
    """How many multiplications come before each row of the product, and how many in all."""
    counts = memory.empty(x.crows.shape, dtypes.int64)
    counts[0] = 0
    cuts = threads.ragged_cuts(x.crows, 2 * len(x.cols))
    threads.over_cuts(_count_products, cuts, x.crows, x.cols, y.crows, counts)
    return np.cumsum(counts, out=counts)


def multiply(x: Rows, y: Rows, columns: int, index: DType) -> Rows:
    """The product, whose rows have no duplicates but may be unsorted."""
    counts = count_products(x, y)
    rows, products = len(counts) - 1, int(counts[-1])
    if columns > max(MAX_COLUMNS_PER_ENTRY * min(products, len(y.cols)), MIN_RENUMBERED_COLUMNS):
        x, y = _rows_met(x, y) if products < len(y.cols) else (x, y)
        labels, cols = np.unique(y.cols, return_inverse=True)
        product = multiply(x, y._replace(cols=cols), len(labels), index)
        return product._replace(cols=labels[product.cols].astype(index, copy=False))

    cuts = threads.ragged_cuts(counts, 4 * products if products > columns else 0)

    narrow = dtypes.int32 if max(rows, products) <= dtypes.INT32_MAX else dtypes.int64

    def count(start: int, stop: int) -> None:
        last_row = memory.full((columns,), -1, narrow)
        _count_columns(last_row, x.crows, x.cols, y.crows, y.cols, counts, start, stop)

    def fill(start: int, stop: int) -> None:
        scratch = memory.full((columns,), -1, narrow), memory.empty((columns,), values.dtype)
        _fill(*scratch, *x, *y, counts, crows, cols, values, start, stop)

    if len(cuts) == 2 and products <= MAX_UNCOUNTED:
        crows, room = np.zeros_like(counts), products
    else:
        threads.over_cuts(count, cuts)
        crows, room = counts, int(np.cumsum(counts, out=counts)[-1])
    check_fits("sparse.matmul", "entries", room, index)
    cols, values = memory.empty((room,), index), memory.empty((room,), x.values.dtype)
    threads.over_cuts(fill, cuts)
    if crows[-1] < room:
        cols, values = (memory.copy(part[: crows[-1]]) for part in (cols, values))
    return Rows(crows.astype(index, copy=False), cols, values)


def _rows_met(x: Rows, y: Rows) -> tuple[Rows, Rows]:
    """Factors of the same product, with a copy of the row of y that each entry of x meets."""
    starts, lengths = y.crows[x.cols], y.crows[1:][x.cols] - y.crows[x.cols]
    crows = np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
    entries = np.repeat(starts - crows[:-1], lengths) + np.arange(crows[-1])
    return x._replace(cols=np.arange(len(x.cols))), Rows(crows, y.cols[entries], y.values[entries])


@helper
def _span(crows: Array, row: int) -> range:
    return range(np.uint64(crows[np.uint64(row)]), np.uint64(crows[np.uint64(row + 1)]))


@helper
def _start_ahead(x_cols: Array, y_crows: Array, i: int) -> int:
    """Where the row of y starts that x will soon need; a later one's pointer is prefetched."""
    at, last = int(np.int64(i)), len(x_cols) - 1
    simd.prefetch(y_crows, x_cols[np.uint64(min(at + 2 * ENTRIES_AHEAD, last))])
    return y_crows[np.uint64(x_cols[np.uint64(min(at + ENTRIES_AHEAD, last))])]


@helper
def _prefetch_row(array: Array, start: int) -> None:
    simd.prefetch(array, start)
    simd.prefetch(array, start + simd.per_line(array))


@helper
def _row_products(x_crows: Array, x_cols: Array, y_crows: Array, row: int) -> int:
    count = 0
    for i in _span(x_crows, row):
        count += y_crows[np.uint64(x_cols[i] + 1)] - y_crows[np.uint64(x_cols[i])]
    return count


@kernel
def _count_products(
    x_crows: Array, x_cols: Array, y_crows: Array, counts: Array, start: int, stop: int
) -> None:
    for row in range(start, stop):
        counts[row + 1] = _row_products(x_crows, x_cols, y_crows, row)


@kernel
def _count_columns(
    last_row: Array,
    x_crows: Array,
    x_cols: Array,
    y_crows: Array,
    y_cols: Array,
    counts: Array,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        count = 0
        for i in _span(x_crows, row):
            _prefetch_row(y_cols, _start_ahead(x_cols, y_crows, i))
            for j in _span(y_crows, x_cols[i]):
                col = np.uint64(y_cols[j])
                count += last_row[col] != row
                last_row[col] = row
        counts[row + 1] = count


@kernel
def _fill(
    slots: Array,
    sums: Array,
    x_crows: Array,
    x_cols: Array,
    x_values: Array,
    y_crows: Array,
    y_cols: Array,
    y_values: Array,
    bounds: Array,
    crows: Array,
    cols: Array,
    values: Array,
    start: int,
    stop: int,
) -> None:
    """`slots` holds where each column last went: before the row's start means not in this row.

    The steps of `bounds` are at least the lengths of the rows. A row with more products than there
    are columns is added up densely in `sums`, which takes fewer steps for each.
    """
    for row in range(start, stop):
        begin = end = crows[row]
        if _row_products(x_crows, x_cols, y_crows, row) > len(slots):
            sums[:] = 0
            for i in _span(x_crows, row):
                scale = x_values[i]
                for j in _span(y_crows, x_cols[i]):
                    slots[np.uint64(y_cols[j])] = begin
                    sums[np.uint64(y_cols[j])] += scale * y_values[j]
            for place in range(len(slots)):
                if slots[place] == begin:
                    cols[np.uint64(end)], values[np.uint64(end)] = place, sums[place]
                    end += 1
            crows[row + 1] = end
            continue
        values[begin : begin + min(bounds[row + 1] - bounds[row], len(slots))] = 0
        for i in _span(x_crows, row):
            ahead, scale = _start_ahead(x_cols, y_crows, i), x_values[i]
            _prefetch_row(y_cols, ahead)
            _prefetch_row(y_values, ahead)
            for j in _span(y_crows, x_cols[i]):
                col = np.uint64(y_cols[j])
                is_new = slots[col] < begin
                slot = np.uint64(slots[col] + (end - slots[col] & -np.int64(is_new)))
                slots[col], cols[slot] = slot, col
                values[slot] += scale * y_values[j]
                end += is_new
        crows[row + 1] = end
