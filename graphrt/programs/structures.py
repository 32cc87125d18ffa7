"""Nested tuples, lists and dicts of tensors."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from graphrt.tensor import Compound, Tensor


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


def parts_of(tensors: Iterable[Tensor | None]) -> list[Any]:
    """Each dense tensor, and the components and then the dims of each other one."""
    parts: list[Any] = []
    for x in tensors:
        if x is not None:
            parts += [*x._components().values(), x._shape] if isinstance(x, Compound) else [x]
    return parts


def assembled(like: Iterable[Tensor | None], parts: Iterable[Any]) -> Iterator[Any]:
    """Undo `parts_of`."""
    rest = iter(parts)
    for x in like:
        if isinstance(x, Compound):
            yield x._rebuilt([next(rest) for _ in x._components()], next(rest))
        else:
            yield x if x is None else next(rest)
