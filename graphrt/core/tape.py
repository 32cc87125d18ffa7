"""What reverse mode remembers of the ops on tensors that want a gradient, in either mode.

A tensor refers to its slot, a slot to the step that made it, and a step to the slots of its inputs.
Nothing refers forward, so a tape is freed with its last tensor.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from graphrt.core.types import TensorType

# From the outputs' gradients, some of them None, and which inputs want one, to those of the inputs.
Pull: TypeAlias = Callable[[list[Any], list[bool]], Sequence[Any]]

_serials = itertools.count()


@dataclass(eq=False, repr=False, slots=True)
class Slot:
    """Where the gradient of one tensor gathers. A leaf has no step."""

    step: Step | None = None
    number: int = 0  # among the outputs of the step
    keeps: bool = True  # `backward` leaves the gradient in `grad`
    grad: Any = None


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class Step:
    """One use of an op. Later steps have higher serials."""

    name: str
    inputs: list[Slot | None]
    types: list[TensorType]  # of the inputs
    count: int  # of the outputs
    pull: Pull | None  # None once a backward pass has freed what it held
    origin: Any = None  # that of its node, in a Program
    serial: int = field(default_factory=_serials.__next__)

    def slot(self, number: int) -> Slot:
        return Slot(self, number, keeps=False)
