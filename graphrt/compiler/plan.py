"""A run as one straight-line Python function of kernel calls.

The source holds only names made here. Arrays, attrs and all of the user's text reach the function
through its globals.
"""

import re
import traceback
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

from graphrt.backends.cpu import memory
from graphrt.compiler.ownership import shared_results
from graphrt.core import dims
from graphrt.core.dims import Dims, Poly, Symbol
from graphrt.core.dtypes import Array
from graphrt.core.graph import Call, Constant, Feed, Node, Value, needed_for, sources_of

Result: TypeAlias = Value | Dims  # an array to compute, or a shape to evaluate


def values_read(results: Sequence[Result]) -> set[Value]:
    return {v for r in results for v in ([r] if isinstance(r, Value) else sources_of(r))}


class Plan:
    """The compiled form of what some results need. It serves every size and any thread."""

    def __init__(self, results: Sequence[Result]) -> None:
        kept = values_read(results)
        self.results = results
        self.nodes = needed_for(kept)
        self.feeds = [node for node in self.nodes if isinstance(node, Feed)]
        self._globals: dict[str, Any] = {"copy": memory.copy}
        self._calls: dict[int, Call] = {}  # by line number
        self._checked_late: set[Value] = set()
        self.source = "\n    ".join(self._write(kept))
        exec(compile(self.source, "<graphrt plan>", "exec"), self._globals)
        self._function = self._globals["run"]

    def run(self, arrays: Sequence[Array]) -> list[Any]:
        """The results, from an array for each output of each of `self.feeds`."""
        try:
            return self._function(*arrays)
        except Exception as error:
            self._blame(error)
            raise

    def _write(self, kept: set[Value]) -> list[str]:
        lines = [f"def run({', '.join(_name(v) for feed in self.feeds for v in feed.outputs)}):"]
        dying = _last_uses(self.nodes, kept)
        for node in self.nodes:
            if isinstance(node, Constant):
                self._globals[_name(node.outputs[0])] = node.array
            elif isinstance(node, Call):
                lines.append(f"{', '.join(map(_name, node.outputs))} = {self._call(node)}")
                self._calls[len(lines)] = node
                if dying[node]:  # so that their buffers can be used again
                    lines.append(f"del {', '.join(map(_name, dying[node]))}")
        shared = shared_results(self.nodes, self.results)
        returned = (
            f"copy({self._expression(result)})" if is_shared else self._expression(result)
            for result, is_shared in zip(self.results, shared)
        )
        return [*lines, f"return [{', '.join(returned)}]"]

    def _call(self, call: Call) -> str:
        name = f"{re.sub('[^a-zA-Z0-9]', '_', call.op.name)}_{call.position}"
        types = [value.type for value in call.inputs]
        is_symbolic = any(dims.symbols_in((call.attrs, *(type_.shape for type_ in types))))
        if is_symbolic or not self._checked_late.isdisjoint(call.inputs):
            # A kernel is prepared ahead only for types that no run can change: it trusts them.
            self._checked_late.update(call.outputs)
            self._globals[name] = call.op.run
            return f"{name}({self._expression(call.inputs)}, {self._expression(call.attrs)})"
        self._globals[name] = call.op.prepare(types, call.attrs)
        return f"{name}({', '.join(map(_name, call.inputs))})"

    def _expression(self, item: object) -> str:
        if isinstance(item, Value):
            return _name(item)
        if isinstance(item, Poly):
            return item.render(_read_symbol)
        if isinstance(item, tuple):
            return f"({''.join(self._expression(part) + ', ' for part in item)})"
        if item is None or type(item) in (bool, int):
            return repr(item)
        name = f"attr{len(self._globals)}"
        self._globals[name] = item
        return name

    def _blame(self, error: Exception) -> None:
        """Add to `error` the user's line that built the node that raised it."""
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_globals is self._globals and line in self._calls:
                origin = self._calls[line].origin
                where = f"in the node built at {origin.file}:{origin.line}"
                if error.args == (str(error),):
                    error.args = (f"{error} ({where})",)
                else:
                    error.add_note(where)


def _name(value: Value) -> str:
    node = value.node
    return f"v{node.position}" + (f"_{node.outputs.index(value)}" if len(node.outputs) > 1 else "")


def _read_symbol(symbol: Symbol) -> str:
    assert symbol.source
    value, position, is_element = symbol.source
    return _name(value) + (f".item({position})" if is_element else f".shape[{position}]")


def _last_uses(nodes: Sequence[Node], kept: set[Value]) -> dict[Node, list[Value]]:
    """For each node, the computed values that no later one needs."""
    last = {value: node for node in nodes for value in (*node.operands(), *node.outputs)}
    dying = defaultdict(list)
    for value, node in last.items():
        if value not in kept and isinstance(value.node, Call):
            dying[node].append(value)
    return dying
