"""The gradient of a traced function: a second graph, which reads some values of the first."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from graphrt.autograd.driver import pull_back
from graphrt.backends.places import moved
from graphrt.compiler import passes
from graphrt.compiler.graph import Graph, Result
from graphrt.compiler.plan import Plan
from graphrt.core.graph import Block, Call, Constant, Feed, Node, Value
from graphrt.core.tape import Slot, Step
from graphrt.dispatch import mode, mode_set, seen_in
from graphrt.loops.group import has_loop
from graphrt.programs.replay import is_draw, pulled_through
from graphrt.programs.structures import assembled, parts_of
from graphrt.tensor import Tensor, wrap


class _Pass(NamedTuple):
    plan: Plan
    grads: list[Tensor | None]  # symbolic, for each input


class Backward:
    """It keeps the `saved` values of each run, and computes again whatever else it needs.

    Args:
        inputs: the values that a run is given.
        slots: that of each result.
    """

    def __init__(
        self,
        title: str,
        block: Block,
        inputs: list[Value],
        results: Sequence[Result],
        slots: list[Slot | None],
    ) -> None:
        self._title, self._block, self._inputs, self._slots = title, block, inputs, slots
        self._carriers = [at for at, slot in enumerate(slots) if slot]
        self._forward = Graph.of(block, results, list(dict.fromkeys(inputs)))
        self._passes: dict[tuple[Any, ...], _Pass] = {}
        self.saved = [x for call in self._forward.calls() if not call.op.pure for x in call.outputs]
        with contextlib.suppress(NotImplementedError):  # which a pass that needs it raises again
            graph, _ = self._traced([True] * len(self._carriers), [True] * len(inputs))
            _, needed = self._recomputed(
                graph, lambda value: value not in results and _is_cheap(value.node)
            )
            self.saved = list(dict.fromkeys(self.saved + needed))

    def track(
        self, device: str, inputs: list[Tensor], results: list[Any], saved: list[Any]
    ) -> None:
        """Put a run on the tape."""
        inputs = [x._snapshot() for x in inputs]
        known = dict(zip(self.saved, saved))

        def pull(grads: list[Any], wanted: list[bool]) -> Sequence[Any]:
            if mode.tracks:
                return self._on_tape(inputs, known, grads, wanted)
            key = device, *(g is None for g in grads), *wanted
            plan, found = self._passes.get(key) or self._compiled(key, grads, wanted)
            arrays = known | {value: x._data for value, x in zip(self._inputs, inputs)}
            given = [g._data for g in grads if g is not None]
            given += map(arrays.__getitem__, plan.graph.parameters[len(given) :])
            parts = plan.run([moved(array, device) for array in given])
            return list(assembled(found, [x if type(x) is tuple else wrap(x) for x in parts]))

        step = Step(
            self._title,
            [x._slot for x in inputs],
            [x._type for x in inputs],
            len(self._carriers),
            pull,
        )
        for number, at in enumerate(self._carriers):
            results[at]._slot = step.slot(number)

    def _traced(self, given: list[bool], wanted: list[bool]) -> tuple[Graph, list[Tensor | None]]:
        """The graph's first parameters are the gradients that are given."""
        block, seeds = Block(self._block), list[Value]()
        carriers = [at for at, is_given in zip(self._carriers, given) if is_given]
        for at in carriers:
            result: Any = self._forward.results[at]
            seeds += block.add_feed(
                Feed(f"grad{at}", result.type, "dense"), {f"grad{at}": result.type}
            )
        # An argument that was passed twice has one slot, whose gradient counts once.
        sources = [
            x.slot if flag and self._inputs.index(x) == at else None
            for at, (x, flag) in enumerate(zip(self._inputs, wanted))
        ]
        with mode_set(block=block):
            pairs = [(self._slots[at], wrap(seed)) for at, seed in zip(carriers, seeds)]
            found = pull_back(pairs, set(filter(None, sources)), keeps_tape=True, is_tracked=False)
        grads = [found.get(slot) if slot else None for slot in sources]
        results = [x if type(x) is tuple else seen_in(block, x)._data for x in parts_of(grads)]
        return Graph.of(block, results, seeds), grads

    def _recomputed(self, graph: Graph, is_recomputed: Any) -> tuple[list[Node], list[Value]]:
        """The forward nodes that `graph` does again, and the computed values that it needs."""
        waiting = [x for x in graph.parameters if x.node.block is self._block]
        nodes, needed = set[Node](), dict[Value, None]()
        while waiting:
            node = (value := waiting.pop()).node
            if isinstance(node, Call) and not is_recomputed(value):
                needed[value] = None
            elif isinstance(node, Call | Constant) and node not in nodes:
                nodes.add(node)
                waiting += node.operands()
        return sorted(nodes, key=lambda node: node.position), list(needed)

    def _compiled(self, key: tuple[Any, ...], grads: list[Any], wanted: list[bool]) -> _Pass:
        given = [g is not None for g in grads]
        graph, found = self._traced(given, wanted)
        nodes, needed = self._recomputed(graph, lambda value: value not in self.saved)
        made = {value for node in nodes for value in node.outputs}
        parameters = [
            *graph.parameters[: sum(given)],
            *dict.fromkeys(self._inputs),
            *(x for x in needed if x not in made),
        ]
        graph = passes.optimize(Graph(parameters, [*nodes, *graph.nodes], graph.results))
        self._passes[key] = _Pass(Plan(graph, key[0], lent=len(graph.results)), found)
        return self._passes[key]

    def _on_tape(
        self, inputs: list[Tensor], known: dict[Value, Any], grads: list[Any], wanted: list[bool]
    ) -> list[Any]:
        """For a higher derivative, the function is done again op by op."""
        given, parameters = dict(zip(self._carriers, grads)), self._forward.parameters
        seeds = [given.get(at) for at in range(len(self._slots))]
        draws = {
            x: wrap(known[x])
            for call in self._forward.calls()
            if is_draw(call)
            for x in call.outputs
        }
        places = list(map(self._inputs.index, parameters))
        own = [inputs[at] for at in places]
        found = dict(zip(places, pulled_through(self._title, self._forward, own, seeds, draws)))
        return [found.get(at) if is_wanted else None for at, is_wanted in enumerate(wanted)]


def _is_cheap(call: Any) -> bool:
    """Whether it can join the loops that read it, which costs less than storing its output."""
    form = call.op.form
    return form is not None and has_loop(call) and not (form.reduced_axes or form.spans)
