"""PaddlePaddle, eagerly."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle
from scipy import sparse


def use_threads(count: int) -> None:
    paddle.base.core.set_num_threads(count)


def export(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return tuple(map(export, result))
    if result.is_sparse_coo():
        return sparse.coo_array(
            (export(result.values()), tuple(export(result.indices()))), result.shape
        )
    if result.is_sparse_csr():
        return sparse.csr_array(
            export([result.values(), result.cols(), result.crows()]), result.shape
        )
    return result.numpy()


def _call(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    return partial(function, *(x if paddle.is_tensor(x) else paddle.to_tensor(x) for x in inputs))


def _coo(x: Any) -> Any:
    return paddle.sparse.sparse_coo_tensor(np.stack(x.coords, dtype=np.int64), x.data, x.shape)


OPS = {
    "sort": lambda x, axis: _call(lambda x: paddle.sort(x, axis), x),
    "argsort": lambda x, axis: _call(lambda x: paddle.argsort(x, axis), x),
    "topk": lambda x, axis, k: _call(lambda x: paddle.topk(x, k, axis), x),
    "gather": lambda x, index, axis: _call(lambda x, i: paddle.gather(x, i, axis), x, index),
    "coalesce": lambda x: _coo(x).coalesce,
    "compress": lambda x: _coo(x).coalesce().to_sparse_csr,
    "expand": lambda x: partial(_coo(x).coalesce().to_sparse_csr().to_sparse_coo, 2),
    "to_dense": lambda x: _coo(x).coalesce().to_dense,
    "from_dense": lambda x: _call(lambda x: x.to_sparse_coo(2), x * (x > 1.5)),
    "reshape_coo": lambda x: _call(
        lambda x: paddle.sparse.reshape(x, [40, 50]), _coo(x).coalesce()
    ),
    "build_coo": lambda x: _call(
        lambda i, v: paddle.sparse.sparse_coo_tensor(i, v, x.shape), _coo(x).indices(), x.data
    ),
    "add": lambda x: _call(lambda x: x + x, x),
    "scale": lambda x: _call(lambda x: x * 2.5, x),
    "log": lambda x: _call(paddle.log, x),
    "sum": lambda x: _call(paddle.sum, x),
    "cast": lambda x: _call(lambda x: paddle.cast(x, "float64"), x),
    "reshape": lambda x: _call(lambda x: paddle.reshape(x, [40, 50]), x),
}
