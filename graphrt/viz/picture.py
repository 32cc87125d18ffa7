"""A Graphviz picture in graphrt's style, in which users' text stays text."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import graphviz

from graphrt.core.printing import printable, shorten

_FONT = {"fontname": "Helvetica", "fontsize": "11"}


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


def blank(name: str) -> Picture:
    return Picture(
        name,
        graph_attr=_FONT | {"ranksep": "0.3", "nodesep": "0.25", "newrank": "true"},
        node_attr=_FONT
        | {"shape": "box", "style": "filled,rounded", "height": "0.3", "color": "#555555"},
        edge_attr=_FONT | {"fontsize": "9", "color": "#777777", "arrowsize": "0.6"},
    )


def label(*lines: str) -> str:
    """Lines of text that DOT takes for nothing else: no escape, entity or HTML."""
    escaped = (
        graphviz.escape(shorten(line).replace("&", "&amp;")) for line in map(printable, lines)
    )
    return graphviz.nohtml("\\n".join(escaped))
