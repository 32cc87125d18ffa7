"""PyTorch, eagerly. Its CSR matrices have int32 indices, which its products prefer."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional as F

from benchmarks import formulas, training
from benchmarks.contenders import pytorch_steps

warnings.filterwarnings("ignore", "Sparse")  # its notices on beta features and unchecked input
use_threads = torch.set_num_threads
_device = "cpu"  # `set_default_device` would slow every call


def use_gpu() -> Callable[[], None]:
    global _device
    _device = "cuda"
    return torch.cuda.synchronize


def export(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(export, result))
    result = result.cpu()
    if result.is_sparse:
        coords = tuple(result.indices().numpy())
        return sparse.coo_array((result.values().numpy(), coords), result.shape)
    if result.is_sparse_csr:
        parts = result.values(), result.col_indices(), result.crow_indices()
        return sparse.csr_array(export(parts), result.shape)
    return result.numpy()


def _tensor(x: Any) -> torch.Tensor:
    return _on_host(x).to(_device)


def _on_host(x: Any) -> torch.Tensor:
    if not sparse.issparse(x):
        return torch.tensor(x)
    if x.format == "coo":
        return torch.sparse_coo_tensor(np.stack(x.coords), x.data, x.shape)
    return torch.sparse_csr_tensor(*map(torch.tensor, (x.indptr, x.indices, x.data)), x.shape)


def _sort(x: torch.Tensor, axis: int) -> torch.Tensor:
    return torch.sort(x, axis).values


def _messages(table: Any, sources: Any, weights: Any, targets: Any) -> torch.Tensor:
    return torch.zeros_like(table).index_add_(0, targets, table[sources] * weights[:, None])


def programs(prepare: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """The workloads of several ops, each passed through `prepare`."""

    def call(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
        return partial(prepare(function), *map(_tensor, inputs))

    return {
        "thirty_ops": lambda x: call(formulas.thirty_ops, x),
        "messages": lambda **inputs: call(_messages, *inputs.values()),
        "bag": lambda table, ids: call(lambda t, i: F.embedding_bag(i, t, mode="sum"), table, ids),
        "nearest": lambda queries, corpus, k: call(
            lambda q, c: (q @ c.T).topk(k)[0], queries, corpus
        ),
        "chain": lambda x: call(lambda x: formulas.chain(torch, x), x),
        "softmax": lambda x: call(lambda x: x.softmax(-1), x),
        "layer_norm": lambda x: call(lambda x: F.layer_norm(x, x.shape[1:]), x),
    }


def segment_softmax(x: torch.Tensor, ids: torch.Tensor, n: int) -> torch.Tensor:
    peaks = x.new_zeros(n).scatter_reduce_(0, ids, x.detach(), "amax", include_self=False)
    powers = (x - peaks.index_select(0, ids)).exp()
    return powers / x.new_zeros(n).scatter_add_(0, ids, powers).index_select(0, ids)


def _with_all(function: Callable[..., Any], **inputs: Any) -> Callable[[], Any]:
    return partial(function, *(x if isinstance(x, int) else _tensor(x) for x in inputs.values()))


IRREGULAR = {
    "gather_nd": lambda x, index: x[index[:, 0], index[:, 1]],
    "take_along_axis": lambda x, index: x.gather(0, index),
    "put_along_axis": lambda x, index, values: x.scatter_add(0, index, values),
    "index_select": lambda x, index: x.index_select(0, index),
    "index_add": lambda x, index, values: x.index_add(0, index, values),
    "scatter": lambda x, index, values: x.index_copy(0, index, values),
    "scatter_nd_add": lambda x, index, values: x.index_put(tuple(index.T), values, True),
    "masked_select": torch.masked_select,
    "masked_fill": lambda x, mask: x.masked_fill(mask, -1),
    "nonzero": torch.nonzero,
    "repeat_interleave": torch.repeat_interleave,
    "bincount": torch.bincount,
    "unique": partial(torch.unique, return_inverse=True, return_counts=True),
    "unique_keys": partial(torch.unique, return_inverse=True),
    "unique_consecutive": partial(torch.unique_consecutive, return_counts=True),
    "searchsorted": torch.searchsorted,
    "isin": torch.isin,
    "kthvalue": lambda x: x.kthvalue(300)[0],
    "median": lambda x: x.median(1)[0],
    "segment_softmax": segment_softmax,
    "send_u_recv": lambda x, sources, targets: torch.zeros_like(x).index_add_(
        0, targets, x[sources]
    ),
    "send_ue_recv": lambda x, sources, targets, y: _messages(x, sources, y, targets),
    "send_uv": lambda x, sources, targets: x.index_select(0, sources) + x.index_select(0, targets),
    "sparse_add": torch.add,
    "sparse_transpose": lambda x: x.t().to_sparse_csr(),
    "sparse_tanh": torch.tanh,
    "sparse_sum": lambda x: x.sum(1, keepdim=True),
    "masked_matmul": lambda x, y, mask: torch.sparse.sampled_addmm(mask, x, y, beta=0),
    "dense_x_sparse": torch.matmul,
    "int8_bag": lambda table, ids: F.embedding_bag(ids, table),
}

OPS = {
    **{op: partial(_with_all, function) for op, function in IRREGULAR.items()},
    **dict.fromkeys(training.GCN, partial(pytorch_steps.gcn, _tensor)),
    "attention": partial(pytorch_steps.attention, _tensor, segment_softmax, None),
    "attention_by_index_add": partial(pytorch_steps.attention, _tensor, segment_softmax, _messages),
    **programs(lambda function: function),
    "add": lambda x: partial(lambda x: x + x, _tensor(x)),
    "scale": lambda x: partial(lambda x: x * 2.5, _tensor(x)),
    "sort": lambda x, axis: partial(_sort, _tensor(x), axis),
    "argsort": lambda x, axis: partial(torch.argsort, _tensor(x), axis),
    "topk": lambda x, axis, k: partial(torch.topk, _tensor(x), k, axis),
    "gather": lambda x, index, axis: partial(_tensor(x).index_select, axis, _tensor(index)),
    "gather_batched": lambda x, index, axis: partial(_tensor(x).gather, axis, _tensor(index)),
    "coalesce": lambda x: _tensor(x).coalesce,
    "to_csr": lambda x: _tensor(x).to_sparse_csr,
    "compress": lambda x: _tensor(x).coalesce().to_sparse_csr,
    "matmul": lambda x, y: partial(torch.matmul, _tensor(x), _tensor(y)),
}
