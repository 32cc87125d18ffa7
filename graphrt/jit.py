"""Compiling functions of eager tensors."""

import contextlib
import functools
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.graph import Origin, Value
from graphrt.dispatch import mode, mode_set, stray, value_of
from graphrt.ops.operands import as_tensor
from graphrt.sparse.handles import Coo, SparseTensor
from graphrt.static import Executor, Program, data, program_guard
from graphrt.static.structures import leaves, map_leaves
from graphrt.tensor import Tensor, wrap

__all__ = ["to_static"]

MAX_TRACES = 64  # for each function; the oldest goes first


class StaticFunction:
    """A function that runs as a Program, traced once for each kind of call. See `to_static`."""

    def __init__(self, function: Callable[..., Any], *, is_builtin: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.program: Program | None = None
        self._function = function
        self._origin = Origin("", 0, ()) if is_builtin else None  # its first caller is not to blame
        self._traces: dict[Hashable, _Trace | None] = {}  # None: it depends on the sizes

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.block is not None:
            return self._function(*args, **kwargs)
        tensors: list[Tensor] = []
        kind: Hashable = tuple(
            [_kind(tensors, x) for x in (("keywords", args, kwargs) if kwargs else args)]
        )
        trace = self._traces.get(kind, _UNSEEN)
        if trace is _UNSEEN or (trace and not trace.is_current()):
            trace = None
            # Whatever fails for want of a size is tried again with the sizes, and fails for good.
            with contextlib.suppress(Exception):
                trace = _Trace(self._function, (args, kwargs), self._origin, is_sized=False)
            trace = self._remember(kind, trace if trace and not trace.reads_sizes else None)
        if trace is None:
            kind = kind, *[tensor._type.shape for tensor in tensors]
            trace = self._traces.get(kind)
            if trace is None or not trace.is_current():
                trace = self._remember(
                    kind, _Trace(self._function, (args, kwargs), self._origin, is_sized=True)
                )
        self.program = trace.program
        return trace.run(tensors)

    def _remember(self, kind: Hashable, trace: Any) -> Any:
        for oldest in list(self._traces)[:-MAX_TRACES]:
            self._traces.pop(oldest, None)
        self._traces[kind] = trace
        return trace


def to_static(function: Callable[..., Any]) -> StaticFunction:
    """`function`, traced into a cached Program that is fused and run on eager tensors.

    One trace serves all sizes, unless the function reads a `shape`: then each shape is traced, and
    still compiles nothing. Arguments other than tensors and arrays must be hashable, and each value
    of them is traced apart. Tensors from outside become constants, and updating one traces again.
    `.program` is the latest Program.

    >>> @gr.jit.to_static
    ... def total(x, scale):
    ...     return (x * scale).sum()
    >>> total(gr.to_tensor([1.0, 2.0]), 10)
    Tensor(30., float32[])
    """
    if not callable(function):
        raise TypeError(f"to_static: function must be callable; got {function!r}")
    return StaticFunction(function)


def fused(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Make a built-in function of other ops fuse when it is called eagerly too."""
    return StaticFunction(function, is_builtin=True)


_UNSEEN: Any = object()
_EXECUTOR = Executor()


def _kind(tensors: list[Tensor], x: Any) -> Any:
    """What a trace depends on in an argument. Tensors, and arrays as such, are also collected."""
    if type(x) is Tensor:
        tensors.append(x)
        if type(array := x._data) is Value:
            raise stray("to_static", array)
        return array.dtype, *[size == 1 for size in array.shape]
    if x is None or type(x) in (int, bool, str):
        return type(x), x
    if isinstance(x, dict):
        return dict, *[(key, _kind(tensors, item)) for key, item in x.items()]
    if isinstance(x, list | tuple):
        return type(x), *[_kind(tensors, item) for item in x]
    if isinstance(x, np.ndarray):
        return _kind(tensors, as_tensor("to_static", "an argument", x))
    if isinstance(x, SparseTensor):
        tensors.append(x)
        return x.layout, x.dtype, x.ndim, x._values.ndim, *x._facts().values()
    if isinstance(x, float | complex | np.inexact):
        return type(x), repr(x)  # -0.0 is not 0.0, and NaN is NaN
    if not isinstance(x, Hashable):
        raise TypeError(
            f"to_static: an argument must be a tensor or hashable; got {type(x).__name__}"
        )
    return type(x), x


class _Trace:
    """A function as a Program, which computes the tensors that it returns and that it updates."""

    def __init__(
        self, function: Callable[..., Any], arguments: Any, origin: Origin | None, is_sized: bool
    ) -> None:
        self.program = Program()
        block, fed = self.program._block, list[tuple[Tensor, Any]]()
        captured = block.captured = list[tuple[Any, Array]]()

        def placeholder(x: Any) -> Any:
            if isinstance(x, Tensor | np.ndarray):
                x = _placeholder(f"x{len(fed)}", x, is_sized)
                fed.append((x, x._data))
            return x

        try:
            with program_guard(self.program), mode_set(origin=origin, scope=()):
                args, kwargs = map_leaves(placeholder, arguments)
                self._returned = map_leaves(_snapshot, function(*args, **kwargs))
        finally:  # no tensor from outside may be left holding a value of this Program
            block.captured = None
            outside = {x: array for ref, array in reversed(captured) if (x := ref()) is not None}
            self._changed = {x: x._handle() for x in outside if isinstance(x._data, Value)}
            for x in self._changed:
                x._data = outside[x]
        self.reads_sizes = block.sizes_were_read
        self._names = [f"x{number}" for number in range(len(fed))]
        self._outside = [(weakref.ref(x), array) for x, array in outside.items()]
        self._updated = {at: x for at, (x, value) in enumerate(fed) if x._data is not value}
        self._fetches = [x for x in leaves(self._returned) if isinstance(x, Tensor)]
        self._fetches += [*self._updated.values(), *self._changed.values()]
        self._direct = None
        if not any(x.is_sparse() for x in (*(x for x, _ in fed), *self._fetches)):
            plan, _ = self.program._plan(self._fetches, True)
            self._direct = plan, [self._names.index(value.name) for value in plan.graph.parameters]

    def is_current(self) -> bool:
        for ref, array in self._outside:
            if (tensor := ref()) is not None and tensor._data is not array:
                return False
        return True

    def run(self, tensors: list[Tensor]) -> Any:
        if self._direct:  # the kind of call has vouched for the arguments
            plan, used = self._direct
            results: Iterator[Tensor] = map(wrap, plan.run([tensors[at]._data for at in used]))
        else:
            feed = dict(zip(self._names, tensors))
            results = iter(_EXECUTOR.run(self.program, feed, self._fetches, False))
        if type(self._returned) is Tensor and len(self._fetches) == 1:
            return next(results)
        returned = map_leaves(
            lambda x: next(results) if isinstance(x, Tensor) else x, self._returned
        )
        if self._updated or self._changed:
            for tensor in *(tensors[at] for at in self._updated), *self._changed:
                tensor._data = next(results)._data
        return returned


def _snapshot(x: Any) -> Any:
    """A result as it is now. An eager tensor is recorded, so that a later update of it is seen."""
    if type(x) is Tensor and mode.block is not None:
        return wrap(value_of(mode.block, x))
    return x


def _placeholder(name: str, x: Any, is_sized: bool) -> Tensor:
    dtype = dtypes.supported(x.dtype)
    if not isinstance(x, SparseTensor):
        return data(name, [size if is_sized or size == 1 else None for size in x.shape], dtype)
    sparse_dim = x._sparse_dim if isinstance(x, Coo) else None
    fed = data(
        name, x.shape if is_sized else [None] * x.ndim, dtype, x.layout, sparse_dim=sparse_dim
    )
    vars(fed).update(x._facts())
    return fed
