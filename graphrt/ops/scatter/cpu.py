"""The CPU kernels of the scatters. Sizes alone decide the order of the arithmetic."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory, simd, threads, ufuncs
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.quiet import quiet
from graphrt.core.types import Sizes
from graphrt.ops.scatter import COMBINERS, RAVEL, SCATTER, verify

ELEMENTS_AHEAD, ROWS_AHEAD = 48, 12  # how far prefetching runs ahead
PICKED = 1024  # indices that a thread sifts at once for the rows that are its own
# Many elements that go to few are cut into this many parts, each with a table of its own.
TABLES, MIN_PER_TABLE_ENTRY, MIN_TABLED = 4, 16, 1 << 18
MIN_SHARED_BYTES = 16  # of a row; with less, sifting the indices costs as much as the work


@SCATTER.kernel("cpu")
def _scatter(x: Array, index: Array, rows: Array, how: str, op: str) -> Array:
    if x.dtype == dtypes.float16:
        wide = (ufuncs.cast(each, dtypes.float32) for each in (x, rows))
        if how != "assign":
            return ufuncs.cast(_scatter(next(wide), index, next(wide), how, op), x.dtype)
    if x.dtype == dtypes.bool_:
        how = {"add": "maximum", "multiply": "minimum"}.get(how, how)
        return _scatter(x.view(np.int8), index, rows.view(np.int8), how, op).view(x.dtype)
    out, width = memory.copy(x), math.prod(x.shape[1:])
    if x.dtype == dtypes.string or not x.size:
        verify(index[:, None], x.shape[:1], op)
        out[index] = rows
        return out
    dtype = np.dtype(f"i{x.itemsize}") if how == "assign" and x.itemsize < 16 else x.dtype
    target, source = out.view(dtype).reshape(-1, width), rows.reshape(-1)
    source = source.view(dtype) if how == "assign" else source
    source = source.reshape(-1, width) if rows.ndim else np.tile(source, (1, width))
    fill = _by_elements if width == 1 else _by_rows
    if not fill(target, index, source, rows.ndim > 0, how):
        verify(index[:, None], x.shape[:1], op)
    return out


def _by_elements(out: Array, index: Array, rows: Array, step: int, how: str) -> bool:
    combine, out, rows = _kernels(COMBINERS.index(how))[0], out[:, 0], rows[:, 0]
    if how in ("assign", "multiply") or len(index) < max(
        MIN_TABLED, MIN_PER_TABLE_ENTRY * len(out)
    ):
        return combine(out, index, rows, step, 0, len(index))
    # An extreme may meet x again, but a sum may not: adding -0.0 changes nothing.
    blank = out if how != "add" else -0.0 if out.dtype.kind in "fc" else 0
    tables = [out, *(np.full_like(out, blank) for _ in range(TABLES - 1))]
    cuts = threads.even_cuts(len(index), TABLES)
    done = threads.run_tasks(
        lambda i: combine(tables[i], index, rows, step, *cuts[i : i + 2]), TABLES
    )
    for table in tables[1:]:
        quiet().run(getattr(np, how), out, table, out=out)
    return all(done)


def _by_rows(out: Array, index: Array, rows: Array, step: int, how: str) -> bool:
    """Each thread takes every so many groups of output rows, which spreads the busy ones."""
    combine, row_bytes = _kernels(COMBINERS.index(how))[1], out[0].nbytes
    parts = threads.count_threads(len(index) * out.shape[1]) if row_bytes >= MIN_SHARED_BYTES else 1
    parts, shift = 1 << parts.bit_length() - 1, (4 * simd.CACHE_LINE // row_bytes).bit_length()

    def part(number: int) -> bool:
        return combine(out, index, rows, step, shift, parts - 1, number, np.empty((2, PICKED), int))

    return all(threads.run_tasks(part, parts))


@functools.cache
def _kernels(how: int) -> tuple[Callable[..., bool], Callable[..., bool]]:
    combined: Any = helper(
        [
            lambda old, new: new,
            lambda old, new: old + new,
            lambda old, new: old * new,
            lambda old, new: old if (old > new) | (old != old) else new,
            lambda old, new: old if (old < new) | (old != old) else new,
        ][how]
    )

    def combine_elements(
        out: Array, index: Array, rows: Array, step: int, start: int, stop: int
    ) -> bool:
        for i in range(start, stop):
            simd.prefetch(out, index[np.uint64(min(i + ELEMENTS_AHEAD, stop - 1))])
            to = _from_start(index[np.uint64(i)], len(out))
            if to >= np.uint64(len(out)):
                return False
            out[to] = combined(out[to], rows[np.uint64(i * step)])
        return True

    def combine_rows(
        out: Array,
        index: Array,
        rows: Array,
        step: int,
        shift: int,
        mask: int,
        own: int,
        room: Array,
    ) -> bool:
        (n, width), sources, targets = out.shape, room[0], room[1]
        for begin in range(0, len(index), PICKED):
            count = 0
            for i in range(begin, min(begin + PICKED, len(index))):
                to = _from_start(index[np.uint64(i)], n)
                if to >= np.uint64(n):
                    return False
                sources[np.uint64(count)], targets[np.uint64(count)] = i * step, to
                count += np.int64(to) >> shift & mask == own
            for i in range(count):
                ahead = np.uint64(min(i + ROWS_AHEAD, count - 1))
                for j in range(0, min(width, 8 * simd.per_line(out)), simd.per_line(out)):
                    simd.prefetch(out, targets[ahead] * width + j)
                    simd.prefetch(rows, sources[ahead] * width + j)
                target, source = out[np.uint64(targets[i])], rows[np.uint64(sources[i])]
                for j in range(width):
                    target[j] = combined(target[j], source[j])
        return True

    for function in combine_elements, combine_rows:
        function.__qualname__ += f"_{COMBINERS[how]}"
    return kernel(combine_elements), kernel(combine_rows)


@helper
def _from_start(index: int, n: int) -> np.uint64:
    """A position, which is at least `n` if the index is out of range on either side."""
    return np.uint64(index + (n & np.int64(index) >> 63))


@RAVEL.kernel("cpu")
def _ravel(index: Array, sizes: Sizes, op: str) -> Array:
    out = memory.empty(index.shape[:-1], dtypes.int64)
    arguments = index.reshape(out.size, len(sizes)), np.array(sizes, np.int64), out.reshape(-1)
    if not all(threads.over_range(_offsets, out.size, index.size + out.size, *arguments)):
        verify(index, sizes, op)
    return out


@kernel
def _offsets(index: Array, sizes: Array, out: Array, start: int, stop: int) -> bool:
    inside = True
    for begin in range(start, stop, PICKED):
        piece = out[begin : min(begin + PICKED, stop)]
        piece[:] = 0
        for dim in range(len(sizes)):
            size = sizes[dim]
            for i in range(len(piece)):
                at = _from_start(index[np.uint64(begin + i), dim], size)
                inside &= bool(at < np.uint64(size))
                piece[i] = piece[i] * size + np.int64(at)
    return inside
