"""ONNX's ops, written in graphrt's: functions of the inputs, and of the attributes by name.

A function that names `opset` or `outputs` gets the node's opset, or its number of outputs. An op
that has none here runs as the function body that ONNX defines for it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
READERS: dict[str, Callable[..., Any]] = {}


def reads(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        READERS.update(dict.fromkeys(names, function))
        return function

    return register
