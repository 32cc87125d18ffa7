"""A group of ops that runs as one generated kernel."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from graphrt.core import dims
from graphrt.core.dtypes import Array, DType
from graphrt.core.graph import Block, Call, Feed, Origin, Value, blamed_on
from graphrt.core.loading import LOADING
from graphrt.core.registry import Attrs, Launch, Op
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
    cannot serve: on empty inputs, where an unknown size turns out to be 1 and broadcasts, and on a
    bad index. So a group gives the errors of its ops.
    """

    def __init__(self, calls: Sequence[Call], constants: Mapping[Value, Array]) -> None:
        super().__init__("fused", self._infer)
        self.calls = calls
        made = {call.outputs[0] for call in calls}
        read = dict.fromkeys(value for call in calls for value in call.inputs if value not in made)
        self.scalars = {v: constants[v] for v in read if v in constants and not v.ndim}
        self.inputs = tuple(value for value in read if value not in self.scalars)
        self.kernel("cpu", staged=True)(self._stage)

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

    @functools.cached_property
    def loop(self) -> Any:
        """The nest's kernel, whose module imports Numba."""
        with LOADING:
            return importlib.import_module("graphrt.loops.cpu").Loop(self)

    def types(self, inputs: Sequence[TensorType]) -> dict[Value, TensorType]:
        """The type of each value in the group, when its inputs have these."""
        types = dict(zip(self.inputs, inputs)) | {value: value.type for value in self.scalars}
        for call in self.calls:
            with blamed_on(call.origin):
                inferred = call.op.infer(*(types[value] for value in call.inputs), *call.attrs)
            assert isinstance(inferred, TensorType)
            types[call.outputs[0]] = inferred
        return types

    def unfused(self, *inputs: Array) -> Array:
        arrays = dict(zip(self.inputs, inputs)) | self.scalars
        last_use = {value: call for call in self.calls for value in call.inputs}
        for call in self.calls:
            with blamed_on(call.origin):
                result = call.op.run([arrays[value] for value in call.inputs], call.attrs)
            arrays = {v: array for v, array in arrays.items() if last_use[v] is not call}
            arrays[call.outputs[0]] = result
        return result

    def _infer(self, *inputs: TensorType) -> TensorType:
        return self.types(inputs)[self.calls[-1].outputs[0]]

    def _stage(self, out: TensorType, *inputs: TensorType) -> Launch:
        types = self.types(inputs)
        serves = all(_is_as_declared(value, type_) for value, type_ in types.items())
        if serves and not any(_broadcasts_unforeseen(call, types) for call in self.calls):
            return self.loop.prepare(types)
        return self.unfused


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


def kernel_from_loop(op: Op) -> Callable[..., Launch]:
    """A staged kernel for an op that has none but its loop form."""

    @functools.cache
    def alone(inputs: tuple[tuple[int, DType], ...], attrs: Attrs) -> Group:
        block, values = Block(), list[Value]()
        for number, (ndim, dtype) in enumerate(inputs):
            type_ = TensorType(tuple(dims.fresh() for _ in range(ndim)), dtype)
            values += block.add_feed(Feed(f"x{number}", type_, "dense"), {f"x{number}": type_})
        call = Call(op, tuple(values), attrs, Origin("", 0, ()))
        out = op.infer(*(value.type for value in values), *attrs)
        assert isinstance(out, TensorType)
        block.add_call(call, [out])
        return Group([call], {})

    def stage(out: TensorType, *arguments: Any) -> Launch:
        inputs = [x for x in arguments if isinstance(x, TensorType)]
        group = alone(tuple((x.ndim, x.dtype) for x in inputs), arguments[len(inputs) :])
        return group.loop.prepare(
            dict(zip(group.inputs, inputs)) | {group.calls[0].outputs[0]: out}
        )

    return stage
