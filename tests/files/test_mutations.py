"""A file that was tampered with gives a clear error, or a Program that is true to its types."""

import copy

import numpy as np
import pytest
from hypothesis import HealthCheck, event, given, settings

import graphrt as gr
from graphrt.core.registry import OPS
from graphrt.tensor import wrap
from graphrt.testing import Raises
from graphrt.testing.modes import build, check_facts, check_type
from tests.cases import CASES
from tests.files.editing import edited, places
from tests.strategies import generators

pytestmark = pytest.mark.slow

SOUND = [case for case in CASES if not isinstance(case.expected, Raises)]
ODD = [-2, -1, 0, 1, 2, 3, 7, 2**63, 0.5, True, None, "", "x'); exit() #", [], [0], [1, 0], [0, 0]]
ODD += [{"dtype": name} for name in ("bool", "int8", "int32", "float16", "complex64", "string")]
CLEAR = TypeError, ValueError, IndexError, MemoryError


def pick(rng, items):
    return items[rng.integers(len(items))]


def mutate(rng, document, arrays):
    nodes = document["content"]["nodes"]
    call = pick(rng, [node for node in nodes if "op" in node] or nodes)
    numbers = [x for x in arrays.values() if x.dtype.kind == "i" and x.size]
    kind = rng.choice(["element", "op", "inputs", "attrs", "any"], p=[0.1, 0.15, 0.3, 0.3, 0.15])
    if kind == "element" and numbers:
        x = pick(rng, numbers).reshape(-1)
        x[rng.integers(x.size)] = pick(rng, [-1, 0, 1, 99])
    elif kind == "op":
        same = [op.name for op in OPS.values() if op.name[:3] == call.get("op", "")[:3]]
        call["op"] = pick(rng, pick(rng, [list(OPS), same or ["add"]]))
    elif kind == "inputs" and call.get("inputs"):
        call["inputs"][rng.integers(len(call["inputs"]))] = int(
            rng.integers(max(call["inputs"]) + 2)
        )
    else:
        spots = list(
            places(call.get("attrs") if kind == "attrs" and call.get("attrs") else document)
        )
        (holder, key), (other, at) = pick(rng, spots), pick(rng, spots)
        near = holder[key] + pick(rng, [-1, 1]) if type(holder[key]) is int else other[at]
        holder[key] = copy.deepcopy(pick(rng, [near, pick(rng, ODD)]))


def check_one(rng, path, optimize=False):
    """What became of one mutation."""
    case, mode = pick(rng, SOUND), pick(rng, ["sized", "static", "constant"])
    program, feed, returned = build(mode, case.function, list(map(gr.to_tensor, case.inputs)))
    gr.static.save_inference_model(path, list(feed), returned, program=program)
    with edited(path) as parts:
        mutate(rng, *parts)
    try:
        program, names, fetches = gr.static.load_inference_model(path)
    except ValueError as error:
        assert str(path) in str(error)
        return "refused"
    if any(getattr(node, "op", None) is OPS["while_loop"] for node in program._block.nodes):
        return "loaded"  # it may never end
    values = [] if optimize else [x for node in program._block.nodes for x in node.outputs]
    wanted, feed = [*fetches, *map(wrap, values)], {n: feed[n] for n in names if n in feed}
    try:
        results = gr.static.Executor(optimize=optimize).run(program, feed, wanted, False)
    except CLEAR:
        return "raised"
    for declared, result in zip(wanted, results):
        check_type(declared, result)
        check_facts(result)
    return "ran"


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rng=generators)
def test_a_mutated_graph(rng, tmp_path):
    event(check_one(rng, tmp_path / "model.graphrt"))


def test_a_file_that_is_cut_or_has_a_byte_changed(tmp_path):
    state = {
        "x": gr.eye(3).to_sparse_csr(),
        "words": gr.to_tensor(["a", "é"]),
        "on": np.ones(2, bool),
    }
    gr.save(state, path := tmp_path / "state")
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="cut short"):
            gr.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        try:
            found = gr.load(path)
        except ValueError:
            refused += 1
        else:
            for x in (x for x in found.values() if isinstance(x, gr.Tensor)):
                check_facts(x)
    assert refused > len(whole) / 4
