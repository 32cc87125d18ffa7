"""The element types, and how they combine."""

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, DType]
DTypeLike: TypeAlias = str | DType | type

bool_: DType = np.dtype(np.bool_)
uint8: DType = np.dtype(np.uint8)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
float16: DType = np.dtype(np.float16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)
# Variable width, so that one long string does not pad all the others.
string: DType = np.dtypes.StringDType()

INTEGERS = (uint8, int8, int16, int32, int64)
NUMERIC = (bool_, *INTEGERS, float16, float32, float64, complex64, complex128)
INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1

# What a Python scalar of each NumPy kind becomes.
DEFAULTS = {"b": bool_, "i": int64, "f": float32, "c": complex64}

_BY_LAYOUT = {(dtype.kind, dtype.itemsize): dtype for dtype in NUMERIC}
_BY_NAME = {dtype.name: dtype for dtype in NUMERIC} | {"string": string}
_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def name_of(dtype: DType) -> str:
    """The name under which users write and read `dtype`."""
    return "string" if dtype.kind == "T" else dtype.name


def supported(dtype: DType) -> DType | None:
    """graphrt's dtype for a NumPy one of any byte order or string width, if it has one."""
    return string if dtype.kind in "UT" else _BY_LAYOUT.get((dtype.kind, dtype.itemsize))


def as_dtype(op: str, dtype: DTypeLike) -> DType:
    """Read a `dtype` argument of `op`."""
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    try:
        found = None if dtype is None else supported(np.dtype(dtype))
    except (TypeError, ValueError, SyntaxError):
        found = None
    if found is None:
        raise TypeError(f"{op}: dtype must be one of {', '.join(_BY_NAME)}; got {dtype!r}")
    return found


def promote(a: DType, b: DType) -> DType:
    """The dtype that holds two numeric dtypes, by PyTorch's rule: integers never widen a float."""
    low, high = sorted((a, b), key=lambda dtype: _CATEGORY[dtype.kind])
    if low.kind in "biu" and high.kind in "fc":
        return high
    return np.promote_types(a, b)


def promote_weak(strong: DType, weak: DType) -> DType:
    """As `promote`, where `weak` is a scalar's dtype: it can raise the category, not the width."""
    if _CATEGORY[weak.kind] <= _CATEGORY[strong.kind]:
        return strong
    return promote(strong, complex64) if strong.kind == "f" else weak


def accumulator(dtype: DType) -> DType:
    """The dtype in which sums of `dtype` are carried."""
    return float32 if dtype == float16 else dtype


def largest_exact_integer(dtype: DType) -> int:
    """The n up to which an integer or float dtype holds all of 0..n."""
    return 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else int(np.iinfo(dtype).max)
