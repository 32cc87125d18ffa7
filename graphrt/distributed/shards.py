"""Searching a table whose rows are spread over a cluster."""

import itertools
import operator
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from distributed import Client

from graphrt.backends.cpu import threads
from graphrt.backends.places import CPUPlace, default_set
from graphrt.convert import to_tensor
from graphrt.core.arguments import as_flag, as_int
from graphrt.dispatch import mode_set
from graphrt.jit import fused
from graphrt.layouts.quantized import Quantized
from graphrt.layouts.scipy_io import is_scipy
from graphrt.ops.joining import concat
from graphrt.ops.matmul import MANY_COLUMNS
from graphrt.tensor import Tensor

_OP = "ShardedTable"
MAX_TRIES = 4  # of a search during which shards are lost


class ShardedTable:
    """Rows that stay on the workers. Those of a worker that dies are sent, or loaded, again.

    Args:
        table: a dense, sparse or quantised matrix, which must not change afterwards. Or, for one
            that no machine could hold, a list of functions: each loads the next rows on a worker.
        shards: how many parts a matrix is cut into; by default one for each thread of the cluster.
        score: from queries and some rows, a matrix with a column for each row; by default
            their inner products.
    """

    def __init__(
        self,
        client: Client,
        table: Any,
        shards: int | None = None,
        score: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self._client, self._score = client, score
        if isinstance(table, Sequence) and table and all(map(callable, table)):
            self._table, self._sources = None, list(table)
        else:
            count = (
                sum(client.nthreads().values()) if shards is None else as_int(_OP, "shards", shards)
            )
            self._table = table.tocsr() if is_scipy(table) else table
            self._sources = _spans(
                np.shape(table) if isinstance(table, list) else table.shape, count
            )
        self._shards = [self._placed(source) for source in self._sources]

    def _placed(self, source: Any) -> Any:
        if self._table is None:
            return self._client.submit(_loaded, source, self._score, pure=False)
        with mode_set(block=None, tracks=False):
            return self._client.scatter([_stored(self._table[source], self._score)], hash=False)[0]

    def topk(self, queries: Any, k: int, largest: bool = True) -> tuple[Tensor, Tensor]:
        """`gr.topk(score(queries, table), k)`, in which ties go to the lower row."""
        k, largest = as_int(_OP, "k", k), as_flag(_OP, "largest", largest)
        if k < 1:
            raise ValueError(f"{_OP}: k must be at least 1; got {k}")
        with mode_set(block=None, tracks=False), default_set(CPUPlace()):
            if (queries := _on_host(queries)).ndim != 2:
                raise ValueError(f"{_OP}: queries must be a matrix; got {queries._type}")
            counts, values, rows = zip(*self._gathered(queries, k, largest))
            if k > sum(counts):
                raise ValueError(
                    f"{_OP}: k must be at most the number of rows, {sum(counts)}; got {k}"
                )
            firsts = itertools.accumulate(counts, initial=0)
            best, ranks = concat(values, -1).topk(k, -1, largest)
            return best, concat([x + n for x, n in zip(rows, firsts)], -1).take_along_axis(
                ranks, -1
            )

    def _gathered(self, *arguments: Any) -> list[Any]:
        for _ in range(MAX_TRIES):
            for at, shard in enumerate(self._shards):
                if shard.status in ("lost", "cancelled"):
                    self._shards[at] = self._placed(self._sources[at])
            try:
                submit = self._client.submit
                jobs = [
                    submit(_search, x, self._score, *arguments, pure=False) for x in self._shards
                ]
                return [job.result() for job in jobs]
            except CancelledError:
                continue
        raise RuntimeError(f"{_OP}: shards were lost in each of {MAX_TRIES} tries")


def _spans(shape: Sequence[int], count: int) -> list[slice]:
    if len(shape) != 2 or count < 1:
        raise ValueError(f"{_OP}: it needs a matrix, and a shard; got {list(shape)} and {count}")
    cuts = threads.even_cuts(shape[0], min(count, shape[0] // MANY_COLUMNS))
    return list(itertools.starmap(slice, itertools.pairwise(cuts)))


def _on_host(x: Any) -> Tensor:
    return x.detach().cpu() if isinstance(x, Tensor) else to_tensor(x, place="cpu")


def _stored(table: Any, score: Any) -> tuple[int, Tensor]:
    """The number of rows, and those; or for inner products their transpose, as one machine has."""
    rows = _on_host(table)
    return len(rows), rows if score or isinstance(rows, Quantized) else rows.T


def _loaded(load: Callable[[], Any], score: Any) -> tuple[int, Tensor]:
    with threads.alone():
        return _stored(load(), score)


def _search(shard: Any, score: Any, queries: Tensor, k: int, largest: bool) -> tuple[Any, ...]:
    count, table = shard
    with threads.alone():
        table = table.dequantize().T if isinstance(table, Quantized) and not score else table
        return count, *_best(score or operator.matmul, queries, table, min(k, count), largest)


@fused
def _best(score: Any, queries: Tensor, table: Tensor, k: int, largest: bool) -> Any:
    """Compiled, the products stream into the top-k."""
    scores = score(queries, table)
    return (scores.to_dense() if scores.is_sparse() else scores).topk(k, -1, largest)
