"""Products of batches, sampled products, and a product plus a term."""

from typing import Any

from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_number
from graphrt.core.dims import Dims
from graphrt.core.shape import public
from graphrt.layouts import products
from graphrt.layouts.adjoints import row_dots
from graphrt.layouts.formats import as_coo, coordinates, to_sparse_coo
from graphrt.layouts.handles import Coo, SparseTensor, expect
from graphrt.layouts.merging import in_layout_of, same_shape, without_duplicates
from graphrt.layouts.scipy_io import as_operand
from graphrt.layouts.shaping import in_shape
from graphrt.ops.checks import shaped
from graphrt.ops.elementwise import cast
from graphrt.ops.joining import stack
from graphrt.ops.layout import flatten, reshaped
from graphrt.ops.operands import TensorLike, as_tensor, check_numeric
from graphrt.tensor import Tensor, method_of

_OP = "sparse.matmul"


def matmul(x: TensorLike, y: TensorLike) -> Tensor:
    """`x @ y`, where one side or both are sparse. Matrices may come in batches of one shape.

    The dense side may be a vector. Two sparse sides give the layout of `x`, without duplicates, in
    rows that may be unsorted.

    >>> x = gr.to_tensor([[0, 2], [1, 0]]).to_sparse_csr()
    >>> (x @ gr.to_tensor([10, 20])).tolist(), (x @ x).to_dense().tolist()
    ([40, 10], [[2, 0], [0, 2]])
    """
    x, y = as_operand(_OP, "x", x), as_operand(_OP, "y", y)
    if max(x.ndim, y.ndim) <= 2 or not (x.is_sparse() or y.is_sparse()):
        return products.matmul(x, y)
    if y.ndim <= 2:  # one tall matrix
        return _reshaped(matmul(_tall(x), y), x._type.shape[:-1] + y._type.shape[1:])
    if x.ndim == 1 and not x.is_sparse():
        return matmul(_swapped(y), x)
    if x.ndim < 2 or x.ndim not in (2, y.ndim):
        raise ValueError(f"{_OP}: cannot multiply {x._type} and {y._type}")
    if x.ndim == 2 or not isinstance(x, SparseTensor):
        product = _swapped(matmul(_swapped(y), _swapped(x)))
        is_sparse = isinstance(x, SparseTensor) and isinstance(product, SparseTensor)
        return in_layout_of(x, product) if is_sparse else product  # type: ignore[arg-type]
    # The matrices of x go along the diagonal of one.
    (*batch, rows, inner), sizes = x._shape, y._type.shape
    tall = as_coo(_tall(same_shape(_OP, x, (*sizes[:-2], rows, sizes[-2]))))
    row, column = coordinates(tall, 0), coordinates(tall, 1)
    column = row // public(rows) * public(inner) + column
    shape = tall._shape[0], dims.product(batch) * inner
    product = matmul(Coo(stack([row, column]), tall._values, shape, tall._coalesced), _tall(y))
    result = _reshaped(product, (*batch, rows, sizes[-1]))
    return in_layout_of(x, result) if isinstance(result, SparseTensor) else result


def mv(x: Tensor, vec: TensorLike) -> Tensor:
    """The product of a sparse matrix with a dense vector.

    >>> gr.sparse.mv(gr.to_tensor([[0, 2], [1, 0]]).to_sparse_csr(), [10, 20]).tolist()
    [40, 10]
    """
    vec = as_tensor("sparse.mv", "vec", vec)
    if vec.ndim != 1:
        raise ValueError(f"sparse.mv: vec must have one dim; got the shape {vec.shape}")
    return matmul(expect("sparse.mv", x, SparseTensor), vec)


def _reshaped(x: Tensor, shape: Dims) -> Any:
    return (
        in_shape(x, shape, zero_keeps=False) if isinstance(x, SparseTensor) else reshaped(x, shape)
    )


def _tall(x: Tensor) -> Any:
    x, sizes = to_sparse_coo(x) if x.is_sparse() else x, x._type.shape
    return _reshaped(x, (dims.product(sizes[:-1]), sizes[-1]))


def _swapped(x: Tensor) -> Tensor:
    return x.transpose([*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def addmm(
    input: TensorLike, x: TensorLike, y: TensorLike, beta: float = 1.0, alpha: float = 1.0
) -> Tensor:
    """`beta * input + alpha * (x @ y)`, which is sparse if `input`, `x` and `y` all are."""
    beta, alpha = as_number("sparse.addmm", "beta", beta), as_number("sparse.addmm", "alpha", alpha)
    terms = (as_operand("sparse.addmm", "input", input), beta), (matmul(x, y), alpha)
    first, second = (term if factor == 1 else term * factor for term, factor in terms)
    return first + second


def masked_matmul(x: TensorLike, y: TensorLike, mask: Tensor) -> Tensor:
    """The elements of the dense product `x @ y` at the entries of `mask`, and no others computed.

    >>> mask = gr.to_tensor([[0, 1], [0, 0]]).to_sparse_csr()
    >>> gr.sparse.masked_matmul([[1, 2], [3, 4]], [[0, 10], [0, 100]], mask).values()
    Tensor([210], int64[1])
    """
    op = "sparse.masked_matmul"
    x, y, mask = (
        as_tensor(op, "x", x),
        as_tensor(op, "y", y),
        expect(op, mask, SparseTensor, "mask"),
    )
    for name, side in {"x": x, "y": y}.items():
        check_numeric(op, name, side._type)
    if not x.ndim == y.ndim == mask.ndim >= 2:
        raise ValueError(
            f"{op}: x, y and mask must be matrices, or equal batches of them; "
            f"got {x._type}, {y._type} and {mask._type}"
        )
    mask = without_duplicates(to_sparse_coo(mask) if mask._values.ndim > 1 else mask)
    (*batch, height, width), inner = mask._shape, x._type.shape[-1]
    x, y = (
        shaped(op, "x", x, "be", (*batch, height, inner)),
        shaped(op, "y", y, "be", (*batch, inner, width)),
    )
    rows, cols = coordinates(mask, x.ndim - 2), coordinates(mask, x.ndim - 1)
    for dim in range(len(batch)):
        matrix = cast(coordinates(mask, dim), dtypes.int64) * public(dims.product(batch[dim + 1 :]))
        rows, cols = rows + matrix * public(height), cols + matrix * public(width)
    return mask._with_values(row_dots(flatten(x, 0, -2), flatten(_swapped(y), 0, -2), rows, cols))


method_of(SparseTensor, matmul=matmul, __matmul__=matmul, __rmatmul__=lambda y, x: matmul(x, y))
