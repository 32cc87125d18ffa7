"""Shapes as users see them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from graphrt.core.dims import Dim, Poly


def _symbolic(combine: Callable[[Any, Any], Dim]) -> Callable[[UnknownSize, Any], Any]:
    def method(self: UnknownSize, other: Any) -> Any:
        if isinstance(other, float):
            self._refuse()
        if not isinstance(other, int):
            return NotImplemented
        return public(combine(self.dim, other.dim if isinstance(other, UnknownSize) else other))

    return method


class UnknownSize(int):
    """A size that only the run knows.

    It reads as -1, as in Paddle, but remembers what it stands for, so it and its sums and
    products can be passed wherever an op takes a size.
    """

    dim: Poly

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(
            f"the size {self.dim} is not known until the Program runs, "
            "so it supports only +, - and * with other sizes, and arithmetic with tensors"
        )

    def _with_tensor_only(self, other: Any) -> Any:
        return self._refuse() if isinstance(other, int | float) else NotImplemented

    def __neg__(self) -> int:
        return self * -1

    __add__ = __radd__ = _symbolic(operator.add)
    __mul__ = __rmul__ = _symbolic(operator.mul)
    __sub__ = _symbolic(operator.sub)
    __rsub__ = _symbolic(lambda a, b: b - a)
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _with_tensor_only
    __mod__ = __rmod__ = __pow__ = __rpow__ = _with_tensor_only  # type: ignore[assignment]
    __float__ = _refuse


def public(dim: Dim) -> int:
    """The int under which users see `dim`."""
    if isinstance(dim, int):
        return dim
    size = UnknownSize(-1)
    size.dim = dim
    return size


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
