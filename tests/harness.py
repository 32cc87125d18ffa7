"""What the tests share, beyond `graphrt.testing`."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import graphrt as gr
from graphrt.backends.cpu import threads
from graphrt.testing import Case, assert_matches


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


def assert_near(actual, expected):
    """Equal but for what the GPU may change: the rounding of floats, and the bits of a NaN."""
    if expected.dtype.kind not in "fc":
        return assert_matches(actual, expected)
    tolerance = 4 * np.finfo(expected.dtype).resolution
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0).clip(max=1)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, strict=True)
    return None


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
