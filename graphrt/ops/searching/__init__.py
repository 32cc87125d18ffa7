"""Binary search, in the order of `sort`."""

from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_flag
from graphrt.core.dtypes import DType
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import TensorLike, as_tensor, check_ordered
from graphrt.ops.promotion import common_dtype
from graphrt.tensor import Tensor


def searchsorted(
    sorted_sequence: TensorLike, values: TensorLike, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Where each value would go in an ascending sequence: before its equals, or `right` of them.

    Args:
        sorted_sequence: a vector for values of any shape; or rows, each for that row of `values`.

    >>> gr.searchsorted([10, 20, 20, 30], [20, 5, 99])
    Tensor([1, 0, 4], int64[3])
    """
    op = "searchsorted"
    operands = comparable(op, as_tensor(op, "sorted_sequence", sorted_sequence), "values", values)
    dtype = dtypes.int32 if as_flag(op, "out_int32", out_int32) else dtypes.int64
    return apply(SEARCH, operands, as_flag(op, "right", right), dtype)


def comparable(op: str, x: Tensor, name: str, y: TensorLike) -> tuple[Tensor, Tensor]:
    """Both in a dtype that loses neither. Python's floats take the width of a float `x`."""
    if isinstance(y, int | float | list | tuple):
        given = as_tensor(op, name, y)
        is_float = given.dtype.kind == "f"
        own = x.dtype if x.dtype.kind == "f" or not given.size else dtypes.float64
        y = as_tensor(op, name, y, own) if is_float else given
    y = as_tensor(op, name, y)
    dtype = common_dtype(op, [TensorType((), x.dtype), TensorType((), y.dtype)])
    if dtype.kind == "f" and {x.dtype.kind, y.dtype.kind} & set("iu"):
        dtype = dtypes.float64
    return cast(x, dtype), cast(y, dtype)


@register_op("searchsorted", package=__name__)
def SEARCH(sequence: TensorType, values: TensorType, right: bool, dtype: DType) -> TensorType:
    check_ordered("searchsorted", sequence.dtype)
    differs = any(map(dims.differ, sequence.shape[:-1], values.shape))
    if sequence.ndim not in (1, values.ndim or 1) or differs:
        raise ValueError(
            "searchsorted: sorted_sequence must have one dim, or those of values but for the last; "
            f"got {sequence} and {values}"
        )
    if dims.exceeds(sequence.shape[-1], dtypes.largest_exact_integer(dtype)):
        raise ValueError(f"searchsorted: {dtype} cannot hold the positions in {sequence}")
    return TensorType(values.shape, dtype)


SEARCH.assumes(lambda x, y, _, dtype: x.dtype == y.dtype and dtype in dtypes.INTEGERS[3:])
