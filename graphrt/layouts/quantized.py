"""Quantised tensors: int8 elements that stand for `(element - zero_point) * scale`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

from graphrt.core.printing import format_parts
from graphrt.core.registry import Op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.ops.layout import UNIT_DIMS
from graphrt.tensor import Compound, Tensor

# What an op does to a quantised first input. It takes that, the other inputs and the attrs.
RULES: dict[Op, Callable[..., Any]] = {}


class Quantized(Compound):
    """A handle on the elements, and on parameters of their rank that vary only along `axes`."""

    def __init__(self, values: Tensor, scale: Tensor, zero: Tensor, axes: tuple[int, ...]) -> None:
        self._values, self._scale, self._zero, self._axes = values, scale, zero, axes
        self._shape = values._type.shape

    @property
    def _data(self) -> TensorType:
        """What public functions look at on their way to `apply`."""
        return self._type

    @_data.setter
    def _data(self, _: Any) -> None:
        self._stored("an update")

    def _apply(self, op: Op, inputs: Sequence[Tensor], attrs: tuple[Hashable, ...]) -> Any:
        if op not in RULES or any(isinstance(other, Quantized) for other in inputs[1:]):
            self._stored(op.name)
        return RULES[op](*inputs, *attrs)

    def _components(self) -> dict[str, Tensor]:
        return {"values": self._values, "scale": self._scale, "zero": self._zero}

    def _with_values(self, values: Tensor) -> "Quantized":
        return Quantized(values, self._scale, self._zero, self._axes)

    def _stored(self, use: str) -> NoReturn:
        raise TypeError(f"{use}: the tensor is quantised; call dequantize() or int_repr() first")

    @property
    def scale(self) -> Tensor:
        """float32: one for the tensor, or one for each slice."""
        return apply(UNIT_DIMS, (self._scale,), self._axes)

    @property
    def zero_point(self) -> Tensor:
        """The int8 element that stands for 0, in the shape of `scale`."""
        return apply(UNIT_DIMS, (self._zero,), self._axes)

    def int_repr(self) -> Tensor:
        """The int8 elements, as an ordinary tensor."""
        return self._values._handle()

    def __repr__(self) -> str:
        parts = format_parts(int_repr=self._values, scale=self._scale)
        return f"Tensor(quantised {self._type}{parts})"
