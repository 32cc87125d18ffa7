"""The CPU kernels of gather.

Each sees `x` as `[batch, outer, n, width]` bytes and `index` as `[batch, picks]`, fills a range
of the `batch * outer * picks` output slices, and returns False on an index out of range.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import helper, kernel
from graphrt.backends.cpu.simd import CACHE_LINE
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.ops.gather import GATHER, resolve_axes, verify

MAX_TAKEN = 1 << 11  # up to this many slices, NumPy's `take` is done before a kernel has started
MIN_STREAMED_BYTES = 1 << 23  # a smaller result is better left in the cache for its reader
SLICES_AHEAD = 16  # how far prefetching runs ahead: enough to cover the latency of memory
ELEMENTS_AHEAD = 64
MAX_SWEPT_BYTES = 1 << 19  # two rows must fit in the L2 cache
MIN_SWEEP_LEAD = 512  # elements; the next of many short rows is too near
MAX_PREFETCHED_BYTES = 512  # of each slice; the hardware takes over from there


@GATHER.kernel("cpu", staged=True)
def _gather(
    out: TensorType, x: TensorType, index: TensorType, axis: int | None, batch_dims: int, op: str
) -> Launch:
    axis, batch_dims = resolve_axes(x, index, axis, batch_dims)
    shape, dtype, n = out.sizes, out.dtype, x.sizes[axis]
    batch, outer = math.prod(x.sizes[:batch_dims]), math.prod(x.sizes[batch_dims:axis])
    picks, inner = math.prod(index.sizes[batch_dims:]), math.prod(x.sizes[axis + 1 :])
    slices, width = batch * outer * picks, inner * dtype.itemsize

    check = functools.partial(verify, x, axis=axis, batch_dims=batch_dims, op=op)

    def nothing(x: Array, index: Array) -> Array:
        check(index)
        return np.empty(shape, dtype)

    def by_numpy(x: Array, index: Array) -> Array:
        try:
            return x.take(index, axis)
        except IndexError:
            check(index)
            raise

    def strings(x: Array, index: Array) -> Array:
        check(index)
        x, index = x.reshape(batch, outer, n, inner), index.reshape(batch, 1, picks, 1)
        return np.take_along_axis(x, index, 2).reshape(shape)

    if not slices * width:
        return nothing
    is_small = slices <= MAX_TAKEN and out.nbytes < memory.MIN_RECYCLED_BYTES
    if shape and not batch_dims and (is_small or dtype == dtypes.string):
        return by_numpy
    if dtype == dtypes.string:
        return strings
    if width in (1, 2, 4, 8):
        copy, unit, width = _copy_elements, np.dtype(f"i{width}"), 1
    else:
        streams = width % CACHE_LINE == 0 and out.nbytes >= MIN_STREAMED_BYTES
        copy, unit = (
            _slice_copier(min(1 << width.bit_length() - 1, CACHE_LINE), streams),
            dtypes.int8,
        )
    work = 2 * slices + out.nbytes // 8

    def by_kernel(x: Array, index: Array) -> Array:
        result = memory.empty(shape, dtype)
        source, target = x.ravel().view(unit), result.ravel().view(unit)
        sizes = outer, n, picks, width
        if not all(threads.over_range(copy, slices, work, source, index.ravel(), target, *sizes)):
            check(index)
        return result

    return by_kernel


@kernel
def _copy_elements(
    x: Array,
    index: Array,
    out: Array,
    outer: int,
    n: int,
    picks: int,
    _: int,
    start: int,
    stop: int,
) -> bool:
    row, first = divmod(start, picks)
    batch, within = divmod(row, outer)
    # Where most lines of a row get read, in an order that the hardware cannot guess, sweep the
    # next row into the cache meanwhile. Otherwise fetch just the elements that are coming up.
    stride, row_bytes = -(-n // picks), n * x.itemsize
    sweeps = stride * x.itemsize <= CACHE_LINE and row_bytes <= MAX_SWEPT_BYTES
    while start < stop:
        count = min(picks - first, stop - start)
        source, chosen = row * n, batch * picks + first
        swept = source + first * stride + max(n, MIN_SWEEP_LEAD)
        for j in range(count):
            if sweeps:
                simd.prefetch(x, swept + j * stride)
            else:
                coming = min(chosen + j + ELEMENTS_AHEAD, len(index) - 1)
                simd.prefetch(x, source + index[np.uint64(coming)])
            simd.prefetch(index, chosen + j + 4 * ELEMENTS_AHEAD)
            position = np.uint64(index[np.uint64(chosen + j)])
            if position >= np.uint64(n):
                position += np.uint64(n)
                if position >= np.uint64(n):
                    return False
            out[np.uint64(start + j)] = x[np.uint64(source) + position]
        start, first, row = start + count, 0, row + 1
        batch, within = (batch + 1, 0) if within + 1 == outer else (batch, within + 1)
    return True


@helper
def _from_start(index: int, n: int) -> np.uint64:
    """A position, which is at least `n` if the index is out of range on either side."""
    return np.uint64(index + (n & index >> 63))


@functools.cache
def _slice_copier(chunk: int, streams: bool) -> Callable[..., bool]:
    """A kernel that copies slices in chunks, of which the last may overlap the one before."""

    @kernel
    def copy_slices(
        x: Array,
        index: Array,
        out: Array,
        outer: int,
        n: int,
        picks: int,
        width: int,
        start: int,
        stop: int,
    ) -> bool:
        reach = min(width, MAX_PREFETCHED_BYTES)
        lead = max(SLICES_AHEAD, ELEMENTS_AHEAD * CACHE_LINE // (reach + CACHE_LINE))
        for row in range(start // picks, -(-stop // picks)):
            first, last = max(start - row * picks, 0), min(stop - row * picks, picks)
            chosen = index[row // outer * picks :]
            for j in range(first, last):
                coming = _from_start(chosen[np.uint64(min(j + lead, last - 1))], n)
                ahead = (row * n + np.int64(coming)) * width
                simd.prefetch(x, ahead + reach - 1)
                for byte in range(0, reach if chunk == CACHE_LINE else 1, CACHE_LINE):
                    simd.prefetch(x, ahead + byte)
                position = _from_start(chosen[np.uint64(j)], n)
                if position >= np.uint64(n):
                    return False
                at, to = (row * n + np.int64(position)) * width, (row * picks + j) * width
                if streams:
                    for byte in range(0, width, chunk):
                        simd.stream(out, to + byte, simd.load(x, at + byte, chunk))
                    continue
                for byte in range(0, width - chunk if chunk == CACHE_LINE else 1, chunk):
                    simd.store(out, to + byte, simd.load(x, at + byte, chunk))
                simd.store(out, to + width - chunk, simd.load(x, at + width - chunk, chunk))
        simd.fence()
        return True

    return copy_slices
