"""graphrt's ops as ONNX nodes.

An op in `WRITERS` makes nodes itself. One in `LOWERINGS` is written in graphrt's other ops.
"""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# By the op's name. A writer takes a `Nodes`, the call, each input's name and then the attrs.
WRITERS: dict[str, Callable[..., Any]] = {}
LOWERINGS: dict[str, Callable[..., Any]] = {}  # each takes the input tensors and the attrs


def _registering(table: dict[str, Callable[..., Any]]) -> Callable[..., Callable[[F], F]]:
    def named(*names: str) -> Callable[[F], F]:
        def register(function: F) -> F:
            table.update(dict.fromkeys(names, function))
            return function

        return register

    return named


writes, lowers = _registering(WRITERS), _registering(LOWERINGS)
