"""A graph as a Graphviz picture."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import graphviz

from graphrt.compiler.graph import constant
from graphrt.core.graph import Call, Constant, Feed, Node, State, Value, sources_of
from graphrt.core.printing import format_attrs, format_elements, printable, shorten
from graphrt.loops.group import Group

_FONT = {"fontname": "Helvetica", "fontsize": "11"}
_FEED = {"shape": "ellipse", "fillcolor": "#cfe8ff"}
_CONSTANT = {"shape": "note", "fillcolor": "#f2f2f2"}
_OP = {"shape": "box", "style": "filled,rounded", "fillcolor": "#fff3c4"}
_FETCH = {"shape": "ellipse", "fillcolor": "#d3f2d0", "peripheries": "2"}


class Picture(graphviz.Digraph):
    """A `Digraph` that says how to install `dot` when it is missing."""

    def render(self, *args: Any, **kwargs: Any) -> Any:
        with _install_hint():
            return super().render(*args, **kwargs)

    def pipe(self, *args: Any, **kwargs: Any) -> Any:
        with _install_hint():
            return super().pipe(*args, **kwargs)


@contextmanager
def _install_hint() -> Iterator[None]:
    try:
        yield
    except graphviz.ExecutableNotFound as error:
        error.args = (
            "rendering needs Graphviz's `dot` program: install it with `apt install graphviz`, "
            "`brew install graphviz` or `winget install graphviz`. "
            "The picture's `source` is DOT text, and needs no program.",
        )
        raise


def draw(nodes: Sequence[Node], fetches: Sequence[Value]) -> Picture:
    """Draw `nodes`, with the ops of each fused group and of each name scope in a box."""
    picture = Picture("program", node_attr=_FONT | {"style": "filled"}, graph_attr=_FONT)
    picture.attr("edge", **_FONT | {"fontsize": "9", "color": "#666666"})
    scopes: dict[tuple[str, ...], list[Node]] = defaultdict(list)
    for node in nodes:
        scope = node.origin.scope if isinstance(node, Call) else ()
        if isinstance(node, Call) and isinstance(node.op, Group):
            scalars = [constant(*item) for item in node.op.scalars.items()]
            scopes[*scope, f"fused {node.outputs[0].name}"] += [*scalars, *node.op.calls]
        else:
            scopes[scope].append(node)
    ids = {
        value: _id(node)
        for members in scopes.values()
        for node in members
        for value in node.outputs
    }
    _add_scope(picture, (), scopes)

    def edge(value: Value, head: str, **attributes: str) -> None:
        picture.edge(ids[value], head, _label(f" {value.type}"), **attributes)

    for call in (node for members in scopes.values() for node in members if isinstance(node, Call)):
        for value in call.inputs:
            edge(value, _id(call))
        for value in dict.fromkeys(sources_of(call.attrs)):  # these only give it a size
            edge(value, _id(call), style="dashed")
    for number, value in enumerate(dict.fromkeys(fetches)):
        picture.node(f"fetch{number}", _label(f"fetch {value.name}"), **_FETCH)
        edge(value, f"fetch{number}")
    return picture


def _add_scope(
    graph: Any, scope: tuple[str, ...], scopes: dict[tuple[str, ...], list[Node]]
) -> None:
    for node in scopes.get(scope, ()):
        _add_node(graph, node)
    depth = len(scope)
    inner = dict.fromkeys(path[depth] for path in scopes if path[:depth] == scope != path)
    for number, name in enumerate(inner):
        with graph.subgraph(name=f"cluster_{graph.name}_{number}") as cluster:
            cluster.attr(label=_label(name), labeljust="l", style="rounded", color="#999999")
            _add_scope(cluster, (*scope, name), scopes)


def _add_node(graph: Any, node: Node) -> None:
    if isinstance(node, State):
        graph.node(_id(node), _label(f"state {node.name}"), **_CONSTANT)
    elif isinstance(node, Feed):
        layout = [] if node.layout == "dense" else [f"{node.layout} {node.type}"]
        graph.node(_id(node), _label(f"feed {node.name}", *layout), **_FEED)
    elif isinstance(node, Constant):
        graph.node(_id(node), _label("constant", format_elements(node.array)), **_CONSTANT)
    elif isinstance(node, Call):
        graph.node(_id(node), _label(node.op.name, *format_attrs(node)), **_OP)


def _id(node: Node) -> str:
    """From its first value, whose number is unique among calls and constants."""
    first = node.outputs[0]
    return (
        f"feed{node.position}"
        if isinstance(node, Feed)
        else f"node{first.name.lstrip('%').replace('.', '_')}"
    )


def _label(*lines: str) -> str:
    """Lines of text that DOT takes for nothing else: no escape, entity or HTML."""
    escaped = (
        graphviz.escape(shorten(line).replace("&", "&amp;")) for line in map(printable, lines)
    )
    return graphviz.nohtml("\\n".join(escaped))
