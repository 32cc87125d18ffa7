"""Running one function in any mode, with the checks that every op must pass."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrt.convert import to_tensor
from graphrt.core import dtypes
from graphrt.jit import to_static
from graphrt.static import (
    Executor,
    Program,
    data,
    load_inference_model,
    program_guard,
    save_inference_model,
)
from graphrt.tensor import Compound, Tensor

# Eager; a Program with no size declared, with all of them, and on constants; through `to_static`;
# and from a saved file.
MODES = "eager", "static", "sized", "constant", "traced", "saved"


def run(mode: str, function: Callable[..., Any], *inputs: Any) -> Any:
    """The results of `function` as dense arrays, in a tuple if it returns one.

    It is an AssertionError if an input changes, or if a result is not of its inferred type.

    >>> [gr.testing.run(mode, gr.sort, [2, 1]).tolist() for mode in ("eager", "static")]
    [[1, 2], [1, 2]]
    """
    if mode not in MODES:
        raise ValueError(f"testing: mode must be one of {MODES}; got {mode!r}")
    tensors = list(map(to_tensor, inputs))
    before = list(map(_contents, tensors))
    if mode in ("eager", "traced"):
        returned = (function if mode == "eager" else to_static(function))(*tensors)
        results = listed(returned)
    else:
        program, feed, returned = build(mode, function, tensors)
        fetches = program._fetches("testing", returned)
        if mode == "saved":
            program, _, fetches = reloaded(program, fetches)
        results = Executor().run(program, feed, fetches, return_numpy=False)
        for declared, result in zip(fetches, results):
            check_type(declared, result)
    assert list(map(_contents, tensors)) == before, "an input was changed"
    for result in results:
        check_facts(result)
    arrays = tuple(np.asarray(result.to_dense()) for result in results)
    assert all(array.flags.c_contiguous and array.flags.aligned for array in arrays)
    return arrays if isinstance(returned, tuple | list) else arrays[0]


def build(
    mode: str, function: Callable[..., Any], tensors: Sequence[Tensor]
) -> tuple[Program, dict[str, Tensor], Any]:
    """A Program, its feed, and what the function returned in it."""
    feed = {} if mode == "constant" else {f"x{i}": tensor for i, tensor in enumerate(tensors)}
    with program_guard(program := Program()):
        arguments = [_placeholder(name, tensor, mode) for name, tensor in feed.items()] or tensors
        return program, feed, function(*arguments)


def reloaded(program: Program, fetches: Sequence[Tensor]) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        save_inference_model(f"{folder}/m", list(program._block.feeds), fetches, program=program)
        return load_inference_model(f"{folder}/m")


def check_type(declared: Tensor, result: Tensor) -> None:
    is_alike = (declared.dtype, declared.ndim) == (result.dtype, result.ndim)
    fits = all(size in (-1, real) for size, real in zip(declared.shape, result.shape))
    assert is_alike and fits, f"inference gave {declared._type}, and the run {result._type}"


def check_facts(x: Tensor) -> None:
    """What a sparse tensor claims of its entries is true."""
    if not x.is_sparse():
        return
    coo = x.to_sparse_coo() if x.is_sparse_csr() else x
    entries = list(map(tuple, coo.indices().numpy().T.tolist()))
    assert all(0 <= at < size for entry in entries for at, size in zip(entry, x.shape))
    assert not coo.is_coalesced() or entries == sorted(set(entries))
    assert not x._facts().get("_unique") or len(entries) == len(set(entries))


def _placeholder(name: str, x: Tensor, mode: str) -> Tensor:
    shape: Any = x.shape if mode == "sized" else [None] * x.ndim
    if x.is_sparse_coo():
        return data(name, shape, x.dtype, "coo", sparse_dim=len(x.indices()))
    return data(name, shape, x.dtype, "csr" if x.is_sparse() else "dense")


def listed(returned: Any) -> list[Tensor]:
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def _contents(x: Tensor) -> Any:
    if isinstance(x, Compound):
        return list(map(_contents, x._components().values()))
    return x.tolist() if x.dtype == dtypes.string else np.asarray(x).tobytes()
