"""Sorting the rows of a flat array of bits: their values, or their positions."""

import functools

import numpy as np

from graphrt.backends.cpu import memory, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.backends.cpu.sorting import sort_rows
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.ops.sort import counting, keys
from graphrt.ops.sort.keys import Order, Spread, key_at

MAX_INSERTED = 32  # a longer run of near ties is worth a sort of its own
MIN_MEASURED = 1 << 13  # below this many elements, narrower words save less than a pass costs


def sort_into(bits: Array, n: int, order: Order, out: Array) -> None:
    size = len(bits)
    words = out if bits.itemsize >= 4 else memory.empty((size,), keys.word_dtype(bits))
    lossy = any(threads.over_range(keys.encode, size, size, bits, *order, words))
    threads.over_range(keys.decode, size, size, sort_rows(words, n), *order, out)
    if lossy:
        threads.over_range(keys.restore_ties, size // n, size, bits, *order, n, out)


def argsort_into(bits: Array, n: int, order: Order, out: Array) -> None:
    """Sort words that hold a key above a position, which makes the sort stable.

    Where both do not fit, the lowest bits of the key are dropped and near ties sorted again.
    """
    size, place_bits = len(bits), (n - 1).bit_length()
    if bits.itemsize == 8 or (size >= MIN_MEASURED and (n == size or not order.infinity)):
        spread = keys.measure(bits, order)
    else:
        spread = _widest_spread(bits.dtype)
    if n == size >= MIN_MEASURED and counting.suits(n, spread):
        counting.argsort_into(bits, order, spread, out)
        return
    key_bits = max(1, (spread.high - spread.low).bit_length())
    middle = min(spread.low + (1 << key_bits - 1), dtypes.INT64_MAX)  # words are signed
    needed = key_bits - spread.fixed_bits + place_bits
    dtype = dtypes.int32 if max(needed, key_bits) <= 32 else dtypes.int64
    words = out if out.dtype == dtype else memory.empty((size,), dtype)
    shift, mask = 8 * dtype.itemsize - key_bits, (1 << place_bits) - 1
    threads.over_range(keys.pack, size, size, bits, *order, n, middle, shift, mask, words)
    words = sort_rows(words, n)
    if needed > 64:
        threads.over_range(_settle, size, size, bits, order, n, mask, words)
    threads.over_range(_unpack, size, size, words, mask, out)


@functools.cache
def _widest_spread(dtype: DType) -> Spread:
    return Spread(np.iinfo(dtype).min, np.iinfo(dtype).max, 0)


def _unpack(words: Array, mask: int, out: Array, start: int, stop: int) -> None:
    np.bitwise_and(words[start:stop], mask, out=out[start:stop], casting="unsafe")


def _settle(
    bits: Array, order: Order, n: int, mask: int, words: Array, start: int, stop: int
) -> None:
    """Order the runs of near ties that begin in a range, by their whole keys."""
    while start < stop:
        begin, start = _settle_short_runs(bits, *order, n, mask, words, start, stop)
        if begin < start:
            run, moves = words[begin:start], np.empty(start - begin, np.int64)
            # These keys differ only in the dropped bits, so this time they fit.
            argsort_into(bits[begin - begin % n :][run & mask], len(run), order, moves)
            run[:] = run[moves]


@kernel
def _settle_short_runs(
    bits: Array, infinity: int, flip: int, n: int, mask: int, words: Array, start: int, stop: int
) -> tuple[int, int]:
    """Return the bounds of the first long run that is out of order, or `stop` twice.

    Words move only within their run, so another thread may look at them for where a run ends.
    """
    row, at = start - start % n, start
    while row < at < stop and (words[at] ^ words[at - 1]) & ~mask == 0 and at < row + n:
        at += 1
    while at < stop:
        row += n * (at == row + n)
        begin, at = at, at + 1
        while at < row + n and (words[at] ^ words[begin]) & ~mask == 0:
            at += 1
        for i in range(begin + 1, at):
            word, j = words[i], i
            key = key_at(bits, row + (word & mask), infinity, flip)
            while j > begin and key < key_at(bits, row + (words[j - 1] & mask), infinity, flip):
                if at - begin > MAX_INSERTED:
                    return begin, at
                words[j] = words[j - 1]
                j -= 1
            words[j] = word
    return stop, stop
