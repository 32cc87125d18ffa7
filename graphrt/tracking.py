"""Putting one use of an op on the tape, with its rule."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

from graphrt.core.graph import Origin
from graphrt.core.registry import Attrs, Op
from graphrt.core.tape import Step
from graphrt.core.types import TensorType
from graphrt.tensor import Tensor, wrap


def track(
    op: Op, inputs: list[Tensor], attrs: Attrs, result: Any, origin: Origin | None = None
) -> None:
    """Give slots to the float outputs in `result`. Nothing may update `inputs` later."""
    outputs = result if type(result) is tuple else (result,)
    numbers = range(len(outputs)) if op.carriers is None else op.carriers
    if not (carriers := [i for i in numbers if outputs[i]._data.dtype.kind in "fc"]):
        return
    types = [x._type for x in inputs]
    step = Step(op.name, [x._slot for x in inputs], types, len(carriers), None)
    step.origin = origin
    if (
        any(x._slot and x._data.dtype.kind == "c" for x in inputs)
        or outputs[carriers[0]]._data.dtype.kind == "c"
    ):
        step.pull = functools.partial(
            refuse, f"{op.name}: there is no gradient through complex values"
        )
    elif op.rule is None:
        step.pull = functools.partial(refuse, f"{op.name}: this op has no gradient")
    else:
        saved = tuple([wrap(x._data) for x in outputs])
        functions = op.rule(saved if result is outputs else saved[0], *inputs, *attrs)
        kept = [function if x._slot else None for function, x in zip(functions, inputs)]
        step.pull = _Pull(step, kept, [saved[i] for i in carriers])
    for number, i in enumerate(carriers):
        outputs[i]._slot = step.slot(number)


def refuse(message: str, *_: Any) -> NoReturn:
    raise NotImplementedError(message)


class _Pull:
    """The functions of a rule. The outputs that they name have slots only while they run, as a
    lasting one would make a cycle, and leave their memory to the garbage collector."""

    __slots__ = ("_functions", "_outputs", "_step", "_types")

    def __init__(self, step: Step, functions: list[Any], outputs: list[Tensor]) -> None:
        self._step, self._functions = weakref.ref(step), functions
        self._outputs, self._types = list(map(weakref.ref, outputs)), [x._type for x in outputs]

    def __call__(self, grads: list[Any], wanted: list[bool]) -> Sequence[Any]:
        grad = grads[0] if len(grads) == 1 else tuple(filled(grads, self._types))
        step, named = (
            self._step(),
            [(i, x) for i, ref in enumerate(self._outputs) if (x := ref()) is not None],
        )
        assert step is not None
        try:
            for number, x in named:
                x._slot = step.slot(number)
            return [
                f(grad) if f and is_wanted else None
                for f, is_wanted in zip(self._functions, wanted)
            ]
        finally:
            for _, x in named:
                x._slot = None


def filled(grads: Sequence[Any], types: Sequence[TensorType]) -> list[Tensor]:
    """Gradients with zeros for those that are None, beside one that is not."""
    some = next(g for g in grads if g is not None)
    return [
        some._zeros(type_.shape, type_.dtype) if g is None else g for g, type_ in zip(grads, types)
    ]
