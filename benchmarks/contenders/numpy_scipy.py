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


def _added(x: np.ndarray, key: Any, values: np.ndarray) -> np.ndarray:
    np.add.at(x.reshape(-1), key, values.reshape(-1))
    return x


def _index_add(x: np.ndarray, index: np.ndarray, values: np.ndarray) -> np.ndarray:
    count = len(index)
    picks = np.ones(count, np.float32), index, np.arange(count + 1)
    return x + sparse.csc_array(picks, (len(x), count)) @ values


def _scatter(x: np.ndarray, index: np.ndarray, values: np.ndarray) -> np.ndarray:
    x = x.copy()
    x[index] = values
    return x


def _runs(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(np.append(True, x[1:] != x[:-1]))
    return x[starts], np.diff(starts, append=len(x))


def _segment_softmax(x: np.ndarray, ids: np.ndarray, n: int) -> np.ndarray:
    peaks = np.full(n, -np.inf, x.dtype)
    np.maximum.at(peaks, ids, x)
    powers = np.exp(x - peaks[ids])
    return powers / np.bincount(ids, powers).astype(x.dtype)[ids]


def _segment_topk(x: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One sort of keys that hold the id above the rank of the value."""
    order = np.argsort(-x)
    keys = np.sort(ids[order] << 32 | np.arange(len(x)))
    return x[order[keys[np.append([True] * 5, keys[5:] >> 32 != keys[:-5] >> 32)] & 2**32 - 1]]


def _with_values(x: Any, values: np.ndarray) -> Any:
    return sparse.csr_array((values, x.indices, x.indptr), x.shape)


def _sparse_softmax(x: Any) -> Any:
    counts = np.diff(x.indptr)
    starts, counts = x.indptr[:-1][counts > 0], counts[counts > 0]
    powers = np.exp(x.data - np.maximum.reduceat(x.data, starts).repeat(counts))
    return _with_values(x, powers / np.add.reduceat(powers, starts).repeat(counts))


def _send(x: np.ndarray, sources: np.ndarray, targets: np.ndarray, y: np.ndarray) -> np.ndarray:
    return sparse.coo_array((y, (targets, sources)), (len(x),) * 2) @ x


IRREGULAR = {
    "gather_nd": lambda x, index: x[index[:, 0], index[:, 1]],
    "take_along_axis": lambda x, index: np.take_along_axis(x, index, 0),
    "put_along_axis": lambda x, index, values: _added(
        x.copy(), (index * x.shape[1] + np.arange(x.shape[1])).ravel(), values
    ),
    "index_select": lambda x, index: x.take(index, 0),
    "index_add": _index_add,
    "scatter": _scatter,
    "scatter_nd_add": lambda x, index, values: _added(
        x.copy(), index[:, 0] * x.shape[1] + index[:, 1], values
    ),
    "masked_select": lambda x, mask: x.compress(mask),
    "masked_fill": lambda x, mask: np.where(mask, np.float32(-1), x),
    "nonzero": lambda x: np.argwhere(x),
    "repeat_interleave": lambda x, counts: x.repeat(counts),
    "bincount": lambda x: np.bincount(x),
    "unique": lambda x: np.unique(x, return_inverse=True, return_counts=True),
    "unique_keys": lambda x: np.unique(x, return_inverse=True),
    "unique_consecutive": _runs,
    "searchsorted": lambda x, values: x.searchsorted(values),
    "isin": lambda x, members: np.isin(x, members),
    "kthvalue": lambda x: x[np.arange(len(x)), np.argpartition(x, 299)[:, 299]],
    "median": lambda x: np.median(x, 1),
    "segment_softmax": _segment_softmax,
    "segment_topk": _segment_topk,
    "send_u_recv": lambda **inputs: _send(**inputs, y=np.ones(len(inputs["sources"]), "f")),
    "send_ue_recv": _send,
    "send_uv": lambda x, sources, targets: x.take(sources, 0) + x.take(targets, 0),
    "sparse_add": lambda x, y: x + y,
    "sparse_multiply": lambda x, y: x * y,
    "sparse_transpose": lambda x: x.T.tocsr(),
    "sparse_tanh": lambda x: _with_values(x, np.tanh(x.data)),
    "sparse_scale": lambda x, y: _with_values(x, x.data * y.take(x.indices)),
    "sparse_sum": lambda x: x.sum(1),
    "sparse_softmax": _sparse_softmax,
    "sparse_slice": lambda x: x[100:, 100 : x.shape[1] // 2],
    "sparse_gather": lambda x, index: x[index],
    "sparse_concat": lambda x, y: sparse.vstack([x, y]),
    "dense_x_sparse": lambda x, y: x @ y,
}

OPS = {
    **{op: partial(partial, function) for op, function in IRREGULAR.items()},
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
