"""A group of ops that runs as one generated kernel."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrt.backends.places import moved, runner
from graphrt.core import dims
from graphrt.core.dtypes import Array, DType
from graphrt.core.graph import Block, Call, Feed, Origin, Value, blamed_on
from graphrt.core.loading import LOADING, imported
from graphrt.core.registry import DEVICES, Attrs, Launch, Op
from graphrt.core.types import TensorType
from graphrt.loops import ir
from graphrt.loops.trace import Nest, trace


def has_loop(call: Call) -> bool:
    """Whether `call` can be part of a group."""
    form, types = call.op.form, [value.type for value in call.inputs]
    return (
        form is not None
        and all(value.dtype in ir.DTYPES for value in (*call.inputs, *call.outputs))
        and not any(dims.symbols_in(call.attrs))
        and form.applies(*types, *call.attrs)
    )


class Group(Op):
    """An op that stands for `calls`, of which only the last one's output is needed outside.

    The calls' own inference checks every run, and their own kernels take over wherever the loop
    cannot serve: on empty inputs, where an unknown size turns out to be 1 and broadcasts, and on
    the CPU on a bad index. So a group gives the errors of its ops.
    """

    def __init__(self, calls: Sequence[Call], constants: Mapping[Value, Array]) -> None:
        super().__init__("fused", self._infer)
        self.calls = calls
        made = {call.outputs[0] for call in calls}
        read = dict.fromkeys(value for call in calls for value in call.inputs if value not in made)
        self.scalars = {v: np.asarray(constants[v]) for v in read if v in constants and not v.ndim}
        self.inputs = tuple(value for value in read if value not in self.scalars)
        self._loops: dict[str, Any] = {}
        for device in DEVICES:
            self.kernel(device, staged=True)(functools.partial(self._stage, device))

    def signature(self) -> Hashable:
        """Equal for the same ops on the same kinds of value, which mostly share a loop."""
        return tuple(
            (
                call.op,
                *((value.dtype, *(size == 1 for size in value.shape)) for value in call.inputs),
            )
            for call in self.calls
        )

    @functools.cached_property
    def nest(self) -> Nest:
        with LOADING:
            return trace(self.calls, list(self.scalars))

    def loop_on(self, device: str) -> Any:
        """The nest's kernel, whose module imports Numba."""
        with LOADING:
            if device not in self._loops:
                self._loops[device] = imported(f"graphrt.loops.{device}").Loop(self)
            return self._loops[device]

    def packs(self) -> dict[DType, Array]:
        """The buffers of the nest that hold constants, in its order."""
        return {
            buffer: np.array([self.scalars[value] for value in self.nest.scalars[buffer]], buffer)
            for buffer in self.nest.buffers
            if not isinstance(buffer, Value)
        }

    def verifier(self, types: Mapping[Value, TensorType]) -> tuple[list[int], Callable[..., None]]:
        """Which inputs hold checked indices, and a function of those that raises on a bad one."""
        calls = [(c, c.op.form.verify) for c in self.calls if c.op.form and c.op.form.verify]
        indices = [c.inputs[-1] for c, _ in calls if c.inputs[-1] not in self.scalars]

        def verify_all(*given: Array) -> None:
            arrays = dict(zip(indices, given)) | self.scalars
            for call, verify in calls:
                *others, index = call.inputs
                with blamed_on(call.origin):
                    verify(*(types[value] for value in others), arrays[index], *call.attrs)

        return list(map(self.inputs.index, indices)), verify_all

    def types(self, inputs: Sequence[TensorType]) -> dict[Value, TensorType]:
        """The type of each value in the group, when its inputs have these."""
        types = dict(zip(self.inputs, inputs)) | {value: value.type for value in self.scalars}
        for call in self.calls:
            with blamed_on(call.origin):
                inferred = call.op.infer(*(types[value] for value in call.inputs), *call.attrs)
            assert isinstance(inferred, TensorType)
            types[call.outputs[0]] = inferred
        return types

    def unfused(self, device: str, *inputs: Array) -> Array:
        arrays = dict(zip(self.inputs, inputs))
        arrays |= {value: moved(array, device) for value, array in self.scalars.items()}
        last_use = {value: call for call in self.calls for value in call.inputs}
        for call in self.calls:
            with blamed_on(call.origin):
                result = runner(call, device)([arrays[value] for value in call.inputs], call.attrs)
            arrays = {v: array for v, array in arrays.items() if last_use[v] is not call}
            arrays[call.outputs[0]] = result
        return result

    def _infer(self, *inputs: TensorType) -> TensorType:
        return self.types(inputs)[self.calls[-1].outputs[0]]

    def _stage(self, device: str, out: TensorType, *inputs: TensorType) -> Launch:
        types = self.types(inputs)
        used = {*self.nest.buffers, *(call.outputs[0] for call in self.calls)}
        serves = all(
            _is_as_declared(value, type_) for value, type_ in types.items() if value in used
        )
        if serves and not any(_broadcasts_unforeseen(call, types) for call in self.calls):
            return self.loop_on(device).prepare(types)
        return functools.partial(self.unfused, device)


def _is_as_declared(value: Value, type_: TensorType) -> bool:
    """Whether all that the loop took from the value's declared type holds, and it is not empty."""
    sizes_hold = all(
        n == 1 if declared == 1 else n != 0 for declared, n in zip(value.shape, type_.shape)
    )
    return (value.dtype, value.ndim) == (type_.dtype, type_.ndim) and sizes_hold


def _broadcasts_unforeseen(call: Call, types: Mapping[Value, TensorType]) -> bool:
    assert call.op.form
    shape = types[call.outputs[0]].shape
    return call.op.form.broadcasts and any(
        declared != 1 and size != wanted
        for value in call.inputs
        for declared, size, wanted in zip(value.shape[::-1], types[value].shape[::-1], shape[::-1])
    )


def kernel_from_loop(op: Op, device: str) -> Callable[..., Launch]:
    """A staged kernel that is the op's loop form."""

    @functools.cache
    def alone(inputs: tuple[Any, ...], ndim: int, dtype: DType, attrs: Attrs, _: Attrs) -> Group:
        block, values = Block(), list[Value]()
        for number, (repeats, input_dtype) in enumerate(inputs):
            type_ = TensorType(tuple(1 if each else dims.fresh() for each in repeats), input_dtype)
            values += block.add_feed(Feed(f"x{number}", type_, "dense"), {f"x{number}": type_})
        call = Call(op, tuple(values), attrs, Origin("", 0, ()))
        block.add_call(call, [TensorType(tuple(dims.fresh() for _ in range(ndim)), dtype)])
        return Group([call], {})

    def repeated_axes(x: TensorType, out: TensorType) -> tuple[bool, ...]:
        if not (op.form and op.form.broadcasts):
            return (False,) * x.ndim
        return tuple(map(operator.ne, x.shape, out.shape[out.ndim - x.ndim :]))

    def stage(out: TensorType, *arguments: Any) -> Launch:
        inputs = [x for x in arguments if isinstance(x, TensorType)]
        kinds = tuple((repeated_axes(x, out), x.dtype) for x in inputs)
        attrs = arguments[len(inputs) :]
        group = alone(kinds, out.ndim, out.dtype, attrs, op.spelling(attrs))
        types = dict(zip(group.inputs, inputs)) | {group.calls[0].outputs[0]: out}
        return group.loop_on(device).prepare(types)

    return stage


def runs_as_loop(op: Op, *devices: str) -> None:
    """Make the op's loop form its kernel on these devices."""
    for device in devices:
        op.kernel(device, staged=True)(kernel_from_loop(op, device))
