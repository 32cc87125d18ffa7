"""The CPU kernels of the dense products."""

import itertools
import math
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory, threads, ufuncs
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.quiet import quiet
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.ops.layout import TRANSPOSE
from graphrt.ops.matmul import MANY_COLUMNS, MATMUL, MATMUL_TOPK, gemm
from graphrt.ops.sort import TOPK
from graphrt.ops.sort.running import RunningBest

# NumPy does products of fewer multiplications, on one thread, and those too thin to fill a tile.
MIN_OWN_WORK, MIN_OWN_ROWS, MIN_OWN_COLUMNS = 1 << 18, 6, 16
MIN_TRANSPOSED = 256  # with so many rows and columns, x is read often enough to transpose it first
WORK_PER_ELEMENT = 16  # multiplications that take as long as streaming an element
TILE_ROWS, TILE_SCORES = 384, 1 << 18  # a tile of scores stays in the L2 cache until it is read


@MATMUL.kernel("cpu", staged=True)
def _matmul(
    out: TensorType, x: TensorType, y: TensorType, transpose_x: bool, transpose_y: bool
) -> Launch:
    if out.dtype == dtypes.float16:

        def widened(*inputs: Array) -> Array:
            wide = [ufuncs.cast(each, dtypes.float32) for each in inputs]
            return ufuncs.cast(MATMUL.run(wide, (transpose_x, transpose_y)), out.dtype)

        return widened

    def by_numpy(x: Array, y: Array) -> Array:
        result = memory.empty(out.sizes, out.dtype)
        return quiet().run(
            np.matmul, x.mT if transpose_x else x, y.mT if transpose_y else y, result
        )

    if out.dtype.kind != "f" or y.ndim < 2:
        return by_numpy
    *batch, rows, columns = out.sizes if x.ndim > 1 else (*out.sizes[:-1], 1, out.sizes[-1])
    inner = x.sizes[-2 if transpose_x else -1]
    if y.ndim == 2 and not transpose_x:  # a batch that shares y is one tall matrix
        batch, rows = [], math.prod(batch) * rows
    work, matrices = math.prod(out.sizes) * inner, math.prod(batch)
    is_large = work >= MIN_OWN_WORK and rows >= MIN_OWN_ROWS and columns >= MIN_OWN_COLUMNS
    if not (is_large or (work and y.ndim == 2 and columns >= MANY_COLUMNS)):
        return by_numpy
    if transpose_x and min(rows, columns) >= MIN_TRANSPOSED:
        swap = (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)
        return lambda x, y: MATMUL.run([TRANSPOSE.run([x], (swap,)), y], (False, transpose_y))
    layout = gemm.layout_of(rows, inner, columns, transpose_x, transpose_y)
    starts = np.stack([_matrix_starts(each, batch) for each in (x, y, out)], 1)

    def launch(x: Array, y: Array) -> Array:
        result, parts = (
            memory.empty(out.sizes, out.dtype),
            threads.count_parts(max(work // WORK_PER_ELEMENT, y.size // 2)),
        )
        x, y, flat = x.ravel(), y.ravel(), result.ravel()
        if parts == 1:
            gemm.multiply(x, y, layout, flat, columns, rows, columns, starts)
            return result
        blocks = _blocks(rows, columns, gemm.panel_width(out.dtype), -(-parts // matrices))
        cuts = threads.even_cuts(matrices, min(parts, matrices))

        def task(number: int) -> None:
            run, block = divmod(number, len(blocks))
            top, left, height, width = blocks[block]
            corners = x[top * layout.x_row :], y[left * layout.y_column :]
            own = starts[cuts[run] : cuts[run + 1]]
            gemm.multiply(
                *corners, layout, flat[top * columns + left :], columns, height, width, own
            )

        threads.run_tasks(task, (len(cuts) - 1) * len(blocks))
        return result

    return launch


def _matrix_starts(x: TensorType, batch: list[int]) -> Array:
    if not batch:
        return np.zeros(1, np.int64)
    numbers = np.arange(math.prod(x.sizes[:-2])).reshape(x.sizes[:-2])
    return np.broadcast_to(numbers, batch).ravel() * math.prod(x.sizes[-2:])


def _blocks(rows: int, columns: int, panel: int, wanted: int) -> list[tuple[int, int, int, int]]:
    """The corner and size of about `wanted` blocks. Rows are cut last: each cut packs y again."""
    down = min(wanted, -(-rows // gemm.ROWS))
    wanted = wanted if rows > gemm.FEW_ROWS else min(wanted, threads.available())
    lefts = [cut * panel for cut in threads.even_cuts(-(-columns // panel), -(-wanted // down))]
    tops = threads.even_cuts(rows, max(down, min(wanted, threads.available()) // (len(lefts) - 1)))
    return [
        (top, left, bottom - top, min(right, columns) - left)
        for top, bottom in itertools.pairwise(tops)
        for left, right in itertools.pairwise(lefts)
    ]


@MATMUL_TOPK.kernel("cpu", staged=True)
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
    layout = gemm.layout_of(rows, inner, columns, transpose_x, transpose_y)
    if rows * columns <= TILE_SCORES or not k * inner:
        return lambda x, y: TOPK.run([MATMUL.run([x, y], (transpose_x, transpose_y))], topk)

    def best_of(
        x: Array, y: Array, top: int, height: int, start: int, stop: int
    ) -> tuple[Array, Array]:
        width = max(64, TILE_SCORES // height // 64 * 64)
        best, room = (
            RunningBest(height, k, width, x.dtype, largest),
            memory.empty((height * width,), x.dtype),
        )
        for left in range(start, stop, width):
            scores = room[: height * min(width, stop - left)].reshape(height, -1)
            corners = x.ravel()[top * layout.x_row :], y.ravel()[left * layout.y_column :]
            gemm.multiply(*corners, layout, room, scores.shape[1], *scores.shape)
            best.add(scores, left)
        return best.result()

    def launch(x: Array, y: Array) -> tuple[Array, Array]:
        tops = threads.even_cuts(rows, -(-rows // TILE_ROWS))
        shares = threads.even_cuts(
            columns, min(threads.count_threads(rows * columns * 4 + y.size), columns // k)
        )
        x, found = x if transpose_x else x.reshape(rows, inner), []
        for top, bottom in itertools.pairwise(tops):
            parts = threads.over_cuts(best_of, shares, x, y, top, bottom - top)
            values, positions = (np.hstack(each) for each in zip(*parts))
            values, ranks = TOPK.run([values], (k, "exact", 1, largest, dtypes.int64))
            found.append((values, np.take_along_axis(positions, ranks, 1).astype(index_dtype)))
        values, positions = (np.vstack(each).reshape(*batch, k) for each in zip(*found))
        return values, positions

    return launch
