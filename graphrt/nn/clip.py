"""Bounds on gradients, for an optimizer's `grad_clip`. Each is called with a list of them."""

from dataclasses import dataclass

from graphrt.core import dtypes
from graphrt.core.arguments import as_number
from graphrt.tensor import Tensor


@dataclass
class ClipGradByValue:
    """Holds each element between `min`, by default `-max`, and `max`."""

    max: float
    min: float | None = None

    def __call__(self, grads: list[Tensor]) -> list[Tensor]:
        return [g.clip(-self.max if self.min is None else self.min, self.max) for g in grads]


@dataclass
class _ByNorm:
    clip_norm: float

    def __post_init__(self) -> None:
        if not as_number(op := type(self).__name__, "clip_norm", self.clip_norm) > 0:
            raise ValueError(f"{op}: clip_norm must be positive; got {self.clip_norm}")


class ClipGradByGlobalNorm(_ByNorm):
    """Scales all the gradients by one factor, so that their joint norm is at most `clip_norm`."""

    def __call__(self, grads: list[Tensor]) -> list[Tensor]:
        first, *rest = (g.cast(dtypes.accumulator(g.dtype)).square().sum() for g in grads)
        factor = self.clip_norm / sum(rest, first).sqrt().maximum(self.clip_norm)
        return [(g * factor).cast(g.dtype) for g in grads]


class ClipGradByNorm(_ByNorm):
    """Scales each gradient, so that its norm is at most `clip_norm`."""

    def __call__(self, grads: list[Tensor]) -> list[Tensor]:
        return [ClipGradByGlobalNorm(self.clip_norm)([g])[0] for g in grads]
