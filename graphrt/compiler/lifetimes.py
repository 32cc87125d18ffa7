"""When each buffer can be used again, and which results must be copied to be the caller's alone."""

from collections import defaultdict

from graphrt.compiler.graph import Graph, values_read
from graphrt.core.graph import Call, Value


def last_uses(graph: Graph) -> dict[Call, list[Value]]:
    """For each call, the computed values that no later one needs."""
    last = {value: call for call in graph.calls() for value in (*call.operands(), *call.outputs)}
    kept, makers, dying = set(values_read(graph.results)), graph.makers(), defaultdict(list)
    for value, call in last.items():
        if value not in kept and value in makers:
            dying[call].append(value)
    return dying


def shared_results(graph: Graph) -> list[bool]:
    """Whether each result may share memory with a parameter, a constant or an earlier result."""
    taken: set[Value | None] = {None}  # None stands for all memory that outlives a run
    buffers: dict[Value, frozenset[Value | None]] = defaultdict(lambda: frozenset([None]))
    for call in graph.calls():
        for value in call.outputs:
            viewed = [buffers[x] for x in call.inputs] if call.op.aliases else []
            held: list[Value | None] = [None] if call.op.holds_arrays else [] if viewed else [value]
            buffers[value] = frozenset(held).union(*viewed)
    shared = []
    for result in graph.results:
        own = buffers[result] if isinstance(result, Value) else frozenset()
        shared.append(not taken.isdisjoint(own))
        taken |= own
    return shared
