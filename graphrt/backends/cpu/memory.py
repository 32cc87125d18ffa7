"""Allocation that recycles large buffers.

Fresh memory costs a page fault for every page, which can double the time of a streaming kernel.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from graphrt.backends.cpu import threads
from graphrt.core.dtypes import Array, DType, name_of

ALIGNMENT = 64  # a cache line: aligned rows straddle fewer of them
MIN_RECYCLED_BYTES = 1 << 16  # below this, malloc recycles for less
# What may lie idle. More would spare page faults on larger working sets, at the user's expense.
MAX_IDLE_BYTES = 1 << 29
MAX_IDLE_BLOCKS = 64
# NumPy pays for each row that it copies, so narrow ones go by columns, in blocks that stay cached.
MAX_NARROW, NARROW_BLOCK = 6, 1 << 16

# Idle blocks, oldest first. A block may come back inside any allocation, through the garbage
# collector, so no lock guards this: each step is one atomic dict operation.
_idle: dict[int, Array] = {}
_tickets = itertools.count()


class _Lease:
    """The owner of an array's memory. Every view and export keeps it, and so the block, alive."""

    __slots__ = ("__array_interface__", "_block")

    def __init__(self, block: Array, shape: tuple[int, ...], dtype: DType) -> None:
        self._block = block
        address = block.__array_interface__["data"][0]
        self.__array_interface__: dict[str, Any] = {
            "version": 3,
            "shape": shape,
            "typestr": dtype.str,
            "data": (address + -address % ALIGNMENT, False),
        }

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_exiting() or len(self._block) > MAX_IDLE_BYTES:  # on exit, globals may be gone
            return
        _idle[next(_tickets)] = self._block
        while len(_idle) > MAX_IDLE_BLOCKS or idle_bytes() > MAX_IDLE_BYTES:
            _idle.pop(min(_idle.copy(), default=-1), None)


def idle_bytes() -> int:
    """The size of the buffers that wait to be used again."""
    return sum(map(len, _idle.copy().values()))


def release_idle() -> None:
    _idle.clear()


def _take_block(nbytes: int) -> Array:
    step = 1 << (nbytes.bit_length() - 4)  # eight sizes to each doubling, so near sizes share
    size = nbytes + -nbytes % step + ALIGNMENT
    for ticket, block in reversed(_idle.copy().items()):
        if len(block) == size and _idle.pop(ticket, None) is not None:
            return block
    return np.empty(size, np.uint8)


def empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """An uninitialised C-contiguous array."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < MIN_RECYCLED_BYTES or dtype.kind == "T":
        return np.empty(shape, dtype)
    try:
        block = _take_block(nbytes)
    except (MemoryError, ValueError):
        release_idle()
        raise MemoryError(
            f"cannot allocate {nbytes:,} bytes for a dense {name_of(dtype)}{list(shape)}"
        ) from None
    return np.asarray(_Lease(block, shape, dtype))


def is_own_memory(array: Array) -> bool:
    """Whether every view of the memory of `array` must refer to `array` itself."""
    return array.flags.writeable and (
        array.flags.owndata or isinstance(cast(object, array.base), _Lease)
    )


def _assign(target: Array, source: Array, start: int, stop: int) -> None:
    if target.ndim == 1 or target.shape[-1] > MAX_NARROW:
        target[start:stop] = source[start:stop]
        return
    step = max(1, NARROW_BLOCK // target[0].size)
    for top in range(start, stop, step):
        rows = slice(top, min(top + step, stop))
        for column in range(target.shape[-1]):
            target[rows, ..., column] = source[rows, ..., column]


def copy(source: Array) -> Array:
    """A C-contiguous, aligned copy."""
    if source.nbytes < MIN_RECYCLED_BYTES or source.dtype.kind == "T":
        return source.copy()
    result = empty(source.shape, source.dtype)
    assign(result, source)
    return result


def assign(target: Array, source: Array) -> None:
    """`target[...] = source`, of one shape, in threads."""
    if source.flags.c_contiguous and target.flags.c_contiguous:
        target, source = target.reshape(-1), source.reshape(-1)
    while len(target) == 1 and target.ndim > 1:
        target, source = target[0], source[0]
    if target.size:
        threads.over_range(_assign, len(target), source.nbytes // 8, target, source)


def _fill(target: Array, value: Any, start: int, stop: int) -> None:
    target[start:stop] = value


def full(shape: tuple[int, ...], value: Any, dtype: DType) -> Array:
    """An array with `value` everywhere."""
    result = empty(shape, dtype)
    threads.over_range(
        _fill, result.size, result.nbytes // 8 * (dtype.kind != "T"), result.reshape(-1), value
    )
    return result
