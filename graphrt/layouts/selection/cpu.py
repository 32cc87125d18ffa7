"""The CPU kernel of sparse top-k: a heap for each row, with its worst entry on top."""

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.layouts.selection import TOPK
from graphrt.ops.gather import GATHER
from graphrt.ops.sort.keys import LANES, encode, lanes_below, order_of, word_dtype

MAX_RANKED = 32  # entries of a row that are compared with each other, at once, and need no heap


@TOPK.kernel("cpu")
def _topk(crows: Array, cols: Array, values: Array, k: int) -> tuple[Array, Array, Array]:
    nnz, (bits, order) = len(values), order_of(values.dtype, True)
    keys = memory.empty((nnz,), word_dtype(values))
    threads.over_range(encode, nnz, nnz, values.view(bits), *order, keys)
    kept = memory.empty(crows.shape, crows.dtype)
    _count_kept(crows, min(k, nnz), kept)
    picks = memory.empty((int(kept[-1]),), dtypes.int64)
    cuts = threads.ragged_cuts(crows, nnz + 32 * len(picks))
    threads.over_cuts(_pick, cuts, crows, cols, keys, kept, picks)
    return (
        kept,
        GATHER.run([cols, picks], (0, 0, "gather")),
        GATHER.run([values, picks], (0, 0, "gather")),
    )


@kernel
def _count_kept(crows: Array, k: int, kept: Array) -> None:
    kept[0] = 0
    for row in range(len(crows) - 1):
        kept[row + 1] = kept[row] + min(k, crows[row + 1] - crows[row])


@helper
def _is_worse(cols: Array, keys: Array, first: int, second: int) -> bool:
    a, b = np.uint64(first), np.uint64(second)
    return keys[a] > keys[b] if keys[a] != keys[b] else cols[a] > cols[b]


@helper
def _sink(cols: Array, keys: Array, heap: Array, size: int, hole: int, entry: int) -> None:
    """Put `entry` at `hole` or below it."""
    while 2 * hole + 1 < size:
        left, right = 2 * hole + 1, min(2 * hole + 2, size - 1)
        child = left + _is_worse(cols, keys, heap[np.uint64(right)], heap[np.uint64(left)])
        if not _is_worse(cols, keys, heap[np.uint64(child)], entry):
            break
        heap[np.uint64(hole)], hole = heap[np.uint64(child)], child
    heap[np.uint64(hole)] = entry


@helper
def _by_rank(cols: Array, keys: Array, begin: int, end: int, picks: Array) -> None:
    """Count the entries that beat each one. Those that are not picked overwrite the last."""
    row = simd.load_first(keys, begin, end - begin, simd.splat(keys, 0, MAX_RANKED))
    real, last, kth = (1 << end - begin) - 1, len(picks) - 1, begin
    for entry in range(begin, end):
        key = keys[np.uint64(entry)]
        rank = simd.count_bits(simd.bits_of(row < key) & real)
        ties = simd.bits_of(row == key) & real ^ 1 << entry - begin
        while ties:
            rank += cols[np.uint64(begin + simd.lowest_bit(ties))] < cols[np.uint64(entry)]
            ties &= ties - 1
        picks[np.uint64(min(rank, last))] = entry
        kth = entry if rank == last else kth
    picks[last] = kth


@kernel
def _pick(
    crows: Array, cols: Array, keys: Array, kept: Array, picks: Array, start: int, stop: int
) -> None:
    for row in range(start, stop):
        heap, begin, end = picks[kept[row] : kept[row + 1]], crows[row], crows[row + 1]
        k = len(heap)
        if k and end - begin <= MAX_RANKED:
            _by_rank(cols, keys, begin, end, heap)
            continue
        for i in range(k - 1, -1, -1):
            _sink(cols, keys, heap, k, i, begin + i)
        for at in range(begin + k, end if k else 0, LANES):
            some = simd.load_first(keys, at, end - at, simd.splat(keys, 0, LANES))
            hits = simd.bits_of(some <= keys[heap[0]]) & lanes_below(end - at)
            while hits:
                entry = at + simd.lowest_bit(hits)
                if _is_worse(cols, keys, heap[0], entry):
                    _sink(cols, keys, heap, k, 0, entry)
                hits &= hits - 1
        for size in range(k - 1, 0, -1):
            entry, heap[size] = heap[size], heap[0]
            _sink(cols, keys, heap, size, 0, entry)
