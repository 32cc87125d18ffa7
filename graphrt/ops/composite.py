"""Kernels that are written in other ops.

Such a kernel sees eager tensors on any device, so it can choose its method by sizes and by data.
To a Program it is one node.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from numpy import ndarray

from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.places import CPUPlace, default_set, moved, some_gpu
from graphrt.core.registry import DEVICES, Op
from graphrt.dispatch import mode_set
from graphrt.tensor import wrap

F = TypeVar("F", bound=Callable[..., Any])


def in_ops(device: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of tensors and attrs with the arguments of a kernel."""
    given = [wrap(x) if type(x) in (ndarray, DeviceArray) else x for x in arguments]
    with mode_set(block=None), default_set(CPUPlace() if device == "cpu" else some_gpu()):
        result = function(*given)
    if isinstance(result, tuple):
        return tuple(moved(tensor._data, device) for tensor in result)
    return moved(result._data, device)


def written_in_ops(op: Op, *devices: str) -> Callable[[F], F]:
    """Register the decorated function as the kernel on these devices; by default on all."""

    def register(function: F) -> F:
        for device in devices or DEVICES:
            op.kernel(device)(functools.partial(in_ops, device, function))
        return function

    return register
