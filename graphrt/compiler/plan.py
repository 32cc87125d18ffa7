"""A run as one straight-line Python function of kernel calls.

The source holds only names made here. Arrays, attrs and all of the user's text reach the function
through its globals.
"""

import functools
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from graphrt.backends.cpu import memory
from graphrt.backends.cuda.calls import with_all_checks
from graphrt.backends.places import copied, moved, prepared, runner
from graphrt.compiler.graph import Graph
from graphrt.compiler.lifetimes import last_uses, shared_results
from graphrt.compiler.passes import optimize
from graphrt.core import dims, observing
from graphrt.core.dims import Poly, Symbol
from graphrt.core.dtypes import Array
from graphrt.core.graph import Call, Value, blame
from graphrt.loops.group import Group


class Plan:
    """The compiled form of a graph. It serves every size and any thread.

    Args:
        copies: give results that share no memory with anything else.
        lent: but for so many at the end.
    """

    def __init__(self, graph: Graph, device: str, *, copies: bool = True, lent: int = 0) -> None:
        self.graph, self._device = graph, device
        self._globals: dict[str, Any] = {"copy": memory.copy if device == "cpu" else copied}
        self._names: dict[Value, str] = {}
        self._calls: dict[int, Call] = {}  # by line number
        self._globals["calls"] = self._calls  # by which its frames are known
        self._checked_late: set[Value] = set() if copies else set(graph.parameters)
        self._source = "\n    ".join(self._write((len(graph.results) - lent) * copies)) + "\n"
        self._function = self._compiled(self._globals)

    def _compiled(self, names: dict[str, Any]) -> Callable[..., list[Any]]:
        exec(compile(self._source, "<graphrt plan>", "exec"), names)
        return with_all_checks(names["run"]) if self._device == "cuda" else names["run"]

    @functools.cached_property
    def _observed(self) -> Callable[..., list[Any]]:
        calls = {_kernel_name(call, line): call for line, call in self._calls.items()}
        launches = {
            name: observing.of_op(x.op, self._globals[name], x) for name, x in calls.items()
        }
        return self._compiled(self._globals | launches)

    def run(self, arrays: Sequence[Array]) -> list[Any]:
        """The results, from an array on the plan's device for each parameter."""
        try:
            return (self._observed if observing.count else self._function)(*arrays)
        except Exception as error:
            for frame, line in traceback.walk_tb(error.__traceback__):
                if frame.f_globals.get("calls") is self._calls and line in self._calls:
                    blame(error, self._calls[line].origin)
            raise

    def sources(self) -> list[str]:
        """The source of this plan, and then of the loops and the bodies that it calls."""
        found = [self._source]
        for line, call in self._calls.items():
            if isinstance(call.op, Group):
                loop = call.op.loop_on(self._device)
                found.append(f"# fused_{line}:" + loop.source.removeprefix("#"))
            for body in (attr for attr in call.attrs if isinstance(attr, Body)):
                first, *rest = body.plan(self._device).sources()
                found += [f"# a body of {call.op.name}_{line}\n{first}", *rest]
        return found

    def _write(self, copies: int) -> list[str]:
        graph, dying = self.graph, last_uses(self.graph)
        lines = [f"def run({', '.join(map(self._name, graph.parameters))}):"]
        for value, array in graph.constants().items():
            self._globals[self._name(value)] = moved(array, self._device)
        for call in graph.calls():
            self._calls[len(lines) + 1] = call
            lines.append(
                f"{', '.join(map(self._name, call.outputs))} = {self._call(call, len(lines) + 1)}"
            )
            if dying[call]:  # so that their buffers can be used again
                lines.append(f"del {', '.join(map(self._name, dying[call]))}")
        returned = (
            f"copy({self._expression(result)})"
            if is_shared and number < copies
            else self._expression(result)
            for number, (result, is_shared) in enumerate(zip(graph.results, shared_results(graph)))
        )
        return [*lines, f"return [{', '.join(returned)}]"]

    def _call(self, call: Call, line: int) -> str:
        name = _kernel_name(call, line)
        types = [value.type for value in call.inputs]
        is_symbolic = any(dims.symbols_in((call.attrs, *(type_.shape for type_ in types))))
        if is_symbolic or call.op.is_custom or not self._checked_late.isdisjoint(call.inputs):
            # A kernel is prepared ahead only for types that no run can change: it trusts them.
            self._checked_late.update(call.outputs)
            self._globals[name] = runner(call, self._device)
            return f"{name}({self._expression(call.inputs)}, {self._expression(call.attrs)})"
        self._globals[name] = prepared(call, self._device)
        return f"{name}({', '.join(map(self._name, call.inputs))})"

    def _expression(self, item: object) -> str:
        if isinstance(item, Value):
            return self._name(item)
        if isinstance(item, Poly):
            return item.render(self._read_symbol)
        if isinstance(item, tuple):
            return f"({', '.join(map(self._expression, item))}{',' * (len(item) == 1)})"
        if item is None or type(item) in (bool, int):
            return repr(item)
        name = f"attr{len(self._globals)}"
        self._globals[name] = item
        return name

    def _name(self, value: Value) -> str:
        return self._names.setdefault(value, f"v{len(self._names)}")

    def _read_symbol(self, symbol: Symbol) -> str:
        assert symbol.source
        value, position, is_element = symbol.source
        return self._name(value) + (f".item({position})" if is_element else f".shape[{position}]")


def _kernel_name(call: Call, line: int) -> str:
    return f"{call.op.name.replace('.', '_')}_{line}"


class Body:
    """A graph inside an op, such as a branch or a loop's body: an attr that can be run."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._plans: dict[str, Plan] = {}

    def plan(self, device: str) -> Plan:
        if device not in self._plans:
            self._plans[device] = Plan(optimize(self.graph), device, copies=False)
        return self._plans[device]

    def __repr__(self) -> str:
        return f"<{len(self.graph.calls())} ops>"
