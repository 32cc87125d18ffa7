import pytest

import graphrt as gr
from graphrt.compiler.passes.rewrites import rewrite
from graphrt.core.registry import OPS
from tests.cases import CASES
from tests.harness import MODES, Raises, build, check


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, mode):
    check(case, mode)


def test_every_registered_op_has_a_case():
    covered = {"identity", "setitem_in_place"}  # of the passes and of eager mode: tested there
    for case in CASES:
        if not isinstance(case.expected, Raises):
            program, _, _ = build("unknown", case.function, list(map(gr.to_tensor, case.inputs)))
            graph = program._graph("test", None)
            covered |= {call.op.name for call in [*graph.calls(), *rewrite(graph).calls()]}
    built_in = {name for name, op in OPS.items() if op.infer.__module__.startswith("graphrt.")}
    assert built_in - covered == set()
