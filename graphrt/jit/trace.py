"""One trace of a function: its Program, what that assumed, and running it on eager tensors."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrt.backends.cuda.device import opened
from graphrt.backends.places import moved
from graphrt.compiler.plan import Plan
from graphrt.core import dtypes
from graphrt.core.graph import Origin
from graphrt.core.shape import UnknownSize
from graphrt.core.tape import Slot, Step
from graphrt.dispatch import common_place, mode, mode_set, seen_in
from graphrt.jit.backward import Backward
from graphrt.layouts.handles import Coo, SparseTensor
from graphrt.layouts.quantized import Quantized
from graphrt.ops.operands import as_tensor
from graphrt.programs import training
from graphrt.programs.placeholders import data
from graphrt.programs.program import Program, program_guard
from graphrt.programs.structures import assembled, leaves, map_leaves, parts_of
from graphrt.tensor import Compound, Tensor, reads, wrap

_PLAIN = np.ndarray, np.generic, np.dtype, complex, float, int, str


@dataclass(frozen=True)
class _Size:
    """A size among the results, which the caller gets as an int."""

    tensor: Tensor


def sizes_in(arguments: Any) -> list[Any]:
    tensors = (x for x in leaves(arguments) if isinstance(x, Tensor | np.ndarray))
    return [n for x in tensors for n in (x._type if isinstance(x, Tensor) else x).shape]


class Trace:
    """A function as a Program, which computes the tensors that it returns and that it updates.

    Args:
        knows: what is declared of the arguments' dims: their "sizes"; the "ones"; those, and which
            are "equals"; or only the "ranks".
    """

    def __init__(
        self, function: Callable[..., Any], arguments: Any, origin: Origin | None, knows: str
    ) -> None:
        self.program = Program()
        self._title = getattr(function, "__name__", "to_static").lstrip("_")
        self._knows, self._sizes, block = knows, sizes_in(arguments), self.program._block
        self._fed: list[Tensor] = []  # a placeholder for each dense part of the arguments
        self._placeholders: dict[Tensor, Tensor] = {}
        with self._watching(), program_guard(self.program), mode_set(origin=origin, scope=()):
            args, kwargs = map_leaves(self._placeholder, arguments)
            for layer in getattr(function, "__self__", None), *leaves(arguments):
                getattr(layer, "_note_use", bool)()
            before = [x._snapshot() for x in self._fed]
            self._returned = map_leaves(_snapshot, function(*args, **kwargs))
        self._placeholders.clear()
        self.reads_sizes = block.sizes_were_read
        self._states = [(x, x._type, x._slot is None) for x in block.states]
        self._inputs = [x._data for x in before] + list(block.states.values())
        self._updated = {
            at: (x, x._slot is not old._slot)
            for at, (x, old) in enumerate(zip(self._fed, before))
            if x._data is not old._data
        }
        results = (x.tensor if isinstance(x, _Size) else x for x in leaves(self._returned))
        self._fetches = [x for x in results if isinstance(x, Tensor)]
        self._is_single = type(self._returned) is Tensor
        self._fetches += [x for x, _ in (*self._updated.values(), *self._changed.values())]
        self._fetches += training.parts(self.program._updates)
        self._is_single &= len(self._fetches) == 1
        self._results = self.program._results(self._fetches)
        self._slots = [getattr(part, "_slot", None) for part in parts_of(self._fetches)]
        self.is_tracked = any(self._slots)
        self._backward: Backward | None = None
        self._plans: dict[str, tuple[Plan, list[int]]] = {}  # with the inputs that each takes

    @contextmanager
    def _watching(self) -> Iterator[None]:
        outer = vars(reads).copy()
        reads.log, reads.updates, reads.flags = log, updates, self._flags = [], [], []  # type: ignore[var-annotated]
        try:
            yield
        finally:  # no tensor from outside may be left holding a value of this Program
            vars(reads).clear()
            vars(reads).update(outer)
            outside = {x: array for ref, array in reversed(log) if (x := ref()) is not None}
            self._outside = [
                (weakref.ref(x), array, x._slot is None) for x, array in outside.items()
            ]
            before = {x: old for ref, old in reversed(updates) if (x := ref()) is not None}
            self._changed = {
                x: (x._snapshot(), x._slot is not old._slot) for x, old in before.items()
            }
            for x, old in before.items():
                x._data, x._slot = old._data, old._slot

    def _placeholder(self, x: Any) -> Any:
        if isinstance(x, Quantized):
            values, scale, zero = map(self._placeholder, x._components().values())
            return Quantized(values, scale, zero, x._axes)
        if isinstance(x, SparseTensor):
            return self._sparse_placeholder(x)
        if not isinstance(x, Tensor | np.ndarray):
            return x
        if isinstance(x, Tensor) and x in self._placeholders:  # twice one tensor inside too
            fed = self._placeholders[x]
        else:
            shape = [1 if n == 1 and self._knows != "ranks" else self._dim(n) for n in x.shape]
            fed = data(f"x{len(self._fed)}", shape, dtypes.supported(x.dtype))
            if isinstance(x, Tensor):
                self._placeholders[x] = _tracked_as(x, fed)
        self._fed.append(fed)
        return fed

    def _sparse_placeholder(self, x: SparseTensor) -> Tensor:
        name, index = f"x{len(self._fed)}", next(iter(x._components().values())).dtype
        count, shape = x._sparse_dim if isinstance(x, Coo) else None, list(map(self._dim, x.shape))
        fed = data(name, shape, x.dtype, x.layout, sparse_dim=count, index_dtype=index)
        vars(fed).update(x._facts())
        _tracked_as(x._values, fed._values)
        self._fed += map(wrap, self.program._block.feeds[name].outputs)
        return fed

    def _dim(self, size: int) -> int | str | None:
        if self._knows == "equals" and size in self._sizes:
            return f"n{self._sizes.index(size)}"
        return size if self._knows == "sizes" else None

    def is_current(self) -> bool:
        for ref, array, stops in self._outside:
            if (x := ref()) is not None and (x._data is not array or (x._slot is None) != stops):
                return False
        for x, type_, stops in self._states:
            if x._type != type_ or (x._slot is None) != stops:
                return False
        return not self._flags or all(getattr(x, name) == seen for x, name, seen in self._flags)

    def _plan(self, device: str) -> tuple[Plan, list[int]]:
        if self.is_tracked and not self._backward:
            self._backward = Backward(
                self._title, self.program._block, self._inputs, self._results, self._slots
            )
        saved = list(map(wrap, self._backward.saved if self._backward else ()))
        plan, _ = self.program._plan(self._fetches + saved, True, device, lent=len(saved))
        self._plans[device] = plan, list(map(self._inputs.index, plan.graph.parameters))
        return self._plans[device]

    def _device(self, inputs: list[Tensor]) -> str:
        """That of the inputs; or if they are plain data, that of a tensor from outside."""
        outside = (x for ref, *_ in self._outside if (x := ref()) is not None)
        if all(x._follows for x in inputs):
            inputs = [x for x in outside if not x._follows][:1]
        return common_place(
            self._title, [*inputs, *self._changed]
        ).device  # an update moves nothing

    def run(self, parts: list[Tensor]) -> Any:
        """The kind of the call has vouched for these parts of its arguments."""
        inputs = parts + [x for x, *_ in self._states] if self._states else parts
        device = self._device(inputs) if opened else "cpu"
        plan, used = self._plans.get(device) or self._plan(device)
        arrays = [
            inputs[at]._stored(self._title) if self._states else inputs[at]._data for at in used
        ]
        found = plan.run([moved(array, device) for array in arrays] if opened else arrays)
        if self._is_single and not self._backward:
            return wrap(found[0])
        results = [x if type(x) is tuple else wrap(x) for x in found[: len(self._results)]]
        if self._backward:
            self._backward.track(device, inputs, results, found[len(results) :])
        return self._finished(parts, assembled(self._fetches, results))

    def _finished(self, parts: list[Tensor], results: Iterator[Tensor]) -> Any:
        def filled(x: Any) -> Any:
            if isinstance(x, _Size):
                return next(results).item()
            return next(results) if isinstance(x, Tensor) else x

        returned = map_leaves(filled, self._returned)
        updated = [(parts[at], moves) for at, (_, moves) in self._updated.items()]
        for x, has_new_slot in *updated, *((x, moves) for x, (_, moves) in self._changed.items()):
            new = next(results)
            x._data, x._slot = new._data, new._slot if has_new_slot else x._slot
        if self.program._updates:
            training.commit(self.program._updates, list(results))
        return returned


def _tracked_as(x: Tensor, fed: Tensor) -> Tensor:
    """A placeholder wants a gradient if its argument does, and is a leaf if that is."""
    if x._slot:
        fed._slot = fed._data.slot = Slot(x._slot.step and Step("an argument", [], [], 1, None))
    return fed


def _snapshot(x: Any) -> Any:
    """A result as it is now. An eager tensor is recorded, so that a later update of it is seen."""
    assert mode.block
    if isinstance(x, UnknownSize):
        return _Size(as_tensor("to_static", "a result", x))
    if isinstance(x, Compound):
        return x._rebuilt(list(map(_snapshot, x._components().values())), x._shape)
    if isinstance(x, Tensor):
        return seen_in(mode.block, x)
    if x is not None and not isinstance(x, _PLAIN):
        raise TypeError(
            "to_static: a result must be a tensor, a plain value, or a container of them; "
            f"got {type(x).__name__}"
        )
    return x
