"""Reductions over axes: sums, products and extremes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from graphrt.core import dims, dtypes
from graphrt.core.arguments import are_axes, as_axis, as_flag
from graphrt.core.dtypes import Array, DType, DTypeLike
from graphrt.core.quiet import quiet
from graphrt.core.registry import DEVICES, Launch, Op, register_op
from graphrt.core.shape import public
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.loops import ir
from graphrt.loops.group import kernel_from_loop
from graphrt.ops import looping
from graphrt.ops.adjoints import of_extreme, of_product
from graphrt.ops.elementwise import cast
from graphrt.ops.layout import UNIT_DIMS
from graphrt.ops.operands import Pulls, TensorLike, as_tensor, check_numeric, check_ordered
from graphrt.tensor import Tensor, method

AxesLike: TypeAlias = int | Sequence[int] | None
Axes: TypeAlias = tuple[int, ...] | None  # None is all of them

# A short sum is a dot product with ones, which starts in half the time of NumPy's reduction.
MAX_DOTTED = 4096
_ONES = {dtype: np.ones(MAX_DOTTED, dtype) for dtype in (dtypes.float32, dtypes.float64)}


@method
def sum(
    x: TensorLike, axis: AxesLike = None, dtype: DTypeLike | None = None, keepdim: bool = False
) -> Tensor:
    """The sum over some axes, or over all. Bools and integers add up in int64.

    >>> gr.sum(gr.to_tensor([[1, 2], [3, 4]]), axis=0)
    Tensor([4, 6], int64[2])
    """
    if dtype is None:
        return _reduce(SUM, x, axis, keepdim)
    dtype = dtypes.as_dtype("sum", dtype)
    return cast(_reduce(SUM, cast(x, dtype), axis, keepdim), dtype)


@method
def mean(x: TensorLike, axis: AxesLike = None, keepdim: bool = False) -> Tensor:
    """The mean over some axes, or over all: float32 for integers, and NaN for no elements.

    >>> gr.mean(gr.to_tensor([1, 2]))
    Tensor(1.5, float32[])
    """
    return _reduce(MEAN, x, axis, keepdim)


@method
def prod(
    x: TensorLike, axis: AxesLike = None, keepdim: bool = False, dtype: DTypeLike | None = None
) -> Tensor:
    """The product over some axes, or over all, in the dtype of `x` or in `dtype`."""
    return _reduce(PROD, x if dtype is None else cast(x, dtype), axis, keepdim)


@method
def max(x: TensorLike, axis: AxesLike = None, keepdim: bool = False) -> Tensor:
    """The largest element, or NaN if there is one. Of no elements it is a ValueError."""
    return _reduce(MAX, x, axis, keepdim)


@method
def min(x: TensorLike, axis: AxesLike = None, keepdim: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one. Of no elements it is a ValueError."""
    return _reduce(MIN, x, axis, keepdim)


@method
def any(x: TensorLike, axis: AxesLike = None, keepdim: bool = False) -> Tensor:
    """Whether some element is not zero."""
    return _reduce(ANY, x, axis, keepdim)


