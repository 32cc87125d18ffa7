"""Compiling functions of eager tensors."""

import contextlib
import functools
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from graphrt.backends.cuda.device import opened
from graphrt.backends.places import CPUPlace, Place, moved
from graphrt.compiler.plan import Plan
from graphrt.core import dtypes
from graphrt.core.dtypes import Array
from graphrt.core.graph import Origin, Value
from graphrt.core.shape import UnknownSize
from graphrt.dispatch import common_place, mode, mode_set, stray, value_of
from graphrt.layouts.handles import Coo, SparseTensor
from graphrt.layouts.quantized import Quantized
from graphrt.ops.operands import as_tensor
from graphrt.programs.executor import Executor
from graphrt.programs.placeholders import data
from graphrt.programs.program import Program, program_guard
from graphrt.programs.structures import leaves, map_leaves
from graphrt.tensor import Compound, Tensor, reads, wrap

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
        if len(tensors) > 1 and len(set(map(id, tensors))) < len(tensors):
            kind = kind, *map(list(map(id, tensors)).index, map(id, tensors))
        trace = self._traces.get(kind, _UNSEEN)
        if trace is _UNSEEN or (trace and not trace.is_current()):
            trace = self._remember(kind, self._for_any_size((args, kwargs)))
        if trace is None:
            kind = kind, *[tensor._type.shape for tensor in tensors]
            trace = self._traces.get(kind)
            if trace is None or not trace.is_current():
                trace = self._remember(
                    kind, _Trace(self._function, (args, kwargs), self._origin, "sizes")
                )
        self.program = trace.program
        return trace.run(tensors)

    def _for_any_size(self, arguments: Any) -> "_Trace | None":
        """Knowing the dims of 1 lets broadcasts fuse, but may show a fault in a branch not taken.
        Whatever fails without that too is tried again with the sizes, and then fails for good."""
        for knows in "ones", "ranks":
            with contextlib.suppress(Exception):
                trace = _Trace(self._function, arguments, self._origin, knows)
                return None if trace.reads_sizes else trace
        return None

    def _remember(self, kind: Hashable, trace: Any) -> Any:
        for oldest in list(self._traces)[: 1 - MAX_TRACES]:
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


def fused(function: Callable[..., T]) -> Callable[..., T]:
    """Make a built-in function of other ops fuse when it is called eagerly too."""
    return StaticFunction(function, is_builtin=True)


_UNSEEN: Any = object()
_CPU = CPUPlace()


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
        parts = ((part.dtype, part.ndim) for part in x._components().values())
        return x.layout, x.ndim, *parts, *x._facts().values()
    if isinstance(x, Quantized):
        return Quantized, x._axes, *[_kind(tensors, part) for part in x._components().values()]
    if isinstance(x, float | complex | np.inexact):
        return type(x), repr(x)  # -0.0 is not 0.0, and NaN is NaN
    if not isinstance(x, Hashable):
        raise TypeError(
            f"to_static: an argument must be a tensor or hashable; got {type(x).__name__}"
        )
    return type(x), x


@dataclass(frozen=True)
class _Size:
    """A size among the results, which the caller gets as an int."""

    tensor: Tensor


