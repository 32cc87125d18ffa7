"""Dense matrix products."""

from typing import Any

from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_flag
from graphrt.core.dims import Dims
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.elementwise import broadcast, cast
from graphrt.ops.operands import Pulls, TensorLike, as_tensor, check_numeric
from graphrt.ops.sort import TOPK
from graphrt.tensor import Tensor, method

# With so many columns a product is never left to BLAS, which rounds a column by its place. So equal
# rows of a table get equal scores, however the table is cut.
MANY_COLUMNS = 128


@method
def matmul(
    x: TensorLike, y: TensorLike, transpose_x: bool = False, transpose_y: bool = False
) -> Tensor:
    """`x @ y` by NumPy's rule: leading dims broadcast, and either side may be a vector.

    Args:
        transpose_x, transpose_y: swap the last two axes of that side first, at no cost.

    >>> gr.matmul(gr.to_tensor([[1, 2], [3, 4]]), gr.to_tensor([1, 10]))
    Tensor([21, 43], int64[2])
    """
    swap_x = as_flag("matmul", "transpose_x", transpose_x)
    swap_y = as_flag("matmul", "transpose_y", transpose_y)
    if not (swap_x or swap_y):
        if isinstance(x, Tensor) and x.is_sparse():
            return x.__matmul__(y)
        if isinstance(y, Tensor) and y.is_sparse():
            return y.__rmatmul__(x)
    x, y = as_tensor("matmul", "x", x), as_tensor("matmul", "y", y)
    if x._data.dtype != y._data.dtype:
        check_numeric("matmul", "x", x._type)
        check_numeric("matmul", "y", y._type)
        dtype = dtypes.promote(x.dtype, y.dtype)
        x, y = cast(x, dtype), cast(y, dtype)
    return apply(MATMUL, (x, y), swap_x and x._data.ndim > 1, swap_y and y._data.ndim > 1)


@method
def dot(x: TensorLike, y: TensorLike) -> Tensor:
    """The inner product of two vectors, or of each pair of rows of two matrices."""
    x, y = as_tensor("dot", "x", x), as_tensor("dot", "y", y)
    if x.ndim != y.ndim or x.ndim not in (1, 2):
        raise ValueError(f"dot: x and y must both have one dim or two; got {x._type} and {y._type}")
    return matmul(x[..., None, :], y[..., None])[..., 0, 0]


def oriented(shape: Dims, transposed: bool) -> Dims:
    return (*shape[:-2], shape[-1], shape[-2]) if transposed else shape


@register_op("matmul", package=__name__)
def MATMUL(x: TensorType, y: TensorType, transpose_x: bool, transpose_y: bool) -> TensorType:
    check_numeric("matmul", "x", x)
    a, b = oriented(x.shape, transpose_x), oriented(y.shape, transpose_y)
    if not a or not b or dims.differ(a[-1], b[-2:][0]):
        raise ValueError(f"matmul: cannot multiply the shapes {list(a)} and {list(b)}")
    batch = broadcast("matmul", a[:-2], b[:-2])
    return TensorType((*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ())), x.dtype)


MATMUL.assumes(lambda x, y, a, b: x.dtype == y.dtype and x.ndim > a and y.ndim > b)


@MATMUL.gradient
def _(out: Tensor, x: Tensor, y: Tensor, swap_x: bool, swap_y: bool) -> Pulls:
    x_rank, y_rank = x.ndim, y.ndim

    def as_matrices(g: Tensor) -> Tensor:
        g = g[..., None] if y_rank == 1 else g
        return g[..., None, :] if x_rank == 1 else g

    def of_x(g: Tensor) -> Tensor:
        g, right = as_matrices(g), y[:, None] if y_rank == 1 else y
        return matmul(right, g, swap_y, True) if swap_x else matmul(g, right, False, not swap_y)

    def of_y(g: Tensor) -> Tensor:
        g, left = as_matrices(g), x[None] if x_rank == 1 else x
        if y_rank <= 2 < x_rank and not swap_x:  # one product, and no matrix for each of a batch
            g, left = g.flatten(0, -2), left.flatten(0, -2)
        found = matmul(g, left, True, swap_x) if swap_y else matmul(left, g, not swap_x)
        return found.squeeze(-1) if y_rank == 1 else found

    return of_x, of_y


@register_op("matmul_topk", package=__name__)
def MATMUL_TOPK(
    x: TensorType, y: TensorType, transpose_x: bool, transpose_y: bool, topk: tuple[Any, ...]
) -> Any:
    """The top-k of each row of a product of float matrices, which is never held whole."""
    product = MATMUL.infer(x, y, transpose_x, transpose_y)
    return TOPK.infer(product, *topk)


MATMUL_TOPK.is_never_saved()
