"""Looking up the rows of a table by id."""

from functools import partial

from graphrt.composites.quantization import real
from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_flag, as_int, check_choice
from graphrt.core.registry import DEVICES, register_op
from graphrt.core.shape import public
from graphrt.dispatch import apply, beside
from graphrt.jit import fused
from graphrt.layouts.handles import Coo
from graphrt.layouts.quantized import Quantized
from graphrt.ops import reduction, segments
from graphrt.ops.arithmetic import maximum
from graphrt.ops.checks import shaped
from graphrt.ops.creation import arange
from graphrt.ops.elementwise import cast
from graphrt.ops.gather import GATHER, IDS, gather
from graphrt.ops.layout import FLATTEN, unsqueeze
from graphrt.ops.logic import where
from graphrt.ops.operands import (
    Pulls,
    SizeLike,
    TensorLike,
    as_indices,
    as_size,
    as_tensor,
)
from graphrt.tensor import Tensor


def embedding(
    x: TensorLike, weight: TensorLike, padding_idx: int | None = None, *, sparse: bool = False
) -> Tensor:
    """The rows of `weight` at the ids `x`, and zeros for `padding_idx`.

    An id that is negative or past the table is an IndexError. With `sparse`, the gradient of
    `weight` is a COO tensor of those rows.

    >>> gr.nn.functional.embedding([2, 0], gr.to_tensor([[1], [2], [3]]), padding_idx=0).tolist()
    [[3], [0]]
    """
    weight = _as_table("embedding", weight)
    count, sparse = weight._type.shape[0], as_flag("embedding", "sparse", sparse)
    ids = apply(IDS, (as_indices("embedding", "x", x),), count, "embedding")
    if padding_idx is None:
        return (_fused_rows if isinstance(weight, Quantized) else _rows)(weight, ids, sparse)
    padding = as_int("embedding", "padding_idx", padding_idx)
    if dims.exceeds(padding + 1, count) or dims.exceeds(-padding, count):
        raise ValueError(f"embedding: padding_idx must be within {count} rows; got {padding}")
    blank = as_tensor("embedding", "padding_idx", public(count * (padding < 0) + padding))
    return _padded_rows(weight, ids, blank, sparse)


def _rows(weight: Tensor, ids: Tensor, sparse: bool) -> Tensor:
    if sparse and not weight.stop_gradient:
        return apply(LOOKUP, (weight, ids), 0, 0, "embedding")
    return real(gather(weight, ids))


_fused_rows = fused(_rows)


@fused
def _padded_rows(weight: Tensor, ids: Tensor, padding: Tensor, sparse: bool) -> Tensor:
    return where(unsqueeze(ids != padding, -1), _rows(weight, ids, sparse), False)


LOOKUP = register_op("lookup", attrs=("axis", "batch_dims", "op"))(GATHER.infer)
LOOKUP.form = GATHER.form
for _device in DEVICES:
    LOOKUP.kernel(_device, staged=True)(
        partial(
            lambda device, out, x, ids, *attrs: GATHER.prepare([x, ids], attrs, device), _device
        )
    )


@LOOKUP.gradient
def _(out: Tensor, weight: Tensor, ids: Tensor, *_: object) -> Pulls:
    shape = weight._type.shape
    return (
        lambda g: Coo(
            ids.flatten()[None], apply(FLATTEN, (g,), 0, ids.ndim), shape, coalesced=False
        ),
    )


def embedding_bag(
    input: TensorLike,
    weight: TensorLike,
    offsets: TensorLike = None,
    mode: str = "mean",
    per_sample_weights: TensorLike = None,
    sparse: bool = False,
) -> Tensor:
    """The "sum", "mean" or "max" of the rows of `weight` in each bag of ids. An empty bag gives 0.

    Args:
        input: `[bags, ids]`; or all ids in a row, with `offsets` for where each bag starts.
        per_sample_weights: a factor for each id, in the mode "sum".
        sparse: as for `embedding`.

    >>> table = gr.to_tensor([[1.0], [2.0], [4.0]])
    >>> gr.nn.functional.embedding_bag([0, 1, 2], table, offsets=[0, 2], mode="sum").tolist()
    [[3.0], [4.0]]
    """
    op, factors = "embedding_bag", per_sample_weights
    check_choice(op, "mode", mode, ["sum", "mean", "max"] if factors is None else ["sum"])
    weight = _as_table(op, weight)
    ids = apply(IDS, (as_indices(op, "input", input),), weight._type.shape[0], op)
    if factors is not None:
        name = "per_sample_weights"
        factors = shaped(op, name, as_tensor(op, name, factors), "be", ids._type.shape)
    if offsets is None and ids.ndim != 2:
        raise ValueError(f"{op}: without offsets, input must have two dims; got {ids._type}")
    return _bags(
        weight,
        ids,
        None if offsets is None else as_indices(op, "offsets", offsets),
        mode,
        factors,
        as_flag(op, "sparse", sparse),
    )


@fused
def _bags(
    weight: Tensor,
    ids: Tensor,
    offsets: Tensor | None,
    mode: str,
    factors: Tensor | None,
    sparse: bool,
) -> Tensor:
    is_float = isinstance(weight, Quantized) or weight.dtype in (dtypes.float32, dtypes.float64)
    if offsets is None and mode != "max" and is_float:
        rows = _rows(weight, ids, sparse)
        total = reduction.sum(rows if factors is None else rows * unsqueeze(factors, -1), 1)
        count = maximum(as_tensor("embedding_bag", "input", public(ids._type.shape[1])), 1)
        return total if mode == "sum" else total / count
    if offsets is None:
        bags, length = map(public, ids._type.shape)
        offsets, ids = arange(bags) * length, ids.flatten()
    rows = _rows(weight, ids, sparse)
    rows = rows if factors is None else rows * unsqueeze(factors.flatten(), -1)
    return segments.over_spans(mode, rows, apply(segments.BAGS, (offsets, ids), "embedding_bag"))


def one_hot(x: TensorLike, num_classes: SizeLike) -> Tensor:
    """For each id, a float32 vector with a 1 at that place. One out of range is an IndexError.

    >>> gr.nn.functional.one_hot([1], 3)
    Tensor([[0., 1., 0.]], float32[1, 3])
    """
    count = as_size("one_hot", "num_classes", num_classes)
    ids = apply(IDS, (as_indices("one_hot", "x", x),), count, "one_hot")
    with beside("one_hot", ids):
        return cast(unsqueeze(ids, -1) == arange(public(count)), dtypes.float32)


def _as_table(op: str, weight: TensorLike) -> Tensor:
    weight = as_tensor(op, "weight", weight)
    if weight.ndim != 2:
        raise ValueError(f"{op}: weight must have two dims; got {weight._type}")
    return weight
