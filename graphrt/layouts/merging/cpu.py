"""The CPU kernels that walk the ordered rows of CSR tensors."""

import numpy as np

from graphrt.backends.cpu import memory, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.core.dtypes import Array
from graphrt.core.types import Sizes
from graphrt.layouts.formats import check_fits
from graphrt.layouts.merging import ALIGN, ORDER, order_as_coo
from graphrt.ops.composite import in_ops


@ORDER.kernel("cpu")
def _order(crows: Array, cols: Array, values: Array, shape: Sizes) -> tuple[Array, ...]:
    if all(threads.over_cuts(_rows_ascend, threads.ragged_cuts(crows, len(cols)), crows, cols)):
        return crows, cols, values
    return in_ops("cpu", order_as_coo, crows, cols, values, shape)


@kernel
def _rows_ascend(crows: Array, cols: Array, start: int, stop: int) -> bool:
    """Whether the columns fail to rise only where a row starts."""
    first, last, falls = np.int64(crows[start]), np.int64(crows[stop]), 0
    for i in range(first + 1, last):
        falls += cols[np.uint64(i)] <= cols[np.uint64(i - 1)]
    for row in range(start, stop):
        at = np.int64(crows[np.uint64(row)])
        if first < at < crows[np.uint64(row + 1)]:
            falls -= cols[np.uint64(at)] <= cols[np.uint64(at - 1)]
    return falls == 0


@ALIGN.kernel("cpu")
def _align(*arguments: Array) -> tuple[Array, ...]:
    """Each range of rows is merged where it would start with no shared entry, then moved up."""
    x_crows, x_cols, x_values, y_crows, y_cols, y_values, _ = arguments
    room, word = (
        len(x_cols) + len(y_cols),
        f"i{x_values.itemsize}" if x_values.itemsize < 16 else x_values.dtype,
    )
    starts = np.add(x_crows, y_crows, dtype=np.int64)
    outs = [
        memory.empty((room,), dtype) for dtype in (x_cols.dtype, x_values.dtype, x_values.dtype)
    ]
    sides = x_crows, x_cols, x_values.view(word), y_crows, y_cols, y_values.view(word)
    cuts, ends = (
        threads.weighted_cuts(starts, threads.count_threads(4 * room)),
        np.empty_like(starts),
    )
    threads.over_cuts(
        _merge_rows, cuts, *sides, ends, outs[0], outs[1].view(word), outs[2].view(word)
    )
    ends[0] = done = 0
    for start, stop in zip(cuts, cuts[1:] if len(starts) > 1 else ()):
        first, last = starts[start], ends[stop]
        if first > done:
            ends[start + 1 : stop + 1] -= first - done
            threads.run_tasks(lambda i, a=first, b=last, to=done: _move_up(outs[i], a, b, to), 3)  # type: ignore[misc]
        done += last - first
    check_fits("sparse.add", "entries", int(done), x_cols.dtype)
    return ends.astype(x_crows.dtype), *(out[:done] for out in outs)


def _move_up(array: Array, first: int, last: int, to: int) -> None:
    array[to : to + last - first] = array[first:last]


@kernel
def _merge_rows(
    x_crows: Array, x_cols: Array, x_values: Array, y_crows: Array, y_cols: Array, y_values: Array,
    ends: Array, cols: Array, first: Array, second: Array, start: int, stop: int,
) -> None:  # fmt: skip
    i, j, one = np.uint64(x_crows[start]), np.uint64(y_crows[start]), np.uint64(1)
    to, zero = i + j, first.dtype.type(0)
    for row in range(start, stop):
        x_end, y_end = np.uint64(x_crows[row + 1]), np.uint64(y_crows[row + 1])
        while (i < x_end) & (j < y_end):
            a, b, u, v = x_cols[i], y_cols[j], x_values[i], y_values[j]
            cols[to], first[to], second[to] = (
                min(a, b),
                u if a <= b else zero,
                v if b <= a else zero,
            )
            i, j, to = i + np.uint64(a <= b), j + np.uint64(b <= a), to + one
        while i < x_end:
            cols[to], first[to], second[to] = x_cols[i], x_values[i], zero
            i, to = i + one, to + one
        while j < y_end:
            cols[to], first[to], second[to] = y_cols[j], zero, y_values[j]
            j, to = j + one, to + one
        ends[row + 1] = to
