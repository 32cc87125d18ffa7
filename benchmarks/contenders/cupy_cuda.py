"""CuPy, with cuSPARSE for its sparse matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupyx.scipy import sparse

from benchmarks import formulas


def use_threads(count: int) -> None:
    """Its work is all on the GPU."""


def use_gpu() -> Callable[[], None]:
    return cupy.cuda.Device().synchronize


def export(result: Any) -> Any:
    return tuple(map(export, result)) if isinstance(result, tuple) else result.get()


def _call(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    return partial(function, *(cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in inputs))


def _topk(x: Any, axis: int, k: int) -> tuple[Any, Any]:
    """Its `argpartition` is a full sort."""
    best = cupy.flip(cupy.argsort(x, axis), axis).take(cupy.arange(k), axis)
    return cupy.take_along_axis(x, best, axis), best


def _coalesce(values: Any, rows: Any, cols: Any, shape: tuple[int, int]) -> Any:
    x = sparse.coo_matrix((values, (rows, cols)), shape)
    x.sum_duplicates()
    return x


def _messages(table: Any, sources: Any, weights: Any, targets: Any) -> Any:
    sums = cupy.zeros_like(table)
    cupy.add.at(sums, targets, table[sources] * weights[:, None])
    return sums


OPS = {
    "thirty_ops": lambda x: _call(formulas.thirty_ops, x),
    "messages": lambda **inputs: _call(_messages, *inputs.values()),
    "sort": lambda x, axis: _call(cupy.sort, x, axis),
    "argsort": lambda x, axis: _call(cupy.argsort, x, axis),
    "topk": lambda x, axis, k: _call(_topk, x, axis, k),
    "gather": lambda x, index, axis: _call(cupy.take, x, index, axis),
    "gather_batched": lambda x, index, axis: _call(cupy.take_along_axis, x, index, axis),
    "coalesce": lambda x: _call(_coalesce, x.data, *x.coords, x.shape),
    "matmul": lambda x, y: _call(sparse.csr_matrix(x).__matmul__, y),
}
