"""graphrt, eagerly."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import graphrt as gr
from benchmarks import formulas
from benchmarks.contenders import graphrt_steps

use_threads = gr.set_num_threads


def use_gpu() -> Callable[[], None]:
    gr.set_device("gpu")
    return gr.device.synchronize


def call(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    return partial(function, *map(gr.to_tensor, inputs))


def export(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return tuple(map(export, result)) if len(result) > 1 else export(result[0])
    is_sparse = isinstance(result, gr.Tensor) and result.is_sparse()
    return result.to_scipy() if is_sparse else np.asarray(result)


def _coo(x: Any) -> gr.Tensor:
    return gr.sparse.sparse_coo_tensor(np.stack(x.coords, dtype=np.int64), x.data, x.shape)


def compiled(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    return call(gr.jit.to_static(function), *inputs)


def _messages(table: Any, sources: Any, weights: Any, targets: Any) -> gr.Tensor:
    rows = gr.gather(table, sources) * weights[:, None]
    return gr.geometric.segment_sum(rows, targets, table.shape[0])


def _search(compiled: Callable[..., Any], queries: Any, weights: Any) -> Callable[[], Any]:
    index = gr.to_tensor(weights)
    return compiled(lambda queries: gr.sparse.topk(queries @ index, 10), queries)


def _int8_bag(call: Callable[..., Any], table: Any, ids: Any) -> Callable[[], Any]:
    return call(partial(gr.nn.functional.embedding_bag, weight=gr.quantize(table, 0)), ids)


def _with_all(call: Callable[..., Any], function: Any, **inputs: Any) -> Callable[[], Any]:
    """CSR inputs are known to be in order, as SciPy's are."""
    tensors = map(gr.to_tensor, inputs.values())
    return call(
        function, *(x.to_sparse_coo().to_sparse_csr() if x.is_sparse() else x for x in tensors)
    )


G = gr.geometric
IRREGULAR = {
    "gather_nd": lambda x, index: gr.gather_nd(x, index.reshape([-1, 2])),
    "take_along_axis": lambda x, index: gr.take_along_axis(x, index, 0),
    "put_along_axis": lambda x, index, values: gr.put_along_axis(x, index, values, 0, "add"),
    "index_select": gr.index_select,
    "index_add": lambda x, index, values: gr.index_add(x, index, 0, values),
    "scatter": gr.scatter,
    "scatter_nd_add": lambda x, index, values: gr.scatter_nd_add(x, index.reshape([-1, 2]), values),
    "masked_select": gr.masked_select,
    "masked_fill": lambda x, mask: gr.masked_fill(x, mask, -1.0),
    "nonzero": gr.nonzero,
    "repeat_interleave": gr.repeat_interleave,
    "bincount": gr.bincount,
    "unique": partial(gr.unique, return_inverse=True, return_counts=True),
    "unique_keys": partial(gr.unique, return_inverse=True),
    "unique_consecutive": partial(gr.unique_consecutive, return_counts=True),
    "searchsorted": gr.searchsorted,
    "isin": gr.isin,
    "kthvalue": lambda x: gr.kthvalue(x, 300)[0],
    "median": lambda x: gr.median(x, 1),
    "segment_topk": lambda x, ids: G.segment_topk(x, ids, 5)[0],
    "send_u_recv": G.send_u_recv,
    "send_ue_recv": lambda x, sources, targets, y: G.send_ue_recv(x, y, sources, targets, "mul"),
    "send_uv": lambda x, sources, targets: G.send_uv(x, x, sources, targets),
    "sparse_add": gr.sparse.add,
    "sparse_multiply": gr.sparse.multiply,
    "sparse_transpose": lambda x: x.T,
    "sparse_tanh": gr.sparse.tanh,
    "sparse_scale": gr.sparse.multiply,
    "sparse_sum": lambda x: x.sum(1),
    "sparse_softmax": gr.sparse.softmax,
    "sparse_gather": gr.sparse.gather,
    "sparse_concat": lambda x, y: gr.sparse.concat([x, y]),
    "masked_matmul": gr.sparse.masked_matmul,
    "dense_x_sparse": gr.sparse.matmul,
}


