"""Putting sparse tensors into order, and two of them onto the same entries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt.core import dims, dtypes
from graphrt.core.dims import Dims
from graphrt.core.registry import register_op
from graphrt.core.types import Sizes, TensorType
from graphrt.dispatch import apply
from graphrt.layouts.adjoints import located
from graphrt.layouts.duplicates import coalesce
from graphrt.layouts.formats import as_coo, entries_of, to_sparse_coo, to_sparse_csr
from graphrt.layouts.handles import Coo, Csr, SparseTensor
from graphrt.ops import claims
from graphrt.ops.checks import SAME_SIZES
from graphrt.ops.composite import written_in_ops
from graphrt.ops.creation import zeros_like
from graphrt.ops.elementwise import cast
from graphrt.ops.joining import concat, stack
from graphrt.ops.operands import Pulls
from graphrt.tensor import Tensor


def in_order(x: SparseTensor) -> Any:
    """`x` in its own layout, in row-major order and without duplicates."""
    if not isinstance(x, Csr):
        return coalesce(x)
    if x._ordered:
        return x
    crows, cols, values = apply(ORDER, (x._crows, x._cols, x._values), x._shape)
    return Csr(crows, cols, values, x._shape, unique=True, ordered=True)


def without_duplicates(x: SparseTensor) -> Any:
    """`x` in its own layout, with one entry for each place."""
    return x if isinstance(x, Csr) and x._unique else in_order(x)


def with_dtype(x: Any, dtype: dtypes.DType | None) -> Any:
    """A sparse tensor in `dtype`. Duplicates are added first if a cast would change their sum."""
    before = x._values._data.dtype
    if dtype is None or dtype == before:
        return x
    is_widened = before.kind in "fc" and before.itemsize >= 4 and np.can_cast(before, dtype)
    if not is_widened:
        x = without_duplicates(x)
    return x._with_values(cast(x._values, dtype))


def in_layout_of(x: SparseTensor, result: SparseTensor) -> Any:
    return to_sparse_csr(result) if isinstance(x, Csr) else as_coo(result)


def same_shape(op: str, x: SparseTensor, shape: Dims) -> Any:
    """`x`, or a ValueError if it has another shape."""
    return x._with_values(apply(SAME_SIZES, (x._values,), x._shape, shape, op))


def aligned(op: str, x: SparseTensor, y: SparseTensor) -> tuple[Any, Tensor, Tensor]:
    """A tensor in the layout of `x` with the entries of both, and the values of each at those."""
    y = same_shape(op, y, x._shape)
    if isinstance(x, Csr):
        x, y = in_order(x), in_order(to_sparse_csr(y))
        index = dtypes.promote(x._cols.dtype, y._cols.dtype)
        parts = [
            part
            for s in (x, y)
            for part in (cast(s._crows, index), cast(s._cols, index), s._values)
        ]
        crows, cols, first, second = apply(ALIGN, parts, x._shape)
        return Csr(crows, cols, first, x._shape, unique=True, ordered=True), first, second
    return _aligned_coo(as_coo(x), as_coo(y))


def _aligned_coo(x: Coo, y: Coo) -> tuple[Coo, Tensor, Tensor]:
    """Each side's values take a column of their own, and coalescing does the rest."""
    x, y = (to_sparse_coo(each, max(x._sparse_dim, y._sparse_dim)) for each in (x, y))
    first, second = x._values, y._values
    pairs = concat([stack([first, zeros_like(first)], -1), stack([zeros_like(second), second], -1)])
    both = coalesce(Coo(concat([x._indices, y._indices], 1), pairs, (*x._shape, 2), False))
    first, second = both._values[..., 0], both._values[..., 1]
    return Coo(both._indices, first, x._shape, coalesced=True), first, second


@register_op("sparse.order", aliases=True, package=__name__)
def ORDER(
    crows: TensorType, cols: TensorType, values: TensorType, shape: Dims
) -> tuple[TensorType, ...]:
    nnz = dims.fresh()
    return crows, TensorType((nnz,), cols.dtype), TensorType((nnz,), values.dtype)


ORDER.trusts(lambda *xs: claims.csr(xs[:3], xs[3]))


@written_in_ops(ORDER, "cuda")
def order_as_coo(crows: Tensor, cols: Tensor, values: Tensor, shape: Sizes) -> tuple[Tensor, ...]:
    x = to_sparse_csr(as_coo(Csr(crows, cols, values, shape, unique=False, ordered=False)))
    return x._crows, x._cols, x._values


@register_op("sparse.align", package=__name__)
def ALIGN(
    crows: TensorType, cols: TensorType, values: TensorType,
    y_crows: TensorType, y_cols: TensorType, y_values: TensorType, shape: Dims,
) -> tuple[TensorType, ...]:  # fmt: skip
    """The sides are in order, and have the same dtypes."""
    nnz = dims.fresh()
    return crows, TensorType((nnz,), cols.dtype), *[TensorType((nnz,), values.dtype)] * 2


ALIGN.assumes(lambda *xs: all(a.dtype == b.dtype for a, b in zip(xs, xs[3:6])))
ALIGN.trusts(lambda *xs: claims.csr(xs[:3], xs[6], True) + claims.csr(xs[3:6], xs[6], True))


@written_in_ops(ALIGN, "cuda")
def align_as_coo(*arguments: Any) -> tuple[Tensor, ...]:
    x, y = (as_coo(Csr(*arguments[at : at + 3], arguments[-1], True, True)) for at in (0, 3))  # type: ignore[call-arg]
    both, first, second = _aligned_coo(x, y)
    rows = to_sparse_csr(both)
    return rows._crows, rows._cols, first, second


def _taken_from(
    out: Sequence[Tensor], crows: Tensor, cols: Tensor, shape: Dims
) -> Callable[[Tensor], Tensor]:
    """For each entry of a matrix, what a function's argument has at its place in `out`."""
    merged, tall = out[:2], (dims.product(shape[:-1]), shape[-1])
    return lambda g: g[located(entries_of(*merged), entries_of(crows, cols), tall)]


ORDER.gradient(
    lambda out, crows, cols, _, shape: (None, None, _taken_from(out, crows, cols, shape))
)


@ALIGN.gradient
def _(out: Sequence[Tensor], *arguments: Any) -> Pulls:
    first, second = (
        _taken_from(out, arguments[at], arguments[at + 1], arguments[-1]) for at in (0, 3)
    )
    return None, None, lambda g: first(g[0]), None, None, lambda g: second(g[1])
