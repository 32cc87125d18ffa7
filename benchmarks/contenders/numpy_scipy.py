"""NumPy and SciPy, each in its fastest form: the sorts are not stable."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import formulas


def use_threads(count: int) -> None:
    """These ops have only one."""


def export(result: Any) -> Any:
    return result


def _topk(x: np.ndarray, axis: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    best = np.argpartition(x, -k, axis).take(range(-k, 0), axis)
    order = np.argsort(-np.take_along_axis(x, best, axis), axis)
    best = np.take_along_axis(best, order, axis)
    return np.take_along_axis(x, best, axis), best


def _coalesce(x: Any) -> Any:
    x = sparse.coo_array(x)  # shares the arrays, which the next line replaces
    x.sum_duplicates()
    return x


def _reshape(indices: np.ndarray, old: tuple[int, ...], new: tuple[int, ...]) -> np.ndarray:
    return np.stack(np.unravel_index(np.ravel_multi_index(indices.T, old), new), 1)


def _messages(table: Any, sources: Any, weights: Any, targets: Any) -> Callable[[], Any]:
    shape, rows = (len(table),) * 2, np.arange(len(table) + 1)
    if np.all(targets[1:] >= targets[:-1]):
        return lambda: (
            sparse.csr_array((weights, sources, targets.searchsorted(rows)), shape) @ table
        )
    return lambda: sparse.coo_array((weights, (targets, sources)), shape) @ table


OPS = {
    "thirty_ops": lambda x: partial(formulas.thirty_ops, x),
    "messages": _messages,
    "nearest": lambda queries, corpus, k: lambda: _topk(queries @ corpus.T, 1, k)[0],
    "search": lambda queries, weights: lambda: _topk((queries @ weights).toarray(), 1, 10)[0],
    "chain": lambda x: partial(formulas.chain, np, x),
    "add": lambda x: lambda: x + x,
    "sin": lambda x: partial(np.sin, x),
    "column_sums": lambda x: partial(x.sum, 0),
    "var": lambda x: partial(x.var, 1, ddof=1),
    "argmax": lambda x: partial(x.argmax, 1),
    "cumsum": lambda x: partial(x.cumsum, 1),
    "gram": lambda x: partial(np.matmul, x, x.T.copy()),
    "masked": lambda x: partial(x.__getitem__, x > 0),
    "sort": lambda x, axis: partial(np.sort, x, axis),
    "argsort": lambda x, axis: partial(np.argsort, x, axis),
    "topk": lambda **inputs: partial(_topk, **inputs),
    "gather": lambda x, index, axis: partial(x.take, index, axis),
    "gather_batched": lambda x, index, axis: partial(np.take_along_axis, x, index, axis),
    "coalesce": lambda x: partial(_coalesce, x),
    "to_csr": lambda x: x.tocsr,
    "compress": lambda x: _coalesce(x).tocsr,
    "sparse_reshape": lambda **inputs: partial(_reshape, **inputs),
    "matmul": lambda x, y: lambda: x @ y,
}
