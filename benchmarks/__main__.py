"""Print graphrt beside the fastest peer, as Markdown."""

import argparse
import contextlib
import math
import multiprocessing
import re
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import numpy as np

import graphrt
from benchmarks import irregular, startup, training, worker
from benchmarks.workloads import (
    COMPILED,
    ENCODER,
    GPU_TARGETS,
    LARGE,
    ON_GPU,
    SINGLE,
    SMALL,
    TARGETS,
    TINY,
    TINY_OPS,
    Workload,
    titled,
)

PEERS = {"numpy_scipy": "NumPy/SciPy", "pytorch": "PyTorch", "onnx_runtime": "ONNX Runtime"}
COMPILERS = PEERS | {"torch_compile": "torch.compile", "jax_jit": "jax.jit"}
PADDLE = {"paddlepaddle": "Paddle"}
GPU_PEERS = {"pytorch": "PyTorch", "cupy_cuda": "CuPy"}
ROUNDING = {"int8_bag": 1e-2, "gcn": 0.1}  # each contender draws its own dropout
ROUNDS = 3
failures: list[str] = []


def times_of(
    contenders: Sequence[str], workloads: Sequence[Workload], args: argparse.Namespace
) -> dict[str, dict[str, float]]:
    """Seconds by contender and title. Results are checked against those of the first contender.

    The contenders take turns, so that a busy spell of the machine does not fall on one alone.
    """
    context, times = multiprocessing.get_context("spawn"), {name: {} for name in contenders}
    with contextlib.ExitStack() as stack:
        processes = {c: stack.enter_context(ProcessPoolExecutor(1, context)) for c in contenders}
        for title in (workload.title for workload in workloads):
            options = title, args.threads, args.gpu
            jobs = {
                c: process.submit(worker.prepare, c, *options) for c, process in processes.items()
            }
            ready = _agreeing(title, jobs)
            for contender in ready * ROUNDS:
                seconds = processes[contender].submit(worker.median_seconds).result()
                times[contender][title] = min(seconds, times[contender].get(title, math.inf))
    return times


def _agreeing(title: str, jobs: dict[str, Future]) -> list[str]:
    found, expected = [], None
    for contender, job in jobs.items():
        try:
            if result := job.result():
                for pair in zip(result, expected := expected or result, strict=True):
                    check_equal(*pair, ROUNDING.get(title.split(":")[0], 1e-4))
                found.append(contender)
        except Exception as error:
            failures.append(f"{contender} on {title}: {error!r}")
    return found


def check_equal(found: np.ndarray, wanted: np.ndarray, rounding: float) -> None:
    if found.shape != wanted.shape or not np.array_equal(found, wanted):
        slack = rounding * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(found, wanted, rtol=0, atol=slack)


def report(
    workloads: Sequence[Workload], peers: dict[str, str], unit: str, args: argparse.Namespace
) -> None:
    targets = GPU_TARGETS if args.gpu else TARGETS
    scale, ratios = {"ms": 1e3, "µs": 1e6}[unit], []
    print(f"| Work | Eager, {unit} | Executor, {unit} | Best peer, {unit} | Speed-up | Target |")
    print("|---|--:|--:|---|--:|--:|")
    times = times_of(["eager", "executor", *peers], workloads, args)
    for title, group in ((workload.title, workload.group) for workload in workloads):
        best, peer = min(
            ((times[p][title], name) for p, name in peers.items() if title in times[p]),
            default=(math.nan, ""),
        )
        eager, executor = (times[c].get(title, math.nan) for c in ("eager", "executor"))
        ratios.append(best / (executor if group in ("30 ops", "encoder") else eager))
        own = (f"{seconds * scale:.2f}".replace("nan", "") for seconds in (eager, executor))
        print(
            f"| {title.removeprefix('small: ')} | {' | '.join(own)} | {peer} {best * scale:.2f} "
            f"| {ratios[-1]:.1f} | {targets[group]}{' (missed)' * (ratios[-1] < targets[group])} |"
        )
    mean = f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(ratios):.1f}\n"
    print(mean if len(ratios) > 2 else "")


