"""A function, its inputs, and what it must give."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrt.device import get_device
from graphrt.testing.modes import run


@dataclass
class Raises:
    """An expected error, whose message has a match for a regular expression."""

    kind: type[Exception]
    match: str


@dataclass
class Close:
    """Expected floats that may differ by rounding: their own, or that of the largest up to 1."""

    array: Any


@dataclass
class Case:
    """`function` of `inputs` gives `expected`: a `Raises`, a result, or a tuple of results.

    An expected array must match in dtype and bit for bit; a list or scalar only in value. A sparse
    result is compared as a dense one.
    """

    name: str
    function: Callable[..., Any]
    inputs: Sequence[Any]
    expected: Any


def check(case: Case, mode: str) -> None:
    """Raise an AssertionError unless the case holds in this one of `MODES`, on the default device.

    >>> gr.testing.check(gr.testing.Case("ties", gr.argsort, [[7, 7]], [0, 1]), "static")
    """
    expected = case.expected
    caught = expected.kind if isinstance(expected, Raises) else ()
    try:
        found = run(mode, case.function, *case.inputs)
    except caught as error:
        text = "\n".join([str(error), *getattr(error, "__notes__", ())])
        assert re.search(expected.match, text), f"{text!r} does not match {expected.match!r}"
        return
    assert not isinstance(expected, Raises), f"it did not raise {expected.kind.__name__}"
    try:
        assert_matches(found, expected, any_nan=get_device() != "cpu")
    except AssertionError as error:
        error.add_note(f"in the case {case.name!r}, in the mode {mode!r}")
        raise


def assert_matches(actual: Any, expected: Any, any_nan: bool = False) -> None:
    """Compare as a `Case` does. With `any_nan`, a NaN's bits do not count: a GPU gives its own."""
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple) and len(actual) == len(expected), "the counts differ"
        for found, wanted in zip(actual, expected):
            assert_matches(found, wanted, any_nan)
    elif isinstance(expected, Close):
        wanted = np.asarray(expected.array, getattr(expected.array, "dtype", actual.dtype))
        tolerance = 8 * float(np.finfo(wanted.dtype).resolution)
        scale = min(float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0)), 1) or 1
        np.testing.assert_allclose(actual, wanted, tolerance, tolerance * scale, strict=True)
    elif isinstance(expected, np.ndarray | np.generic) and expected.dtype.kind not in "UT":
        np.testing.assert_array_equal(actual, expected, strict=True)
        if any_nan and expected.dtype.kind in "fc":
            actual, expected = (x[x == x] for x in (actual, np.asarray(expected)))
        assert actual.tobytes() == expected.tobytes(), "a sign of zero or a NaN's bits differ"
    else:
        assert actual.shape == np.shape(expected), f"the shape is {actual.shape}"
        np.testing.assert_equal(actual.tolist(), np.asarray(expected, object).tolist())
