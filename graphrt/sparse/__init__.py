"""Sparse tensors in the COO and CSR layouts."""

from graphrt.sparse import formats, scipy_io  # noqa: F401  (they add methods to Tensor)
from graphrt.sparse.creation import sparse_coo_tensor, sparse_csr_tensor
from graphrt.sparse.duplicates import coalesce
from graphrt.sparse.products import matmul, mv
from graphrt.sparse.selection import topk
from graphrt.sparse.shaping import reshape

__all__ = ["coalesce", "matmul", "mv", "reshape", "sparse_coo_tensor", "sparse_csr_tensor", "topk"]
