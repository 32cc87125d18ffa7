"""Shapes as users see them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from graphrt.core.dims import Dim, Poly


def _symbolic(combine: Callable[[Any, Any], Dim]) -> Callable[[UnknownSize, Any], Any]:
    def method(self: UnknownSize, other: Any) -> Any:
        if isinstance(other, UnknownSize):
            return public(combine(self.dim, other.dim))
        if isinstance(other, int | np.integer):
            return public(combine(self.dim, int(other)))
        return self._with_tensor_only(other)

    return method


class UnknownSize:
    """A size that only the run knows.

    It prints as -1 and equals it, as in Paddle, but is no int: nothing computes with that -1. It
    and its sums and products can be passed wherever an op takes a size.
    """

    __array_ufunc__ = None  # so that NumPy's scalars leave arithmetic to this class

    def __init__(self, dim: Poly) -> None:
        self.dim = dim

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(
            f"the size {self.dim} is not known until the Program runs, so it supports only +, - "
            "and * with other sizes, and arithmetic with tensors; to_tensor makes one of it"
        )

    def _with_tensor_only(self, other: Any) -> Any:
        is_number = isinstance(other, int | float | complex | np.number | UnknownSize)
        return self._refuse() if is_number else NotImplemented

    def __repr__(self) -> str:
        return "-1"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | np.integer | UnknownSize):
            return isinstance(other, UnknownSize) or bool(other == -1)
        return NotImplemented

    def __hash__(self) -> int:
        return hash(-1)

    # `size < 0` and `size >= 0` can only be asking whether it is known.
    def __lt__(self, other: Any) -> Any:
        return (type(other) is int and other == 0) or self._with_tensor_only(other)

    def __ge__(self, other: Any) -> Any:
        return False if type(other) is int and other == 0 else self._with_tensor_only(other)

    def __neg__(self) -> Any:
        return self * -1

    __add__ = __radd__ = _symbolic(operator.add)
    __mul__ = __rmul__ = _symbolic(operator.mul)
    __sub__ = _symbolic(operator.sub)
    __rsub__ = _symbolic(lambda a, b: b - a)
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _with_tensor_only
    __mod__ = __rmod__ = __pow__ = __rpow__ = __le__ = __gt__ = _with_tensor_only
    __bool__ = __index__ = __int__ = __float__ = _refuse


def public(dim: Dim) -> Any:
    """What users see of `dim`: an int, or an `UnknownSize`."""
    return dim if isinstance(dim, int) else UnknownSize(dim)


class Shape(list[int]):
    """A list of sizes that also compares equal to, and joins with, a tuple."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return Shape(found) if isinstance(at, slice) else found

    def __add__(self, other: Any) -> Shape:  # type: ignore[override]
        return Shape([*self, *other])

    def __radd__(self, other: Any) -> Shape:
        return Shape([*other, *self])
