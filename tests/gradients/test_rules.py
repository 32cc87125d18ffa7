import pytest

import graphrt as gr
from graphrt.core.registry import OPS
from graphrt.testing import Raises
from graphrt.testing.modes import build
from tests.cases import CASES
from tests.gradients.harness import check, recorded_calls
from tests.gradients.table import TABLE
from tests.harness import is_simulated

WITHOUT_GRADIENT = {"while_loop", "quantize"}
WITH_DROPOUT = {"dropout", "cond 1"}  # which saving turns off


def runs():
    """Second derivatives take the modes in turn, which keeps the compiling short."""
    for number, name in enumerate(TABLE):
        static = ("sized", "static", "traced")
        firsts = ["eager", static[number % 2], "traced"][: 1 if is_simulated() else None]
        yield from ((name, mode, 1) for mode in firsts)
        if not is_simulated():
            yield name, ("eager", *static)[number % 4], 2
            yield from [(name, "saved", 1)] * (name not in WITH_DROPOUT)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "mode", "order"), list(runs()))
def test_a_derivative_is_that_of_finite_differences(name, mode, order):
    check(name, mode, order)


def test_every_rule_is_checked():
    checked = {call.op.name for call in recorded_calls() if any(call.tracked)}
    ruled = {name for name, op in OPS.items() if op.rule and not op.is_custom}
    # The first is eager and has the rule of setitem. The second leaves float64: see test_tape.py.
    assert ruled - checked == {"setitem_in_place", "cast"}


def test_every_op_from_real_numbers_to_real_numbers_has_a_rule():
    lacking = set()
    for case in (case for case in CASES if not isinstance(case.expected, Raises)):
        program, _, _ = build("static", case.function, list(map(gr.to_tensor, case.inputs)))
        for call in program._graph("test", None).calls():
            is_real = all(
                any(x.dtype.kind == "f" for x in side) for side in (call.inputs, call.outputs)
            )
            if is_real and call.op.carriers != () and not call.op.rule:
                lacking.add(call.op.name)
    assert lacking == WITHOUT_GRADIENT
