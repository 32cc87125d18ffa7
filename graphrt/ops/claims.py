"""Checking, in a run, what a graph from a file claims of the indices that its kernels trust."""

from collections.abc import Sequence
from typing import Any

from graphrt.core import dims
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import INT64_MAX
from graphrt.core.graph import Call, Value
from graphrt.core.registry import Attrs, Op, register_op
from graphrt.core.types import Sizes, TensorType
from graphrt.dispatch import apply
from graphrt.ops.checks import SHAPED, shaped
from graphrt.ops.composite import written_in_ops
from graphrt.ops.creation import arange
from graphrt.ops.operands import check_indices, check_numeric, check_sizes
from graphrt.tensor import Tensor

_OP = "a saved graph"


def is_check(op: Op, attrs: Attrs) -> bool:
    """Whether a function here recorded this call."""
    return op is CLAIM or (op is SHAPED and attrs[2:3] == (_OP,))


def sized(x: Tensor, shape: Dims) -> Tensor:
    return x if x._type.shape == shape else shaped(_OP, "a value", x, "be", shape)


def below(x: Tensor, limit: Dim) -> Tensor:
    """A vector of integers in [0, limit)."""
    return apply(CLAIM, (x,), "be in range", (limit,))


def spans(offsets: Tensor, rows: Dim) -> Tensor:
    """Places among so many rows, which never fall."""
    return apply(CLAIM, (offsets,), "ascend", (rows,))


def coo(parts: Sequence[Any], shape: Dims, coalesced: bool = False) -> tuple[Tensor, Any]:
    """The indices and the values, or None, of a COO tensor."""
    indices, values = parts
    indices = apply(CLAIM, (indices,), "be coalesced" if coalesced else "be inside", shape)
    count, nnz = indices._type.shape
    return indices, _entries(values, (nnz, *shape[count:]))


def csr(
    parts: Sequence[Any], shape: Dims | None = None, ordered: bool = False
) -> tuple[Tensor, Tensor, Any]:
    """The pointers, the columns and the values, or None, of a CSR tensor of this or any shape."""
    crows, cols, values = parts
    if shape is None and _are_made_together(crows, cols, values):
        return crows, cols, values  # so that a product still streams into its top-k
    if crows.dtype != cols.dtype or (shape is not None and len(shape) not in (2, 3)):
        raise ValueError(f"{_OP}: {crows._type} and {cols._type} are no CSR tensor of {shape}")
    cols = below(cols, shape[-1] if shape else INT64_MAX)
    if shape:
        check_sizes(_OP, "the shape", shape)
        crows = sized(crows, (dims.product(shape[:-1]) + 1,))
    crows = apply(CLAIM, (crows,), "point at all entries", cols._type.shape)
    cols = apply(CLAIM, (cols, crows), "rise in each row", ()) if ordered else cols
    return crows, cols, _entries(values, cols._type.shape)


def _are_made_together(*parts: Any) -> bool:
    """The ops that give these three make sound ones of the sound ones that they are given."""
    values = tuple(x._data for x in parts if x is not None)
    node = values[0].node if isinstance(values[0], Value) else None
    return isinstance(node, Call) and bool(node.op.claims) and node.outputs == values[:3]


def _entries(values: Tensor | None, shape: Dims) -> Tensor | None:
    if values is None:
        return None
    check_numeric(_OP, "values", values._type)
    return sized(values, shape)


@register_op("claim", aliases=True, attrs=("fact", "sizes"))
def CLAIM(x: TensorType, *arguments: Any) -> TensorType:
    fact, sizes = arguments[-2:]
    check_indices(_OP, "the indices", x)
    check_sizes(_OP, "the shape", sizes)
    is_coo = fact in ("be inside", "be coalesced")
    if x.ndim != 1 + is_coo or (is_coo and x.shape[0] not in range(1, len(sizes) + 1)):
        raise ValueError(f"{_OP}: {x} cannot {fact}, for the sizes {list(sizes)}")
    return x


@written_in_ops(CLAIM)
def _claim(x: Tensor, *arguments: Any) -> Tensor:
    *crows, fact, sizes = arguments
    if not _holds(fact, x, sizes, *crows):
        raise ValueError(f"{_OP}: some indices must {fact}, and do not; the file is damaged")
    return x


def _holds(fact: str, x: Tensor, sizes: Sizes, *crows: Tensor) -> bool:
    if fact == "be in range":
        return not x.size or 0 <= x.min().item() <= x.max().item() < sizes[0]
    if fact in ("be inside", "be coalesced"):
        is_inside = all(_holds("be in range", row, (size,)) for row, size in zip(x, sizes))
        return is_inside and (fact == "be inside" or _rise(list(x)))
    if fact == "rise in each row":
        lengths = crows[0][1:] - crows[0][:-1]
        return _rise([arange(len(lengths)).repeat_interleave(lengths), x])
    if not x.size or (x[1:] < x[:-1]).any():
        return False
    first, last = x[0].item(), x[-1].item()
    return first >= 0 and last <= sizes[0] if fact == "ascend" else (first, last) == (0, sizes[0])


def _rise(coordinates: list[Tensor]) -> bool:
    """Whether each entry comes after the one before, in row-major order."""
    is_later: Any = False
    for x in reversed(coordinates):
        is_later = (x[1:] > x[:-1]) | ((x[1:] == x[:-1]) & is_later)
    return bool(is_later.all())
