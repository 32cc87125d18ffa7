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
# Many rows that go to few are cut into parts, each with a table of its own.
MAX_TABLES, MIN_PER_TABLE_ROW, MIN_TABLED = 8, 8, 1 << 18
MAX_NEAR_BYTES = 1 << 20  # of a table that stays in the L2 cache, and needs no prefetching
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
    if not _in_tables(target, index, source, rows.ndim > 0, how):
        verify(index[:, None], x.shape[:1], op)
    return out


def _in_tables(out: Array, index: Array, rows: Array, step: int, how: str) -> bool:
    fill, count = _by_elements if out.shape[1] == 1 else _by_rows, 1
    if how not in ("assign", "multiply") and len(index) * out.shape[1] >= MIN_TABLED:
        count = min(MAX_TABLES, len(index) // (MIN_PER_TABLE_ROW * len(out)))
        is_exact = how != "add" or out.dtype.kind in "iu"
        count = min(count, threads.available()) if is_exact else 1 << count.bit_length() >> 1
    if count <= 1:
        return fill(out, index, rows, step, how)
    cuts, before = threads.even_cuts(len(index), count), None if how == "add" else memory.copy(out)

    def part(number: int) -> Array | None:
        if before is None:  # an extreme may meet x again, but a sum may not: -0.0 adds nothing
            blank = -np.zeros((), out.dtype) if out.dtype.kind in "fc" else 0
            table = memory.full(out.shape, blank, out.dtype) if number else out
        else:
            table = memory.copy(before) if number else out
        own = slice(*cuts[number : number + 2])
        return table if fill(table, index[own], rows[own] if step else rows, step, how) else None

    tables = threads.run_tasks(part, count)
    if any(table is None for table in tables):
        return False

    def join(start: int, stop: int) -> None:
        for table in tables[1:]:
            quiet().run(getattr(np, how), out[start:stop], table[start:stop], out=out[start:stop])  # type: ignore[index]

    threads.over_range(join, len(out), out.size * count)
    return True


def _by_elements(out: Array, index: Array, rows: Array, step: int, how: str) -> bool:
    combine = _kernels(COMBINERS.index(how))[0]
    return combine(out.reshape(-1), index, rows.reshape(-1), step, out.nbytes > MAX_NEAR_BYTES)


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

    def combine_elements(out: Array, index: Array, rows: Array, step: int, is_far: bool) -> bool:
        for i in range(len(index)):
            if is_far:
                simd.prefetch(out, index[np.uint64(min(i + ELEMENTS_AHEAD, len(index) - 1))])
            to = np.uint64(index[i])
            if to >= np.uint64(len(out)):
                to += np.uint64(len(out))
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
