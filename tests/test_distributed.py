import itertools
import os
import signal
import threading

import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import graphrt as gr

# Dask leaves sockets of dead workers to the garbage collector.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


@pytest.fixture(scope="module")
def client():
    address = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    options = {"dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **address, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def _on_cpu(on_cpu):
    pass


def lookup():
    with gr.static.program_guard(program := gr.static.Program()):
        ids = gr.static.data("ids", [None], "int64")
        return program, ids, [gr.gather(np.arange(100) * 2, ids)]


def kill_a_worker(client):
    client.wait_for_workers(2)
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


def test_results_come_in_order_though_a_worker_is_killed(client):
    (program, ids, fetches), found, reused = lookup(), [], np.zeros(1, "int64")

    def feeds():
        for reused[0] in range(60):
            yield {ids: reused}

    for (result,) in gr.distributed.map(client, program, feeds(), fetches):
        found += result.tolist()
        if len(found) == 20:
            kill_a_worker(client)
    assert found == list(range(0, 120, 2))


def test_a_stream_is_read_only_a_window_ahead_and_nothing_stays(client):
    (program, _, fetches), numbers = lookup(), itertools.count()
    results = gr.distributed.map(
        client, program, ({"ids": [n]} for n in numbers), fetches, window=4
    )
    assert next(results)[0].tolist() == [0] and next(numbers) == 4
    results.close()
    assert "graphrt" not in str(client.run(lambda dask_worker: list(dask_worker.plugins)))


@pytest.mark.parametrize(
    ("bad", "cause"), [({"ids": [100]}, r"is 100.*test_distributed\.py"), ({"id": 1}, "named 'id'")]
)
def test_an_error_comes_in_its_turn(client, bad, cause):
    program, _, fetches = lookup()
    results = gr.distributed.map(client, program, [{"ids": [1]}, bad], fetches)
    assert next(results)[0].tolist() == [2]
    with pytest.raises((IndexError, ValueError), match=cause):
        next(results)


def test_kernels_start_no_threads_on_a_worker(client):
    with gr.static.program_guard(program := gr.static.Program()):
        total = (gr.static.data("x", []) + gr.ones([1 << 22])).max()
    assert list(gr.distributed.map(client, program, [{"x": 1}] * 4, [total])) == [[2]] * 4
    assert "graphrt" not in str(client.run(lambda: [x.name for x in threading.enumerate()]))


@pytest.mark.parametrize("kind", ["dense", "one query", "sparse", "int8", "loaded"])
def test_a_sharded_search_is_that_of_one_machine(client, kind):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((40, 24), np.float32)[rng.integers(0, 40, 3000)]  # many ties
    queries, count = rng.standard_normal((9, 24), np.float32), 1 if kind == "one query" else 9
    given = {"sparse": sparse.csr_array(rows), "int8": gr.quantize(rows, 0)}.get(kind, rows)
    whole = given.dequantize() if kind == "int8" else gr.to_tensor(given)
    given = [rows[:1472].copy, rows[1472:].copy] if kind == "loaded" else given
    table = gr.distributed.ShardedTable(client, given, 3)
    for k, largest in (100, True), (2000, False):
        wanted = gr.topk(queries[:count] @ whole.T, k, largest=largest)
        found = table.topk(queries[:count], k, largest)
        assert [x.tolist() for x in found] == [x.tolist() for x in wanted]
    with pytest.raises(ValueError, match="at most the number of rows, 3000"):
        table.topk(queries, 3001)


def test_the_shards_of_a_killed_worker_come_back(client):
    client.wait_for_workers(2)
    table = gr.distributed.ShardedTable(client, np.arange(1280.0)[:, None] % 128, 10)
    kill_a_worker(client)
    assert table.topk(np.ones((1, 1)), 10)[1].tolist() == [list(range(127, 1280, 128))]
