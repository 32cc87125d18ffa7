"""Exchanging sparse tensors with SciPy, which is imported only by those who ask for its arrays."""

import sys
from typing import Any

import numpy as np

from graphrt.backends.places import CPUPlace, default_set
from graphrt.core import dtypes
from graphrt.core.arrays import as_array
from graphrt.core.dtypes import DType
from graphrt.dispatch import mode_set
from graphrt.layouts.creation import sparse_coo_tensor, sparse_csr_tensor
from graphrt.layouts.formats import to_sparse_coo
from graphrt.layouts.handles import Csr, SparseTensor, expect
from graphrt.layouts.merging import with_dtype
from graphrt.ops.operands import as_tensor
from graphrt.tensor import Tensor, following, method


def is_scipy(data: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(data)


def from_scipy(what: str, matrix: Any, dtype: DType | None = None) -> Tensor:
    """A checked copy on the host: CSR for a CSR matrix, and otherwise COO. Errors name `what`."""
    is_csr = matrix.format == "csr" and matrix.ndim == 2
    matrix = matrix if is_csr else matrix.tocoo()
    used = slice(matrix.nnz)  # SciPy allows spare room at the end
    own = dtypes.supported(matrix.dtype)
    values = as_array(what, matrix.data[used], dtype if own is None else own)
    with mode_set(block=None), default_set(CPUPlace()):
        if is_csr:
            tensor = sparse_csr_tensor(matrix.indptr, matrix.indices[used], values, matrix.shape)
        else:
            tensor = sparse_coo_tensor(np.stack(matrix.coords), values, matrix.shape)
        return with_dtype(tensor, dtype)


def as_operand(op: str, name: str, data: Any) -> Tensor:
    """As `as_tensor`, but it may be sparse."""
    if isinstance(data, Tensor):
        return data
    if not is_scipy(data):
        return as_tensor(op, name, data)
    matrix = from_scipy(f"{op}: {name}", data)
    return matrix._rebuilt(list(map(following, matrix._components().values())), matrix._shape)


@method
def to_scipy(x: Tensor) -> Any:
    """A copy as a SciPy `csr_array` or `coo_array`; of float32 for float16, which SciPy lacks."""
    from scipy import sparse

    x = expect("to_scipy", x, SparseTensor)
    dtype = dtypes.accumulator(x._values._stored("to_scipy").dtype)
    if isinstance(x, Csr) and x.ndim == 2:
        parts = x._values.numpy().astype(dtype, copy=False), x._cols.numpy(), x._crows.numpy()
        return sparse.csr_array(parts, x._shape)
    with mode_set(block=None):
        x = to_sparse_coo(x)
    values = x._values.numpy().astype(dtype, copy=False)
    return sparse.coo_array((values, tuple(x._indices.numpy())), x._shape)


def read_scipy(path: str) -> Any:
    """What `scipy.sparse.save_npz` wrote."""
    from scipy import sparse

    return sparse.load_npz(path)
