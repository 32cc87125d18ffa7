"""Programs that read the same in every system, given its module of array functions."""

from typing import Any


def chain(module: Any, x: Any) -> Any:
    return module.tanh(x * 2 + 1) * module.exp(-x * x) + module.sqrt(abs(x) + 1) / 3


def thirty_ops(x: Any) -> Any:
    for step in range(10):
        x = abs(x * 0.5 - step)
    return x