class _Trace:
    """A function as a Program, which computes the tensors that it returns and that it updates."""

    def __init__(
        self, function: Callable[..., Any], arguments: Any, origin: Origin | None, knows: str
    ) -> None:
        self.program = Program()
        self._title = getattr(function, "__name__", "to_static").lstrip("_")
        block, fed = self.program._block, list[tuple[Tensor, Any]]()
        captured, outer_log = list[tuple[Any, Array]](), reads.log
        reads.log, seen = captured, dict[int, Tensor]()

        def placeholder(x: Any) -> Any:
            if isinstance(x, Quantized):
                values, scale, zero = map(placeholder, x._components().values())
                return Quantized(values, scale, zero, x._axes)
            if isinstance(x, Tensor | np.ndarray):
                if id(x) not in seen:  # one tensor passed twice is one tensor inside
                    seen[id(x)] = _placeholder(f"x{len(fed)}", x, knows)
                x = seen[id(x)]
                fed.append((x, x._data))
            return x

        try:
            with program_guard(self.program), mode_set(origin=origin, scope=()):
                args, kwargs = map_leaves(placeholder, arguments)
                self._returned = map_leaves(_snapshot, function(*args, **kwargs))
        finally:  # no tensor from outside may be left holding a value of this Program
            reads.log = outer_log
            outside = {x: array for ref, array in reversed(captured) if (x := ref()) is not None}
            self._changed = {x: x._handle() for x in outside if isinstance(x._data, Value)}
            for x in self._changed:
                x._data = outside[x]
        self.reads_sizes = block.sizes_were_read
        self._names = [x._feed_name for x, _ in fed]
        self._outside = [(weakref.ref(x), array) for x, array in outside.items()]
        self._updated = {at: x for at, (x, value) in enumerate(fed) if x._data is not value}
        results = (x.tensor if isinstance(x, _Size) else x for x in leaves(self._returned))
        self._fetches = [x for x in results if isinstance(x, Tensor)]
        self._fetches += [*self._updated.values(), *self._changed.values()]
        self._is_dense = not any(
            isinstance(x, Compound) for x in (*(x for x, _ in fed), *self._fetches)
        )
        self._direct: dict[str, tuple[Plan, list[int]]] = {}  # with the arguments that it takes

    def _plan(self, device: str) -> tuple[Plan, list[int]]:
        plan, _ = self.program._plan(self._fetches, True, device)
        self._direct[device] = plan, [self._names.index(x.name) for x in plan.graph.parameters]
        return self._direct[device]

    def _place(self, tensors: list[Tensor]) -> Place:
        """That of the arguments; or if they are plain data, that of a tensor from outside."""
        outside = (x for ref, _ in self._outside if (x := ref()) is not None)
        if all(x._follows for x in tensors):
            tensors = [x for x in outside if not x._follows][:1]
        return common_place(self._title, [*tensors, *self._changed])  # an update moves nothing

    def is_current(self) -> bool:
        for ref, array in self._outside:
            if (tensor := ref()) is not None and tensor._data is not array:
                return False
        return True

    def run(self, tensors: list[Tensor]) -> Any:
        place = self._place(tensors) if opened else _CPU
        if self._is_dense:  # the kind of call has vouched for the arguments
            plan, used = self._direct.get(place.device) or self._plan(place.device)
            arrays = [tensors[at]._data for at in used]
            arrays = [moved(array, place.device) for array in arrays] if opened else arrays
            results: Iterator[Tensor] = map(wrap, plan.run(arrays))
        else:
            feed = dict(zip(self._names, tensors))
            results = iter(Executor(place).run(self.program, feed, self._fetches, False))
        if type(self._returned) is Tensor and len(self._fetches) == 1:
            return next(results)

        def filled(x: Any) -> Any:
            return (
                next(results).item()
                if isinstance(x, _Size)
                else next(results)
                if isinstance(x, Tensor)
                else x
            )

        returned = map_leaves(filled, self._returned)
        if self._updated or self._changed:
            for tensor in *(tensors[at] for at in self._updated), *self._changed:
                tensor._data = next(results)._data
        return returned


def _snapshot(x: Any) -> Any:
    """A result as it is now. An eager tensor is recorded, so that a later update of it is seen."""
    if isinstance(x, UnknownSize):
        return _Size(as_tensor("to_static", "a result", x))
    if type(x) is Tensor and mode.block is not None:
        return wrap(value_of(mode.block, x))
    if not (
        x is None
        or isinstance(x, Tensor | np.ndarray | np.generic | np.dtype | complex | float | int | str)
    ):
        raise TypeError(
            "to_static: a result must be a tensor, a plain value, or a container of them; "
            f"got {type(x).__name__}"
        )
    return x


def _placeholder(name: str, x: Any, knows: str) -> Tensor:
    """`knows` says which of its dims are declared: all "sizes", the "ones", or none: "ranks"."""
    keeps_ones = knows == "ones" and not isinstance(x, SparseTensor)
    shape = [n if knows == "sizes" or (keeps_ones and n == 1) else None for n in x.shape]
    if not isinstance(x, SparseTensor):
        return data(name, shape, dtypes.supported(x.dtype))
    sparse_dim, index = (
        x._sparse_dim if isinstance(x, Coo) else None,
        next(iter(x._components().values())),
    )
    fed = data(name, shape, x.dtype, x.layout, sparse_dim=sparse_dim, index_dtype=index.dtype)
    vars(fed).update(x._facts())
    return fed
