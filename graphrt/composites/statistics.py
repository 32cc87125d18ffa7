"""Spreads and norms, written in other ops. They fuse when eager too."""

import math
from collections.abc import Callable

from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_flag, as_number
from graphrt.core.shape import public
from graphrt.dispatch import apply
from graphrt.jit import fused
from graphrt.ops import arithmetic, reduction
from graphrt.ops.arithmetic import maximum, sqrt, square
from graphrt.ops.elementwise import cast
from graphrt.ops.functions import exp, log
from graphrt.ops.layout import squeeze
from graphrt.ops.logic import isfinite, where
from graphrt.ops.operands import TensorLike, as_tensor, check_numeric, check_ordered
from graphrt.ops.reduction import Axes, AxesLike, as_axes
from graphrt.tensor import Tensor, method


def in_floats(op: str, x: Tensor) -> tuple[Tensor, dtypes.DType]:
    """`x` in floats that are wide enough to sum in, and the dtype of a result."""
    check_numeric(op, "x", x._type)
    if x.dtype.kind in "biu":
        return cast(x, dtypes.float32 if x.dtype.itemsize < 4 else dtypes.float64), dtypes.float32
    return cast(x, dtypes.accumulator(x.dtype)), x.dtype


def _read(op: str, x: TensorLike, axis: AxesLike) -> tuple[Tensor, Axes]:
    x = as_tensor(op, "x", x)
    return x, as_axes(op, axis, x.ndim)


def _magnitudes(x: Tensor, dtype: dtypes.DType) -> tuple[Tensor, dtypes.DType]:
    if dtype.kind != "c":
        return x, dtype
    sizes = arithmetic.abs(x)
    return sizes, sizes.dtype


def _root(x: Tensor, root: Callable[[Tensor], Tensor]) -> Tensor:
    """A root whose gradient at 0 is 0 and not inf, so that a vector of zeros gets no NaN."""
    return root(x) if x.stop_gradient else where(x == 0, 0, root(where(x == 0, 1, x)))


@fused
def _spread(op: str, x: Tensor, axes: Axes, unbiased: bool, keepdim: bool) -> Tensor:
    x, dtype = in_floats(op, x)
    count = dims.product(x._type.shape[i] for i in axes or range(x.ndim))
    gaps, dtype = _magnitudes(x - reduction.mean(x, axes, True), dtype)
    freedom = as_tensor(op, "count", public(count - as_flag(op, "unbiased", unbiased)), gaps.dtype)
    variance = reduction.sum(square(gaps), axes, keepdim=keepdim) / maximum(freedom, 0)
    return cast(variance if op == "var" else _root(variance, sqrt), dtype)


@method
def var(
    x: TensorLike, axis: AxesLike = None, unbiased: bool = True, keepdim: bool = False
) -> Tensor:
    """The variance over some axes, or over all. `unbiased` divides by one less than the count.

    >>> gr.var(gr.to_tensor([1.0, 2.0, 3.0]))
    Tensor(1., float32[])
    """
    return _spread("var", *_read("var", x, axis), unbiased, keepdim)


@method
def std(
    x: TensorLike, axis: AxesLike = None, unbiased: bool = True, keepdim: bool = False
) -> Tensor:
    """The square root of `var`."""
    return _spread("std", *_read("std", x, axis), unbiased, keepdim)


@method
def logsumexp(x: TensorLike, axis: AxesLike = None, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(x)))` over some axes, or over all, without overflow.

    >>> gr.logsumexp(gr.to_tensor([1000.0, float("-inf")]))
    Tensor(1000., float32[])
    """
    return _logsumexp(*_read("logsumexp", x, axis), keepdim)


@fused
def _logsumexp(x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    x, dtype = in_floats("logsumexp", x)
    check_ordered("logsumexp", dtype)
    top = apply(reduction.PEAK, (x.detach(),), axes, True)
    top = where(isfinite(top), top, 0)
    total = log(reduction.sum(exp(x - top), axes, keepdim=True)) + top
    return cast(total if keepdim else squeeze(total, axes), dtype)


@method
def norm(
    x: TensorLike, p: float | str | None = None, axis: AxesLike = None, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of the vectors along `axis`, or of all elements: Euclidean by default.

    Over two axes there is only Frobenius's, which is `p="fro"` or the default.

    >>> gr.norm(gr.to_tensor([3.0, -4.0])), gr.norm(gr.to_tensor([3.0, -4.0]), 1)
    (Tensor(5., float32[]), Tensor(7., float32[]))
    """
    p = p if p is None or isinstance(p, str) else as_number("norm", "p", p)
    return _norm(*_read("norm", x, axis), p, keepdim)


@fused
def _norm(x: Tensor, axes: Axes, p: float | str | None, keepdim: bool) -> Tensor:
    x, dtype = _magnitudes(*in_floats("norm", x))
    if p not in (None, "fro") and (not isinstance(p, int | float) or len(axes or ()) > 1):
        raise ValueError(f"norm: p must be 'fro', or a number with at most one axis; got {p!r}")
    if not isinstance(p, int | float) or p == 2:
        result = _root(reduction.sum(square(x), axes, keepdim=keepdim), sqrt)
    elif p == math.inf:
        result = maximum(apply(reduction.PEAK, (arithmetic.abs(x),), axes, bool(keepdim)), 0)
    elif p == -math.inf:
        result = reduction.min(arithmetic.abs(x), axes, keepdim)
    elif p in (0, 1):
        result = reduction.sum(arithmetic.abs(x) if p else x != 0, axes, keepdim=keepdim)
    else:
        total = reduction.sum(arithmetic.abs(x) ** p, axes, keepdim=keepdim)
        result = _root(total, lambda total: total ** (1 / p)) if p > 0 else total ** (1 / p)
    return cast(result, dtype)
