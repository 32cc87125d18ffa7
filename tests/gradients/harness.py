"""Running the table of gradients."""

import functools

import numpy as np

import graphrt as gr
from graphrt.testing.gradients import derivatives
from graphrt.testing.modes import build
from tests.gradients.table import TABLE


def drawn(inputs):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(x) if isinstance(x, tuple) else x for x in inputs]


def check(name, mode, order):
    function, inputs = TABLE[name]
    gr.testing.check_gradient(function, drawn(inputs), mode, order)


@functools.cache
def recorded_calls():
    """The calls of the table's functions and of their first derivatives."""
    programs = (
        build("static", derivatives(function, 2), list(map(gr.to_tensor, drawn(inputs))))[0]
        for function, inputs in TABLE.values()
    )
    return [node for program in programs for node in program._block.nodes if hasattr(node, "op")]
