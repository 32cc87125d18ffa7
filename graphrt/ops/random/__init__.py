"""Random tensors. In a Program they are drawn afresh on each run."""

import functools
from typing import Any

import numpy as np

from graphrt.backends.cpu import memory
from graphrt.core import dims, dtypes
from graphrt.core.arguments import as_int, as_number
from graphrt.core.dims import Dim, Dims
from graphrt.core.dtypes import Array, DType, DTypeLike
from graphrt.core.loading import LOADING
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply, beside
from graphrt.ops.arithmetic import maximum, minimum
from graphrt.ops.elementwise import broadcast
from graphrt.ops.operands import (
    SizeLike,
    SizesLike,
    TensorLike,
    as_size,
    as_sizes,
    as_tensor,
    check_sizes,
)
from graphrt.tensor import Tensor


@functools.cache
def generator() -> Any:
    with LOADING:  # this imports numpy.random
        return np.random.default_rng()


def seed(seed: int) -> None:
    """Make the random tensors that follow repeatable."""
    generator().bit_generator.state = np.random.PCG64(as_int("seed", "seed", seed) % 2**64).state


def rand(shape: SizesLike, dtype: DTypeLike | None = None) -> Tensor:
    """Uniform numbers in [0, 1), float32 unless `dtype` is given."""
    return _floats("rand", "uniform", shape, dtype)


def randn(shape: SizesLike, dtype: DTypeLike | None = None) -> Tensor:
    """Standard normal numbers, float32 unless `dtype` is given."""
    return _floats("randn", "normal", shape, dtype)


def uniform(
    shape: SizesLike, dtype: DTypeLike | None = None, min: float = 0.0, max: float = 1.0
) -> Tensor:
    """Uniform numbers from `min` to below `max`."""
    min, max = as_number("uniform", "min", min), as_number("uniform", "max", max)
    drawn = _floats("uniform", "uniform", shape, dtype)
    last = np.nextafter(drawn.dtype.type(max), drawn.dtype.type(min))  # rounding could reach `max`
    return (minimum if min < max else maximum)(drawn * (max - min) + min, float(last))


def normal(mean: TensorLike = 0.0, std: TensorLike = 1.0, shape: SizesLike | None = None) -> Tensor:
    """Normal numbers, in `shape` or else in that of the tensors `mean` and `std`."""
    mean, std = (
        x if isinstance(x, int | float) else as_tensor("normal", "mean and std", x)
        for x in (mean, std)
    )
    shapes = [x._type.shape for x in (mean, std) if isinstance(x, Tensor)]
    sizes = broadcast(
        "normal", () if shape is None else as_sizes("normal", "shape", shape), *shapes
    )
    with beside("normal", *(x for x in (mean, std) if isinstance(x, Tensor))):
        return apply(FLOATS, (), "normal", sizes, dtypes.float32) * std + mean


def randint(
    low: SizeLike = 0,
    high: SizeLike | None = None,
    shape: SizesLike = (1,),
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Uniform integers from `low` to below `high`; with no `high`, from 0 to below `low`."""
    bounds = as_sizes("randint", "low and high", [0, low] if high is None else [low, high])
    dtype = dtypes.as_dtype("randint", dtypes.int64 if dtype is None else dtype)
    return apply(INTEGERS, (), *bounds, as_sizes("randint", "shape", shape), dtype)


def randperm(n: SizeLike, dtype: DTypeLike = "int64") -> Tensor:
    """The numbers below `n` in a random order."""
    return apply(PERMUTATION, (), as_size("randperm", "n", n), dtypes.as_dtype("randperm", dtype))


def _floats(op: str, distribution: str, shape: SizesLike, dtype: DTypeLike | None) -> Tensor:
    dtype = dtypes.as_dtype(op, dtypes.float32 if dtype is None else dtype)
    if dtype.kind != "f":
        raise TypeError(f"{op}: dtype must be a float type; got {dtype}")
    return apply(FLOATS, (), distribution, as_sizes(op, "shape", shape), dtype)


@register_op("random_floats", pure=False, package=__name__)
def FLOATS(distribution: str, shape: Dims, dtype: DType) -> TensorType:
    check_sizes(distribution, "shape", shape)
    return TensorType(shape, dtype)


FLOATS.assumes(lambda kind, _, dtype: kind in ("uniform", "normal") and dtype.kind == "f")


@FLOATS.kernel("cpu")
def _draw_floats(distribution: str, shape: tuple[int, ...], dtype: DType) -> Array:
    draw = generator().random if distribution == "uniform" else generator().standard_normal
    drawn = memory.empty(shape, dtypes.accumulator(dtype))
    draw(dtype=drawn.dtype, out=drawn)
    if dtype == dtypes.float16 and distribution == "uniform":
        drawn[...] = np.floor(drawn * 2048) / 2048  # rounding to float16 could reach 1
    return drawn.astype(dtype, copy=False)


@register_op("randint", pure=False, package=__name__)
def INTEGERS(low: Dim, high: Dim, shape: Dims, dtype: DType) -> TensorType:
    check_sizes("randint", "shape", shape)
    if dtype not in dtypes.INTEGERS:
        raise TypeError(f"randint: dtype must be an integer type; got {dtype}")
    limits = np.iinfo(dtype)
    if (
        dims.exceeds(limits.min, low)
        or dims.exceeds(low + 1, high)
        or dims.exceeds(high - 1, limits.max)
    ):
        raise ValueError(f"randint: cannot draw {dtype} from {low} up to {high}")
    return TensorType(shape, dtype)


INTEGERS.kernel("cpu")(lambda *attrs: generator().integers(*attrs))


@register_op("randperm", pure=False, package=__name__)
def PERMUTATION(n: Dim, dtype: DType) -> TensorType:
    check_sizes("randperm", "n", (n,))
    if dtype.kind not in "iuf" or dims.exceeds(n - 1, dtypes.largest_exact_integer(dtype)):
        raise ValueError(f"randperm: {dtypes.name_of(dtype)} cannot hold every number below {n}")
    return TensorType((n,), dtype)


PERMUTATION.kernel("cpu")(lambda n, dtype: generator().permutation(n).astype(dtype, copy=False))
