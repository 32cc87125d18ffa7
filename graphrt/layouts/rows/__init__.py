"""Moving the entries of a CSR matrix without leaving that layout."""

from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.layouts.formats import check_fits


@register_op("sparse.transpose", package=__name__)
def TRANSPOSE(
    crows: TensorType, cols: TensorType, values: TensorType, width: Dim
) -> tuple[TensorType, ...]:
    """Each new row is in the order of the old rows."""
    check_fits("sparse.transpose", "rows", crows.shape[0] - 1, cols.dtype)
    return TensorType((width + 1,), cols.dtype), cols, values


@register_op("sparse.pick", package=__name__)
def PICK(
    crows: TensorType,
    cols: TensorType,
    values: TensorType,
    rows: TensorType,
    window: tuple[Dim, Dim] | None,
) -> tuple[TensorType, ...]:
    """These rows, which are trusted. Of each, so many columns from a first one, or all."""
    assert rows.dtype == dtypes.int64
    nnz = dims.fresh()
    return (
        TensorType((rows.shape[0] + 1,), cols.dtype),
        TensorType((nnz,), cols.dtype),
        TensorType((nnz,), values.dtype),
    )
