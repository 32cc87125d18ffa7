"""The part of a Program that is saved or exported."""

from typing import Any, NamedTuple

from graphrt.autograd import listed
from graphrt.compiler.graph import Graph
from graphrt.core.graph import Block, Feed, Value
from graphrt.dispatch import mode_set, seen_in, stray
from graphrt.programs import training
from graphrt.programs.program import Program, default_main_program, feeds_of
from graphrt.programs.structures import assembled, parts_of
from graphrt.tensor import Compound, Tensor


class Model(NamedTuple):
    """A graph with constants for its parameters, and dropout off."""

    feeds: list[Feed]
    graph: Graph
    fetches: list[Tensor]  # symbolic
    names: list[str]  # one for each fetch


def for_inference(
    op: str, feed_vars: Any, fetch_vars: Any, program: Program | None = None
) -> Model:
    given = list(feed_vars) if isinstance(feed_vars, list | tuple) else [feed_vars]
    fed = listed(op, "feed_vars", [x for x in given if not isinstance(x, str)])
    fetches = listed(op, "fetch_vars", fetch_vars)
    values = [
        x._data
        for x in parts_of([*fetches, *fed])
        if isinstance(x, Tensor) and isinstance(x._data, Value) and not x._parameter_name
    ]
    if not (fetches and (values or program)):
        raise ValueError(f"{op}: fetch_vars must hold tensors of a Program")
    block = program._block if program and not values else values[0].node.block
    for value in values:
        if value.node.block is not block or block.parent:
            with mode_set(block=block):
                raise stray(op, value)
    feeds = list(dict.fromkeys(_feed_of(op, block, x) for x in given))
    parts: list[Any] = [x if type(x) is tuple else seen_in(block, x) for x in parts_of(fetches)]
    results = [x if type(x) is tuple else x._data for x in parts]
    graph = training.frozen(training.for_test(Graph.of(block, results)))
    names = {feed.name for feed in feeds}
    if missing := [feed.name for feed in feeds_of(graph) if feed.name not in names]:
        raise ValueError(f"{op}: the fetches need {missing}, which feed_vars lacks")
    feeds += [feed for feed in feeds_of(graph) if feed not in feeds]  # those of the same names
    return Model(feeds, graph, list(assembled(fetches, parts)), fetch_names(fetches))


def _feed_of(op: str, block: Block, x: Tensor | str) -> Feed:
    if isinstance(x, str):
        if x not in block.feeds:
            raise ValueError(f"{op}: the Program has no placeholder named {x!r}")
        return block.feeds[x]
    data = next(iter(x._components().values()))._data if isinstance(x, Compound) else x._data
    if x._feed_name and isinstance(data, Value) and type(data.node) is not Feed:
        return block.feeds[x._feed_name]  # it has been updated, or tracked
    if not isinstance(data, Value) or type(data.node) is not Feed:
        raise ValueError(f"{op}: feed_vars must hold placeholders from static.data; got {x._type}")
    return data.node


def fetch_names(fetches: list[Tensor]) -> list[str]:
    """Their own, which a loaded model's have; or else `output0`, `output1` and so on."""
    found: dict[str, None] = {}
    for number, x in enumerate(fetches):
        name = x._fetch_name or f"output{number}"
        while name in found:
            name += "_"
        found[name] = None
    return list(found)


def name_fetch(x: Tensor, name: str) -> Tensor:
    """A tensor of a Program that is being loaded, which can be fetched by `name` too."""
    if not isinstance(name, str):
        raise TypeError(f"a fetch's name must be a string; got {name!r}")
    x._fetch_name = name
    default_main_program()._named.setdefault(name, x._handle())
    return x
