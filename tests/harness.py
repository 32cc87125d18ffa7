"""Running one function in every mode, with the checks that every op must pass."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import graphrt as gr
from graphrt.backends.cpu import threads

# Eager; static with every size declared, with none, and on constants; through to_static; and saved.
MODES = ("eager", "fed", "unknown", "constant", "traced", "saved")


@dataclass
class Raises:
    kind: type
    match: str


@dataclass
class Close:
    """An expected float array that may differ by rounding."""

    array: np.ndarray


@dataclass
class Case:
    """`function` of `inputs` gives `expected`: a `Raises`, a result, or a tuple of results.

    An expected array must match in dtype and bit for bit; a list or scalar only in value. A sparse
    result is compared as a dense one.
    """

    name: str
    function: Callable
    inputs: list
    expected: object


def table(function, *rows):
    """Cases of one function, from rows of a name, keyword options, inputs and what is expected."""
    name = f"{function.__module__.removeprefix('graphrt.').split('.')[0]}.{function.__name__}"
    for what, options, inputs, expected in rows:
        yield Case(f"{name}: {what}", partial(function, **options), inputs, expected)


def on_gpu():
    return gr.get_device() != "cpu"


def is_simulated():
    return on_gpu() and os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def recorded(name):
    with np.load(Path(__file__).parent / "recorded" / f"{name}.npz") as npz:
        return [
            {key: npz[item["array"]] if isinstance(item, dict) else item for key, item in c.items()}
            for c in json.loads(str(npz["cases"]))
        ]


def check(case, mode):
    if isinstance(case.expected, Raises):
        with pytest.raises(case.expected.kind, match=case.expected.match):
            run(mode, case.function, *case.inputs)
    else:
        assert_matches(run(mode, case.function, *case.inputs), case.expected, any_nan=on_gpu())


def run(mode, function, *inputs):
    """The results of `function` as arrays, in a tuple if it returns one."""
    tensors = [gr.to_tensor(x) for x in inputs]
    before = [_contents(tensor) for tensor in tensors]
    if mode in ("eager", "traced"):
        returned = (function if mode == "eager" else gr.jit.to_static(function))(*tensors)
        results = _listed(returned)
    else:
        program, feed, returned = build(mode, function, tensors)
        fetches = _listed(returned)
        if mode == "saved":
            program, _, fetches = reloaded(program, fetches)
        results = gr.static.Executor().run(program, feed, fetches, return_numpy=False)
        for declared, result in zip(_listed(returned), results):
            assert (declared.dtype, declared.ndim) == (result.dtype, result.ndim)
            assert all(size in (-1, real) for size, real in zip(declared.shape, result.shape))
    assert [_contents(tensor) for tensor in tensors] == before, "an input was changed"
    for result in results:
        check_facts(result)
    arrays = tuple(np.asarray(result.to_dense()) for result in results)
    assert all(array.flags.c_contiguous and array.flags.aligned for array in arrays)
    return arrays if isinstance(returned, tuple) else arrays[0]


def save(path, program, fetches):
    feeds = list(program._block.feeds)
    gr.static.save_inference_model(path, feeds, program._fetches("save", fetches), program=program)


def reloaded(program, fetches):
    with tempfile.TemporaryDirectory() as folder:
        save(f"{folder}/model", program, fetches)
        return gr.static.load_inference_model(f"{folder}/model")


def check_facts(x):
    """What a sparse tensor claims of the order of its entries is true."""
    if not x.is_sparse():
        return
    coo = x.to_sparse_coo() if x.is_sparse_csr() else x
    entries = list(map(tuple, coo.indices().numpy().T.tolist()))
    assert all(0 <= at < size for entry in entries for at, size in zip(entry, x.shape))
    if coo.is_coalesced():
        assert entries == sorted(set(entries))
    if x._facts().get("_unique"):
        assert len(entries) == len(set(entries))


def build(mode, function, tensors):
    program = gr.static.Program()
    feed = {} if mode == "constant" else {f"x{i}": tensor for i, tensor in enumerate(tensors)}
    with gr.static.program_guard(program):
        arguments = [_placeholder(name, tensor, mode) for name, tensor in feed.items()] or tensors
        return program, feed, function(*arguments)


def assert_matches(actual, expected, any_nan=False):
    """With `any_nan`, the bits of a NaN do not count: a GPU's arithmetic gives its own."""
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple) and len(actual) == len(expected)
        for pair in zip(actual, expected):
            assert_matches(*pair, any_nan)
    elif isinstance(expected, Close):
        tolerance = 8 * np.finfo(expected.array.dtype).resolution
        np.testing.assert_allclose(actual, expected.array, tolerance, tolerance, strict=True)
    elif isinstance(expected, np.ndarray | np.generic) and expected.dtype.kind not in "UT":
        np.testing.assert_array_equal(actual, expected, strict=True)
        if any_nan and expected.dtype.kind in "fc":
            actual, expected = (x[x == x] for x in (actual, np.asarray(expected)))
        assert actual.tobytes() == expected.tobytes(), "a sign of zero or a NaN's bits differ"
    else:
        assert actual.shape == np.shape(expected)
        np.testing.assert_equal(actual.tolist(), np.asarray(expected, object).tolist())


def assert_near(actual, expected):
    """Equal but for what the GPU may change: the rounding of floats, and the bits of a NaN."""
    if expected.dtype.kind not in "fc":
        return assert_matches(actual, expected)
    tolerance = 4 * np.finfo(expected.dtype).resolution
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0).clip(max=1)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, strict=True)
    return None


def _placeholder(name, tensor, mode):
    shape = tensor.shape if mode == "fed" else [None] * tensor.ndim
    if tensor.is_sparse_coo():
        return gr.static.data(name, shape, tensor.dtype, "coo", sparse_dim=len(tensor.indices()))
    return gr.static.data(name, shape, tensor.dtype, "csr" if tensor.is_sparse() else "dense")


def _listed(returned):
    return list(returned) if isinstance(returned, tuple) else [returned]


def _contents(tensor):
    if tensor.is_sparse():
        return [_contents(part) for part in tensor._components().values()]
    return tensor.tolist() if tensor.dtype == gr.string else np.asarray(tensor).tobytes()


@contextmanager
def keen_threads(count):
    """Let `count` threads share even the smallest job, so that small tests reach those paths."""
    before = threads.GRAIN, gr.get_num_threads()
    threads.GRAIN = 16
    gr.set_num_threads(count)
    try:
        yield
    finally:
        threads.GRAIN = before[0]
        gr.set_num_threads(before[1])


def python(code, **environment):
    """Start `code` in a new interpreter; `finish` gives what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)


def finish(process):
    with process:
        try:
            output, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, "")
    return output.strip()
