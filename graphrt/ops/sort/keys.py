"""Integer keys whose ascending order is the order of the elements.

Elements are read as integers of their own width ("bits"), so floats need no kernels of their own.
`infinity` is the bits of +inf, or 0 for integers. `flip` is -1 to descend, and otherwise 0.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from graphrt.backends.cpu import simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.backends.cpu.simd import Vector
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType

LANES = 16
LINES_AHEAD = 64  # how far prefetching runs ahead of a scan


class Order(NamedTuple):
    infinity: int
    flip: int


class Spread(NamedTuple):
    """The bounds of some keys, and in how many of their lowest bits they all agree."""

    low: int
    high: int
    fixed_bits: int


ASCENDING_INTEGERS = Order(0, 0)


@functools.cache
def order_of(dtype: DType, descending: bool) -> tuple[DType, Order]:
    """The dtype of the bits of `dtype`, and how they make keys."""
    bits = dtypes.uint8 if dtype.kind in "bu" else np.dtype(f"i{dtype.itemsize}")
    infinity = np.array(np.inf, dtype).view(bits).item() if dtype.kind == "f" else 0
    return bits, Order(infinity, -descending)


def word_dtype(bits: Array) -> DType:
    """The narrowest dtype that holds the keys of `bits` and that words are sorted in."""
    return dtypes.int64 if bits.itemsize == 8 else dtypes.int32


@helper
def _nan(infinity: int) -> int:
    return infinity | infinity >> 1


@helper
def _negated_if_signed(bits: Array, v: Vector) -> Vector:
    """Sign and magnitude as two's complement, and the other way round."""
    return simd.where(v < 0, (v ^ simd.highest(bits)) + 1, v)


@helper
def keys_of(bits: Array, v: Vector, infinity: int, flip: int) -> Vector:
    if infinity:
        is_nan = (v & simd.highest(bits)) > infinity
        v = simd.where(is_nan, _nan(infinity), _negated_if_signed(bits, v))
    return v ^ flip


@helper
def key_at(bits: Array, at: int, infinity: int, flip: int) -> int:
    return simd.least(keys_of(bits, simd.load(bits, at, 1), infinity, flip))


@helper
def load_keys(bits: Array, at: int, count: int, infinity: int, flip: int) -> Vector:
    """The keys of up to `count` elements, followed by copies of the first."""
    rest = simd.splat(bits, bits[np.uint64(at)], LANES)
    return keys_of(bits, simd.load_first(bits, at, count, rest), infinity, flip)


@helper
def prefetch_ahead(bits: Array, at: int, count: int) -> None:
    """Keep the cache ahead of a scan that now reads `count` elements."""
    for line in range(0, count, simd.per_line(bits)):
        simd.prefetch(bits, at + line + LINES_AHEAD * simd.per_line(bits))


@helper
def lanes_below(count: int) -> int:
    """The bits of a mask of the first `count` lanes."""
    return (1 << min(count, LANES)) - 1


def measure(bits: Array, order: Order) -> Spread:
    lows, highs, changes = zip(*threads.over_range(_measure, len(bits), len(bits), bits, *order))
    changed = functools.reduce(operator.or_, changes) or 1
    return Spread(min(lows), max(highs), (changed & -changed).bit_length() - 1)


@kernel
def _measure(bits: Array, infinity: int, flip: int, start: int, stop: int) -> tuple[int, int, int]:
    low = high = first = load_keys(bits, 0, 1, infinity, flip)
    changed = first ^ first
    for at in range(start, stop, LANES):
        keys = load_keys(bits, at, stop - at, infinity, flip)
        low, high = simd.minimum(low, keys), simd.maximum(high, keys)
        changed = changed | keys ^ first
    return simd.least(low), simd.greatest(high), simd.any_bits(changed)


@helper
def _bits_of_keys(bits: Array, keys: Vector, infinity: int, flip: int) -> Vector:
    """Undo `keys_of`, except that every zero comes back as 0.0 and every NaN as the usual one."""
    return _negated_if_signed(bits, keys ^ flip) if infinity else keys ^ flip


@kernel
def encode(bits: Array, infinity: int, flip: int, words: Array, start: int, stop: int) -> bool:
    """Make a word of each key, and say whether `decode` would give back other bits."""
    zero = lost = simd.splat(bits, 0, LANES)
    for at in range(start, stop, LANES):
        v = simd.load_first(bits, at, stop - at, zero)
        keys = keys_of(bits, v, infinity, flip)
        lost = lost | v ^ _bits_of_keys(bits, keys, infinity, flip)
        simd.store_first(words, at, stop - at, simd.convert(keys, words))
    return simd.bits_of(lost == 0) != lanes_below(LANES)


@kernel
def decode(words: Array, infinity: int, flip: int, out: Array, start: int, stop: int) -> None:
    zero = simd.splat(words, 0, LANES)
    for at in range(start, stop, LANES):
        keys = simd.convert(simd.load_first(words, at, stop - at, zero), out)
        simd.store_first(out, at, stop - at, _bits_of_keys(out, keys, infinity, flip))


@kernel
def restore_ties(
    bits: Array, infinity: int, flip: int, n: int, out: Array, start: int, stop: int
) -> None:
    """Give the zeros and NaNs of sorted rows their own bits back, in their first order."""
    for row in range(start * n, stop * n, n):
        for key in (flip, _nan(infinity) ^ flip):
            to, high = row, row + n
            while to < high:
                middle = (to + high) >> 1
                below = key_at(out, middle, infinity, flip) < key
                to, high = (middle + 1, high) if below else (to, middle)
            if to == row + n or key_at(out, to, infinity, flip) != key:
                continue
            for at in range(row, row + n, LANES):
                keys = load_keys(bits, at, row + n - at, infinity, flip)
                found = simd.bits_of(keys == key) & lanes_below(row + n - at)
                while found and to < row + n:
                    out[np.uint64(to)] = bits[np.uint64(at + simd.lowest_bit(found))]
                    to += 1
                    found &= found - 1


@kernel
def pack(
    bits: Array,
    infinity: int,
    flip: int,
    n: int,
    base: int,
    shift: int,
    mask: int,
    words: Array,
    start: int,
    stop: int,
) -> None:
    """Make words of `key - base << shift`, with each element's place in its row under `mask`."""
    row = start - start % n
    while row < stop:
        end = min(row + n, stop)
        for at in range(max(row, start), end, LANES):
            keys = simd.convert(load_keys(bits, at, end - at, infinity, flip), words)
            places = simd.lane_numbers(words, LANES) + (at - row)
            simd.store_first(words, at, end - at, (keys - base << shift) & ~mask | places)
        row += n
