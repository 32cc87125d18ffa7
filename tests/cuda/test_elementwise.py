"""Every elementwise op in each class of dtype, on the values where devices tend to differ."""

import numpy as np
import pytest

import graphrt as gr
from graphrt.core.registry import OPS
from tests.cuda.compare import DTYPES, same

NAMES = [
    name
    for name, op in OPS.items()
    if op.form and op.form.broadcasts and name not in ("where", "clip", "fit")
]


def corners(dtype):
    kind = np.dtype(dtype).kind
    if kind == "c":  # inf and NaN in complex functions are left to each platform's library
        return np.array([0.5 + 0.25j, -2 + 1j, 3, 1.5j, 0.75 - 4j, -2], dtype)
    if kind == "f":
        return np.array([0, -0.0, 1, -1, 0.1, -2.5, 3.5, 1e4, np.inf, -np.inf, np.nan], dtype)
    extremes = [] if kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    return np.array([1, 0, -1, 2, -7, 9, 70, *extremes]).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NAMES)
def test_an_op_gives_the_cpus_results(name, dtype):
    function, x = getattr(gr.nn.functional if name == "relu" else gr, name), corners(dtype)
    if function.__code__.co_argcount == 1 or name == "round":
        same(function, x, rounds=True)
        return
    for y in x, x[x != 0], x[x.real > 0]:  # integers refuse the first two as divisors or powers
        same(function, *np.meshgrid(x, y), rounds=True)


@pytest.mark.parametrize("target", [*DTYPES, "int32"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_casts(dtype, target):
    x = corners(dtype)
    if np.dtype(dtype).kind == "f" and np.dtype(target).kind in "iu":
        x = x[np.abs(x) < 100]  # past the range, processors differ among themselves
    same(lambda x: x.astype(target), x, rounds=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_where_and_clip(dtype):
    x = corners(dtype)
    same(lambda x, y: gr.where(x != y, x, y), x[:, None], x, rounds=True)
    same(gr.clip, x[:, None], x[:1], x, rounds=True)


def test_a_scalar_is_not_rounded_to_float16():
    same(lambda x: x * 1e5, np.array([1e-3, 1], "float16"))
