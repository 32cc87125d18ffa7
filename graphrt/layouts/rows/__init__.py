"""Moving the entries of a CSR matrix without leaving that layout."""

from functools import partial
from typing import Any

from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim
from graphrt.core.registry import Op, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.layouts.formats import check_fits
from graphrt.ops import claims
from graphrt.ops.adjoints import moved_back
from graphrt.ops.operands import Pulls, check_sizes
from graphrt.tensor import Tensor


@register_op("sparse.transpose", package=__name__)
def TRANSPOSE(
    crows: TensorType, cols: TensorType, values: TensorType, width: Dim
) -> tuple[TensorType, ...]:
    """Each new row is in the order of the old rows."""
    check_fits("sparse.transpose", "rows", crows.shape[0] - 1, cols.dtype)
    return TensorType((width + 1,), cols.dtype), cols, values


TRANSPOSE.trusts(
    lambda at, cols, x, width: claims.csr((at, cols, x), (at._type.shape[0] - 1, width))
)


@register_op("sparse.pick", package=__name__)
def PICK(
    crows: TensorType,
    cols: TensorType,
    values: TensorType,
    rows: TensorType,
    window: tuple[Dim, Dim] | None,
) -> tuple[TensorType, ...]:
    """These rows, which are trusted. Of each, so many columns from a first one, or all."""
    check_sizes("sparse.slice", "a span", window or ())
    nnz = dims.fresh()
    return (
        TensorType((rows.shape[0] + 1,), cols.dtype),
        TensorType((nnz,), cols.dtype),
        TensorType((nnz,), values.dtype),
    )


PICK.assumes(lambda crows, cols, values, rows, _: rows.dtype == dtypes.int64)


@PICK.trusts
def _(crows: Tensor, cols: Tensor, values: Tensor, rows: Tensor, _: Any) -> tuple[Tensor, ...]:
    return *claims.csr((crows, cols, values)), claims.below(rows, crows._type.shape[0] - 1)


def _rule(op: Op, out: Any, crows: Tensor, cols: Tensor, values: Tensor, *rest: Any) -> Pulls:
    rows, attr = rest[:-1], rest[-1]
    return (
        None,
        None,
        lambda g: moved_back(
            g, cols._type.shape, lambda at: apply(op, (crows, cols, at, *rows), attr)[2]
        ),
    )


TRANSPOSE.gradient(partial(_rule, TRANSPOSE))
PICK.gradient(partial(_rule, PICK))
