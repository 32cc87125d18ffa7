"""Any public function, given anything, works or raises a clear error."""

import inspect
import random
import re
import traceback
import types

import numpy as np
import pytest

import graphrt as gr

pytestmark = pytest.mark.slow

MODULES = gr, gr.nn.functional, gr.geometric, gr.sparse, gr.linalg, gr.static.nn
# These change the process or its files, or may never end.
SPARED = re.compile(r"set_|enable_|disable_|no_grad|seed|save|load|while_loop")
FUNCTIONS = {
    f"{module.__name__}.{name}": function
    for module in MODULES
    for name in module.__all__
    if isinstance(function := getattr(module, name), types.FunctionType) and not SPARED.match(name)
}
CALLS = 20  # of each function


def arguments():
    """Those that are often right, and those that seldom are."""
    matrix = gr.to_tensor([[1.0, 0.0], [3.0, 4.0]])
    usual = [
        matrix,
        matrix,
        gr.to_tensor([1, 0]),
        matrix.to_sparse_csr(),
        matrix.to_sparse_coo(),
        0,
        1,
    ]
    odd = [
        None,
        True,
        -7,
        2**70,
        0.5,
        float("nan"),
        1j,
        "x",
        b"x",
        [],
        [2, 2],
        [[1], [1, 2]],
        [None],
    ]
    odd += [{}, object(), len, np.uint64([1]), gr.quantize(matrix), gr.to_tensor(["a", "b"])]
    return usual, [
        *odd,
        gr.zeros([0, 2]),
        gr.to_tensor(1.0),
        gr.to_tensor([True, False]),
        np.zeros((2, 0)),
    ]


def fault(function, rng):
    """What is wrong with the outcome of one call, if anything."""
    usual, odd = arguments()
    named = {
        name: rng.choice(odd if rng.random() < 0.35 else usual)
        for name, x in inspect.signature(function).parameters.items()
        if x.kind is not x.VAR_POSITIONAL and (x.default is x.empty or rng.random() < 0.3)
    }
    try:
        repr(function(**named))
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_worded = re.match(r"[\w.\[\]=]+( [\w ]+)?: ", str(error)) and "graphrt" in last.filename
        if not (is_worded and isinstance(error, TypeError | ValueError | IndexError)):
            return f"{error!r} at {last.filename}:{last.lineno}, for {named}"
    return None


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_error_is_of_a_plain_kind_and_names_its_op(name):
    rng = random.Random(name)
    assert list(filter(None, (fault(FUNCTIONS[name], rng) for _ in range(CALLS)))) == []
