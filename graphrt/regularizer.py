"""Penalties on the size of parameters, which an optimizer adds to their gradients."""

from dataclasses import dataclass

from graphrt.tensor import Tensor

__all__ = ["L1Decay", "L2Decay"]


@dataclass(frozen=True)
class L1Decay:
    """Adds `coeff * sign(parameter)`."""

    coeff: float = 0.0

    def __call__(self, parameter: Tensor) -> Tensor:
        return parameter.sign() * self.coeff


@dataclass(frozen=True)
class L2Decay:
    """Adds `coeff * parameter`."""

    coeff: float = 0.0

    def __call__(self, parameter: Tensor) -> Tensor:
        return parameter * self.coeff
