"""The harness that tests graphrt's own ops, for testing yours."""

from graphrt.testing.cases import Case, Close, Raises, assert_matches, check
from graphrt.testing.gradients import check_gradient
from graphrt.testing.modes import MODES, run

__all__ = ["MODES", "Case", "Close", "Raises", "assert_matches", "check", "check_gradient", "run"]
