import tracemalloc

import numpy as np
import pytest

import graphrt as gr
from graphrt.backends.cpu import generated, memory
from graphrt.compiler.verify import verify
from graphrt.nn import functional as F
from graphrt.static import data
from tests.harness import finish, keen_threads, python


def kernels(function, *shapes):
    """The calls that remain of `function` of float32 placeholders, views aside."""
    program = gr.static.Program()
    with gr.static.program_guard(program):
        result = function(*(data(f"x{i}", shape) for i, shape in enumerate(shapes)))
    plan, _ = program._plan(program._fetches("test", result), True, "cpu")
    return [call.op.name for call in plan.graph.calls() if not call.op.aliases]


def peak_bytes(function, *inputs):
    compiled, tensors = gr.jit.to_static(function), list(map(gr.to_tensor, inputs))
    with keen_threads(2):  # each thread holds a tile
        compiled(*tensors)
        memory._idle.clear()
        tracemalloc.start()
        compiled(*tensors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def messages(table, weights, sources, targets):
    return gr.geometric.segment_sum(gr.gather(table, sources) * weights[:, None], targets)


def ids(name, *shape):
    return data(name, shape, "int64")


MATRIX = [None, None]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: gr.tanh(x * 2 + 1) * x, ["fused"]),
        (F.softmax, ["fused"]),
        (lambda x: F.gelu(F.normalize(x + 1)), ["fused"]),
        (lambda x: gr.gather(x, ids("bags", None, None)).sum(1), ["fused"]),
        (
            lambda x: F.relu(messages(x, data("w", [None]), ids("s", None), ids("t", None))),
            ["segments", "fused"],
        ),
        (lambda x: (y := x * 2 + 1, y * 2 + 1), ["fused", "fused"]),
        (lambda x: x - (x * x).sum(0), ["fused", "subtract"]),
        (lambda x: gr.gather(gr.exp(x), [0]), ["exp", "gather"]),
        (lambda x: x.sort() + x.sort(), ["sort", "add"]),
        (lambda x: x * gr.arange(3.0).sort().exp(), ["multiply"]),
        (lambda x: gr.rand([2]) - gr.rand([2]), ["random_floats", "random_floats", "subtract"]),
        (lambda x: x.argsort(descending=True)[:, :3], ["topk"]),
        (lambda x: (y := x.sort(), y[:, :3]), ["sort", "getitem"]),
        (lambda x: x.sort()[:3], ["sort", "getitem"]),
        (lambda x: gr.topk(x @ x.T, 3), ["matmul_topk"]),
        (lambda x: gr.topk(x @ x, 3, axis=0), ["matmul", "topk"]),
        (
            lambda x: gr.sparse.topk((q := data("q", MATRIX, layout="csr")) @ q, 3),
            ["sparse.matmul_topk.csr_csr"],
        ),
        (
            lambda x: gr.topk(data("q", MATRIX, layout="csr") @ x, 3),
            ["sparse.matmul_topk.csr_dense"],
        ),
    ],
)
def test_the_kernels_that_remain(function, expected):
    assert kernels(function, MATRIX) == expected


def test_a_transpose_folds_into_matmul():
    program = gr.static.Program()
    with gr.static.program_guard(program):
        x = data("x", MATRIX)
        assert "transpose" not in program.source(x.T @ x)


def test_no_pass_mistakes_one_zero_for_the_other():
    results = gr.jit.to_static(lambda x: (x * 0.0, x * -0.0, x + 0.0))(gr.to_tensor([-0.0]))
    assert np.signbit(np.concatenate(results)).tolist() == [True, False, False]


def test_an_error_in_a_fused_op_names_its_own_line():
    def rows(x, index):
        picked = gr.gather(x, index)
        return picked * 2

    line = rows.__code__.co_firstlineno + 1
    with pytest.raises(IndexError, match=rf"index\[1\] is 5, .*test_passes.py:{line}\)$"):
        gr.jit.to_static(rows)(gr.ones([2, 3]), gr.to_tensor([0, 5])).numpy()


@pytest.mark.usefixtures("on_cpu")
def test_nothing_the_size_of_edges_by_features_is_held():
    edges = np.arange(100_000)
    assert (
        peak_bytes(messages, np.ones((50, 64)), np.ones(len(edges)), edges % 50, edges % 7)
        < 4 << 20
    )


@pytest.mark.usefixtures("on_cpu")
def test_a_product_into_topk_is_never_held():
    queries, corpus = np.ones((200, 8), "f"), np.random.default_rng(0).random((100_000, 8), "f")
    assert peak_bytes(lambda q, c: gr.topk(q @ c.T, 5), queries, corpus) < 16 << 20
    q, c = (gr.to_tensor(x).to_sparse_csr() for x in (queries, corpus[:50_000].T))
    assert peak_bytes(lambda q, c: gr.sparse.topk(q @ c, 5), q, c) < 40 << 20  # of 120 MB


def test_buffers_are_used_again():
    def chain(x):
        for _ in range(20):
            x = gr.sin(x)
        return x

    assert peak_bytes(chain, np.ones(1 << 18)) < 3 * (2 << 20)


def test_folding_a_long_chain_holds_only_its_latest_link():
    table, program = gr.ones([1 << 18]), gr.static.Program()
    with gr.static.program_guard(program):
        for _ in range(50):
            table = table + 1
    tracemalloc.start()
    assert gr.static.Executor().run(program, {}, [table])[0][0] == 51
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20


def test_a_new_size_compiles_nothing():
    compiled = gr.jit.to_static(lambda x: F.softmax(x * x.shape[0]))
    compiled(gr.ones([2, 3]))
    loaded = generated.load.cache_info().misses
    for shape in [5, 3], [3, 100], [9999, 200]:
        np.testing.assert_allclose(compiled(gr.ones(shape)), 1 / shape[1], 1e-6)
    assert generated.load.cache_info().misses == loaded


def test_a_second_process_compiles_nothing(tmp_path):
    code = """
        import graphrt as gr
        from numba.core import event
        with event.install_recorder("numba:compile") as recorder:
            total = gr.jit.to_static(lambda x: (x * 2).sum())(gr.ones([3]))
        print(total.item(), len(recorder.buffer) > 0)
    """
    printed = [finish(python(code, GRAPHRT_CACHE_DIR=str(tmp_path))) for _ in range(2)]
    assert printed == ["6.0 True", "6.0 False"]


@pytest.mark.slow
def test_ten_thousand_nodes_need_no_recursion():
    program = gr.static.Program()
    with gr.static.program_guard(program):
        x = data("x", [None], "float64")
        for step in range(5000):
            x = -(x + step)
    assert gr.static.Executor().run(program, {"x": [0]}, [x]) == [-2500]


def test_the_verifier_finds_a_use_before_its_value():
    program = gr.static.Program()
    with gr.static.program_guard(program):
        graph = program._graph("test", gr.sort(-data("x", [1])))
    with pytest.raises(ValueError, match="used before it is made"):
        verify(graph.with_nodes(graph.nodes[::-1]))
