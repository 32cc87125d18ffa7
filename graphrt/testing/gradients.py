"""Checking derivatives against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt.autograd import grad
from graphrt.backends.places import CPUPlace, default_set
from graphrt.convert import to_tensor
from graphrt.core import dtypes
from graphrt.jit import to_static
from graphrt.ops.creation import arange, zeros_like
from graphrt.ops.random import seed
from graphrt.tensor import Tensor
from graphrt.testing.modes import listed, run

STEP = 1e-6


def check_gradient(
    function: Callable[..., Tensor], inputs: Sequence[Any], mode: str = "eager", order: int = 1
) -> None:
    """Raise an AssertionError unless the derivatives by the float64 inputs are right.

    Each element is nudged in turn, so keep the inputs small. It sets the random seed.

    Args:
        mode: one of `MODES`. In "traced", the gradient goes through `to_static` from outside.
        order: 1, or 2 for the gradients of gradients.

    >>> gr.testing.check_gradient(gr.sort, [np.array([2.0, 1.0])], "static")
    """
    inputs = [to_tensor(x).numpy() if isinstance(x, list | float) else x for x in inputs]
    if not any(getattr(x, "dtype", None) == dtypes.float64 for x in inputs):
        raise ValueError("check_gradient: an input must be a float64 array")
    wanted = _by_differences(function, inputs, order)
    if mode == "traced":
        function, mode = to_static(function), "eager"
    seed(0)
    for found, slopes in zip(run(mode, derivatives(function, order), *inputs), wanted, strict=True):
        np.testing.assert_allclose(found, slopes, rtol=1e-5, atol=1e-6, strict=True)


def _scored(results: Any) -> Any:
    """One number that depends on each element in its own way."""
    flat = (x.to_dense().flatten() for x in listed(results))
    return sum((x * (arange(x.shape[0], dtype="float64") + 1).sin()).sum() for x in flat)


def derivatives(function: Callable[..., Tensor], order: int) -> Callable[..., tuple[Tensor, ...]]:
    """A function that gives the gradients of the score; for order 2, of those gradients' score."""

    def gradients(*inputs: Tensor) -> tuple[Tensor, ...]:
        floats = [x for x in inputs if x.dtype == dtypes.float64]
        for x in floats:
            x.stop_gradient = False
        found: Any = function(*inputs)
        for left in reversed(range(order)):
            grads = grad(_scored(found), floats, create_graph=left > 0, allow_unused=True)
            found = [zeros_like(x) if g is None else g.to_dense() for x, g in zip(floats, grads)]
        return tuple(found)

    return gradients


def _by_differences(function: Any, inputs: Sequence[Any], order: int) -> list[Any]:
    def score(at: int, nudged: Any) -> float:
        seed(0)
        tensors = [to_tensor(nudged if i == at else x, place="cpu") for i, x in enumerate(inputs)]
        scored = derivatives(function, order - 1) if order > 1 else function
        return _scored(scored(*tensors)).item()

    def slopes(at: int, x: Any) -> Any:
        nudges = STEP * np.eye(x.size).reshape(x.size, *x.shape)
        rises = [score(at, x + e) - score(at, x - e) for e in nudges]
        return np.reshape(rises, x.shape) / (2 * STEP)

    with default_set(CPUPlace()):
        return [
            slopes(at, np.asarray(x))
            for at, x in enumerate(inputs)
            if getattr(x, "dtype", None) == dtypes.float64
        ]
