"""Checking derivatives against float64 finite differences, in every mode."""

import functools

import numpy as np

import graphrt as gr
from tests.gradients.table import TABLE
from tests.harness import build, reloaded

STEP = 1e-6


def drawn(inputs):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(x) if isinstance(x, tuple) else x for x in inputs]


def scored(result):
    """One number that depends on each element of a result in its own way."""
    flat = result.to_dense().flatten()
    return (flat * (gr.arange(flat.shape[0], dtype="float64") + 1).sin()).sum()


def derivatives(function, order):
    """A function that gives the gradients of the score; for order 2, of those gradients' score."""

    def gradients(*inputs):
        floats = [x for x in inputs if x.dtype == gr.float64]
        for x in floats:
            x.stop_gradient = False
        score = scored(function(*inputs))
        for left in reversed(range(order)):
            found = gr.grad(score, floats, create_graph=left > 0, allow_unused=True)
            found = [gr.zeros_like(x) if g is None else g.to_dense() for x, g in zip(floats, found)]
            score = sum(map(scored, found))
        return tuple(found)

    return gradients


def run(mode, function, inputs):
    tensors = list(map(gr.to_tensor, inputs))
    gr.seed(0)
    if mode == "eager":
        return [x.numpy() for x in function(*tensors)]
    program, feed, results = build(mode, function, tensors)
    if mode == "saved":
        program, _, results = reloaded(program, results)
    return gr.static.Executor().run(program, feed, list(results))


@functools.cache
def by_differences(name, order):
    function, inputs = TABLE[name][0], drawn(TABLE[name][1])
    lower = derivatives(function, 1) if order == 2 else lambda *x: [function(*x)]

    def score(at, change):
        changed = [x + change if i == at else x for i, x in enumerate(inputs)]
        return run("eager", lambda *x: [sum(map(scored, lower(*x)))], changed)[0]

    before = gr.get_device()
    gr.set_device("cpu")
    try:
        return [
            np.reshape(
                [
                    (score(at, e) - score(at, -e)) / (2 * STEP)
                    for e in STEP * np.eye(x.size).reshape(x.size, *x.shape)
                ],
                x.shape,
            )
            for at, x in enumerate(inputs)
            if x.dtype == np.float64
        ]
    finally:
        gr.set_device(before)


def check(name, mode, order):
    """In the mode "traced", the gradient goes through `to_static` from outside."""
    function, inputs = TABLE[name][0], drawn(TABLE[name][1])
    if mode == "traced":
        function, mode = gr.jit.to_static(function), "eager"
    found = run(mode, derivatives(function, order), inputs)
    for pair in zip(found, by_differences(name, order), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6, strict=True)


@functools.cache
def recorded_calls():
    """The calls of the table's functions and of their first derivatives."""
    programs = (
        build("unknown", derivatives(function, 2), list(map(gr.to_tensor, drawn(inputs))))[0]
        for function, inputs in TABLE.values()
    )
    return [node for program in programs for node in program._block.nodes if hasattr(node, "op")]


def gradient_ops():
    return {call.op.name for call in recorded_calls()}