def report_irregular(ops: list[str], args: argparse.Namespace) -> None:
    """A row for each op, and a column for each graph."""
    graphs, cells, ratios = ["uniform", "power-law", *args.graph], {op: [] for op in ops}, []
    for graph in graphs:
        workloads = [titled(f"{op}: 1 x {graph}") for op in ops]
        contenders = "eager", "executor", "numpy_scipy", "pytorch"
        times = times_of(contenders, workloads, args)
        for each in workloads:
            eager, executor, *peers = (times[c].get(each.title, math.inf) for c in contenders)
            ratios.append(min(peers) / eager)
            missed = " (missed)" * (ratios[-1] < irregular.TARGETS.get(each.op, 1))
            cells[each.op].append(
                f"{eager * 1e3:.2f}, {executor * 1e3:.2f} | {ratios[-1]:.1f} "
                f"{'NT'[peers[1] < peers[0]]}{missed}"
            )
    names = (Path(graph).name.split(".")[0] for graph in graphs)
    print(f"| Op | Target | {' | '.join(f'{name}, ms | Speed-up' for name in names)} |")
    print(f"|---|--:|{'--:|---|' * len(graphs)}")
    for op, row in cells.items():
        print(f"| {op} | {irregular.TARGETS.get(op, 1)} | {' | '.join(row)} |")
    print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(ratios):.1f}\n")


def report_training(ops: list[str], args: argparse.Namespace) -> None:
    print("| Step | PyTorch, ms | Eager, ms | Speed-up | Static, ms | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for op in ops:
        for data in [*args.nodes, "generated"] if op in training.GCN else ["uniform", "power-law"]:
            workload = titled(f"{op}: 1 x {data}")
            times = times_of(["pytorch", "eager", "executor"], [workload], args)
            peer, *own = (each.get(workload.title, math.nan) for each in times.values())
            cells = (
                f"{time * 1e3:.2f} | {peer / time:.1f}{' (missed)' * (peer / time < target)}"
                for time, target in zip(own, training.TARGETS[op])
            )
            print(f"| {op}, {Path(data).name} | {peer * 1e3:.2f} | {' | '.join(cells)} |")
    print()


def report_memory(ops: list[str], args: argparse.Namespace) -> None:
    print(
        "| Op | graphrt, MB | Leanest peer, MB | graphrt at 10 x, MB | Leanest peer at 10 x, MB |"
    )
    print("|---|--:|--:|--:|--:|")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as process:
        for op in ops:
            row = []
            for scale in 1, 10:
                title = f"{op}: {scale} x uniform"
                own, *peers = (
                    process.submit(worker.peak_bytes, contender, title, args.threads).result()
                    for contender in ("eager", "numpy_scipy", "pytorch")
                )
                row += own, min(peak for peak in peers if peak is not None)
            print(f"| {op} | {' | '.join(f'{peak / 1e6:.0f}' for peak in row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows")
    parser.add_argument("--threads", type=int, default=graphrt.get_num_threads())
    parser.add_argument("--gpu", action="store_true", help="time the GPU, beside PyTorch and CuPy")
    parser.add_argument("--graph", action="append", default=[], help="a Matrix Market file")
    parser.add_argument("--nodes", action="append", default=[], help="a folder for examples/gcn.py")
    parser.add_argument("--memory", action="store_true", help="measure peak memory, and not time")
    args = parser.parse_args()
    ops = [op for op in irregular.INPUTS if re.search(args.pattern, f"irregular: {op}")]
    steps = [op for op in training.TARGETS if re.search(args.pattern, f"training: {op}")]
    if args.memory:
        return report_memory(ops + [op for op in steps if op in training.ATTENTION], args)
    print(f"Medians, on {'the GPU' if args.gpu else f'{args.threads} threads'}.\n")
    on_cpu = [
        (LARGE, PEERS, "ms"),
        (COMPILED, COMPILERS, "ms"),
        (ENCODER, {"onnx_runtime": "ONNX Runtime"}, "ms"),
        (SINGLE, {"numpy_scipy": "NumPy"}, "ms"),
        (TINY, COMPILERS, "µs"),
        (TINY_OPS, {"pytorch": "PyTorch"}, "µs"),
        (SMALL, PADDLE, "µs"),
    ]
    for workloads, peers, unit in [(ON_GPU, GPU_PEERS, "µs")] if args.gpu else on_cpu:
        if chosen := [each for each in workloads if re.search(args.pattern, each.title)]:
            report(chosen, peers, unit, args)
    if ops and not args.gpu:
        report_irregular(ops, args)
    if steps:
        report_training(steps, args)
    if re.search(args.pattern, "start-up") and not args.gpu:
        startup.report()
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
