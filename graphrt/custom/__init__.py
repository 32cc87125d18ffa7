"""Writing an op. It is registered as the built-in ones are; see docs/custom-ops.md."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from graphrt import dispatch
from graphrt.backends.cuda import array
from graphrt.core import dtypes
from graphrt.core.dims import differ, fresh
from graphrt.core.dtypes import DTypeLike
from graphrt.core.loading import imported
from graphrt.core.registry import Op, register_op
from graphrt.core.types import TensorType
from graphrt.custom.scalars import scalar_body
from graphrt.ops.elementwise import broadcast
from graphrt.ops.operands import TensorLike, as_size, as_sizes, as_tensor, check_sizes
from graphrt.tensor import Tensor

__all__ = [
    "Op",
    "TensorType",
    "apply",
    "as_size",
    "broadcast",
    "cuda_each",
    "cuda_empty",
    "differ",
    "fresh",
    "register_op",
    "scalar_body",
]


def apply(op: Op, inputs: Sequence[TensorLike], *attrs: Hashable) -> Any:
    """Run or record `op`, and return its output tensor or a tuple of them."""
    if not (isinstance(op, Op) and op.is_custom and isinstance(inputs, list | tuple)):
        raise TypeError(f"apply: it takes a custom op and a list of inputs; got {op!r} first")
    _check_attr(op.name, attrs)
    return dispatch.apply(op, [as_tensor(op.name, "an input", x) for x in inputs], *attrs)


def _check_attr(op: str, attr: object) -> None:
    if isinstance(attr, tuple):
        for each in attr:
            _check_attr(op, each)
    elif isinstance(attr, Tensor) or not isinstance(attr, Hashable):
        raise TypeError(
            f"{op}: an attr must not be a {type(attr).__name__}; pass a tuple, or make it an input"
        )


def cuda_each(function: Callable[..., None]) -> Callable[..., None]:
    """A CUDA kernel: `kernel(count, *arguments)` runs `function(i, *arguments)` for each i below.

    Numba compiles it at its first call. It sees each array as flat, and checks no bounds.
    """

    @functools.cache
    def compiled() -> Any:
        return imported("graphrt.backends.cuda.jit").Each(function)

    return functools.wraps(function)(lambda count, *arguments: compiled()(count, *arguments))


def cuda_empty(shape: Sequence[int], dtype: DTypeLike) -> Any:
    """An array on the GPU, for a CUDA kernel to fill."""
    sizes: Any = as_sizes("cuda_empty", "shape", shape)
    check_sizes("cuda_empty", "shape", sizes)
    return array.empty(sizes, dtypes.as_dtype("cuda_empty", dtype))
