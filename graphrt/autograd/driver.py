"""The one backward pass: it walks the tape, and the rules that it calls run or record ops."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from graphrt.core.graph import BACKWARD
from graphrt.core.tape import Slot, Step
from graphrt.core.types import TensorType
from graphrt.dispatch import mode_set
from graphrt.layouts.formats import to_dense
from graphrt.ops.adjoints import fitted
from graphrt.ops.elementwise import cast
from graphrt.tensor import Tensor


def pull_back(
    seeds: Iterable[tuple[Slot | None, Tensor]],
    sources: Collection[Slot] | None,
    *,
    keeps_tape: bool,
    is_tracked: bool,
    blocked: Collection[Slot] = (),
) -> dict[Slot, Tensor]:
    """From the gradients of some slots, those of the `sources` that they depend on.

    Args:
        sources: None for all the slots that keep their gradient.
        keeps_tape: leave the steps able to serve another pass.
        is_tracked: put the pass itself on the tape, for a higher derivative.
        blocked: the slots through which nothing flows.
    """
    found: dict[Slot, Tensor] = {}
    pending: dict[Step, list[Any]] = {}
    seeded = [(slot, g) for slot, g in seeds if slot]
    steps = _steps_before(slot for slot, _ in seeded)
    live = set(steps) if sources is None else _leading_to(sources, steps)

    def is_kept(slot: Slot) -> bool:
        return slot.keeps if sources is None else slot in sources

    def send(slot: Slot, g: Tensor) -> None:
        if is_kept(slot):
            found[slot] = total(found.get(slot), g)
        if slot.step in live:
            grads = pending.setdefault(slot.step, [None] * slot.step.count)
            grads[slot.number] = total(grads[slot.number], to_dense(g) if g.is_sparse() else g)

    with mode_set(tracks=is_tracked):
        for slot, g in seeded:
            send(slot, g)
        for step in (step for step in reversed(steps) if step in pending):
            if step.pull is None:
                raise RuntimeError(
                    f"{step.name}: an earlier backward pass has freed what its gradient needs; "
                    "give that pass retain_graph=True"
                )
            wanted = [
                bool(x and x not in blocked and (x.step in live or is_kept(x))) for x in step.inputs
            ]
            with _as_gradient_of(step):
                grads = step.pull(pending.pop(step), wanted)
                for source, type_, g in zip(step.inputs, step.types, grads):
                    if source and g is not None:
                        send(source, _in_type(g, type_))
            step.pull = step.pull if keeps_tape else None
    return found


def _as_gradient_of(step: Step) -> AbstractContextManager[None]:
    """Recorded gradients have the line of their op, and its scope within one of their own."""
    if step.origin is None:
        return nullcontext()
    return mode_set(origin=step.origin._replace(scope=(BACKWARD, *step.origin.scope), entry=""))


def total(a: Tensor | None, b: Tensor) -> Tensor:
    return b if a is None else a + b


def _in_type(g: Tensor, type_: TensorType) -> Tensor:
    if g.is_sparse():
        return g
    g = fitted(g, type_.shape)
    return g if g.dtype == type_.dtype else cast(g, type_.dtype)


def _steps_before(slots: Iterable[Slot]) -> list[Step]:
    """In the order in which they were taken."""
    waiting, found = [slot.step for slot in slots], set[Step]()
    while waiting:
        if (step := waiting.pop()) and step not in found:
            found.add(step)
            waiting += [slot.step for slot in step.inputs if slot]
    return sorted(found, key=lambda step: step.serial)


def _leading_to(sources: Collection[Slot], steps: Sequence[Step]) -> set[Step]:
    live: set[Step] = set()
    for step in steps:
        if any(slot and (slot in sources or slot.step in live) for slot in step.inputs):
            live.add(step)
    return live
