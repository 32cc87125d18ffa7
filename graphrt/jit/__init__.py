"""Compiling functions of eager tensors."""

import contextlib
import functools
import types
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from graphrt.core.graph import Origin, Value
from graphrt.dispatch import mode, stray
from graphrt.jit.trace import Trace, sizes_in
from graphrt.layouts.handles import SparseTensor
from graphrt.layouts.quantized import Quantized
from graphrt.ops.operands import as_tensor
from graphrt.programs.program import Program
from graphrt.tensor import Tensor, following, wrap

__all__ = ["to_static"]

T = TypeVar("T")

MAX_TRACES = 64  # for each function; the oldest goes first


class StaticFunction:
    """A function that runs as a Program, traced once for each kind of call. See `to_static`."""

    def __init__(self, function: Callable[..., Any], *, is_builtin: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.program: Program | None = None
        self._function = function
        self._origin = Origin("", 0, ()) if is_builtin else None  # its first caller is not to blame
        self._traces: dict[Hashable, Trace | str] = {}  # or what more a trace must know

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return StaticFunction, (self._function,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.block is not None:
            return self._function(*args, **kwargs)
        parts: list[Tensor] = []
        kinds = [_kind(parts, x) for x in (("keywords", args, kwargs) if kwargs else args)]
        kind: Hashable = mode.tracks, *kinds
        if len(parts) > 1 and len(set(map(id, parts))) < len(parts):
            kind = kind, *map(list(map(id, parts)).index, map(id, parts))
        trace = self._traces.get(kind)
        if type(trace) is not Trace or not trace.is_current():
            trace = self._find(kind, (args, kwargs))
        self.program = trace.program
        return trace.run(parts)

    def _find(self, kind: Hashable, arguments: Any) -> Trace:
        knows = "ones"
        while True:
            found = self._traces.get(kind)
            if found is None or (isinstance(found, Trace) and not found.is_current()):
                found = self._traced(arguments, knows)
                for oldest in list(self._traces)[: 1 - MAX_TRACES]:
                    self._traces.pop(oldest, None)
                self._traces[kind] = found
            if isinstance(found, Trace):
                return found
            knows, sizes = found, sizes_in(arguments)
            kind = kind, knows, *(sizes if knows == "sizes" else map(sizes.index, sizes))

    def _traced(self, arguments: Any, knows: str) -> Trace | str:
        """Knowing the dims of 1 lets broadcasts fuse, but may show a fault in a branch not taken.
        Whatever fails without that too is tried again with the sizes, and then fails for good.
        Knowing which dims are equal spares gradients the sums for broadcasts that do not happen."""
        if knows == "sizes":
            return Trace(self._function, arguments, self._origin, knows)
        for each in knows, "ranks":
            with contextlib.suppress(Exception):
                trace = Trace(self._function, arguments, self._origin, each)
                if trace.reads_sizes:
                    return "sizes"
                return "equals" if trace.is_tracked and each == "ones" else trace
        return "sizes"


def to_static(function: Callable[..., Any]) -> Any:
    """`function`, traced into a cached Program that is fused and run on eager tensors.

    One trace serves all sizes, unless the function reads a `shape`: then each shape is traced, and
    still compiles nothing. Arguments other than tensors and arrays must be hashable, and each value
    of them is traced apart. Tensors from outside become constants, and updating one traces again;
    but parameters are read on each call. Gradients flow through it. `.program` is the latest
    Program.

    A Layer is returned itself, and its calls are compiled from then on.

    >>> @gr.jit.to_static
    ... def total(x, scale):
    ...     return (x * scale).sum()
    >>> total(gr.to_tensor([1.0, 2.0]), 10)
    Tensor(30., float32[])
    """
    if not callable(function):
        raise TypeError(f"to_static: function must be callable; got {function!r}")
    if hasattr(function, "_compile"):
        return function._compile()
    return StaticFunction(function)


def fused(function: Callable[..., T]) -> Callable[..., T]:
    """Make a built-in function of other ops fuse when it is called eagerly too."""
    return StaticFunction(function, is_builtin=True)


def _kind(parts: list[Tensor], x: Any) -> Any:
    """What a trace depends on in an argument. The dense tensors in it are also collected."""
    if type(x) is Tensor:
        parts.append(x)
        if type(array := x._data) is Value:
            raise stray("to_static", array)
        return array.dtype, x._slot and not x._slot.step, *[size == 1 for size in array.shape]
    if x is None or type(x) in (int, bool, str):
        return type(x), x
    if isinstance(x, dict):
        return dict, *[(key, _kind(parts, item)) for key, item in x.items()]
    if isinstance(x, list | tuple):
        return type(x), *[_kind(parts, item) for item in x]
    if isinstance(x, np.ndarray):
        return _kind(parts, as_tensor("to_static", "an argument", x))
    if isinstance(x, SparseTensor):
        kinds = [(*_kind(parts, part)[:2], part.ndim) for part in x._components().values()]
        parts.append(following(wrap(np.array(x._shape, np.int64))))
        return x.layout, x.ndim, *kinds, *x._facts().values()
    if isinstance(x, Quantized):
        return Quantized, x._axes, *[_kind(parts, part) for part in x._components().values()]
    if isinstance(x, float | complex | np.inexact):
        return type(x), repr(x)  # -0.0 is not 0.0, and NaN is NaN
    if not isinstance(x, Hashable):
        raise TypeError(
            f"to_static: an argument must be a tensor or hashable; got {type(x).__name__}"
        )
    return type(x), x
