"""The CUDA kernels of the dense products: cuBLAS for floats, and a loop for the rest."""

import math
from typing import Any

from graphrt.backends.cuda import calls, device, strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.device import Matrices
from graphrt.backends.cuda.strided import View
from graphrt.backends.cuda.tiles import BATCH
from graphrt.core import dtypes
from graphrt.core.registry import Launch, Op
from graphrt.core.types import Sizes, TensorType
from graphrt.loops import ir
from graphrt.loops.group import runs_as_loop
from graphrt.ops.matmul import MATMUL, MATMUL_TOPK
from graphrt.ops.on_gpu import cast, with_number
from graphrt.ops.sort import TOPK


@MATMUL.kernel("cuda", staged=True)
def _matmul(
    out: TensorType, x: TensorType, y: TensorType, transpose_x: bool, transpose_y: bool
) -> Launch:
    batch = out.sizes[: max(x.ndim, y.ndim, 2) - 2]
    x_shape, y_shape = (1, *x.sizes)[-2:], y.sizes[-2:] if y.ndim > 1 else (*y.sizes, 1)
    if y.ndim <= 2 and not transpose_x:  # a batch that shares y is one tall matrix
        batch, x_shape = (), (math.prod(x.sizes[:-1]), x_shape[1])
    shape = math.prod(batch), x_shape[transpose_x], y_shape[not transpose_y]

    def launch(x: DeviceArray, y: DeviceArray) -> DeviceArray:
        if not x.size * y.size:
            return strided.full(out.sizes, 0, out.dtype)
        x, y = _stacked(x, batch, x_shape), _stacked(y, batch, y_shape)
        if out.dtype.kind in "fc":
            return _by_cublas(x, y, transpose_x, transpose_y, shape).view(out.sizes)
        attrs = shape, len(x) > 1, len(y) > 1, transpose_x, transpose_y
        return calls.run(_BY_LOOP, [x, y], attrs).view(out.sizes)

    return launch


def _stacked(x: DeviceArray, batch: Sizes, matrix: Sizes) -> DeviceArray:
    """One matrix, or one for each of the batch."""
    if x.size // math.prod(matrix) not in (1, math.prod(batch)):
        x = View.of(x).broadcast(batch + matrix).packed()
    return x.view((x.size // math.prod(matrix), *matrix))


def _by_cublas(
    x: DeviceArray,
    y: DeviceArray,
    transpose_x: bool,
    transpose_y: bool,
    shape: Sizes,
    left: int = 0,
) -> DeviceArray:
    """The columns of the product from `left` on. To cuBLAS, each matrix is its own transpose."""
    result, (count, rows, columns) = empty(shape, x.dtype), shape

    def seen(each: DeviceArray, transposed: bool = False, skipped: int = 0) -> Matrices:
        address, step = each.address + skipped * x.dtype.itemsize, math.prod(each.shape[1:])
        return Matrices(address, each.shape[2], step * (len(each) > 1), transposed)

    terms = x.shape[1 if transpose_x else 2]
    operands = seen(y, transpose_y, left * (terms if transpose_y else 1)), seen(x, transpose_x)
    device.current().multiply(x.dtype, (count, columns, rows, terms), *operands, seen(result))
    return result


_BY_LOOP = Op("matmul", lambda x, y, shape, *_: TensorType(shape, x.dtype))
runs_as_loop(_BY_LOOP, "cuda")


@_BY_LOOP.loop()
def _element(out: ir.Element, x: ir.Operand, y: ir.Operand, _: Sizes, *flags: bool) -> ir.Expr:
    (matrix, row, column), (x_varies, y_varies, transpose_x, transpose_y) = out.index, flags

    def term(j: ir.Expr) -> ir.Expr:
        left = x[(matrix if x_varies else ir.ZERO, *((j, row) if transpose_x else (row, j)))]
        return (
            left
            * y[(matrix if y_varies else ir.ZERO, *((column, j) if transpose_y else (j, column)))]
        )

    return ir.reduce("add", x.size(1 if transpose_x else 2), term)


@MATMUL_TOPK.kernel("cuda", staged=True)
def _matmul_topk(
    outs: tuple[TensorType, ...],
    x: TensorType,
    y: TensorType,
    transpose_x: bool,
    transpose_y: bool,
    topk: Any,
) -> Launch:
    (*batch, k), (*_, largest, index_dtype) = outs[0].sizes, topk
    rows, (inner, columns) = math.prod(batch), y.sizes[:: -1 if transpose_y else 1]
    if rows * columns <= BATCH or not k * inner:
        return lambda *xy: calls.run(
            TOPK, [calls.run(MATMUL, xy, (transpose_x, transpose_y))], topk
        )
    width = max(BATCH // rows, 4 * k)

    def best_of(scores: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        return calls.run(TOPK, [scores], (k, "at most", 2, largest, dtypes.int64))

    def launch(x: DeviceArray, y: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        x, y = x.view((1, inner, rows) if transpose_x else (1, rows, inner)), y.view((1, *y.shape))
        for left in range(0, columns, width):
            shape = 1, rows, min(width, columns - left)
            found, places = best_of(_by_cublas(x, y, transpose_x, transpose_y, shape, left))
            if not left:
                values, positions = found, places
                continue
            candidates = strided.joined([positions, with_number("add", places, left)], 2)
            values, ranks = best_of(strided.joined([values, found], 2))
            positions = strided.take(candidates, ranks)
        return values.view(outs[0].sizes), cast(positions, index_dtype).view(outs[0].sizes)

    return launch
