"""The CUDA kernels of the scatters: sort the positions, and reduce the updates of each row."""

import math

import numpy as np

from graphrt.backends.cuda import calls
from graphrt.backends.cuda.array import DeviceArray, constant, empty
from graphrt.backends.cuda.faults import Check, guarded
from graphrt.backends.cuda.jit import Each, Pointer, int64
from graphrt.backends.cuda.ragged import row_pointers
from graphrt.backends.cuda.strided import View, words
from graphrt.core import dtypes
from graphrt.core.registry import Op
from graphrt.core.types import Sizes
from graphrt.loops import ir
from graphrt.loops.group import runs_as_loop
from graphrt.ops.scatter import RAVEL, SCATTER, verify
from graphrt.ops.sort.cuda.rows import in_order


@RAVEL.kernel("cuda")
def _ravel(index: DeviceArray, sizes: Sizes, op: str) -> DeviceArray:
    out = empty(index.shape[:-1], dtypes.int64)
    check = Check(lambda index: verify(index, sizes, op), index)
    _offset(out.size, out, index, constant(np.array(sizes, np.int64)), len(sizes), check.flag)
    if 0 in sizes:  # no offset is safe
        check.settle()
    return guarded(out, [check])


@Each
def _offset(i: int, out: Pointer, index: Pointer, sizes: Pointer, rank: int, flag: Pointer) -> None:
    offset = 0
    for dim in range(rank):
        at = int64(index[i * rank + dim])
        at += sizes[dim] if at < 0 else 0
        if not 0 <= at < sizes[dim]:
            flag[0], at = 1, 0
        offset = offset * sizes[dim] + at
    out[i] = offset


@SCATTER.kernel("cuda")
def _scatter(
    x: DeviceArray, index: DeviceArray, rows: DeviceArray, how: str, op: str
) -> DeviceArray:
    positions, width = _ravel(index.view((index.size, 1)), x.shape[:1], op), math.prod(x.shape[1:])
    if not index.size:
        return View.of(x).packed()
    ascending, order = in_order(positions, len(x))
    old, new = x.view((len(x), width)), rows.view((index.size, width) if rows.ndim else ())
    old, new = (words(each) if how == "assign" else each for each in (old, new))
    pointers = row_pointers(ascending, len(x), dtypes.int64)
    result = calls.run(_COMBINE, [old, pointers, order, new], (how,))
    return guarded(result.view(x.shape, x.dtype), positions.checks)


_COMBINE = Op("scatter", lambda x, *_: x)
runs_as_loop(_COMBINE, "cuda")


@_COMBINE.loop(spans=1)
def _element(
    out: ir.Element,
    x: ir.Operand,
    pointers: ir.Operand,
    order: ir.Operand,
    rows: ir.Operand,
    how: str,
) -> ir.Expr:
    (row, column), count = out.index, order.size(0)
    first, last, old = pointers[(row,)], pointers[(row + 1,)], x[out.index]

    def at(number: ir.Expr) -> ir.Expr:
        return ir.position(number, count, trusted=True)

    def update(j: ir.Expr) -> ir.Expr:
        return ir.cast(rows[(at(order[(j,)]), column)[: rows.ndim]], out.dtype)

    if how == "assign":
        new = update(at(ir.call("maximum", last - 1, 0)))
    else:
        new = ir.call(how, old, ir.reduce(how, count, update, (at(first), at(last))))
    return ir.where(first < last, new, old)
