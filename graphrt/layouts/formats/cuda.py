"""The CUDA kernels of the conversions among layouts."""

import math
from typing import Any

from graphrt.backends.cuda import calls, strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.faults import guarded
from graphrt.backends.cuda.jit import Each, Pointer, split
from graphrt.backends.cuda.ragged import row_of, row_pointers
from graphrt.backends.cuda.scan import nonzero
from graphrt.backends.cuda.strided import View, words
from graphrt.core import dtypes
from graphrt.core.registry import Launch
from graphrt.core.types import Sizes, TensorType
from graphrt.layouts.coordinates.cuda import relocate
from graphrt.layouts.duplicates.cuda import run_bounds, run_sums
from graphrt.layouts.formats import COMPRESS, EXPAND, FROM_DENSE, SCATTER, SPREAD, TO_DENSE
from graphrt.layouts.handles import BATCH_CROWS
from graphrt.ops.creation import ARANGE
from graphrt.ops.gather import GATHER
from graphrt.ops.on_gpu import cast, with_number
from graphrt.ops.reduction import ANY
from graphrt.ops.sort.cuda.rows import in_order


def _moved(indices: DeviceArray, old: Sizes, new: Sizes, dtype: Any = dtypes.int64) -> DeviceArray:
    """`relocate` of coordinates that are in range."""
    moved = relocate("", indices, old, new, dtype, axis=0)
    moved.checks = ()
    return moved


@TO_DENSE.kernel("cuda")
def _to_dense(indices: DeviceArray, values: DeviceArray, shape: Sizes) -> DeviceArray:
    dense, sizes = strided.full(shape, 0, values.dtype), shape[: len(indices)]
    if values.size:
        _set_sums(dense, _moved(indices, sizes, (math.prod(sizes),)), values)
    return dense


@SCATTER.kernel("cuda")
def _scatter(
    indices: DeviceArray, values: DeviceArray, default: DeviceArray, shape: Sizes
) -> DeviceArray:
    dense = View.of(default).broadcast(shape).packed()
    indices = indices if indices.ndim == 2 else indices.view((indices.size, 1))
    offsets = relocate("sparse_to_dense", indices, shape, (dense.size,), dtypes.int64, axis=1)
    if offsets.size:
        _set_sums(dense, offsets, View.of(values).broadcast((offsets.size,)).packed())
    return guarded(dense, offsets.checks)


def _set_sums(dense: DeviceArray, offsets: DeviceArray, values: DeviceArray) -> None:
    """Put at each offset the sum of its values. Each has one writer, and the host never waits."""
    nnz, width = len(values), values.size // len(values)
    ascending, order = in_order(offsets.view((nnz,)), dense.size // width)
    starts = nonzero(run_bounds(ascending.view((1, nnz))), padded=True)
    sums = with_number("add", run_sums(values, starts, order), 0)  # as on the CPU, -0.0 becomes 0.0
    _set_run(sums.size, words(dense), ascending, starts, words(sums), width)


@Each
def _set_run(
    i: int, dense: Pointer, offsets: Pointer, starts: Pointer, sums: Pointer, width: int
) -> None:
    run, column = split(i, width)
    if starts[run] < starts[run + 1]:
        dense[offsets[starts[run]] * width + column] = sums[i]


@FROM_DENSE.kernel("cuda")
def _from_dense(x: DeviceArray, sparse_dim: int) -> tuple[DeviceArray, DeviceArray]:
    sizes, dense_dims = x.shape[:sparse_dim], x.shape[sparse_dim:]
    rows = x.view((math.prod(sizes), math.prod(dense_dims)))
    offsets = nonzero(
        calls.run(ANY, [rows], ((1,), False)) if dense_dims else cast(x, dtypes.bool_)
    )
    values = calls.run(GATHER, [rows, offsets], (0, 0, "gather")).view((offsets.size, *dense_dims))
    values.checks = ()
    return _moved(offsets.view((1, offsets.size)), (len(rows),), sizes), values


@SPREAD.kernel("cuda", staged=True)
def _spread(
    outs: tuple[TensorType, ...], old: TensorType, values: TensorType, sparse_dim: int
) -> Launch:
    known, nnz = old.sizes
    sizes = values.sizes[1 : 1 + sparse_dim - known]
    count = math.prod(sizes)

    def launch(indices: DeviceArray, values: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        spread = empty(outs[0].sizes, dtypes.int64)
        if spread.size:
            grid = View.of(spread, (sparse_dim, nnz, count))
            within = calls.run(ARANGE, (), (0, count, 1, dtypes.int64)).view((1, count))
            given, added = cast(indices, dtypes.int64), _moved(within, (count,), sizes)
            strided.assign(grid.sliced(0, slice(known)), View.of(given, (known, nnz, 1)))
            strided.assign(
                grid.sliced(0, slice(known, None)), View.of(added, (len(sizes), 1, count))
            )
        return spread, values.view(outs[1].sizes)

    return launch


@COMPRESS.kernel("cuda")
def _compress(indices: DeviceArray, shape: Sizes) -> tuple[DeviceArray, DeviceArray]:
    rows, tall = math.prod(shape[:-1]), indices.row(0)
    if len(shape) == 3:
        tall = _moved(indices.view((2, tall.size)), shape[:2], (rows,))
    return row_pointers(tall, rows, indices.dtype), indices.row(len(shape) - 1)


@EXPAND.kernel("cuda")
def expand(crows: DeviceArray, cols: DeviceArray, shape: Sizes) -> DeviceArray:
    indices, rows = empty((2, cols.size), cols.dtype), crows.size - 1
    _locate_entry(cols.size, indices, crows, cols, rows, cols.size)
    return indices if len(shape) == 2 else _moved(indices, (rows, shape[2]), shape, cols.dtype)


@Each
def _locate_entry(
    i: int, indices: Pointer, crows: Pointer, cols: Pointer, rows: int, nnz: int
) -> None:
    indices[i], indices[nnz + i] = row_of(crows, rows, i), cols[i]


@BATCH_CROWS.kernel("cuda")
def _batch_crows(crows: DeviceArray, shape: Sizes) -> DeviceArray:
    pointers = empty((shape[0] * (shape[1] + 1),), crows.dtype)
    _restart(pointers.size, pointers, crows, shape[1])
    return pointers


@Each
def _restart(i: int, pointers: Pointer, crows: Pointer, rows: int) -> None:
    matrix, row = split(i, rows + 1)
    pointers[i] = crows[matrix * rows + row] - crows[matrix * rows]
