"""A Program over a stream of feeds."""

import collections
import copy
import operator
import pickle
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from distributed import Client, WorkerPlugin, get_worker
from tqdm.auto import tqdm

from graphrt.backends.cpu import threads
from graphrt.backends.places import PlaceLike
from graphrt.core.arguments import as_int
from graphrt.programs.executor import Executor
from graphrt.programs.feeds import by_name
from graphrt.programs.program import Program

_OP = "distributed.map"
FEEDS_PER_THREAD = 3  # in flight: enough to hide their travel


class _Resident(WorkerPlugin):
    """A Program on each worker. The scheduler gives it once to each, also to one that restarts."""

    def __init__(self, *job: Any) -> None:
        self._pickled, self._job = pickle.dumps(job), None  # the scheduler need not open it

    def setup(self, worker: Any) -> None:
        self._job, self._pickled = pickle.loads(self._pickled), b""

    def run(self, feed: Mapping[str, Any]) -> list[Any]:
        assert self._job
        program, fetches, place = self._job
        with threads.alone():
            return Executor(place).run(program, feed, fetches)


def _run(name: str, feed: "_Parcel") -> list[Any]:
    return get_worker().plugins[name].run(feed.content)


class _Parcel:
    """Dask would search a bare dict or list for keys and tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def map(
    client: Client,
    program: Program,
    feeds: Iterable[Mapping[Any, Any]],
    fetch_list: Any,
    *,
    place: PlaceLike = "cpu",
    window: int | None = None,
    progress: bool = True,
) -> Iterator[list[Any]]:
    """What `Executor.run` gives for each feed, in order, as it comes.

    The work of a worker that dies is done again. A feed's error is raised in its turn.

    Args:
        place: where each worker runs the Program.
        window: how many feeds are read ahead; by default 3 for each thread of the cluster.
        progress: show a bar, if the output is a terminal or a notebook.
    """
    if not isinstance(program, Program):
        raise TypeError(f"{_OP}: program must be a Program; got {type(program).__name__}")
    if program._updates:
        raise ValueError(f"{_OP}: the Program updates parameters; map its clone(for_test=True)")
    if isinstance(feeds, Mapping):
        raise TypeError(f"{_OP}: feeds must be an iterable of feed dicts; got one dict")
    usual = FEEDS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    ahead = usual if window is None else as_int(_OP, "window", window)
    if ahead < 1:
        raise ValueError(f"{_OP}: window must be at least 1; got {ahead}")
    resident = _Resident(program, program._fetches(_OP, fetch_list), place)
    named = (by_name(program._block, feed) for feed in feeds)
    results = _results(client, resident, named, ahead)
    total, is_hidden = operator.length_hint(feeds) or None, None if progress else True
    return _shown(results, total=total, disable=is_hidden, unit="feed")


def _shown(results: Iterator[list[Any]], **options: Any) -> Iterator[list[Any]]:
    yield from tqdm(results, **options)


def _until_fault(feeds: Iterator[Any], faults: list[Exception]) -> Iterator[Any]:
    """The stream's own error waits for the results of the feeds before it."""
    try:
        yield from feeds
    except Exception as error:
        faults.append(error)


def _results(
    client: Client, resident: _Resident, feeds: Iterator[Any], ahead: int
) -> Iterator[list[Any]]:
    name, running = f"graphrt-{uuid.uuid4().hex}", collections.deque[Any]()
    faults: list[Exception] = []
    try:
        client.register_plugin(resident, name)
        for number, feed in enumerate(_until_fault(feeds, faults)):
            parcel = _Parcel(copy.deepcopy(feed))  # the caller may fill the same arrays again
            running.append(client.submit(_run, name, parcel, key=f"{name}-{number}"))
            if len(running) >= ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
        if faults:
            raise faults[0]
    finally:
        if client.status == "running":
            client.cancel(list(running))
            client.unregister_worker_plugin(name)
