"""Arithmetic of a sparse tensor with another, with a dense tensor, or with a number."""

from collections.abc import Callable
from typing import Any

from graphrt.composites.picking import stretched
from graphrt.core import dims, dtypes
from graphrt.core.graph import note_sizes_read
from graphrt.core.shape import public
from graphrt.dispatch import apply
from graphrt.layouts.formats import coordinates, to_dense
from graphrt.layouts.handles import SparseTensor, expect
from graphrt.layouts.merging import aligned, same_shape, with_dtype, without_duplicates
from graphrt.layouts.scipy_io import as_operand
from graphrt.ops import arithmetic
from graphrt.ops.checks import shaped
from graphrt.ops.elementwise import Binary, cast
from graphrt.ops.gather import gather
from graphrt.ops.layout import FLATTEN, unsqueeze
from graphrt.ops.operands import TensorLike, as_tensor, check_numeric
from graphrt.tensor import Tensor, method_of


def add(x: TensorLike, y: TensorLike) -> Tensor:
    """`x + y`. Two sparse tensors of one shape give the entries of both, in the layout of `x`.

    With a dense tensor of that shape the sum is dense. A number is refused.

    >>> x = gr.to_tensor([[0, 2], [1, 0]]).to_sparse_csr()
    >>> (x + x.T).to_dense().tolist()
    [[0, 3], [3, 0]]
    """
    return _sum("sparse.add", arithmetic.add, x, y)


def subtract(x: TensorLike, y: TensorLike) -> Tensor:
    """`x - y`, as `add`."""
    return _sum("sparse.subtract", arithmetic.subtract, x, y)


def multiply(x: TensorLike, y: TensorLike) -> Tensor:
    """`x * y`, where one may be a number, or a dense tensor that broadcasts to the other.

    >>> (gr.to_tensor([[0, 2], [1, 3]]).to_sparse_csr() * [[10], [100]]).to_dense().tolist()
    [[0, 20], [100, 300]]
    """
    is_first = isinstance(x, SparseTensor) or not isinstance(y, SparseTensor)
    return _product("sparse.multiply", arithmetic.multiply, *((x, y) if is_first else (y, x)))


def divide(x: Tensor, y: TensorLike) -> Tensor:
    """`x / y`, as `multiply`. A place that no side stores stays 0."""
    return _product("sparse.divide", arithmetic.divide, x, y)


def _of_both(op: str, function: Binary, x: SparseTensor, y: SparseTensor) -> Tensor:
    dtype = dtypes.promote(x.dtype, y.dtype)
    both, first, second = aligned(op, with_dtype(x, dtype), with_dtype(y, dtype))
    return both._with_values(function(first, second))


def _sum(op: str, function: Binary, x: TensorLike, y: TensorLike) -> Tensor:
    x, y = as_operand(op, "x", x), as_operand(op, "y", y)
    if isinstance(x, SparseTensor) and isinstance(y, SparseTensor):
        return _of_both(op, function, x, y)
    sparse, dense = (
        (x, y) if isinstance(x, SparseTensor) else (expect(op, y, SparseTensor, "x or y"), x)
    )
    if dense.ndim != sparse.ndim:
        raise TypeError(
            f"{op}: adding {dense._type} would fill the sparse tensor; call to_dense() first"
        )
    filled = to_dense(same_shape(op, sparse, dense._type.shape))
    return function(filled, dense) if x is sparse else function(dense, filled)


def _product(op: str, function: Binary, x: Tensor, y: TensorLike) -> Tensor:
    x = expect(op, x, SparseTensor)
    if isinstance(y, int | float | complex):
        x = without_duplicates(x)
        return x._with_values(function(x._values, y))
    y = as_operand(op, "y", y)
    if isinstance(y, SparseTensor):
        return _of_both(op, function, x, y)
    x = without_duplicates(x)
    return x._with_values(function(x._values, values_at(op, "y", y, x) if y.ndim else y))


def values_at(op: str, name: str, dense: Tensor, x: SparseTensor) -> Tensor:
    """What a dense tensor that broadcasts to `x` holds at each of its entries."""
    check_numeric(op, name, dense._type)
    dense = shaped(op, name, dense, "broadcast to", x._shape)
    dense = unsqueeze(dense, [0] * (x.ndim - dense.ndim))
    count, offsets = x.ndim + 1 - x._values.ndim, None
    sizes = dense._type.shape[:count]
    if all(size == 1 for size in sizes):
        return apply(FLATTEN, (dense,), 0, count)
    for dim, size in enumerate(sizes):
        if size != 1:
            at = coordinates(x, dim)
            if size != x._shape[dim]:  # it may yet turn out to be 1
                at = arithmetic.minimum(cast(at, dtypes.int64), public(size - 1))
            offsets = at if offsets is None else cast(offsets, dtypes.int64) * public(size) + at
    return gather(apply(FLATTEN, (dense,), 0, count), offsets)


def mask_as(x: TensorLike, mask: Tensor) -> Tensor:
    """The elements of a dense `x` at the entries of a sparse tensor of its shape.

    >>> gr.sparse.mask_as([1, 2, 3], gr.sparse.sparse_coo_tensor([[2]], [9.0])).to_dense().tolist()
    [0, 0, 3]
    """
    op = "sparse.mask_as"
    mask = without_duplicates(expect(op, mask, SparseTensor, "mask"))
    x = shaped(op, "x", as_tensor(op, "x", x), "be", mask._shape)
    return mask._with_values(
        stretched(op, "x", values_at(op, "x", x, mask), mask._values._type.shape)
    )


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors, sparse or dense, have one shape. The sizes must be known."""
    a, b = (
        as_operand("sparse.is_same_shape", name, each)._type.shape
        for name, each in zip("xy", (x, y))
    )
    if a != b and len(a) == len(b) and not any(map(dims.differ, a, b)):
        note_sizes_read(a + b)
        raise ValueError(
            f"sparse.is_same_shape: {list(a)} and {list(b)} are not known until the run"
        )
    return a == b


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    return lambda y, x: function(x, y)


for _symbol, _function in {"add": add, "sub": subtract, "mul": multiply, "truediv": divide}.items():
    _names = _function.__name__, f"__{_symbol}__", f"__i{_symbol}__"
    method_of(SparseTensor, **dict.fromkeys(_names, _function))
    method_of(SparseTensor, **{f"__r{_symbol}__": _reflected(_function)})
method_of(SparseTensor, is_same_shape=is_same_shape)