@method
def all(x: TensorLike, axis: AxesLike = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero."""
    return _reduce(ALL, x, axis, keepdim)


def as_axes(op: str, axis: AxesLike, ndim: int) -> Axes:
    if axis is None:
        return None
    is_listed = isinstance(axis, (list, tuple)) or getattr(axis, "ndim", 0) == 1
    listed: Any = axis if is_listed else [axis]
    axes = sorted([as_axis(op, each, ndim) for each in listed])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: axis must not name an axis twice; got {axis}")
    return tuple(axes) if ndim and axes else None  # an empty list means all axes, as in Paddle


def _reduce(op: Op, x: TensorLike, axis: AxesLike, keepdim: bool) -> Tensor:
    x = x if type(x) is Tensor else as_tensor(op.name, "x", x)
    axes = None if axis is None else as_axes(op.name, axis, x._data.ndim)
    return apply(op, (x,), axes, keepdim is not False and as_flag(op.name, "keepdim", keepdim))


def listed_axes(x: TensorType | ir.Operand, axes: Axes, keepdim: bool = False) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axes is None else axes


def reduced_shape(op: str, x: TensorType, axes: Axes, keepdim: bool, needs_one: bool) -> dims.Dims:
    check_numeric(op, "x", x)
    gone = listed_axes(x, axes)
    if needs_one:
        check_ordered(op, x.dtype)
        if 0 in (x.shape[axis] for axis in gone):
            raise ValueError(f"{op}: the reduced axes must not be empty; got {x}")
    return tuple(1 if i in gone else n for i, n in enumerate(x.shape) if keepdim or i not in gone)


def _define(name: str, ufunc: Any, result: Callable[[DType], DType], combiner: str) -> Op:
    """Register a reduction by `ufunc`, which loops call `combiner`."""
    is_sum = ufunc is np.add
    fuses = ufunc is not np.multiply  # in another order, a product could overflow differently

    @register_op(name)
    def op(x: TensorType, axes: Axes, keepdim: bool) -> TensorType:
        return TensorType(
            reduced_shape(name, x, axes, keepdim, name in ("max", "min")), result(x.dtype)
        )

    op.assumes(
        lambda x, axes, _: (
            (axes is None or (axes and are_axes(axes, x.ndim)))
            and (name != "peak" or x.dtype.kind == "f")
        )
    )

    def body(out: ir.Element, x: ir.Operand, axes: Axes, keepdim: bool) -> ir.Expr:
        gone = listed_axes(x, axes)
        kept = (axis for axis in range(x.ndim) if keepdim or axis not in gone)
        # Across the lanes, sums are cut short by `share`. Along them, float64 costs little.
        is_wide = (
            is_sum and out.dtype.kind == "f" and (gone[-1] == x.ndim - 1 or x.dtype != out.dtype)
        )

        def over(left: tuple[int, ...], at: dict[int, ir.Expr]) -> ir.Expr:
            if not left:
                element = x[tuple(at[axis] for axis in range(x.ndim))]
                return ir.cast(
                    element, dtypes.float64 if is_wide else dtypes.accumulator(out.dtype)
                )
            extent = x.size(left[0])
            span = out.share(extent) if left == gone else None
            return ir.reduce(combiner, extent, lambda j: over(left[1:], at | {left[0]: j}), span)

        total = over(gone, dict(zip(kept, out.index)))
        if name == "mean":
            assert total.dtype is not None
            total /= ir.cast(math.prod(map(x.size, gone[1:]), start=x.size(gone[0])), total.dtype)
        return ir.cast(total, out.dtype)

    op.loop(
        reads_whole=(0,),
        reduced_axes=listed_axes,
        combine=ufunc,
        applies=lambda x, *_: fuses and x.ndim > 0,
    )(body)
    looped = {device: kernel_from_loop(op, device) for device in DEVICES}

    @op.kernel("cpu", staged=True)
    def _(out: TensorType, x: TensorType, axes: Axes, keepdim: bool) -> Launch:
        size, gone = math.prod(x.sizes), listed_axes(x, axes)
        count = math.prod(x.sizes[axis] for axis in gone)
        stops_early = x.dtype == out.dtype == dtypes.bool_  # in NumPy
        if fuses and looping.repays_loop(x, x) and count > 1 and not stops_early:
            return looping.reduced(looped["cpu"], out, x, gone)
        if name == "sum" and not out.shape and out.dtype in _ONES and size <= MAX_DOTTED:
            ones = _ONES[out.dtype][:size]
            return lambda x: np.asarray(np.vdot(x, ones))
        carrier, dtype = (
            _carrier(x, gone, out.dtype) if is_sum else dtypes.accumulator(out.dtype),
            out.dtype,
        )

        initial = [-np.inf] if name == "peak" else []

        def by_numpy(x: Array) -> Array:
            total = ufunc.reduce(x, axes, carrier, None, keepdim, *initial)
            return np.asarray(total / count if name == "mean" else total, dtype)

        return lambda x: quiet().run(by_numpy, x)

    @op.kernel("cuda", staged=True)
    def _(out: TensorType, x: TensorType, axes: Axes, keepdim: bool) -> Launch:
        return looping.reduced(looped["cuda"], out, x, listed_axes(x, axes))

    return op


def _carrier(x: TensorType, gone: tuple[int, ...], dtype: DType) -> DType:
    """The dtype of NumPy's running sum.

    It adds pairwise only along the last axes. Along others the error grows with the length, and a
    float32 sum of ones stops at 2**24.
    """
    pairwise = not gone or gone[0] == x.ndim - len(gone)
    if dtype.kind == "i" or (pairwise and dtype == x.dtype != dtypes.float16):
        return dtype
    return np.promote_types(dtype, np.float64)


def summed(dtype: DType) -> DType:
    return dtypes.int64 if dtype.kind in "biu" else dtype


SUM = _define("sum", np.add, summed, "add")
MEAN = _define("mean", np.add, lambda d: dtypes.float32 if d.kind in "biu" else d, "add")
PROD = _define("prod", np.multiply, lambda d: d, "multiply")
MAX = _define("max", np.maximum, lambda d: d, "maximum")
MIN = _define("min", np.minimum, lambda d: d, "minimum")
PEAK = _define("peak", np.maximum, lambda d: d, "maximum")  # of floats, and -inf of none
ANY = _define("any", np.logical_or, lambda _: dtypes.bool_, "maximum")
ALL = _define("all", np.logical_and, lambda _: dtypes.bool_, "minimum")


def _kept(g: Tensor, ndim: int, axes: Axes, keepdim: bool) -> Tensor:
    """A reduction's result, or its gradient, with a 1 for each axis that is gone."""
    if keepdim or axes is None:
        return g
    rest = iter(range(ndim))
    return apply(UNIT_DIMS, (g,), tuple(None if i in axes else next(rest) for i in range(ndim)))


@SUM.gradient
def _(out: Tensor, x: Tensor, axes: Axes, keepdim: bool) -> Pulls:
    ndim = x.ndim
    return (lambda g: _kept(g, ndim, axes, keepdim),)  # which the driver repeats


@MEAN.gradient
def _(out: Tensor, x: Tensor, axes: Axes, keepdim: bool) -> Pulls:
    type_ = x._type
    count = dims.product(type_.shape[axis] for axis in listed_axes(type_, axes))
    return (
        lambda g: (
            _kept(cast(g, dtypes.accumulator(g.dtype)), type_.ndim, axes, keepdim) / public(count)
        ),
    )


@MAX.gradient
@MIN.gradient
@PEAK.gradient
def _(out: Tensor, x: Tensor, axes: Axes, keepdim: bool) -> Pulls:
    back = partial(_kept, ndim=x.ndim, axes=axes, keepdim=keepdim)
    return (lambda g: of_extreme(g, x, out, partial(sum, axis=axes, keepdim=keepdim), back),)


@PROD.gradient
def _(out: Tensor, x: Tensor, axes: Axes, keepdim: bool) -> Pulls:
    back = partial(_kept, ndim=x.ndim, axes=axes, keepdim=keepdim)
    total, product = (partial(f, axis=axes, keepdim=keepdim) for f in (sum, prod))
    return (lambda g: of_product(g, x, total, back, product),)
