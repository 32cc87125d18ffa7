"""The CUDA kernel of sparse top-k: stable sorts of all entries by column, by value and by row."""

from graphrt.backends.cuda import strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.jit import Each, Pointer
from graphrt.backends.cuda.ragged import row_pointers
from graphrt.backends.cuda.scan import nonzero
from graphrt.core import dtypes
from graphrt.layouts.formats.cuda import expand
from graphrt.layouts.selection import TOPK
from graphrt.ops.sort.cuda.keys import order_of
from graphrt.ops.sort.cuda.rows import in_order, sort_rows


@TOPK.kernel("cuda")
def _topk(
    crows: DeviceArray, cols: DeviceArray, values: DeviceArray, k: int
) -> tuple[DeviceArray, ...]:
    rows, width = crows.size - 1, dtypes.largest_exact_integer(cols.dtype) + 1
    by_column = in_order(cols, width)[1]
    indices, values = (
        strided.take(each, by_column) for each in (expand(crows, cols, (rows, width)), values)
    )
    indices, values = best_of_rows(indices, values, rows, k)
    return row_pointers(indices.row(0), rows, crows.dtype), indices.row(1), values


def best_of_rows(
    indices: DeviceArray, values: DeviceArray, rows: int, k: int
) -> tuple[DeviceArray, DeviceArray]:
    """The best `k` entries of each row, row by row. Ties go to the one that is stored first."""
    nnz = values.size
    by_value = sort_rows(values.view((1, nnz)), order_of(values.dtype, True), nnz)[1].view((nnz,))
    ascending, by_row = in_order(strided.take(indices.row(0), by_value), rows)
    kept = empty((nnz,), dtypes.bool_)
    _flag_first(nnz, kept, ascending, min(k, nnz))
    picks = strided.take(by_value, strided.take(by_row, nonzero(kept)))
    return strided.take(indices, picks), strided.take(values, picks)


@Each
def _flag_first(i: int, kept: Pointer, rows: Pointer, k: int) -> None:
    kept[i] = i < k or rows[i - k] != rows[i]
