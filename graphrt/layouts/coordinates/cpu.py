"""Moving coordinates on the CPU."""

import functools
import math
from collections.abc import Callable

import numpy as np

from graphrt.backends.cpu import memory, simd, threads
from graphrt.backends.cpu.jit import kernel
from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.core.types import Sizes


def relocate(
    op: str, indices: Array, old: Sizes, new: Sizes, dtype: DType, *, axis: int, strict: bool = True
) -> Array:
    """The coordinates in `new` of those in `old`, a shape of the same size.

    Args:
        indices: a matrix with the coordinates of each entry along `axis`, as in the result.
        strict: each coordinate must lie within its dim, and not just the offset within the tensor.
    """
    nnz = indices.shape[1 - axis]
    out = memory.empty((nnz, len(new)) if axis else (len(new), nnz), dtype)
    tables = _tables(old, new, strict, dtype)
    if tables:
        move = _mover(len(old), len(new), axis)
        if all(threads.over_range(move, nnz, indices.size + out.size, indices, *tables, out)):
            return out
    _relocate_exactly(op, indices.T if axis else indices, old, new, strict, out.T if axis else out)
    return out


def _strides(shape: Sizes) -> list[int]:
    return [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]


@functools.lru_cache(maxsize=256)
def _tables(old: Sizes, new: Sizes, strict: bool, dtype: DType) -> tuple[int, Array, Array] | None:
    """The size; the stride and last coordinate of each old dim; and of each new one, the stride
    and its reciprocal. None where offsets do not fit in 63 bits, or coordinates in `dtype`."""
    total = math.prod(old)
    if not 0 < total <= dtypes.INT64_MAX or max(new, default=0) - 1 > np.iinfo(dtype).max:
        return None
    sources = [(s, n - 1 if strict else (total - 1) // s) for s, n in zip(_strides(old), old)]
    targets = [(stride, (2**64 - 1) // stride) for stride in _strides(new)]
    first, second = (np.array(table, np.uint64).reshape(-1, 2) for table in (sources, targets))
    return total, first, second


@functools.cache
def _mover(old_rank: int, new_rank: int, axis: int) -> Callable[..., bool]:
    """A kernel that returns False if an entry is out of range. Its loops over dims unroll."""

    @kernel
    def move_entries(
        indices: Array,
        total: int,
        sources: Array,
        targets: Array,
        out: Array,
        start: int,
        stop: int,
    ) -> bool:
        for entry in range(np.uint64(start), np.uint64(stop)):
            offset, outside = np.uint64(0), False
            for dim in range(old_rank):
                coordinate = np.uint64(indices[entry, dim] if axis else indices[dim, entry])
                offset += coordinate * sources[dim, 0]
                outside |= (coordinate > sources[dim, 1]) | (offset >= np.uint64(total))
            if outside:
                return False
            for dim in range(new_rank):
                stride, quotient = targets[dim, 0], offset
                if dim < new_rank - 1:  # the rounded-down reciprocal gives the quotient or one less
                    quotient = simd.multiply_high(offset, targets[dim, 1])
                    quotient += np.uint64(offset - quotient * stride >= stride)
                offset -= quotient * stride
                if axis:
                    out[entry, dim] = quotient
                else:
                    out[dim, entry] = quotient
        return True

    return move_entries


def _relocate_exactly(
    op: str, indices: Array, old: Sizes, new: Sizes, strict: bool, out: Array
) -> None:
    """The same in NumPy, on Python's integers if need be, with an error for each fault."""
    total = math.prod(old)
    is_small = total * (len(old) + 1) <= dtypes.INT64_MAX
    outside = np.full(indices.shape[1], total == 0)
    offsets = np.zeros(indices.shape[1], np.int64 if is_small else object)
    for coordinates, size, stride in zip(indices, old, _strides(old)) if total else ():
        outside |= (coordinates < 0) | (coordinates >= (size if strict else -(-total // stride)))
        offsets += coordinates.astype(offsets.dtype) * stride
    outside |= offsets >= total
    if outside.any():
        entry = outside.argmax()
        raise IndexError(
            f"{op}: entry {entry} is at {indices[:, entry].tolist()}, outside the shape {list(old)}"
        )
    for dim, stride in enumerate(_strides(new) if total else ()):
        coordinates, offsets = offsets // stride, offsets % stride
        if (largest := coordinates.max(initial=0)) > np.iinfo(out.dtype).max:
            raise ValueError(
                f"{op}: the coordinate {largest} in the shape {list(new)} "
                f"does not fit in {out.dtype}; use int64 indices"
            )
        out[dim] = coordinates
