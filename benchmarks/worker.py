"""Timing one contender, in a process that no other contender's idle threads disturb."""

import importlib
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.workloads import BY_TITLE, Inputs

MIN_SAMPLES, MIN_SECONDS = 5, 0.3
MIN_SAMPLE_SECONDS = 1e-3  # a quicker call is repeated within each sample


def measure(
    contender: str, title: str, threads: int, on_gpu: bool
) -> tuple[float, list[np.ndarray]] | None:
    """The median seconds and the result in comparable form; None if the op is lacking."""
    module = importlib.import_module(f"benchmarks.contenders.{contender}")
    workload = BY_TITLE[title]
    if workload.op not in module.OPS:
        return None
    module.use_threads(threads)
    wait = module.use_gpu() if on_gpu else lambda: None
    inputs = workload.make(np.random.default_rng(0))
    call = module.OPS[workload.op](**inputs)
    result = comparable(workload.op, inputs, module.export(call()))
    return median_seconds(call, wait), result


def median_seconds(call: Callable[[], Any], wait: Callable[[], None]) -> float:
    def seconds(repeats: int) -> float:
        return (timeit.timeit(call, number=repeats) + timeit.timeit(wait, number=1)) / repeats

    repeats = max(1, int(MIN_SAMPLE_SECONDS / seconds(1)))
    samples, deadline = [], time.perf_counter() + MIN_SECONDS
    while len(samples) < MIN_SAMPLES or time.perf_counter() < deadline:
        samples.append(seconds(repeats))
    return statistics.median(samples)


def comparable(op: str, inputs: Inputs, result: Any) -> list[np.ndarray]:
    """Arrays on which contenders agree, however they break ties and order entries."""
    if op == "argsort":
        return [np.take_along_axis(inputs["x"], result, inputs["axis"])]
    if op in ("nearest", "search"):  # rounding may swap neighbours, so only the scores count
        return [np.sort(result.data if sparse.issparse(result) else result, None)]
    if op == "topk":
        return [result[0], *comparable("argsort", inputs, result[1])]
    if not sparse.issparse(result):
        return [np.array(result)]
    result = result.tocoo(copy=True)
    if op in ("matmul", "build_coo"):
        result.sum_duplicates()
    return [*result.coords, result.data]
