"""Copying between strided views, which is all of slicing, joining, transposing and broadcasting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda.array import DeviceArray, constant, empty
from graphrt.backends.cuda.jit import Each, Family, Pointer, cuda, helper, split
from graphrt.backends.cuda.tiles import BLOCK, WARP
from graphrt.core import dtypes
from graphrt.core.dtypes import DType
from graphrt.core.types import Sizes

_WORDS = {dtype.itemsize: dtype for dtype in (*dtypes.INTEGERS[1:], dtypes.complex128)}


def words(array: DeviceArray) -> DeviceArray:
    """`array` in the one dtype of its item size that is used to move elements."""
    return array.view(array.shape, _WORDS[array.dtype.itemsize])


class View(NamedTuple):
    """Elements of an array, by a first position and a step for each axis."""

    array: DeviceArray
    first: int
    shape: Sizes
    steps: Sizes

    @staticmethod
    def of(array: DeviceArray, shape: Sizes | None = None) -> View:
        shape = array.shape if shape is None else shape
        return View(array, 0, shape, _packed_steps(shape))

    def sliced(self, axis: int, span: slice) -> View:
        taken, shape, steps = range(self.shape[axis])[span], list(self.shape), list(self.steps)
        first = self.first + taken.start * steps[axis] * bool(taken)
        shape[axis], steps[axis] = len(taken), steps[axis] * taken.step * (len(taken) > 1)
        return View(self.array, first, tuple(shape), tuple(steps))

    def transposed(self, axes: Sequence[int]) -> View:
        shape, steps = (tuple(part[axis] for axis in axes) for part in (self.shape, self.steps))
        return View(self.array, self.first, shape, steps)

    def broadcast(self, shape: Sizes) -> View:
        """Leading dims past the rank of `shape` must be 1."""
        steps = (0,) * len(shape) + tuple(s * (n != 1) for n, s in zip(self.shape, self.steps))
        return View(self.array, self.first, shape, steps[len(steps) - len(shape) :])

    def packed(self) -> DeviceArray:
        result = empty(self.shape, self.array.dtype)
        assign(View.of(result), self)
        return result


@functools.lru_cache(maxsize=1024)
def _packed_steps(shape: Sizes) -> Sizes:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=1024)
def merged(shape: Sizes, *steps: Sizes) -> list[Sizes]:
    """The same walks in the fewest axes, from the last: that spares divisions, and compiling."""
    axes: list[list[int]] = []
    for size, *strides in reversed(list(zip(shape, *steps))):
        if axes and strides == [step * axes[-1][0] for step in axes[-1][1:]]:
            axes[-1][0] *= size
        elif size != 1:
            axes.append([size, *strides])
    return list(zip(*(axes or [[1] * (1 + len(steps))])))


@helper
def position_of(i: int, sizes: Any, steps: Any) -> int:
    """Where element `i` of a walk from `merged` lies. Walks of equal sizes share the divisions."""
    at = 0
    for axis in range(len(sizes) - 1):
        i, within = split(i, sizes[axis])
        at += within * steps[axis]
    return at + i * steps[len(sizes) - 1]


def assign(target: View, source: View) -> None:
    """`target[...] = source`, of one dtype. Only the source broadcasts."""
    sizes, to, at = merged(target.shape, target.steps, source.broadcast(target.shape).steps)
    arrays = words(target.array), target.first, words(source.array), source.first
    if len(sizes) in (2, 3) and to[0] == at[1] == 1 and min(*sizes[:2], at[0]) >= WARP // 4 > 0:
        sizes, to, at = (*sizes, 1)[:3], (*to, 0)[:3], (*at, 0)[:3]
        squares = -(-sizes[0] // WARP), -(-sizes[1] // WARP), sizes[2]
        _transposer(arrays[0].dtype)(math.prod(squares), *arrays, sizes, to, at, squares)
    else:
        _move(math.prod(sizes), *arrays, sizes, to, at)


@Each
def _move(
    i: int, out: Pointer, put: int, x: Pointer, got: int, sizes: Any, to: Any, at: Any
) -> None:
    out[put + position_of(i, sizes, to)] = x[got + position_of(i, sizes, at)]


@Family
def _transposer(dtype: DType) -> Callable[..., None]:
    room = WARP * (WARP + 1)  # the spare column puts each element of a column in another bank

    def transpose(
        out: Pointer, put: int, x: Pointer, got: int, sizes: Any, to: Any, at: Any, squares: Any
    ) -> None:
        """Through a square of shared memory, so that both sides are accessed along their rows."""
        square = cuda.shared.array(room, dtype)
        first, lane = split(cuda.threadIdx.x, WARP)
        for number in range(cuda.blockIdx.x, squares[0] * squares[1] * squares[2], cuda.gridDim.x):
            rest, left = split(number, squares[0])
            batch, top = split(rest, squares[1])
            left, top = left * WARP, top * WARP
            for i in range(first, WARP, BLOCK // WARP):
                if left + i < sizes[0] and top + lane < sizes[1]:
                    source = got + batch * at[2] + (left + i) * at[0] + top + lane
                    square[i * (WARP + 1) + lane] = x[source]
            cuda.syncthreads()
            for i in range(first, WARP, BLOCK // WARP):
                if left + lane < sizes[0] and top + i < sizes[1]:
                    target = put + batch * to[2] + (top + i) * to[1] + left + lane
                    out[target] = square[lane * (WARP + 1) + i]
            cuda.syncthreads()

    return transpose


def copy(array: DeviceArray) -> DeviceArray:
    result = View.of(array).packed()
    result.checks = array.checks
    return result


def full(shape: Sizes, value: float, dtype: DType) -> DeviceArray:
    return View.of(constant(np.array(value, dtype))).broadcast(shape).packed()


def joined(parts: Sequence[DeviceArray], axis: int) -> DeviceArray:
    """Arrays of one dtype, one after the other along `axis`."""
    shape, start = list(parts[0].shape), 0
    shape[axis] = sum(part.shape[axis] for part in parts)
    whole = View.of(empty(tuple(shape), parts[0].dtype))
    for part in parts:
        assign(whole.sliced(axis, slice(start, start := start + part.shape[axis])), View.of(part))
    return whole.array


def take(x: DeviceArray, positions: DeviceArray) -> DeviceArray:
    """For each row of `x`, its elements at trusted positions: those of that row, or 1-d ones."""
    count, n = positions.shape[-1], x.shape[-1]
    result = empty((*x.shape[:-1], count), x.dtype)
    _take(result.size, words(result), words(x), positions, count, n, count * (positions.ndim > 1))
    return result


@Each
def _take(
    i: int, out: Pointer, x: Pointer, positions: Pointer, count: int, n: int, step: int
) -> None:
    row, pick = split(i, count)
    out[i] = x[row * n + positions[row * step + pick]]
