"""Coalescing: sorting the entries of a COO tensor and adding up its duplicates."""

from graphrt.core import dims
from graphrt.core.dims import Dims
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.layouts.adjoints import located
from graphrt.layouts.handles import Coo, expect
from graphrt.ops import claims
from graphrt.ops.operands import Pulls
from graphrt.tensor import Tensor, method


@method
def coalesce(x: Tensor) -> Coo:
    """A COO tensor with its entries in row-major order and its duplicates added up.

    On the CPU, duplicates add in their stored order. A sum of zero stays stored.

    >>> x = gr.sparse.sparse_coo_tensor([[2, 0, 2]], [1, 5, 3]).coalesce()
    >>> x.indices().tolist(), x.values().tolist()
    ([[0, 2]], [5, 4])
    """
    x = expect("coalesce", x, Coo)
    if x._coalesced:
        return x
    indices, values = apply(COALESCE, (x._indices, x._values), x._shape)
    return Coo(indices, values, x._shape, True)


@register_op("sparse.coalesce", aliases=True, package=__name__)
def COALESCE(indices: TensorType, values: TensorType, shape: Dims) -> tuple[TensorType, ...]:
    nnz = dims.fresh()
    return (
        TensorType((indices.shape[0], nnz), indices.dtype),
        TensorType((nnz, *values.shape[1:]), values.dtype),
    )


COALESCE.trusts(lambda indices, values, shape: claims.coo((indices, values), shape))


@COALESCE.gradient
def _(out: tuple[Tensor, Tensor], indices: Tensor, values: Tensor, shape: Dims) -> Pulls:
    merged = out[0]
    return None, lambda g: g[located(merged, indices, shape)]
