"""A thread pool for kernels that release the GIL.

Numba's own `parallel=True` is not used: its OpenMP layer kills a forked child, and its workqueue
layer aborts when two threads call at once.
"""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from graphrt.core.arguments import as_int
from graphrt.core.dtypes import Array
from graphrt.core.loading import imported

T = TypeVar("T")

# Work is counted in elements streamed through a simple loop. This much takes about as long as
# waking a thread, so no part is made smaller.
GRAIN = 1 << 17
# More parts even out slow threads and skewed work; each costs a turn at the GIL.
PARTS_PER_THREAD = 4
MAX_THREADS = 1024


class _Caller(threading.local):
    in_task = False  # a task's own loops run on its thread: the others are busy with its siblings


class _Job:
    """Tasks that the caller and any free workers claim one by one."""

    def __init__(self, task: Callable[[int], Any], count: int) -> None:
        self.task: Callable[[int], Any] | None = task
        self.results: list[Any] = [None] * count
        self.errors: list[BaseException] = []
        self.done = threading.Lock()
        self.done.acquire()
        self._count = count
        self._claimed = itertools.count()
        self._finished = itertools.count(1)

    def work(self) -> None:
        while (number := next(self._claimed)) < self._count:
            try:
                if self.task and not self.errors:
                    self.results[number] = self.task(number)
            except BaseException as error:
                self.errors.append(error)
            if next(self._finished) == self._count:
                self.done.release()
                _pool.finished[0] += 1


class _Pool:
    def __init__(self, threads: int) -> None:
        self.threads = self._cores = threads
        self.offered, self.finished = np.zeros((2, 16), np.int64)  # jobs; a cache line apart
        self._spin: Callable[..., None] | None = None
        self.reset()

    def reset(self) -> None:
        """Forget the workers, which a forked child does not have."""
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._workers = 0
        self._hiring = threading.Lock()

    def offer(self, job: _Job, helpers: int) -> None:
        if not self._spin and "numba" in sys.modules:  # it is not worth importing for this
            spin = imported("graphrt.backends.cpu.spinning").until_changed
            spin(self.offered, -1, 0)
            self._spin = spin
        with self._hiring:
            while self._workers < helpers:
                self._workers += 1
                threading.Thread(None, self._serve, "graphrt", [self._workers], daemon=True).start()
        for _ in range(helpers):
            self._jobs.put(job)
        self.offered[0] += 1

    def wait_for(self, job: _Job) -> None:
        self._linger(self.finished, job.done.locked, 1)
        job.done.acquire()

    def _serve(self, number: int) -> None:
        _caller.in_task = True
        while True:
            self._jobs.get().work()
            self._linger(self.offered, self._jobs.empty, number)

    def _linger(self, counter: Array, is_idle: Callable[[], bool], turn: int) -> None:
        """Stay awake for a moment, in which the next of a chain of ops is likely to come."""
        seen = counter.item(0)
        if self._spin and self.threads <= self._cores and is_idle():
            self._spin(counter, seen, turn)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_caller = _Caller()
_pool = _Pool(_usable_cores())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def set_num_threads(n: int) -> None:
    """Let each op use at most `n` threads. Results do not depend on `n`."""
    n = as_int("set_num_threads", "n", n)
    if not 1 <= n <= MAX_THREADS:
        raise ValueError(f"set_num_threads: n must be in [1, {MAX_THREADS}]; got {n}")
    _pool.threads = n


def get_num_threads() -> int:
    """The most threads that an op uses: by default, one for each core open to this process."""
    return _pool.threads


def available() -> int:
    """How many threads a loop started here would get."""
    return 1 if _caller.in_task else _pool.threads


@contextmanager
def alone() -> Iterator[None]:
    """A context in which this thread's ops use no other."""
    before, _caller.in_task = _caller.in_task, True
    try:
        yield
    finally:
        _caller.in_task = before


def run_tasks(task: Callable[[int], T], count: int) -> list[T]:
    """`[task(i) for i in range(count)]`, shared among the threads."""
    if count <= 1 or (threads := available()) == 1:
        return [task(number) for number in range(count)]
    job = _Job(task, count)
    try:
        _caller.in_task = True
        _pool.offer(job, min(threads, count) - 1)
        job.work()
        _pool.wait_for(job)
        if job.errors:
            raise job.errors[0]
        return job.results
    finally:
        _caller.in_task = False
        job.task = None  # a worker that wakes late must not keep the task's buffers alive


def count_parts(work: int) -> int:
    """Into how many parts `work` is worth cutting."""
    if work < 2 * GRAIN or (threads := available()) == 1:
        return 1
    parts = min(work // GRAIN, threads * PARTS_PER_THREAD)
    return parts - parts % threads or parts


def count_threads(work: int) -> int:
    """How many threads `work` is worth sharing among, where each part has a cost of its own."""
    return min(count_parts(work), available())


def even_cuts(total: int, parts: int) -> list[int]:
    """The bounds of at most `parts` equal ranges that cover `range(total)`."""
    parts = max(1, min(parts, total))
    return [total * part // parts for part in range(parts + 1)]


def ragged_cuts(offsets: Array, work: int) -> list[int]:
    """Bounds of ranges of rows with about equal entries, where row i starts at `offsets[i]`."""
    return weighted_cuts(offsets, count_parts(work))


def weighted_cuts(offsets: Array, parts: int) -> list[int]:
    rows = len(offsets) - 1
    if parts == 1:
        return [0, rows]
    shares = [offsets.dtype.type(int(offsets[-1]) * part // parts) for part in range(1, parts)]
    return sorted({0, *offsets.searchsorted(shares).tolist(), rows}) if rows else [0, 0]


def over_cuts(kernel: Callable[..., T], cuts: Sequence[int], *args: Any) -> list[T]:
    """`kernel(*args, start, stop)` for each pair of neighbouring cuts."""
    if len(cuts) == 2:
        return [kernel(*args, *cuts)]
    return run_tasks(lambda part: kernel(*args, cuts[part], cuts[part + 1]), len(cuts) - 1)


def over_range(kernel: Callable[..., T], total: int, work: int, *args: Any) -> list[T]:
    """`kernel(*args, start, stop)` for ranges that cover `range(total)`."""
    if work < 2 * GRAIN:
        return [kernel(*args, 0, total)]
    return over_cuts(kernel, even_cuts(total, count_parts(work)), *args)
