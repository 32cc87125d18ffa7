"""Reading the plain Python arguments of public functions."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from graphrt.core.shape import UnknownSize


def as_int(op: str, name: str, value: Any) -> int:
    if type(value) is int:
        return value
    if isinstance(value, UnknownSize):
        raise TypeError(f"{op}: {name} must be known when the node is built; got {value.dim}")
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{op}: {name} must be an int; got {value!r}")
    try:
        return operator.index(value)
    except TypeError as error:
        raise TypeError(f"{op}: {name} must be an int; {error}") from None


def as_flag(op: str, name: str, value: Any) -> bool:
    if type(value) is bool:
        return value
    if not isinstance(value, np.bool_ | int) or value not in (0, 1):
        raise TypeError(f"{op}: {name} must be True or False; got {value!r}")
    return bool(value)


def as_number(op: str, name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{op}: {name} must be a number; got {value!r}")
    return value.item() if isinstance(value, np.number) else value


def check_choice(op: str, name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{op}: {name} must be one of {list(choices)}; got {value!r}")


def as_axis(op: str, value: Any, ndim: int) -> int:
    """The non-negative axis that `value` names. A 0-d tensor has the axis 0, as in Paddle."""
    axis = value if type(value) is int else as_int(op, "axis", value)
    count = ndim or 1
    if not -count <= axis < count:
        raise ValueError(
            f"{op}: axis must be in [{-count}, {count - 1}] for a {ndim}-d tensor; got {axis}"
        )
    return axis % count


def is_axis(axis: Any, ndim: int) -> bool:
    """Whether `as_axis` could have given it."""
    return type(axis) is int and 0 <= axis < (ndim or 1)


def are_axes(axes: Sequence[Any], ndim: int) -> bool:
    """Whether they are axes of so many, in ascending order."""
    return list(axes) == [axis for axis in range(ndim) if axis in axes]
