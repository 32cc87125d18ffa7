"""Gathering ops into groups that each run as one loop.

Going backward, an op joins the group of its users if they are all in one, read each of its elements
once, and so would neither skip its errors nor repeat its work.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

from graphrt.compiler.graph import Graph
from graphrt.core.graph import Call, Node, Value
from graphrt.loops.group import Group, has_loop

MAX_OPS, MAX_REDUCTIONS = 48, 3  # in a group: each reduction writes out the ops before it again
# Compiling takes about 5 ms an op. Past this many in distinct loops, the rest run unfused.
MAX_COMPILED_OPS = 1000
MAX_ROUNDS = 4  # of repeating cheap ops, each of which may feed another

_numbers = itertools.count(1)


@dataclass(eq=False)
class _Draft:
    calls: list[Call] = field(default_factory=list)  # last first
    reductions: list[Call] = field(default_factory=list)


def fuse(graph: Graph) -> Graph:
    for _ in range(MAX_ROUNDS):
        drafts, before = _drafts(graph), graph
        if (graph := _with_cheap_ops_repeated(graph, drafts)) is before:
            break
    else:
        drafts = _drafts(graph)
    constants = graph.constants()
    nodes: list[Node] = []
    fused: set[Call] = set()
    compiled: set[object] = set()
    budget = MAX_COMPILED_OPS
    for node in reversed(graph.nodes):
        calls = drafts[node].calls[::-1] if isinstance(node, Call) and node in drafts else []
        if node in fused:
            continue
        if calls and calls[-1] is node and sum(not call.op.aliases for call in calls) > 1:
            group = Group(calls, constants)
            if group.signature() not in compiled:
                budget -= len(calls)
            if budget >= 0 or group.signature() in compiled:
                compiled.add(group.signature())
                fused.update(calls)
                node = calls[-1].replaced(op=group, inputs=group.inputs, attrs=())
        nodes.append(node)
    return graph.with_nodes(nodes[::-1])


def _with_cheap_ops_repeated(graph: Graph, drafts: dict[Call, _Draft]) -> Graph:
    """Where several groups read the output of a cheap op, each gets a copy of the op to fuse."""
    uses, copies = graph.uses(), dict[Call, list[Call]]()
    renamed: dict[tuple[_Draft, Value], Value] = {}
    for call in drafts:
        (value,), form = call.outputs, call.op.form
        assert form
        readers = uses[value]
        if form.is_cheap(*(x.type for x in call.inputs), *call.attrs) and all(
            user in drafts and _reads_once(user, at) for user, at in readers
        ):
            for draft in list(dict.fromkeys(drafts[user] for user, _ in readers if user))[1:]:
                renamed[draft, value] = twin = Value(
                    call, f"{value.name}.{next(_numbers)}", value.type
                )
                copies.setdefault(call, []).append(call.replaced(outputs=(twin,)))
    if not copies:
        return graph
    nodes: list[Node] = []
    for node in graph.nodes:
        if isinstance(node, Call) and node in drafts:
            inputs = tuple(renamed.get((drafts[node], x), x) for x in node.inputs)
            nodes += (each.replaced(inputs=inputs) for each in (node, *copies.get(node, ())))
        else:
            nodes.append(node)
    return graph.with_nodes(nodes)


def _drafts(graph: Graph) -> dict[Call, _Draft]:
    uses = graph.uses()
    drafts: dict[Call, _Draft] = {}
    depths: dict[
        Call, int
    ] = {}  # how many times it is broadcast on its way to a loop that reads it
    for call in filter(has_loop, reversed(graph.calls())):
        readers = [(user, at) for user, at in uses[call.outputs[0]]]
        draft, depth = _Draft(), 0
        if all(user in drafts and _reads_once(user, at) for user, at in readers):
            users = [user for user, _ in readers if user]
            deepest = max(depths[user] + _is_broadcast(call, user) for user in users)
            if len({drafts[user] for user in users}) == 1 and _may_join(
                call, drafts[users[0]], deepest
            ):
                draft, depth = drafts[users[0]], deepest
        draft.calls.append(call)
        draft.reductions += [call] if _reduces(call) else []
        drafts[call], depths[call] = draft, 0 if _reduces(call) else depth
    return drafts


def _reads_once(user: Call | None, position: int | None) -> bool:
    """A broadcast along the last axis counts as once, as it is hoisted out of that loop."""
    if (
        user is None
        or position is None
        or not user.op.form
        or position not in user.op.form.reads_whole
    ):
        return False
    value, out = user.inputs[position], user.outputs[0]
    if not user.op.form.broadcasts or not value.ndim:
        return True
    padded = (1,) * (out.ndim - value.ndim) + value.shape
    return all(size != 1 or wanted == 1 for size, wanted in zip(padded[:-1], out.shape))


def _is_broadcast(call: Call, user: Call) -> bool:
    assert user.op.form
    value, out = call.outputs[0], user.outputs[0]
    return (
        user.op.form.broadcasts
        and out.shape[-1:] not in ((), (1,))
        and value.shape[-1:] in ((), (1,))
    )


def _reduces(call: Call) -> bool:
    assert call.op.form
    return bool(call.op.form.reduced_axes or call.op.form.spans)


def _row_rank(call: Call) -> int | None:
    """The rank of the input, for a reduction of just the last of several axes."""
    form, x = call.op.form, call.inputs[0]
    assert form
    axes = form.reduced_axes(x.type, *call.attrs) if form.reduced_axes else None
    return x.ndim if x.ndim > 1 and axes == (x.ndim - 1,) else None


def _may_join(call: Call, draft: _Draft, depth: int) -> bool:
    assert call.op.form
    if len(draft.calls) >= MAX_OPS:
        return False
    if not _reduces(call):
        return True
    if call.op.form.spans:
        return not draft.reductions and not depth
    rank = _row_rank(call)
    is_alike = all(_row_rank(other) == rank for other in draft.reductions)
    return bool(rank) and is_alike and depth <= 1 and len(draft.reductions) < MAX_REDUCTIONS
