"""The graph as text."""

import numpy as np

from graphrt.core.dtypes import Array, name_of
from graphrt.core.graph import Block, Call, Constant, Feed, Node, State

MAX_SHOWN_ELEMENTS, MAX_SHOWN_COMPONENT = 6, 32
MAX_SHOWN_CHARACTERS = 60
_WORDING = "op", "name", "rule", "symbol"


def format_block(block: Block) -> str:
    """A line for each node: its outputs with their types, and what makes them."""
    return "".join(f"{', '.join(map(repr, n.outputs))} = {_right_side(n)}\n" for n in block.nodes)


def format_attrs(call: Call, *, brief: bool = False) -> list[str]:
    """If `brief`, without what only words an error, or is None, False or 0."""
    named = list(call.named_attrs().items())
    if brief:
        named = [(n, x) for n, x in named if n not in _WORDING and (x or (n, x) == ("axis", 0))]
    return [f"{name}={_attr(x)}" for name, x in named if (name, x) != ("op", call.op.name)]


def format_elements(array: Array) -> str:
    """The elements of a small array, and the first few of a large one."""
    first = np.asarray(array).reshape(-1)
    if array.size <= MAX_SHOWN_ELEMENTS and array.ndim <= 1:
        shown = ", ".join(map(_element, first))
    else:
        shown = ", ".join([*map(_element, first[: MAX_SHOWN_ELEMENTS // 2]), "..."])
    return shorten(f"[{shown}]" if array.ndim else shown)


def format_parts(**parts: object) -> str:
    """The components of a tensor as further arguments of its `repr`, with long ones cut short."""
    with np.printoptions(threshold=MAX_SHOWN_COMPONENT):
        return "".join(
            f",\n    {name}=" + repr(part).replace("\n", "\n" + " " * (len(name) + 5))
            for name, part in parts.items()
        )


def printable(text: str) -> str:
    """With escapes for the characters that a terminal or a picture would not show."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: str) -> str:
    return text if len(text) <= MAX_SHOWN_CHARACTERS else text[: MAX_SHOWN_CHARACTERS - 3] + "..."


def _right_side(node: Node) -> str:
    if isinstance(node, State):
        return "state()"
    if isinstance(node, Feed):
        return "feed()" if node.layout == "dense" else f"feed({node.layout} {node.type})"
    if isinstance(node, Constant):
        return f"constant({format_elements(node.array)})"
    assert isinstance(node, Call)
    arguments = ", ".join([*(value.name for value in node.inputs), *format_attrs(node)])
    scope = f"  # {'/'.join(node.origin.scope)}" if node.origin.scope else ""
    return f"{node.op.name}({arguments}){scope}"


def _element(value: object) -> str:
    if isinstance(value, np.inexact):
        return f"{value:.4g}"
    return repr(value) if isinstance(value, str) else str(value)


def _attr(value: object) -> str:
    if isinstance(value, np.dtype):
        return name_of(value)
    return str(list(value)) if isinstance(value, tuple) else repr(value)
