import pytest

from graphrt.core.registry import OPS
from graphrt.testing import MODES, check
from tests.cases import CASES
from tests.harness import is_simulated
from tests.op_table import calls_by_op

MAX_SIMULATED = 5000  # elements of an input


def runs():
    """The simulator is slow, so it takes each small case eagerly and in one static mode."""
    for number, case in enumerate(CASES):
        if not is_simulated():
            modes = MODES
        elif all(getattr(x, "size", 0) <= MAX_SIMULATED for x in case.inputs):
            modes = MODES[0], MODES[1 + number % (len(MODES) - 1)]
        else:
            modes = ()
        for mode in modes:
            marks = [pytest.mark.slow] * (mode in ("sized", "constant", "saved"))
            yield pytest.param(case, mode, id=f"{case.name}-{mode}", marks=marks)


@pytest.mark.parametrize(("case", "mode"), list(runs()))
def test_case(case, mode):
    check(case, mode)


def test_every_registered_op_has_a_case():
    covered = {"identity", "setitem_in_place", "run_numbers", "claim"}  # no function records them
    covered |= {op.name for op in calls_by_op()}
    built_in = {name for name, op in OPS.items() if not op.is_custom}
    assert built_in - covered == set()
