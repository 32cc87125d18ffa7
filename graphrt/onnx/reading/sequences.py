"""Sequences of tensors whose length is known as the model is read."""

from typing import Any

from graphrt.onnx.reading import READERS, known, reads
from graphrt.ops.creation import full
from graphrt.ops.joining import concat, stack
from graphrt.tensor import Tensor


class Items(list[Tensor]):
    """One value, where a plain list would be several outputs."""


def _position(at: Any) -> int:
    return known.numbers("a position in a sequence", at)[0]


READERS |= {
    "SequenceEmpty": lambda dtype=1: Items(),
    "SequenceConstruct": lambda *xs: Items(xs),
    "SequenceLength": lambda xs: full([], len(xs), "int64"),
    "SequenceAt": lambda xs, at: xs[_position(at)],
    "ConcatFromSequence": lambda xs, axis, new_axis=0: (stack if new_axis else concat)(xs, axis),
}


@reads("SequenceInsert")
def _(xs: Items, x: Tensor, at: Any = None) -> Items:
    cut = len(xs) if at is None else _position(at)
    return Items([*xs[:cut], x, *xs[cut:]])


@reads("SequenceErase")
def _(xs: Items, at: Any = -1) -> Items:
    (rest := Items(xs)).pop(_position(at))
    return rest


@reads("SplitToSequence")
def _(x: Tensor, split: Tensor | None = None, axis: int = 0, keepdims: int = 1) -> Items:
    if split is not None and split.ndim:
        return Items(x.split(known.sizes(split), axis))
    if not isinstance(length := x._type.shape[axis], int):
        raise known.NeedsValue("a sequence whose length only a run would know")
    size = 1 if split is None else known.numbers("a split", split)[0]
    parts = x.split([min(size, length - at) for at in range(0, length, size)], axis)
    return Items(parts if keepdims or split is not None else (x.squeeze(axis) for x in parts))
