"""Timing one contender, in a process that no other contender's idle threads disturb."""

import ctypes
import importlib
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import irregular, training
from benchmarks.workloads import Inputs, titled
from graphrt.backends.cpu import memory

MIN_SAMPLES, MIN_SECONDS = 3, 0.1
SETTLING_SECONDS = 0.15  # until the threads of a library that spin have gone to sleep
CHECKED_STEPS = 4
MIN_SAMPLE_SECONDS = 1e-3  # a quicker call is repeated within each sample
_timed: list[Callable[[], Any]] = []  # the call, and what waits for it


def prepare(contender: str, title: str, threads: int, on_gpu: bool) -> list[np.ndarray] | None:
    """Make the call that is timed, and give its result in comparable form; or None, without one."""
    _timed.clear()
    module = importlib.import_module(f"benchmarks.contenders.{contender}")
    workload = titled(title)
    if workload.op not in module.OPS:
        return None
    module.use_threads(threads)
    wait = module.use_gpu() if on_gpu else lambda: None
    inputs = workload.make(np.random.default_rng(0))
    call = module.OPS[workload.op](**inputs)
    if workload.op in training.TARGETS:  # the later losses vouch for the gradients
        result = [np.array([call() for _ in range(CHECKED_STEPS)])]
    else:
        result = comparable(workload.op, inputs, module.export(call()))
    _timed.extend([call, wait])
    return result


def peak_bytes(contender: str, title: str, threads: int) -> int | None:
    """How far a first call raises the resident memory above that of its inputs. Linux only.

    A training step's set-up counts too, since PyTorch's transposes its graph there.
    """
    module = importlib.import_module(f"benchmarks.contenders.{contender}")
    op = titled(title).op
    if op not in module.OPS:
        return None
    module.use_threads(threads)
    module.OPS[op](**titled(f"{op}: 0.02 x uniform").make(None))()  # loads the kernels
    call = partial(module.OPS[op], **titled(title).make(None))
    call = partial(lambda make: make()(), call) if op in training.TARGETS else call()
    memory.release_idle()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = _peak()
    call()
    return _peak() - before


def _peak() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def median_seconds() -> float:
    call, wait = _timed

    def seconds(repeats: int) -> float:
        return (timeit.timeit(call, number=repeats) + timeit.timeit(wait, number=1)) / repeats

    repeats = max(1, int(MIN_SAMPLE_SECONDS / seconds(1)))
    samples, deadline = [], time.perf_counter() + MIN_SECONDS
    while len(samples) < MIN_SAMPLES or time.perf_counter() < deadline:
        samples.append(seconds(repeats))
    time.sleep(SETTLING_SECONDS)
    return statistics.median(samples)


def comparable(op: str, inputs: Inputs, result: Any) -> list[np.ndarray]:
    """Arrays on which contenders agree, however they break ties and order entries."""
    if op == "argsort":
        return [np.take_along_axis(inputs["x"], result, inputs["axis"])]
    if op in ("nearest", "search"):  # rounding may swap neighbours, so only the scores count
        return [np.sort(result.data if sparse.issparse(result) else result, None)]
    if op == "topk":
        return [result[0], *comparable("argsort", inputs, result[1])]
    if isinstance(result, tuple):
        return [array for part in result for array in comparable(op, inputs, part)]
    if op == "sparse_sum":
        return [np.ravel(result.toarray() if sparse.issparse(result) else result)]
    if not sparse.issparse(result):
        return [np.array(result)]
    result = result.tocoo(copy=True)
    if op in ("matmul", "build_coo") or op in irregular.INPUTS:
        result.sum_duplicates()
    if op in ("sparse_add", "sparse_multiply"):
        result.eliminate_zeros()
    return [*result.coords, result.data]
