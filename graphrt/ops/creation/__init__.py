"""Tensors made from nothing: filled with one value, or counting."""

import math
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory, threads
from graphrt.core import dims, dtypes
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import Array, DType, DTypeLike
from graphrt.core.quiet import quiet
from graphrt.core.registry import Launch, register_op
from graphrt.core.shape import UnknownSize, public
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, beside
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import (
    Pulls,
    SizeLike,
    SizesLike,
    TensorLike,
    as_scalar,
    as_size,
    as_sizes,
    as_tensor,
    check_numeric,
    check_sizes,
)
from graphrt.tensor import Tensor

PIECE = 1 << 15  # numbers counted at once, which stay in the cache


def full(shape: SizesLike, fill_value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with `fill_value` everywhere; a real number gives float32 unless `dtype` is given.

    >>> gr.full([2], 7, "int32")
    Tensor([7, 7], int32[2])
    """
    return _fill("full", shape, fill_value, dtype)


def zeros(shape: SizesLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of zeros, float32 unless `dtype` is given.

    >>> gr.zeros([2])
    Tensor([0., 0.], float32[2])
    """
    return _fill("zeros", shape, 0, dtype)


def ones(shape: SizesLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of ones, float32 unless `dtype` is given.

    >>> gr.ones([2], "int64")
    Tensor([1, 1], int64[2])
    """
    return _fill("ones", shape, 1, dtype)


def empty(shape: SizesLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor to be written to. It holds zeros, so that no old memory shows."""
    return _fill("empty", shape, 0, dtype)


def full_like(x: TensorLike, fill_value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """`fill_value` in the shape of `x`, and in its dtype unless another is given."""
    return _fill_like("full_like", x, fill_value, dtype)


def zeros_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Zeros in the shape of `x`, and in its dtype unless another is given."""
    return _fill_like("zeros_like", x, 0, dtype)


def ones_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Ones in the shape of `x`, and in its dtype unless another is given."""
    return _fill_like("ones_like", x, 1, dtype)


def empty_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """As `zeros_like`."""
    return _fill_like("empty_like", x, 0, dtype)


def arange(
    start: SizeLike | float = 0,
    end: SizeLike | float | None = None,
    step: SizeLike | float = 1,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """From `start` up to, and without, `end`; with no `end`, from 0 up to `start`.

    >>> gr.arange(3), gr.arange(1, 2, 0.5)
    (Tensor([0, 1, 2], int64[3]), Tensor([1. , 1.5], float32[2]))
    """
    named = {
        "start": 0 if end is None else start,
        "end": start if end is None else end,
        "step": step,
    }
    bounds = [_as_bound(name, value) for name, value in named.items()]
    if dtype is None:
        dtype = dtypes.float32 if any(isinstance(x, float) for x in bounds) else dtypes.int64
    with beside("arange", *(x for x in named.values() if isinstance(x, Tensor))):
        return apply(ARANGE, (), *bounds, dtypes.as_dtype("arange", dtype))


def linspace(
    start: TensorLike, stop: TensorLike, num: SizeLike, dtype: DTypeLike | None = None
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, float32 unless `dtype` is given.

    >>> gr.linspace(0, 1, 3)
    Tensor([0. , 0.5, 1. ], float32[3])
    """
    named = {"start": start, "stop": stop}.items()
    ends = [
        as_scalar("linspace", name, as_tensor("linspace", name, x, dtypes.float64))
        for name, x in named
    ]
    spaced = _staying(apply(LINSPACE, ends, as_size("linspace", "num", num)))
    return cast(spaced, dtypes.as_dtype("linspace", dtypes.float32 if dtype is None else dtype))


def eye(
    num_rows: SizeLike, num_columns: SizeLike | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """Ones on the diagonal and zeros elsewhere, float32 unless `dtype` is given."""
    shape = as_sizes("eye", "shape", [num_rows, num_rows if num_columns is None else num_columns])
    return apply(EYE, (), shape, dtypes.as_dtype("eye", dtypes.float32 if dtype is None else dtype))


def _as_bound(name: str, value: Any) -> Dim | float:
    if isinstance(value, float | np.floating) or (
        isinstance(value, Tensor) and value.dtype.kind == "f"
    ):
        return float(value._only(f"arange: a float {name}") if isinstance(value, Tensor) else value)
    return as_size("arange", name, value)


def _fill_like(op: str, x: TensorLike, value: TensorLike, dtype: DTypeLike | None) -> Tensor:
    x = x if isinstance(x, Tensor) else as_tensor(op, "x", x)
    with beside(op, x):
        return _fill(
            op, list(map(public, x._type.shape)), value, x.dtype if dtype is None else dtype
        )


def _fill(op: str, shape: SizesLike, value: TensorLike, dtype: DTypeLike | None) -> Tensor:
    if (
        dtype is None
        and isinstance(value, int | float | UnknownSize)
        and not isinstance(value, bool)
    ):
        dtype = dtypes.float32
    wanted = None if dtype is None else dtypes.as_dtype(op, dtype)
    value = as_scalar(op, "fill_value", as_tensor(op, "fill_value", value, wanted))
    value = value if wanted is None else cast(value, wanted)
    sizes = as_sizes(
        op, "shape", [shape] if isinstance(shape, int | np.integer | UnknownSize) else shape
    )
    check_sizes(op, "shape", sizes)
    return _staying(apply(FULL, (value,), sizes))


def _staying(made: Tensor) -> Tensor:
    """A new tensor stays where it was made, although its arguments were plain numbers."""
    made._follows = False
    return made


@register_op("full", package=__name__)
def FULL(value: TensorType, shape: Dims) -> TensorType:
    check_sizes("full", "shape", shape)
    return TensorType(shape, value.dtype)


FULL.assumes(lambda value, _: not value.ndim)


FULL.passes_gradient()


@FULL.kernel("cpu")
def _full(value: Array, shape: tuple[int, ...]) -> Array:
    return memory.full(shape, value, value.dtype)


def _is_countable(x: Dim | float) -> bool:
    return (
        abs(x) <= dtypes.INT64_MAX
        if isinstance(x, int)
        else not isinstance(x, float) or math.isfinite(x)
    )


@register_op("arange", package=__name__)
def ARANGE(start: Dim | float, end: Dim | float, step: Dim | float, dtype: DType) -> TensorType:
    if dtype.kind not in "iuf":
        raise TypeError(
            f"arange: dtype must be an integer or float type; got {dtypes.name_of(dtype)}"
        )
    if step == 0 or any(not _is_countable(x) for x in (start, end, step)):
        raise ValueError(f"arange: cannot count from {start} to {end} in steps of {step}")
    if any(dims.symbols_in((start, end, step))):
        return TensorType((dims.fresh(),), dtype)
    span: Any = end - start  # type: ignore[operator]
    return TensorType(
        (max(0, -(-span // step) if isinstance(span + step, int) else math.ceil(span / step)),),
        dtype,
    )


@ARANGE.kernel("cpu", staged=True)
def _arange(out: TensorType, start: float, end: float, step: float, dtype: DType) -> Launch:
    def count(out: Array, first: int, stop: int) -> None:
        for at in range(first, stop, PIECE):
            steps = np.arange(at, min(at + PIECE, stop), dtype=type(start + step))
            steps = steps if step == 1 else steps * step
            quiet().run(np.add, steps, start, out=out[at : at + len(steps)], casting="unsafe")

    def launch() -> Array:
        counted = memory.empty(out.sizes, dtype)
        threads.over_range(count, len(counted), len(counted), counted)
        return counted

    return launch


@register_op("linspace", package=__name__)
def LINSPACE(start: TensorType, stop: TensorType, num: Dim) -> TensorType:
    check_sizes("linspace", "num", (num,))
    return TensorType((num,), dtypes.float64)


LINSPACE.assumes(lambda *ends: all(not x.ndim and x.dtype.kind in "biuf" for x in ends[:2]))


@LINSPACE.gradient
def _(out: Tensor, start: Tensor, stop: Tensor, num: Dim) -> Pulls:
    def along(g: Tensor, *ends: int) -> Tensor:
        with beside("linspace", g):
            return g * linspace(ends[0], ends[1], public(num), dtypes.float64)

    return lambda g: along(g, 1, 0), lambda g: along(g, 0, 1)


LINSPACE.kernel("cpu")(lambda *bounds: quiet().run(lambda: np.linspace(*bounds, dtype=np.float64)))


@register_op("eye", package=__name__)
def EYE(shape: Dims, dtype: DType) -> TensorType:
    check_sizes("eye", "shape", shape)
    check_numeric("eye", "dtype", TensorType((), dtype))
    return TensorType(shape, dtype)


EYE.assumes(lambda shape, _: len(shape) == 2)


EYE.kernel("cpu")(lambda shape, dtype: np.eye(*shape, dtype=dtype))
