"""Functions of the stored entries, after duplicates have been added up. The rest stay 0."""

import math
from collections.abc import Callable
from typing import Any

from graphrt.core import dims, dtypes
from graphrt.core.dtypes import DTypeLike
from graphrt.core.registry import DEVICES, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.layouts.formats import check_fits
from graphrt.layouts.handles import SparseTensor, expect
from graphrt.layouts.merging import with_dtype, without_duplicates
from graphrt.ops import arithmetic, elementwise, functions, logic
from graphrt.ops.operands import check_indices
from graphrt.tensor import Tensor, method_of


def mapped(op: str, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    x = without_duplicates(expect(f"sparse.{op}", x, SparseTensor))
    return x._with_values(function(x._values))


def _unary(name: str, function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def unary(x: Tensor) -> Tensor:
        return mapped(name, x, function)

    unary.__name__ = unary.__qualname__ = name
    unary.__doc__ = f"`{name}` of each stored entry of a sparse tensor."
    method_of(SparseTensor, **{name: unary})
    return unary


abs = _unary("abs", arithmetic.abs)
sqrt = _unary("sqrt", arithmetic.sqrt)
square = _unary("square", arithmetic.square)
sin = _unary("sin", functions.sin)
tan = _unary("tan", functions.tan)
asin = _unary("asin", functions.asin)
atan = _unary("atan", functions.atan)
sinh = _unary("sinh", functions.sinh)
tanh = _unary("tanh", functions.tanh)
asinh = _unary("asinh", functions.asinh)
atanh = _unary("atanh", functions.atanh)
log1p = _unary("log1p", functions.log1p)
expm1 = _unary("expm1", functions.expm1)
isnan = _unary("isnan", logic.isnan)
deg2rad = _unary("deg2rad", lambda x: x * (math.pi / 180))
rad2deg = _unary("rad2deg", lambda x: x * (180 / math.pi))


def neg(x: Tensor) -> Tensor:
    """`-x`."""
    x = expect("sparse.neg", x, SparseTensor)
    return x._with_values(-x._values)


def pow(x: Tensor, factor: float) -> Tensor:
    """Each stored entry to the power `factor`, a number.

    >>> gr.sparse.pow(gr.sparse.sparse_coo_tensor([[1, 1]], [1, 2]), 2).to_dense().tolist()
    [0, 9]
    """
    if getattr(factor, "ndim", 0) or isinstance(factor, list | tuple):
        raise TypeError(f"sparse.pow: factor must be a number; got {type(factor).__name__}")
    return mapped("pow", x, lambda values: values**factor)


def cast(
    x: Tensor, index_dtype: DTypeLike | None = None, value_dtype: DTypeLike | None = None
) -> Tensor:
    """`x` with other dtypes. Its dims and its count of entries must fit in the indices."""
    op = "sparse.cast"
    wanted = None if value_dtype is None else dtypes.as_dtype(op, value_dtype)
    result = with_dtype(expect(op, x, SparseTensor), wanted)
    if index_dtype is None:
        return result._handle()
    index, (*indices, values) = dtypes.as_dtype(op, index_dtype), result._components().values()
    indices = [
        apply(FITS, (part,), result._shape, values._type.shape[0], index) for part in indices
    ]
    return result._rebuilt(
        [*(elementwise.cast(part, index) for part in indices), values], result._shape
    )


@register_op("sparse.fits", aliases=True)
def FITS(indices: TensorType, shape: dims.Dims, nnz: dims.Dim, index: dtypes.DType) -> TensorType:
    check_indices("sparse.cast", "index_dtype", TensorType((), index))
    check_fits("sparse.cast", "entries", nnz, index)
    for size in shape:
        check_fits("sparse.cast", "places along an axis", size - 1, index)
    return indices


FITS.kernel(*DEVICES)(lambda indices, *_: indices)


def _astype(x: Tensor, dtype: DTypeLike) -> Any:
    return cast(x, value_dtype=dtype)


method_of(SparseTensor, neg=neg, __neg__=neg, __abs__=abs, pow=pow, __pow__=pow)
method_of(SparseTensor, astype=_astype, cast=_astype)
