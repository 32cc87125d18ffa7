"""Where the time and the memory of some ops go, in either mode."""

import dataclasses
import json
import linecache
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from graphrt.core import observing
from graphrt.core.graph import Call, Origin
from graphrt.core.printing import printable, shorten
from graphrt.core.registry import OPS, Op
from graphrt.core.types import TensorType
from graphrt.device import synchronize
from graphrt.dispatch import origin
from graphrt.files.container import PathLike, replacing
from graphrt.loops.group import Group

if TYPE_CHECKING:
    import graphviz

__all__ = ["Profiler", "Row"]

_switching = threading.Lock()


@dataclasses.dataclass(eq=False)
class Row:
    """All the calls of one op, or one fused kernel, from one line.

    Attributes:
        seconds: without those of the ops in its branches or its body.
        nbytes: of the largest result of one call; 0 where that shares an input's memory.
        sources: the rows that made its inputs, each with the type of the latest.
    """

    op: str
    file: str
    line: int
    calls: int = 0
    seconds: float = 0
    nbytes: int = 0
    sources: "dict[Row, str]" = dataclasses.field(default_factory=dict, repr=False)

    @property
    def where(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    @property
    def text(self) -> str:
        """The line itself, which says more than the name that a notebook gives its cell."""
        return linecache.getline(self.file, self.line).strip()


class _Event(NamedTuple):
    row: Row
    start: float
    seconds: float
    nbytes: int


class Profiler:
    """A context in which each op of this thread is timed. Warm up first: compiling counts too.

    On a GPU it waits for each op.

    >>> with gr.profiler.Profiler() as profile:
    ...     _ = gr.ones([1000]).sort()
    >>> sorted((row.op, row.calls, row.nbytes) for row in profile.rows)
    [('full', 1, 4000), ('sort', 1, 4000)]
    """

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, int], Row] = {}
        self._events: list[_Event] = []
        self._running: list[tuple[Op, Row]] = []
        self._makers: dict[int, tuple[weakref.ref[Any], Row]] = {}  # by the id of an array

    def __enter__(self) -> Self:
        if observing.thread.observer:
            raise RuntimeError("Profiler: this thread has one that is running")
        synchronize()
        _switch(1, self._observe)
        return self

    def __exit__(self, *_: object) -> None:
        _switch(-1, None)
        self._makers.clear()

    def _observe(self, op: Op, call: Call | None, launch: Callable[..., Any], given: Any) -> Any:
        if self._running and not (call and self._running[-1][0].holds_arrays):
            return launch(*given)  # a step of another op's kernel
        row = self._row(op, call.origin if call and call.origin.file else origin())
        self._running.append((op, row))
        start = time.perf_counter()
        try:
            result = launch(*given)
            synchronize()
        finally:
            seconds = time.perf_counter() - start
            self._running.pop()
        inputs = given[0] if given and type(given[0]) is tuple else given
        nbytes = self._link(row, inputs, result if type(result) is tuple else (result,)) * (
            not op.aliases
        )
        row.calls, row.seconds, row.nbytes = (
            row.calls + 1,
            row.seconds + seconds,
            max(row.nbytes, nbytes),
        )
        for _, outer in self._running[-1:]:
            outer.seconds -= seconds
        self._events.append(_Event(row, start, seconds, nbytes))
        return result

    def _row(self, op: Op, origin: Origin) -> Row:
        name = op.name
        if isinstance(op, Group):
            name = f"fused({', '.join(x.op.name for x in op.calls if not x.op.aliases)})"
        key = name, origin.file, origin.line
        return self._rows.setdefault(key, Row(*key))

    def _link(self, row: Row, inputs: Any, outputs: Any) -> int:
        """Note what flows from which row to which, and count the bytes that are new."""
        for x in inputs:
            if (made := self._makers.get(id(x))) and id(made[0]()) == id(x):
                row.sources[made[1]] = str(TensorType(x.shape, x.dtype))
        self._makers.update({id(x): (weakref.ref(x), row) for x in outputs})
        return sum(x.nbytes for x in outputs)

    @property
    def rows(self) -> list[Row]:
        """The slowest first."""
        return sorted((x for x in self._rows.values() if x.calls), key=lambda row: -row.seconds)

    def table(self, limit: int | None = 20) -> str:
        """The slowest rows, and the total."""
        rows, total = self.rows, sum(row.seconds for row in self.rows)
        lines = [f"{'ms':>10} {'share':>6} {'calls':>6} {'result MB':>10}  op, and its line"]
        lines += (
            f"{row.seconds * 1e3:10.3f} {row.seconds / total:6.1%} {row.calls:6} "
            f"{row.nbytes / 1e6:10.3f}  {shorten(row.op)}  {printable(row.where)}  "
            f"{printable(shorten(row.text))}".rstrip()
            for row in rows[:limit]
        )
        return "\n".join([*lines, f"{total * 1e3:10.3f} in all, in {len(rows)} rows"])

    def __repr__(self) -> str:
        return self.table()

    def draw(self, limit: int = 60) -> "graphviz.Digraph":
        """The slowest rows and what flows between them, the redder the slower."""
        from graphrt.viz.heat import draw  # importing graphviz would slow every start

        return draw(self.rows, limit)

    def export_chrome_trace(self, path: PathLike) -> None:
        """Write each call, as JSON for Perfetto or chrome://tracing."""
        first = min((event.start for event in self._events), default=0)
        events = [
            {"name": row.op, "ph": "X", "ts": (start - first) * 1e6, "dur": seconds * 1e6}
            | {
                "pid": os.getpid(),
                "tid": 0,
                "args": {"line": f"{row.file}:{row.line}", "bytes": nbytes},
            }
            for row, start, seconds, nbytes in self._events
        ]
        with replacing(path) as draft:
            draft.write_text(json.dumps({"traceEvents": events}))


def _switch(change: int, observer: Any) -> None:
    """Eager ops prepare their launches again, and only while one is observing do those report."""
    with _switching:
        observing.count += change
        observing.thread.observer = observer
        for op in list(OPS.values()):
            op.launches.clear()
