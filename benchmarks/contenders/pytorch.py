"""PyTorch, eagerly. Its CSR matrices have int32 indices, which its products prefer."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

warnings.filterwarnings("ignore", "Sparse")  # its notices on beta features and unchecked input
use_threads = torch.set_num_threads


def export(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(export, result))
    if result.is_sparse:
        coords = tuple(result.indices().numpy())
        return sparse.coo_array((result.values().numpy(), coords), result.shape)
    if result.is_sparse_csr:
        parts = result.values(), result.col_indices(), result.crow_indices()
        return sparse.csr_array(export(parts), result.shape)
    return result.numpy()


def _tensor(x: Any) -> torch.Tensor:
    if not sparse.issparse(x):
        return torch.tensor(x)
    if x.format == "coo":
        return torch.sparse_coo_tensor(np.stack(x.coords), x.data, x.shape)
    return torch.sparse_csr_tensor(*map(torch.tensor, (x.indptr, x.indices, x.data)), x.shape)


def _sort(x: torch.Tensor, axis: int) -> torch.Tensor:
    return torch.sort(x, axis).values


OPS = {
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
