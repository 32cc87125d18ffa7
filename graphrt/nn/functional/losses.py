"""Losses. `reduction` is "mean", "sum" or "none"."""

from graphrt.composites.picking import take_along_axis
from graphrt.composites.statistics import logsumexp
from graphrt.core import dtypes
from graphrt.core.arguments import as_axis, as_flag, as_int, check_choice
from graphrt.core.shape import public
from graphrt.dispatch import apply
from graphrt.jit import fused
from graphrt.nn.functional.dense import log_sigmoid, log_softmax
from graphrt.ops.checks import shaped
from graphrt.ops.elementwise import cast
from graphrt.ops.gather import IDS
from graphrt.ops.layout import UNIT_DIMS, unsqueeze
from graphrt.ops.logic import where
from graphrt.ops.operands import TensorLike, as_tensor
from graphrt.tensor import Tensor


def _checked(op: str, reduction: str) -> str:
    check_choice(op, "reduction", reduction, ["mean", "sum", "none"])
    return reduction


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def _optional(op: str, name: str, x: TensorLike) -> Tensor | None:
    return None if x is None else as_tensor(op, name, x)


def mse_loss(input: TensorLike, label: TensorLike, reduction: str = "mean") -> Tensor:
    """`(input - label) ** 2`.

    >>> gr.nn.functional.mse_loss([1.0, 2.0], [1.0, 4.0])
    Tensor(2., float32[])
    """
    op = "mse_loss"
    return _squares(
        as_tensor(op, "input", input), as_tensor(op, "label", label), _checked(op, reduction)
    )


@fused
def _squares(x: Tensor, label: Tensor, reduction: str) -> Tensor:
    return _reduced((x - label).square(), reduction)


def binary_cross_entropy_with_logits(
    logit: TensorLike,
    label: TensorLike,
    weight: TensorLike = None,
    reduction: str = "mean",
    pos_weight: TensorLike = None,
) -> Tensor:
    """The cross entropy of `sigmoid(logit)` with labels in [0, 1] of its shape, without overflow.

    Args:
        weight, pos_weight: factors that broadcast, for each loss and for its positive term.

    >>> gr.nn.functional.binary_cross_entropy_with_logits([-1000.0], [1.0])
    Tensor(1000., float32[])
    """
    op = "binary_cross_entropy_with_logits"
    logit = as_tensor(op, "logit", logit)
    label = shaped(op, "label", as_tensor(op, "label", label), "be", logit._type.shape)
    weights = _optional(op, "weight", weight), _optional(op, "pos_weight", pos_weight)
    return _binary(logit, label, *weights, _checked(op, reduction))


@fused
def _binary(
    x: Tensor, label: Tensor, weight: Tensor | None, positive: Tensor | None, reduction: str
) -> Tensor:
    label = cast(label, x.dtype) if x.dtype.kind == "f" else label
    shared = log_sigmoid(where(x < 0, -x, x))  # of the two terms, neither of which cancels
    losses = (1 - label) * (where(x < 0, 0, x) - shared)
    losses = losses - (label if positive is None else label * positive) * (
        where(x < 0, x, 0) + shared
    )
    return _reduced(losses if weight is None else losses * weight, reduction)


def cross_entropy(
    input: TensorLike,
    label: TensorLike,
    weight: TensorLike = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of the classes along `axis`.

    Args:
        input: logits; or without `use_softmax`, probabilities.
        label: class numbers, with or without a 1 at `axis`; or with `soft_label`, probabilities. A
            class out of range is an IndexError, unless it is `ignore_index`.
        weight: one for each class. A mean divides by the weights of the labels that count.

    >>> gr.nn.functional.cross_entropy([[0.0, 1000.0]], [0])
    Tensor(1000., float32[])
    """
    op = "cross_entropy"
    x, label = as_tensor(op, "input", input), as_tensor(op, "label", label)
    if not x.ndim or x.dtype.kind != "f":
        raise (TypeError if x.ndim else ValueError)(
            f"{op}: input must hold floats along a dim; got {x._type}"
        )
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"{op}: label_smoothing must be in [0, 1]; got {label_smoothing}")
    axis = as_axis(op, axis, x.ndim)
    if (weight := _optional(op, "weight", weight)) is not None:
        weight = cast(shaped(op, "weight", weight, "be", (x._type.shape[axis],)), x.dtype)
    is_soft = as_flag(op, "soft_label", soft_label) or (
        label_smoothing > 0 and label.dtype.kind == "f"
    )
    ignored = None if is_soft else as_int(op, "ignore_index", ignore_index)
    options = as_flag(op, "use_softmax", use_softmax), label_smoothing, _checked(op, reduction)
    return _cross_entropy(x, label, weight, ignored, axis, *options)


@fused
def _cross_entropy(
    x: Tensor, label: Tensor, weight: Tensor | None, ignored: int | None,
    axis: int, is_logits: bool, smoothing: float, reduction: str,
) -> Tensor:  # fmt: skip
    op, shape, has_axis = "cross_entropy", x._type.shape, label.ndim == x.ndim
    others = tuple(at for at in range(x.ndim) if at != axis)

    def logs() -> Tensor:
        return log_softmax(x, axis) if is_logits else x.log()

    if ignored is None:
        label = cast(shaped(op, "label", label, "be", shape), x.dtype)
        label = (
            label * (1 - smoothing)
            + smoothing / as_tensor(op, "input", public(shape[axis]), x.dtype)
            if smoothing
            else label
        )
        losses = -(label * where((label == 0) & logs().isinf(), 0, logs())).sum(axis, keepdim=True)
        if weight is None:
            return _reduced(losses, reduction)
        along = apply(
            UNIT_DIMS, (weight,), tuple(0 if at == axis else None for at in range(x.ndim))
        )
        shares = (label * along).sum(axis, keepdim=True)
    else:
        wanted = tuple(
            1 if at == axis else n for at, n in enumerate(shape) if has_axis or at != axis
        )
        label = shaped(op, "label", label, "be", wanted)
        label = label if has_axis else unsqueeze(label, axis)
        counts = label != ignored
        ids = apply(IDS, (where(counts, label, 0),), shape[axis], op)
        picked = take_along_axis(x, ids, axis)
        losses = logsumexp(x, axis, True) - picked if is_logits else -where(counts, picked, 1).log()
        if smoothing:
            losses = losses * (1 - smoothing) - logs().mean(axis, True) * smoothing
        losses = where(counts, losses, 0)
        shares = cast(counts, x.dtype) if weight is None else where(counts, weight[ids], 0)
    losses = losses if weight is None else losses * shares
    if reduction == "none":
        return losses if has_axis else apply(UNIT_DIMS, (losses,), others)
    wide = dtypes.accumulator(x.dtype)
    total, count = losses.sum(dtype=wide), shares.sum(dtype=wide)
    return cast(total if reduction == "sum" else total / where(count == 0, 1, count), x.dtype)
