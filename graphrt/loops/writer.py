"""What the renderers share: writing each expression once, in the innermost loop that it needs."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from graphrt.core.dtypes import accumulator
from graphrt.loops.ir import Expr

INDEX_FORMATS = {"add": "{} + {}", "multiply": "{} * {}", "minimum": "min({}, {})"}


@dataclass
class Scope:
    """The body of a loop, with the expressions that have a name from here on."""

    variables: frozenset[Expr]
    lane: Expr | None = None  # the variable that it runs a vector at a time
    lines: list[str] = field(default_factory=list)
    names: dict[Expr, str] = field(default_factory=dict)


class Writer:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._scopes = [Scope(frozenset())]

    def _write(self, x: Expr) -> str:
        """Write the lines of anything but a reduction in the last scope, and return its name."""
        raise NotImplementedError

    def _write_reduction(self, x: Expr) -> str:
        raise NotImplementedError

    def _emit(self, *lines: str) -> None:
        self._scopes[-1].lines += lines

    def _close(self, header: str, *first: str) -> None:
        body = self._scopes.pop().lines
        self._emit(header, *indented([*first, *body]))

    def _name(self, x: Expr) -> str:
        """What stands for `x`, whose lines are written now if they have not been."""
        if x.kind == "literal":
            if x.dtype is None or x.dtype.kind == "b":
                return x.detail
            return f"np.{accumulator(x.dtype)}({x.detail})"
        for scope in self._scopes:
            if x in scope.names:
                return scope.names[x]
        depth = max((i for i, s in enumerate(self._scopes) if s.variables & x.variables), default=0)
        self._scopes, inner = self._scopes[: depth + 1], self._scopes[depth + 1 :]
        name = self._write_reduction(x) if x.kind == "reduce" else self._write(x)
        self._scopes[-1].names[x] = name
        self._scopes += inner
        return name


def indented(lines: list[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


def reductions_in(x: Expr) -> list[Expr]:
    return [each for each in x.walk() if each.kind == "reduce"]


def indirections(x: Expr) -> int:
    """How many loads, one after the other, an index waits for."""
    return (x.kind == "load") + max(
        map(indirections, x.args if x.kind != "variable" else ()), default=0
    )


def is_ragged(reduction: Expr) -> bool:
    return indirections(reduction.args[1]) > 0


def runs_along(offset: Expr, variable: Expr) -> bool:
    """Whether `offset` rises by one with `variable`."""
    if offset.kind == "add" and offset.args[1] is variable:
        return variable not in offset.args[0].variables
    return offset is variable
