"""The CPU's results as the reference for the GPU's."""

import re

import numpy as np
import pytest

import graphrt as gr
from graphrt.testing import assert_matches
from tests.harness import assert_near

DTYPES = ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64"]


def arrays_of(result):
    if isinstance(result, tuple | list):
        return tuple(array for part in result for array in arrays_of(part))
    parts = result._components().values() if result.is_sparse() else [result]
    return tuple(part.numpy() for part in parts)


def on(place, function, inputs):
    result = function(*(gr.to_tensor(x, place=place) for x in inputs))
    for tensor in result if isinstance(result, tuple | list) else [result]:
        assert tensor.place == (gr.CPUPlace() if place == "cpu" else gr.CUDAPlace(0))
    return arrays_of(result)


def same(function, *inputs, rounds=False):
    """`function` gives the same bits on both devices, or raises the same error."""
    try:
        expected = on("cpu", function, inputs)
    except (TypeError, ValueError, IndexError) as error:
        with pytest.raises(type(error), match=f"^{re.escape(str(error))}$"):
            on("gpu", function, inputs)
        return
    for found, wanted in zip(on("gpu", function, inputs), expected, strict=True):
        (assert_near if rounds else assert_matches)(found, wanted)


def whole_numbers(rng, shape, dtype):
    """Small ones, whose sums are exact in any order."""
    real, imag = rng.integers(-2, 3, (2, *shape))
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)
