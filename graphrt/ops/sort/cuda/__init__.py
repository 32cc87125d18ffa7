"""The CUDA kernels of the sorting ops: any axis as rows."""

import math
from collections.abc import Sequence
from typing import Any

from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.cuda.strided import View
from graphrt.core.dtypes import DType
from graphrt.core.registry import Launch
from graphrt.core.types import Sizes, TensorType
from graphrt.ops.on_gpu import cast
from graphrt.ops.sort import ARGSORT, SORT, TOPK
from graphrt.ops.sort.cuda.keys import order_of
from graphrt.ops.sort.cuda.rows import sort_rows
from graphrt.ops.sort.cuda.select import select


def _around(shape: Sizes, axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis] if shape else 1, math.prod(shape[axis + 1 :])


def _swapped(x: DeviceArray, shape: Sizes) -> DeviceArray:
    return x if 1 in shape[1:] else View.of(x, shape).transposed((0, 2, 1)).packed()


def as_rows(x: DeviceArray, axis: int) -> DeviceArray:
    outer, n, inner = _around(x.shape, axis)
    return _swapped(x, (outer, n, inner)).view((outer * inner, n))


def _from_rows(rows: DeviceArray, shape: Sizes, axis: int) -> DeviceArray:
    outer, n, inner = _around(shape, axis)
    return _swapped(rows, (outer, inner, n)).view(shape)


@SORT.kernel("cuda")
def _sort(x: DeviceArray, axis: int, descending: bool) -> DeviceArray:
    rows, order = as_rows(x, axis), order_of(x.dtype, descending)
    return _from_rows(sort_rows(rows, order, rows.shape[1], with_positions=False)[0], x.shape, axis)


@ARGSORT.kernel("cuda")
def _argsort(x: DeviceArray, axis: int, descending: bool, dtype: DType) -> DeviceArray:
    rows, order = as_rows(x, axis), order_of(x.dtype, descending)
    return _from_rows(cast(sort_rows(rows, order, rows.shape[1])[1], dtype), x.shape, axis)


@TOPK.kernel("cuda", staged=True)
def _topk(outs: Sequence[TensorType], x: TensorType, *attrs: Any) -> Launch:
    shape, (_, _, axis, largest, dtype) = outs[0].sizes, attrs
    order, k = order_of(x.dtype, largest), _around(shape, axis)[1]

    def launch(x: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        values, positions = select(as_rows(x, axis), order, k)
        return _from_rows(values, shape, axis), _from_rows(cast(positions, dtype), shape, axis)

    return launch
