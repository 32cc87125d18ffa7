"""`Program`, and the switches that say which one ops are recorded into."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import starmap
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from graphrt.backends.places import Default, PlaceLike, as_place, default
from graphrt.compiler import passes
from graphrt.compiler.graph import Graph, Result, values_read
from graphrt.compiler.plan import Plan
from graphrt.core.arguments import as_flag, as_int
from graphrt.core.graph import Block, Call, Feed, State, Value
from graphrt.core.printing import format_block
from graphrt.dispatch import Mode, mode, mode_set, seen_in, stray
from graphrt.programs.feeds import Reader
from graphrt.programs.structures import parts_of
from graphrt.programs.training import Update, for_test
from graphrt.tensor import Tensor, wrap

if TYPE_CHECKING:
    import graphviz


_owners: WeakValueDictionary[Block, Program] = WeakValueDictionary()


class Program:
    """A graph of ops on placeholders, built inside `program_guard` and run by an `Executor`.

    >>> program = gr.static.Program()
    >>> with gr.static.program_guard(program):
    ...     y = gr.static.data("x", ["batch", 3]) * 2
    >>> print(program)
    x: float32[batch, 3] = feed()
    %0: float32[] = constant(2)
    %1: float32[batch, 3] = multiply(x, %0)
    """

    def __init__(self) -> None:
        self._block = Block()
        _owners[self._block] = self
        self._named: dict[str, Tensor] = {}  # the latest placeholders, and a loaded model's fetches
        self._updates: dict[Tensor, Update] = {}  # what each run does to parameters and the like
        self._is_for_test = False
        self._startup: Program | None = None  # the latest that a guard paired it with
        self._running = threading.RLock()  # a run with updates has them to itself
        self._plans: dict[tuple[tuple[Result, ...], bool, str], tuple[Plan, Reader]] = {}

    def __str__(self) -> str:
        return format_block(self._block).rstrip() or "(an empty Program)"

    def __repr__(self) -> str:
        return f"<Program of {len(self._block.nodes)} nodes, with feeds {list(self._block.feeds)}>"

    def __getstate__(self) -> dict[str, Any]:
        """`files/pickling.py` says how the nodes travel."""
        return {
            name: x
            for name, x in vars(self).items()
            if name not in ("_running", "_plans", "_startup")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _running=threading.RLock(), _plans={}, _startup=None)
        _owners.setdefault(self._block, self)

    def clone(self, for_test: bool = False) -> Program:
        """A Program of the same nodes and parameters, from which the same tensors can be fetched.

        Args:
            for_test: it updates nothing, and dropout passes its input on.
        """
        twin = Program()
        twin._block, twin._named = self._block, self._named
        twin._is_for_test = as_flag("clone", "for_test", for_test) or self._is_for_test
        twin._updates = {} if for_test else dict(self._updates)
        return twin

    def all_parameters(self) -> list[Tensor]:
        """The parameters that its ops use."""
        return [tensor for tensor in self._block.states if tensor._attr]

    def draw(
        self, fetch_list: Any = None, *, optimized: bool = False, expand: str = "", limit: int = 80
    ) -> graphviz.Digraph:
        """A picture of the graph. Its `source` is DOT text; rendering it needs Graphviz's `dot`.

        Args:
            fetch_list: draw only what these need. By default everything is drawn, and the fetches
                are those of earlier runs; before any, the outputs that no op uses.
            optimized: draw what a run does, with a box around each group of ops that is one loop.
            expand: a path of name scopes, such as "encoder/layer.3", to look inside.
            limit: about how many boxes to draw. Past it, name scopes are closed into one box each.
        """
        from graphrt.viz import graphs  # importing graphviz would slow every start

        if as_int("draw", "limit", limit) < 8 or not isinstance(expand, str):
            raise ValueError(
                f"draw: limit must be 8 or more, and expand a path; got {limit}, {expand!r}"
            )
        graph = self._graph("draw", fetch_list)
        ends = self._ends(graph, fetch_list)
        graph = passes.optimize(graph) if optimized else graph
        is_whole = fetch_list is None and not optimized
        nodes = self._block.nodes if is_whole else [*feeds_of(graph), *graph.nodes]
        return graphs.draw(
            nodes, list(starmap(graphs.End, ends)), limit, list(filter(None, expand.split("/")))
        )

    def _ends(self, graph: Graph, fetch_list: Any) -> list[tuple[list[str], list[Value]]]:
        """The label and the values of each fetch and update that a picture shows."""
        if fetch_list is not None:
            return [
                ([f"fetch {x.name or x._type}"], list(values_read(self._results([x]))))
                for x in self._fetches("draw", fetch_list)
            ]
        updated = {change.value._data: x.name for x, change in self._updates.items()}
        return [
            ([f"update {updated[x]}" if x in updated else f"fetch {x.name}"], [x])
            for x in dict.fromkeys(graph.results)
            if isinstance(x, Value)
        ]

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        """In a notebook, its picture; or without Graphviz's `dot`, its text."""
        picture = (
            {"image/svg+xml": self.draw().pipe("svg", encoding="utf-8")}
            if shutil.which("dot")
            else {}
        )
        return picture | {"text/plain": repr(self) if picture else str(self)}

    def source(self, fetch_list: Any = None) -> str:
        """The Python that is generated for these fetches: the run, and then each of its loops.

        The fetches are by default those that `draw` shows, and the device is the default one.
        """
        graph = passes.optimize(self._graph("source", fetch_list))
        return "\n\n".join(Plan(graph, default.place.device).sources())

    def _graph(self, op: str, fetch_list: Any) -> Graph:
        if fetch_list is not None:
            return self._graph_of(self._results(self._fetches(op, fetch_list)))
        results = [result for results, *_ in list(self._plans) for result in results]
        if not results:
            used = {value for node in self._block.nodes for value in node.operands()}
            made = (
                value
                for node in self._block.nodes
                if isinstance(node, Call)
                for value in node.outputs
            )
            results = [value for value in made if value not in used]
        updates = [change.value._data for change in self._updates.values()]
        return self._graph_of(list(dict.fromkeys([*results, *updates])))

    def _graph_of(self, results: Sequence[Result]) -> Graph:
        graph = Graph.of(self._block, results)
        return for_test(graph) if self._is_for_test else graph

    def _fetches(self, op: str, fetch_list: Any) -> list[Tensor]:
        """The tensors that a fetch list names. It may be nested, or a single item."""
        if isinstance(fetch_list, Tensor):
            return [fetch_list]
        if isinstance(fetch_list, (list, tuple)):
            tensors = []
            for item in fetch_list:
                tensors += [item] if type(item) is Tensor else self._fetches(op, item)
            return tensors
        if not isinstance(fetch_list, str):
            got = type(fetch_list).__name__
            raise TypeError(f"{op}: fetch_list must hold tensors or their names; got {got}")
        if fetch_list in self._named:
            return [self._named[fetch_list]]
        for value in (value for node in self._block.nodes for value in node.outputs):
            if value.name == fetch_list:
                return [value.node.tensor if isinstance(value.node, State) else wrap(value)]
        raise ValueError(f"{op}: the Program has nothing named {fetch_list!r} to fetch")

    def _plan(
        self, fetches: list[Tensor], optimize: bool, device: str, lent: int = 0
    ) -> tuple[Plan, Reader]:
        key = self._results(fetches), optimize, device
        if (found := self._plans.get(key)) is None:
            graph = self._graph_of(key[0])
            plan = Plan(passes.optimize(graph) if optimize else graph, device, lent=lent)
            found = self._plans[key] = plan, Reader(feeds_of(graph), device)
        return found

    def _results(self, fetches: list[Tensor]) -> tuple[Result, ...]:
        """Each dense fetch, and the components and shape of each other one."""
        return tuple([x if type(x) is tuple else self._value(x) for x in parts_of(fetches)])

    def _value(self, tensor: Tensor) -> Value:
        data = tensor._data
        if tensor._parameter_name or not isinstance(data, Value):
            return seen_in(self._block, tensor)._data
        if data.node.block.parent is not None:
            raise stray("a fetch", data)
        if data.node.block is not self._block:
            raise ValueError(f"cannot fetch {data!r}: it belongs to another Program")
        return data


