"""Nested tuples, lists and dicts of tensors."""

from collections.abc import Callable, Iterator
from typing import Any


def map_leaves(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """A structure like `first`, of `function` applied to the leaves at each place."""
    if isinstance(first, dict):
        return {
            key: map_leaves(function, item, *(other[key] for other in others))
            for key, item in first.items()
        }
    if not isinstance(first, list | tuple):
        return function(first, *others)
    items = [map_leaves(function, *row) for row in zip(first, *others)]
    return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)


def leaves(structure: Any) -> Iterator[Any]:
    if isinstance(structure, dict | list | tuple):
        for item in structure.values() if isinstance(structure, dict) else structure:
            yield from leaves(item)
    else:
        yield structure
