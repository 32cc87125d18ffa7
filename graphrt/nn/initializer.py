"""First values for parameters. Each initializer can also be called on one, to set it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrt.backends.places import default
from graphrt.convert import to_tensor
from graphrt.core.dtypes import DType
from graphrt.core.types import Sizes
from graphrt.dispatch import beside, mode_set
from graphrt.ops import random
from graphrt.ops.checks import shaped
from graphrt.ops.creation import full
from graphrt.ops.elementwise import cast
from graphrt.ops.gather import gather
from graphrt.ops.searching import searchsorted
from graphrt.tensor import Tensor

__all__ = [
    "Assign",
    "Constant",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
]


class Initializer:
    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        raise NotImplementedError

    def __call__(self, param: Tensor) -> None:
        with mode_set(block=None), beside("initializer", param):
            param.set_value(self.values(param._type.sizes, param.dtype))


@dataclass
class Constant(Initializer):
    value: float = 0.0

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        return full(shape, self.value, dtype)


@dataclass
class Assign(Initializer):
    """An array, a list or a tensor of the parameter's shape."""

    value: Any

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        with mode_set(block=None):
            copy = to_tensor(self.value, dtype, default.place)
        return shaped("Assign", "value", copy, "be", shape)


@dataclass
class Normal(Initializer):
    mean: float = 0.0
    std: float = 1.0

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        return random.randn(shape, dtype) * self.std + self.mean


@dataclass
class TruncatedNormal(Initializer):
    """Normal numbers that lie between `a` and `b`."""

    mean: float = 0.0
    std: float = 1.0
    a: float = -2.0
    b: float = 2.0

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        """It inverts the distribution function between the knots of a fine table."""
        knots = np.linspace(
            max(self.a, self.mean - 6 * self.std), min(self.b, self.mean + 6 * self.std), 4097
        )
        levels = np.array([math.erf((x - self.mean) / self.std / math.sqrt(2)) for x in knots])
        if not levels[0] < levels[-1]:
            raise ValueError(f"TruncatedNormal: there is next to no mass between a and b in {self}")
        drawn = random.uniform(shape, "float64", levels[0], levels[-1])
        at = searchsorted(levels, drawn).clip(1, len(knots) - 1)
        low, high = gather(levels, at - 1), gather(levels, at)
        return cast(
            gather(knots, at - 1) + (drawn - low) / (high - low) * (knots[1] - knots[0]), dtype
        )


@dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        return random.uniform(shape, dtype, self.low, self.high)


def _fans(shape: Sizes) -> tuple[int, int]:
    """As in Paddle, a matrix is `[in, out]`, and what has more dims `[out, in, ...]`."""
    if len(shape) > 2:
        return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])
    return (shape[0], shape[-1]) if shape else (1, 1)


def _evenly(std: float) -> Uniform:
    return Uniform(-math.sqrt(3) * std, math.sqrt(3) * std)


@dataclass
class XavierNormal(Initializer):
    """A variance of `gain ** 2 * 2 / (fan_in + fan_out)`."""

    fan_in: float | None = None
    fan_out: float | None = None
    gain: float = 1.0

    def _std(self, shape: Sizes) -> float:
        fans = (
            own if given is None else given
            for own, given in zip(_fans(shape), (self.fan_in, self.fan_out))
        )
        return self.gain * math.sqrt(2 / (sum(fans) or 1))

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        return Normal(0, self._std(shape)).values(shape, dtype)


class XavierUniform(XavierNormal):
    """As `XavierNormal`, with uniform numbers."""

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        return _evenly(self._std(shape)).values(shape, dtype)


@dataclass
class KaimingNormal(Initializer):
    """A variance of `gain ** 2 / fan_in`, with the gain of `nonlinearity`."""

    fan_in: float | None = None
    negative_slope: float = 0.0
    nonlinearity: str = "relu"

    def _std(self, shape: Sizes) -> float:
        fan = _fans(shape)[0] if self.fan_in is None else self.fan_in
        return calculate_gain(self.nonlinearity, self.negative_slope) / math.sqrt(fan or 1)

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        return Normal(0, self._std(shape)).values(shape, dtype)


class KaimingUniform(KaimingNormal):
    """As `KaimingNormal`, with uniform numbers."""

    def values(self, shape: Sizes, dtype: DType) -> Tensor:
        return _evenly(self._std(shape)).values(shape, dtype)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through an activation. `param` is leaky_relu's slope."""
    slope = 0.01 if param is None else param
    gains = {"linear": 1, "sigmoid": 1, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in gains:
        raise ValueError(
            f"calculate_gain: nonlinearity must be one of {list(gains)}; got {nonlinearity!r}"
        )
    return gains[nonlinearity]
