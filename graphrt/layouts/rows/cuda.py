"""The CUDA kernels that move the entries of a CSR matrix, written in other ops."""

from graphrt.dispatch import apply
from graphrt.layouts.formats import ROWS, check_fits
from graphrt.layouts.rows import PICK, TRANSPOSE
from graphrt.ops.composite import written_in_ops
from graphrt.ops.elementwise import cast
from graphrt.ops.ranges import NONZERO, RANGES
from graphrt.ops.searching import searchsorted
from graphrt.ops.segments import SEGMENTS
from graphrt.tensor import Tensor

Parts = tuple[Tensor, Tensor, Tensor]


@written_in_ops(TRANSPOSE, "cuda")
def _transpose(crows: Tensor, cols: Tensor, values: Tensor, width: int) -> Parts:
    starts, order = apply(SEGMENTS, (cols,), width, "sparse.transpose")
    return cast(starts, cols.dtype), apply(ROWS, (crows, cols))[order], values[order]


@written_in_ops(PICK, "cuda")
def _pick(
    crows: Tensor, cols: Tensor, values: Tensor, rows: Tensor, window: tuple[int, int] | None
) -> Parts:
    starts, index = crows[rows], cols.dtype
    picks, pointers = apply(RANGES, (starts, crows[rows + 1] - starts), 1, "sparse.gather")
    cols = cols[picks]
    if window:
        moved = cast(cols, "int64") - window[0]
        inside = apply(NONZERO, ((moved >= 0) & (moved < window[1]),))
        picks, pointers, cols = picks[inside], searchsorted(inside, pointers), moved[inside]
    check_fits("sparse.gather", "entries", len(picks), index)
    return cast(pointers, index), cast(cols, index), values[picks]