def ops(call: Callable[..., Any], compiled: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return {
        "sort": lambda x, axis: call(lambda x: gr.sort(x, axis), x),
        "argsort": lambda x, axis: call(lambda x: gr.argsort(x, axis), x),
        "topk": lambda x, axis, k: call(lambda x: gr.topk(x, k, axis), x),
        "gather": lambda x, index, axis: call(lambda x, i: gr.gather(x, i, axis), x, index),
        "gather_batched": lambda x, index, axis: call(partial(gr.gather, batch_dims=1), x, index),
        "coalesce": lambda x: call(gr.sparse.coalesce, _coo(x)),
        "to_csr": lambda x: call(gr.Tensor.to_sparse_csr, _coo(x)),
        "compress": lambda x: call(gr.Tensor.to_sparse_csr, _coo(x).coalesce()),
        "expand": lambda x: call(gr.Tensor.to_sparse_coo, _coo(x).to_sparse_csr()),
        "to_dense": lambda x: call(gr.Tensor.to_dense, _coo(x).coalesce()),
        "from_dense": lambda x: call(lambda x: x.to_sparse_coo(2), x * (x > 1.5)),
        "reshape_coo": lambda x: call(lambda x: gr.sparse.reshape(x, [40, 50]), _coo(x).coalesce()),
        "build_coo": lambda x: call(
            lambda i, v: gr.sparse.sparse_coo_tensor(i, v, x.shape), _coo(x).indices(), x.data
        ),
        "sparse_reshape": lambda indices, old, new: call(
            lambda i: gr.sparse_reshape(i, old, new)[0], indices
        ),
        "matmul": lambda x, y: call(gr.sparse.matmul, x, y),
        "thirty_ops": lambda x: compiled(formulas.thirty_ops, x),
        "messages": lambda **inputs: compiled(_messages, *inputs.values()),
        "bag": lambda table, ids: compiled(lambda t, i: gr.gather(t, i).sum(1), table, ids),
        "nearest": lambda queries, corpus, k: compiled(
            lambda q, c: gr.topk(q @ c.T, k)[0], queries, corpus
        ),
        "search": partial(_search, compiled),
        "chain": lambda x: compiled(partial(formulas.chain, gr), x),
        "softmax": lambda x: call(gr.nn.functional.softmax, x),
        "layer_norm": lambda x: call(lambda t: gr.nn.functional.layer_norm(t, x.shape[1]), x),
        "sin": lambda x: call(gr.sin, x),
        "column_sums": lambda x: call(lambda x: x.sum(0), x),
        "var": lambda x: call(lambda x: x.var(1), x),
        "argmax": lambda x: call(lambda x: x.argmax(1), x),
        "cumsum": lambda x: call(lambda x: x.cumsum(1), x),
        "gram": lambda x: call(gr.matmul, x, x.T),
        "masked": lambda x: call(lambda x, mask: x[mask], x, x > 0),
        "add": lambda x: call(lambda x: x + x, x),
        "scale": lambda x: call(lambda x: x * 2.5, x),
        "log": lambda x: call(gr.log, x),
        "sum": lambda x: call(gr.sum, x),
        "cast": lambda x: call(lambda x: gr.cast(x, "float64"), x),
        "reshape": lambda x: call(lambda x: gr.reshape(x, [40, 50]), x),
        **{op: partial(_with_all, call, function) for op, function in IRREGULAR.items()},
        "segment_softmax": lambda x, ids, n: call(
            partial(G.segment_softmax, num_segments=n), x, ids
        ),
        "sparse_slice": lambda x: call(lambda s: s[100:, 100 : x.shape[1] // 2], x),
        "int8_bag": partial(_int8_bag, call),
    }


OPS = ops(call, compiled) | graphrt_steps.ops(graphrt_steps.eagerly)
