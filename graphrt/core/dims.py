"""Sizes that are not known until a Program runs: polynomials over symbols."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from graphrt.core.graph import Value


class Source(NamedTuple):
    """Where a run finds a symbol's number: an axis of a value, or an element of it."""

    value: Value
    position: int
    is_element: bool = False


@dataclass(unsafe_hash=True)
class Symbol:
    """An unknown integer. Symbols with equal keys stand for equal numbers."""

    key: Hashable
    label: str = field(compare=False)
    source: Source | None = field(default=None, compare=False)  # set by the graph


Monomial: TypeAlias = frozenset[tuple[Symbol, int]]  # symbols with their powers


@dataclass(frozen=True, repr=False)
class Poly:
    """A polynomial with at least one symbol; arithmetic gives an int once none is left."""

    terms: frozenset[tuple[Monomial, int]]

    @property
    def symbol(self) -> Symbol | None:
        """The symbol that this polynomial consists of, if it is nothing more."""
        first = next(self.symbols())
        return first if self == from_symbol(first) else None

    def symbols(self) -> Iterator[Symbol]:
        return (symbol for monomial, _ in self.terms for symbol, _ in monomial)

    def render(self, spell: Callable[[Symbol], str]) -> str:
        """A Python expression for the polynomial."""
        rendered = []
        for monomial, coefficient in self.terms:
            names = sorted(map(spell, factors(monomial)))
            scale = [] if coefficient == 1 and names else [str(coefficient)]
            rendered.append((-len(names), "*".join(scale + names)))
        return " + ".join(text for _, text in sorted(rendered)).replace("+ -", "- ")

    def substituted(self, value_of: Callable[[Symbol], Dim]) -> Dim:
        return sum(product(map(value_of, factors(monomial))) * n for monomial, n in self.terms)

    def __repr__(self) -> str:
        return self.render(lambda symbol: symbol.label)

    def __add__(self, other: Dim) -> Dim:
        return _collect([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _collect(
            (frozenset((_powers(a) + _powers(b)).items()), i * j)
            for a, i in self.terms
            for b, j in _terms(other)
        )

    def __sub__(self, other: Dim) -> Dim:
        return self + other * -1

    def __rsub__(self, other: Dim) -> Dim:
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__


Dim: TypeAlias = int | Poly
Dims: TypeAlias = tuple[Dim, ...]


def _terms(dim: Dim) -> frozenset[tuple[Monomial, int]]:
    return dim.terms if isinstance(dim, Poly) else frozenset({(frozenset(), dim)})


def factors(monomial: Monomial) -> Iterator[Symbol]:
    return _powers(monomial).elements()


def _powers(monomial: Monomial) -> Counter[Symbol]:
    return Counter(dict(monomial))


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    sums: Counter[Monomial] = Counter()
    for monomial, coefficient in terms:
        sums[monomial] += coefficient
    kept = frozenset(term for term in sums.items() if term[1])
    return Poly(kept) if any(monomial for monomial, _ in kept) else sums[frozenset()]


def from_symbol(symbol: Symbol) -> Poly:
    return Poly(frozenset({(frozenset({(symbol, 1)}), 1)}))


def fresh() -> Poly:
    """A size that equals no other: the graph ties it to the first output that has it."""
    return from_symbol(Symbol(object(), "?"))


def named(name: str) -> Poly:
    """A size that equals every other of the same name."""
    return from_symbol(Symbol(name, name))


def known(dims: Iterable[Dim]) -> bool:
    return all(isinstance(dim, int) for dim in dims)


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def differ(a: Dim, b: Dim) -> bool:
    """Whether `a` and `b` are sure to be unequal. What is unsure is checked again by the run."""
    gap = a - b
    return isinstance(gap, int) and gap != 0


def exceeds(a: Dim, b: Dim) -> bool:
    """Whether `a` is sure to be greater than `b`."""
    gap = a - b
    return isinstance(gap, int) and gap > 0


def merge(a: Dim, b: Dim) -> Dim:
    """The more telling of two dims that must be equal."""
    return b if isinstance(b, int) else a


def divide(a: Dim, b: Dim) -> Dim | None:
    """`a / b` where that is a polynomial and `b` has a single term; otherwise None."""
    (divisor, scale), *more = _terms(b)
    if more or not scale:
        return None
    if any(n % scale or _powers(divisor) - _powers(monomial) for monomial, n in _terms(a) if n):
        return None
    return _collect(
        (frozenset((_powers(monomial) - _powers(divisor)).items()), n // scale)
        for monomial, n in _terms(a)
    )


def symbols_in(item: object) -> Iterator[Symbol]:
    """The symbols in a dim or in nested tuples of anything."""
    if isinstance(item, Poly):
        yield from item.symbols()
    elif isinstance(item, tuple):
        for part in item:
            yield from symbols_in(part)
