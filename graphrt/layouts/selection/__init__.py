"""The largest stored entries of each row."""

from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.layouts.adjoints import located
from graphrt.layouts.formats import entries_of, to_sparse_csr
from graphrt.layouts.handles import Csr, SparseTensor, expect
from graphrt.layouts.merging import without_duplicates
from graphrt.ops import claims
from graphrt.ops.adjoints import added_at
from graphrt.ops.operands import Pulls, SizeLike, as_size, check_ordered
from graphrt.tensor import Tensor


def topk(x: Tensor, k: SizeLike) -> Tensor:
    """The `k` largest stored entries of each row, best first, as CSR.

    Duplicates are added first, NaN is largest, and ties go to the lower column. A row with fewer
    entries gives them all, and a `k` of 0 gives none.

    >>> x = gr.to_tensor([[1, 0, 9, 5], [0, -2, 0, 0]]).to_sparse_csr()
    >>> best = gr.sparse.topk(x, 2)
    >>> best.crows().tolist(), best.cols().tolist(), best.values().tolist()
    ([0, 2, 3], [2, 3, 1], [9, 5, -2])
    """
    x = expect("sparse.topk", x, SparseTensor)
    if x.ndim not in (2, 3):
        raise ValueError(f"sparse.topk: x must have 2 or 3 dims; got the shape {x.shape}")
    x = to_sparse_csr(without_duplicates(x))
    parts = apply(TOPK, (x._crows, x._cols, x._values), as_size("sparse.topk", "k", k))
    return Csr(parts[0], parts[1], parts[2], x._shape, unique=True, ordered=False)


@register_op("sparse.topk", package=__name__)
def TOPK(crows: TensorType, cols: TensorType, values: TensorType, k: Dim) -> tuple[TensorType, ...]:
    check_ordered("sparse.topk", values.dtype)
    if dims.exceeds(0, k):
        raise ValueError(f"topk: k must not be negative; got {k}")
    nnz = dims.fresh()
    return crows, TensorType((nnz,), cols.dtype), TensorType((nnz,), values.dtype)


TOPK.trusts(lambda *xs: claims.csr(xs[:3]))


@TOPK.gradient
def _(out: tuple[Tensor, ...], crows: Tensor, cols: Tensor, values: Tensor, k: Dim) -> Pulls:
    kept, shape = out[:2], (crows._type.shape[0], dtypes.INT64_MAX)

    def of_values(g: Tensor) -> Tensor:
        picks = located(entries_of(crows, cols), entries_of(*kept), shape)
        return added_at(g, picks, cols._type.shape[0])

    return None, None, of_values
