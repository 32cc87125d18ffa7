"""What a drawing shows: boxes within nested scopes, of which some are closed to keep it small."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class Box:
    kind: str  # which decides its look
    lines: list[str]


@dataclass(eq=False)
class Scope:
    kind: str
    name: str
    members: list[Box | Scope] = field(default_factory=list)
    is_open: bool = False
    _by_name: dict[str, Scope] = field(default_factory=dict)

    def within(self, path: Iterable[str], kind: str = "scope") -> Scope:
        scope = self
        for name in path:
            if name not in scope._by_name:
                scope._by_name[name] = scope.add(kind, name)
            scope = scope._by_name[name]
        return scope

    def add(self, kind: str, name: str) -> Scope:
        self.members.append(scope := Scope(kind, name))
        return scope

    def boxes(self) -> Iterator[Box]:
        for member in self.members:
            yield from member.boxes() if isinstance(member, Scope) else [member]


def open_up(root: Scope, limit: int, wanted: Sequence[str]) -> None:
    """Open the scopes on the `wanted` path, and then from the top all that `limit` allows."""
    forced = [root]
    _divide(root, limit)
    while wanted:
        scope, known = forced[-1], forced[-1]._by_name
        ends = range(len(wanted), 0, -1)  # a scope's own name may hold slashes
        end = next((n for n in ends if "/".join(wanted[:n]) in known), 1)
        name, wanted = "/".join(wanted[:end]), wanted[end:]
        if name not in known:
            raise ValueError(
                f"draw: there is no scope {name!r} to expand, among {list(known)[:20]}"
            )
        runs = (x for x in scope.members if isinstance(x, Scope) and known[name] in x.members)
        forced += [*runs, known[name]]
        _divide(known[name], limit)
    is_large = sum(1 for _ in root.boxes()) > limit
    shown, waiting = 1, collections.deque(forced)
    while waiting:
        scope = waiting.popleft()
        _divide(scope, limit)
        if not scope.is_open and (scope in forced or shown + len(scope.members) - 1 <= limit):
            scope.is_open, shown = True, shown + len(scope.members) - 1
            if scope not in forced[:-1]:
                inner = [member for member in scope.members if isinstance(member, Scope)]
                waiting += _one_of_each_kind(inner) if is_large else inner


def _one_of_each_kind(scopes: list[Scope]) -> list[Scope]:
    """`layer.0` stands for `layer.1` and the rest."""
    kinds: dict[str, Scope] = {}
    for scope in scopes:
        kinds.setdefault(re.sub(r"\d+", "", scope.name), scope)
    return list(kinds.values())


def _divide(scope: Scope, limit: int) -> None:
    """Too many members become runs of neighbours, but for a few feeds and fetches."""
    if (count := len(scope.members)) <= limit:
        return
    members, length = scope.members, max(math.ceil(2 * count / limit), math.isqrt(count))
    ends = [member for member in members if member.kind in ("feed", "fetch")][: limit // 4]
    rest, scope.members = [member for member in members if member not in ends], ends
    for first in range(0, len(rest), length):
        run = rest[first : first + length]
        names = [x.name for x in run if isinstance(x, Scope) and x.kind == "scope"]
        span = f"{names[0]} to {names[-1]}" if len(names) > 1 else None
        name = span or f"nodes {first} to {first + len(run) - 1}"
        scope.within([name], "run").members += run
