"""The dtype in which mixed operands meet, by PyTorch's rule.

Tensors with dims outrank 0-d tensors, which outrank Python scalars. A lower rank can raise the
category (bool, integer, float, complex) and never the width.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphrt.core import dtypes
from graphrt.core.dtypes import DType, name_of
from graphrt.core.quiet import quiet
from graphrt.core.shape import UnknownSize
from graphrt.ops.operands import TensorLike, as_tensor
from graphrt.tensor import Tensor, following, wrap

_KINDS = {bool: "b", int: "i", float: "f", complex: "c"}


def common_dtype(op: str, operands: Sequence[Any], *, exact: bool = False) -> DType:
    """The dtype of one or two operands together. With `exact`, no integer is narrowed."""
    x, y = sorted((operands[0], operands[-1]), key=lambda operand: not operand.ndim)
    if x.dtype == y.dtype:
        return x.dtype
    if dtypes.string in (x.dtype, y.dtype):
        raise TypeError(f"{op}: cannot combine {name_of(x.dtype)} with {name_of(y.dtype)}")
    if x.ndim and not y.ndim and not (exact and y.dtype.kind in "iu"):
        return dtypes.promote_weak(x.dtype, y.dtype)
    return dtypes.promote(x.dtype, y.dtype)


def pair_of_tensors(op: str, gives: str, x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    """The operands of a binary op as tensors, a Python scalar in the dtype of the other one."""
    if type(y) in _KINDS:
        x = x if type(x) is Tensor else as_tensor(op, "x", x)
        return x, _scalar(op, gives, y, x._data.dtype, x._data.ndim > 0)
    if type(x) in _KINDS:
        return pair_of_tensors(op, gives, as_tensor(op, "y", y), x)[::-1]
    if isinstance(y, np.number) != isinstance(x, np.number):  # as weak as Python's own
        return pair_of_tensors(
            op, gives, *(v.item() if isinstance(v, np.number) else v for v in (x, y))
        )
    return _beside(op, "x", gives, x, y), _beside(op, "y", gives, y, x)


def _beside(op: str, name: str, gives: str, operand: TensorLike, other: TensorLike) -> Tensor:
    """`operand` as a tensor. An unknown size acts as the Python int that it is when eager."""
    is_weak = isinstance(operand, UnknownSize) and isinstance(other, Tensor) and gives == "same"
    return as_tensor(
        op, name, operand, other.dtype if is_weak and other.dtype.kind in "iu" else None
    )


def _scalar(op: str, gives: str, value: complex, other: DType, has_dims: bool) -> Tensor:
    default = dtypes.DEFAULTS[_KINDS[type(value)]]
    dtype = default if other == dtypes.string else dtypes.promote_weak(other, default)
    if dtype.kind in "biu" and gives == "float":
        dtype = dtypes.float32
    if has_dims and other == dtypes.float16:
        dtype = dtypes.accumulator(dtype)
    try:
        return following(wrap(quiet().run(np.array, value, dtype)))
    except OverflowError:
        if gives != "bool":
            raise ValueError(f"{op}: {value} does not fit in {dtype}; cast the tensor") from None
        return following(wrap(np.array(math.inf if value.real > 0 else -math.inf, np.float32)))
