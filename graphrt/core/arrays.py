"""Turning users' data into arrays of a supported dtype."""

from typing import Any

import numpy as np

from graphrt.core import dtypes
from graphrt.core.dtypes import Array, DType, name_of
from graphrt.core.quiet import quiet

MAX_RANK = 32  # NumPy broadcasts no more


def as_array(what: str, data: Any, dtype: DType | None = None, *, exact: bool = False) -> Array:
    """`data` as a C-contiguous, aligned array, which shares its memory if it is one already.

    Args:
        what: the op and argument that errors name.
        dtype: by default an array's own, and float32 or int64 for Python numbers.
        exact: refuse a value that `dtype` would truncate. Floats may still round.
    """
    leaf = first_leaf(what, data)
    is_python = isinstance(leaf, int | float | complex | str | list | tuple | range)
    is_python &= not isinstance(data, np.generic)
    found = _read(what, data, leaf, dtype)
    if dtype is None:
        default = dtypes.DEFAULTS.get(found.dtype.kind) if is_python else None
        dtype = default or dtypes.supported(found.dtype)
        if dtype is None:
            raise TypeError(
                f"{what} has the dtype {found.dtype}, which graphrt lacks; "
                "convert it to another, such as int64 or float64"
            )
    if found.ndim > MAX_RANK:
        raise ValueError(f"{what} must have at most {MAX_RANK} dims; got {found.ndim}")
    if found.size and (found.dtype.kind in "UT") != (dtype.kind == "T"):
        raise TypeError(f"{what} holds {name_of(found.dtype)}, which cannot be {name_of(dtype)}")
    result = convert(found, dtype)
    if exact or (is_python and found.dtype.kind == "i" and dtype.kind in "iu"):
        _check_kept(what, found, result)
    return result if result.flags.aligned else result.copy()


def convert(array: Array, dtype: DType) -> Array:
    """`array` in C order and `dtype`. A real dtype takes the real part, and overflow is silent."""
    if array.dtype.kind == "c" and dtype.kind not in "cb":
        array = array.real.copy()
    if array.dtype.kind == "U":  # NumPy cannot read these as strings in a foreign byte order
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return quiet().run(np.asarray, array, dtype, "C")


def first_leaf(what: str, data: Any) -> Any:
    for _ in range(MAX_RANK + 1):
        if not (isinstance(data, list | tuple) and data):
            return data
        data = data[0]
    raise ValueError(f"{what} must have at most {MAX_RANK} dims; its lists are nested deeper")


def _read(what: str, data: Any, leaf: Any, dtype: DType | None) -> Array:
    """`data` as numbers or strings, in the dtype that NumPy finds for it."""
    try:
        if not isinstance(leaf, str):
            found = np.asarray(data)
            if found.dtype.kind != "O" or not (found.size and isinstance(found.flat[0], str)):
                return _numbers_checked(what, found, data, leaf, dtype)
        return np.array(data, np.dtypes.StringDType(coerce=False))
    except OverflowError:
        raise ValueError(f"{what} holds an integer that does not fit in int64") from None
    except ValueError as error:
        raise ValueError(
            f"{what} must be all numbers or all strings, in equal rows: {error}"
        ) from None


def _numbers_checked(what: str, found: Array, data: Any, leaf: Any, dtype: DType | None) -> Array:
    kind = found.dtype.kind
    if kind == "U" and isinstance(leaf, int | float | complex):
        raise ValueError("it mixes them")
    if kind not in "biufcUTO":
        raise TypeError(f"{what} must hold numbers or strings; got {found.dtype}")
    # NumPy reads integers past int64 as unsigned, as floats or as objects.
    if kind == "O" or (type(leaf) is int and kind in "uf" and found.max() >= 2**63):
        items = np.array(data, object)
        for item in items.flat:
            if not isinstance(item, int | float | complex):
                raise TypeError(f"{what} must hold numbers or strings; got {type(item).__name__}")
        if any(isinstance(item, complex) for item in items.flat):
            return items.astype(complex)
        is_float = dtype is not None and dtype.kind in "fc"
        return items.astype(
            float if is_float or any(isinstance(x, float) for x in items.flat) else int
        )
    return found


def _check_kept(what: str, found: Array, result: Array) -> None:
    if result is found or not found.size or result.dtype.kind == "T":
        return
    if result.dtype.kind in "fc":
        lost = np.isfinite(found) & ~np.isfinite(result)
        if result.dtype.kind == "f":
            lost |= found.imag != 0
    else:
        lost = found != result
    if lost.any():
        raise ValueError(f"{what} holds {found[lost][0]}, which does not fit in {result.dtype}")
