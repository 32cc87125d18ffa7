"""Running one op as its loop, with neighbouring axes joined to make the loops longer and fewer."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.loops import ir

# From this many elements on, a loop is worth compiling in place of NumPy; and from fewer, where
# NumPy may take them one by one.
MIN_LOOPED, MIN_IF_SCALAR = 1 << 19, 1 << 16


def repays_loop(largest: TensorType, *inputs: TensorType, is_scalar: bool = False) -> bool:
    least = MIN_IF_SCALAR if is_scalar else MIN_LOOPED
    return math.prod(largest.sizes) >= least and all(x.dtype in ir.DTYPES for x in inputs)


def _runs(kinds: Iterable[Hashable], sizes: Iterable[int]) -> list[tuple[Any, int]]:
    """The kind and size of each run of axes of one kind. Axes of length 1 are left out."""
    axes = [(kind, size) for kind, size in zip(kinds, sizes) if size != 1]
    runs = itertools.groupby(axes, lambda axis: axis[0])
    return [(kind, math.prod(size for _, size in run)) for kind, run in runs]


def mapped(stage: Callable[..., Launch], out: TensorType, *inputs: TensorType) -> Launch:
    """The launch of an elementwise op. Axes join where the same inputs repeat along them."""
    padded = [(1,) * (out.ndim - x.ndim) + x.sizes for x in inputs]
    runs = _runs((tuple(size == 1 for size in sizes) for sizes in zip(*padded)), out.sizes)
    shapes = [
        tuple(1 if repeats[i] else size for repeats, size in runs) for i in range(len(inputs))
    ]
    launch = stage(
        TensorType(tuple(size for _, size in runs), out.dtype),
        *(TensorType(shape, x.dtype) for shape, x in zip(shapes, inputs)),
    )
    return lambda *xs: launch(*(x.reshape(s) for x, s in zip(xs, shapes))).reshape(out.sizes)


def reduced(
    stage: Callable[..., Launch], out: TensorType, x: TensorType, gone: tuple[int, ...]
) -> Launch:
    """The launch of a reduction over the axes `gone`."""
    runs = _runs((axis in gone for axis in range(x.ndim)), x.sizes)
    runs += [] if True in dict(runs) else [(True, 1)]
    merged, result = tuple(n for _, n in runs), tuple(n for is_gone, n in runs if not is_gone)
    axes = tuple(axis for axis, (is_gone, _) in enumerate(runs) if is_gone)
    launch = stage(TensorType(result, out.dtype), TensorType(merged, x.dtype), axes, False)
    return lambda x: launch(x.reshape(merged)).reshape(out.sizes)