def feeds_of(graph: Graph) -> list[Feed]:
    nodes = dict.fromkeys(value.node for value in graph.parameters)
    return [node for node in nodes if isinstance(node, Feed)]


class _Defaults(threading.local):
    """The class attributes are what threads see outside any guard."""

    main = Program()
    startup = Program()


_defaults = _Defaults()


def default_main_program() -> Program:
    """The Program of this thread's innermost `program_guard`, or else the global one."""
    return _defaults.main


def default_startup_program() -> Program:
    """The startup Program that goes with `default_main_program()`."""
    return _defaults.startup


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Record this thread's ops into `main_program`, with or without `enable_static()`."""
    startup = _defaults.startup if startup_program is None else startup_program
    for program in (main_program, startup):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard: expected a Program; got {type(program).__name__}")
    main_program._startup = startup_program or main_program._startup
    before = _defaults.main, _defaults.startup
    _defaults.main, _defaults.startup = main_program, startup
    try:
        with mode_set(block=main_program._block):
            yield
    finally:
        _defaults.main, _defaults.startup = before


def name_scope(prefix: str | None = None) -> AbstractContextManager[None]:
    """Group the ops recorded inside under a name, in text and in pictures."""
    if not isinstance(prefix, str | None):
        raise TypeError(f"name_scope: prefix must be a string; got {prefix!r}")
    return mode_set(scope=(*mode.scope, prefix) if prefix else mode.scope)


def enable_static() -> None:
    """Record ops into the global Program, in every thread, until `disable_static()`."""
    Mode.block = _Defaults.main._block


def disable_static(place: PlaceLike = None) -> None:
    """Run ops at once again, outside any `program_guard`; on `place`, if one is given."""
    if place is not None:
        Default.place = as_place("disable_static", place)
    Mode.block = None


def in_dynamic_mode() -> bool:
    """Whether this thread's ops run at once."""
    return mode.block is None


@contextmanager
def recording_beside(op: str, tensors: Sequence[Tensor]) -> Iterator[Program]:
    """Record into the Program of some symbolic tensors, in its `program_guard` or after it."""
    values = [
        x._data for x in parts_of(tensors) if isinstance(x, Tensor) and isinstance(x._data, Value)
    ]
    if mode.block is not None and all(map(mode.block.sees, values)):
        yield default_main_program()
    elif values and (program := _owners.get(values[0].node.block)):
        with program_guard(program, program._startup):
            yield program
    else:
        raise ValueError(f"{op}: it takes the tensors of a Program; for eager ones, use grad")
