"""The CUDA kernels of `[]`.

Ints and slices make a strided view. Index tensors and masks together make one array of offsets.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.backends.cuda import strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.faults import Check, guarded
from graphrt.backends.cuda.jit import Each, Pointer, int64
from graphrt.backends.cuda.scan import nonzero
from graphrt.backends.cuda.strided import View, merged, position_of, words
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.types import TensorType
from graphrt.ops.indexing import READ, WRITE, WRITE_IN_PLACE, Key, picked_axis, without_ellipsis
from graphrt.ops.sort.cuda.rows import in_order


class _Index(NamedTuple):
    positions: DeviceArray
    size: int
    step: int


class _Selection(NamedTuple):
    """An element lies at its position in `plain`, plus the one in `offsets`, if there are any."""

    plain: View
    offsets: View | None = None
    check: Check | None = None


def _select(
    x: DeviceArray, tensors: Sequence[DeviceArray], key: Key, explain: Callable[..., Any]
) -> _Selection:
    whole, inputs, axis, first = View.of(x), iter(tensors), 0, 0
    plain: list[tuple[int, int]] = []  # the size and step of each axis
    indices: list[_Index] = []
    places: dict[int, int] = {}
    x_type, *types = (TensorType(each.shape, each.dtype) for each in (x, *tensors))
    for place, item in enumerate(without_ellipsis(key, x_type, types, ("...",))):
        if item is None:
            plain.append((1, 0))
        elif isinstance(item, tuple):
            part = whole.sliced(axis, slice(*item))
            plain.append((part.shape[axis], part.steps[axis]))
            first, axis = first + part.first, axis + 1
        elif item == "tensor":
            index = next(inputs)
            is_mask = index.dtype == dtypes.bool_
            start, axis = axis, axis + (index.ndim if is_mask else 1)
            size, step = math.prod(x.shape[start:axis]), math.prod(x.shape[axis:])
            indices.append(_Index(nonzero(index) if is_mask else index, size, step))
            places[place] = len(plain)
        elif item != "...":
            first, axis = first + item % x.shape[axis] * whole.steps[axis], axis + 1
            places[place] = len(plain)
    sizes, steps = (tuple(pair[part] for pair in plain) for part in (0, 1))
    if not indices:
        return _Selection(View(x, first, sizes, steps))
    check, at = Check(explain, *tensors), picked_axis(places)
    try:
        picked = np.broadcast_shapes(*(index.positions.shape for index in indices))
    except ValueError:
        explain(*map(np.asarray, tensors))
        raise
    offsets = empty(picked, dtypes.int64)
    for number, (positions, size, step) in enumerate(indices):
        walk = merged(picked, View.of(positions).broadcast(picked).steps)
        _add_offsets(offsets.size, offsets, number, positions, *walk, size, step, check.flag)
    if not x.size:  # there is no element to take in place of a bad one
        check.settle()
    shape = (*sizes[:at], *picked, *sizes[at:])
    return _Selection(
        View(x, first, shape, (*steps[:at], *[0] * len(picked), *steps[at:])),
        View.of(offsets, picked + (1,) * len(sizes[at:])).broadcast(shape),
        check,
    )


@Each
def _add_offsets(
    i: int, offsets: Pointer, resumes: int, positions: Pointer, sizes: Any, steps: Any,
    size: int, step: int, flag: Pointer,
) -> None:  # fmt: skip
    at = int64(positions[position_of(i, sizes, steps)])
    at += size if at < 0 else 0
    if not 0 <= at < size:
        flag[0], at = 1, 0
    offsets[i] = (offsets[i] if resumes else 0) + at * step


def _stand_in(x: DeviceArray) -> Array:
    """An array of this shape that takes no memory, on which NumPy can raise its errors."""
    return np.lib.stride_tricks.as_strided(np.zeros(1, np.int8), x.shape, (0,) * x.ndim)


@READ.kernel("cuda")
def _getitem(x: DeviceArray, *arguments: Any) -> DeviceArray:
    *tensors, key = arguments
    blank = _stand_in(x) if tensors else None
    read = READ.load("cpu").function
    plain, offsets, check = _select(x, tensors, key, lambda *found: read(blank, *found, key))
    if offsets is None or check is None:
        return plain.packed()
    result, walk = empty(plain.shape, x.dtype), merged(plain.shape, plain.steps, offsets.steps)
    _pick(result.size, words(result), words(x), plain.first, offsets.array, *walk)
    return guarded(result, [check])


@Each
def _pick(
    i: int, out: Pointer, x: Pointer, first: int, offsets: Pointer, sizes: Any, at: Any, picks: Any
) -> None:
    out[i] = x[first + position_of(i, sizes, at) + offsets[position_of(i, sizes, picks)]]


@WRITE_IN_PLACE.kernel("cuda")
def _assign(x: DeviceArray, value: DeviceArray, *arguments: Any) -> DeviceArray:
    *tensors, key = arguments

    def explain(*found: Array) -> None:
        WRITE_IN_PLACE.load("cpu").function(_stand_in(x), _stand_in(value), *found, key)

    plain, offsets, check = _select(x, tensors, key, explain)
    if offsets is None or check is None:
        strided.assign(plain, View.of(value))
        return x
    if any(n not in (1, size) for n, size in zip(value.shape[::-1], plain.shape[::-1])):
        explain(*map(np.asarray, tensors))
    if any(tensor.dtype != dtypes.bool_ for tensor in tensors):
        check.settle()  # now, so that a bad index leaves `x` as it was
        ascending, order = in_order(offsets.array.view((offsets.array.size,)), x.size)
        _drop_overwritten(order.size - 1, offsets.array, ascending, order)
    source = View.of(value).broadcast(plain.shape)
    walk = merged(plain.shape, plain.steps, offsets.steps, source.steps)
    _put(math.prod(plain.shape), words(x), plain.first, offsets.array, words(value), *walk)
    return x


WRITE.kernel("cuda")(lambda x, *arguments: _assign(strided.copy(x), *arguments))


@Each
def _drop_overwritten(i: int, offsets: Pointer, ascending: Pointer, order: Pointer) -> None:
    if ascending[i] == ascending[i + 1]:
        offsets[order[i]] = -1


@Each
def _put(
    i: int, x: Pointer, first: int, offsets: Pointer, value: Pointer,
    sizes: Any, to: Any, picks: Any, at: Any,
) -> None:  # fmt: skip
    offset = offsets[position_of(i, sizes, picks)]
    if offset >= 0:
        x[first + position_of(i, sizes, to) + offset] = value[position_of(i, sizes, at)]
