"""A graph as a picture."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from graphrt.compiler.graph import constant
from graphrt.compiler.plan import Body
from graphrt.core import dtypes
from graphrt.core.graph import BACKWARD, Call, Constant, Feed, Node, State, Value, sources_of
from graphrt.core.printing import format_attrs, format_elements
from graphrt.core.types import TensorType
from graphrt.loops.group import Group
from graphrt.viz.outline import Box, Scope, open_up
from graphrt.viz.picture import Picture, blank, label

MAX_DEPTH = 12  # of scopes; deeper ones are drawn as their parent
_BOXES = {
    "feed": {"shape": "ellipse", "fillcolor": "#cfe8ff"},
    "fetch": {"shape": "ellipse", "fillcolor": "#d3f2d0", "peripheries": "2"},
    "constant": {"shape": "note", "style": "filled", "fillcolor": "#f2f2f2"},
    "state": {"shape": "cylinder", "style": "filled", "fillcolor": "#e4e9f2"},
    "op": {"fillcolor": "#fff3c4"},
    "sparse": {"fillcolor": "#c9f0e8"},
    "int8": {"fillcolor": "#e8dcf7"},
    "control": {"shape": "hexagon", "style": "filled", "fillcolor": "#ffd9a8"},
    "gradient": {"fillcolor": "#ffdcdc"},
    "closed": {"shape": "box3d", "style": "filled", "fillcolor": "#e9e6df"},
}
_SCOPES = {
    "fused": {"style": "rounded,filled", "fillcolor": "#fffbea", "color": "#d9a400"},
    "body": {"style": "rounded,dashed", "color": "#d9822b"},
}
_EDGES = {"size": {"style": "dashed"}, "sparse": {"color": "#1a8f7a", "penwidth": "2"}}
_EDGES["int8"] = {"color": "#8250b8", "fontcolor": "#8250b8"}


class End(NamedTuple):
    """A fetch or an update, and the values that it takes."""

    lines: list[str]
    values: Sequence[Value]


def draw(nodes: Sequence[Node], ends: Sequence[End], limit: int, expand: Sequence[str]) -> Picture:
    sketch = _Sketch()
    made = sketch.add(nodes, sketch.root, {}, [x for end in ends for x in end.values])
    for end in ends:
        sketch.root.members.append(box := Box("fetch", end.lines))
        sketch.edges += ((made[x], box, x) for x in end.values)
    open_up(sketch.root, limit, expand)
    picture, names = blank("program"), dict[Box, str]()
    _add_members(picture, sketch.root, names, itertools.count())
    joined: dict[tuple[str, str], dict[Value | None, None]] = collections.defaultdict(dict)
    givers = {tail for tail, _, value in sketch.edges if value}
    for tail, head, value in sketch.edges:
        if names[tail] != names[head] and (value or tail not in givers):
            joined[names[tail], names[head]][value] = None
    for pair, values in joined.items():
        _add_edge(picture, *pair, [x for x in values if x])
    return picture


class _Sketch:
    def __init__(self) -> None:
        self.root = Scope("scope", "")
        self.edges: list[tuple[Box, Box, Value | None]] = []  # without a value, it gives a size

    def add(
        self,
        nodes: Sequence[Node],
        home: Scope,
        made: dict[Value, Box],
        kept: Sequence[Value],
        depth: int = 0,
    ) -> dict[Value, Box]:
        """Constants and parameters go beside their first user, and 0-d constants into its label."""
        stored = {x.outputs[0]: x for x in nodes if isinstance(x, Constant | State)}
        for node in nodes:
            if isinstance(node, Call):
                self._call(node, home.within(_scope_of(node)[depth:MAX_DEPTH]), made, stored)
            elif node.outputs[0] not in stored:
                self._place(node, home, made)
        for value in (x for x in kept if x not in made):
            self._place(stored[value], home, made)
        return made

    def _place(self, node: Node, home: Scope, made: dict[Value, Box]) -> None:
        type_ = node.type if isinstance(node, Feed) else node.outputs[0].type
        if isinstance(node, State):
            box = Box("state", [node.name])
        elif isinstance(node, Feed):
            box = Box(
                "feed",
                [f"feed {node.name}", *[f"{node.layout} {type_}"] * (node.layout != "dense")],
            )
        else:
            assert isinstance(node, Constant)
            box = Box("constant", [format_elements(node.array)])
        home.members.append(box)
        made.update(dict.fromkeys(node.outputs, box))

    def _call(
        self, call: Call, home: Scope, made: dict[Value, Box], stored: dict[Value, Any]
    ) -> None:
        if isinstance(call.op, Group):
            loop = home.add("fused", "one loop")
            stored.update({x: constant(x, array) for x, array in call.op.scalars.items()})
            for value in (x for x in call.inputs if x not in made):
                self._place(stored[value], home, made)
            for each in call.op.calls:
                self._call(each, loop, made, stored)
            return
        numbers = [x for x in call.inputs if isinstance(stored.get(x), Constant) and not x.ndim]
        sizes = list(sources_of(call.attrs))
        for value in (x for x in (*call.inputs, *sizes) if x not in made and x not in numbers):
            self._place(stored[value], home, made)
        bodies = {name: x for name, x in call.named_attrs().items() if isinstance(x, Body)}
        shown = (format_elements(stored[x].array) if x in numbers else "·" for x in call.inputs)
        title = f"{call.op.name} ({', '.join(shown)})" if numbers else call.op.name
        box = Box(
            _kind(call, bool(bodies)), [title, *([] if bodies else format_attrs(call, brief=True))]
        )
        home.members.append(box)
        self.edges += ((made[x], box, None) for x in sizes if x in made)
        if bodies:
            self._bodies(call, box, home, bodies, made, stored)
        else:
            self.edges += ((made[x], box, x) for x in call.inputs if x not in numbers)
        made.update(dict.fromkeys(call.outputs, box))

    def _bodies(
        self,
        call: Call,
        box: Box,
        home: Scope,
        bodies: dict[str, Body],
        made: dict[Value, Box],
        stored: Any,
    ) -> None:
        """The inputs are a branch's condition or a loop's state, then what each body reads."""
        carried: Any = call.named_attrs().get("carried", 0)
        for value in (x for x in call.inputs if x not in made):
            self._place(stored[value], home, made)
        self.edges += ((made[x], box, x) for x in call.inputs[: carried or 1])
        captured = iter(call.inputs[carried or 1 :])
        for name, body in bodies.items():
            graph, scope = body.graph, home.add("body", name)
            given = {x: made[next(captured)] for x in graph.parameters[carried:]}
            inner = given | dict.fromkeys(graph.parameters[:carried], box)
            results = [x for x in graph.results if isinstance(x, Value)]
            self.add(graph.nodes, scope, inner, results, len(call.origin.scope))
            self.edges += ((inner[x], box, x) for x in results)


def _scope_of(call: Call) -> tuple[str, ...]:
    """For a loop, the scope that holds all of its ops."""
    calls = call.op.calls if isinstance(call.op, Group) else [call]
    levels = zip(*(each.origin.scope for each in calls))
    return tuple(names[0] for names in itertools.takewhile(lambda x: len(set(x)) == 1, levels))


def _kind(call: Call, has_bodies: bool) -> str:
    if has_bodies or call.origin.scope[:1] == (BACKWARD,):
        return "control" if has_bodies else "gradient"
    if call.op.name.startswith("sparse"):
        return "sparse"
    return "int8" if call.outputs[0].dtype == dtypes.int8 else "op"


def _add_members(graph: Any, scope: Scope, names: dict[Box, str], numbers: Any) -> None:
    for member in scope.members:
        name = f"n{next(numbers)}"
        if isinstance(member, Box):
            names[member] = name
            graph.node(name, label(*member.lines), **_BOXES[member.kind])
        elif member.is_open:
            with graph.subgraph(name=f"cluster_{name}") as cluster:
                look = _SCOPES.get(member.kind, {"style": "rounded", "color": "#999999"})
                cluster.attr(label=label(member.name), labeljust="l", **look)
                _add_members(cluster, member, names, numbers)
        elif boxes := list(member.boxes()):
            names.update(dict.fromkeys(boxes, name))
            ops = [x.lines[0].split()[0] for x in boxes if x.kind not in ("constant", "state")]
            common = ", ".join(op for op, _ in collections.Counter(ops).most_common(3))
            look = _BOXES["closed"] | (_BOXES["gradient"] if boxes[-1].kind == "gradient" else {})
            graph.node(name, label(member.name, f"{len(ops)} ops: {common}"), **look)


def _add_edge(picture: Picture, tail: str, head: str, values: list[Value]) -> None:
    """One edge carries all that goes from one box to another, such as a sparse tensor."""
    types: list[TensorType] = [x.type for x in values]
    is_sparse = len(values) > 1 and all(map(_is_component, values))
    is_int8 = any(x.dtype == dtypes.int8 for x in types)
    kind = "size" if not values else "sparse" if is_sparse else "int8" * is_int8
    lines = [f" {x}" for x in types] if len(types) <= 3 else [f" {len(types)} values"]
    picture.edge(tail, head, label(*lines), **_EDGES.get(kind, {}))


def _is_component(value: Value) -> bool:
    node = value.node
    return node.op.name.startswith("sparse") if isinstance(node, Call) else len(node.outputs) > 1
