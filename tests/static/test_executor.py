import inspect
import itertools
import tracemalloc

import numpy as np
import pytest

import graphrt as gr
from graphrt.static import data


def test_a_run_computes_only_what_is_fetched(run):
    x = data("x", [None])
    gr.gather(x, [99])
    assert run({"x": [1]}, -x) == [-1]
    assert gr.static.Executor().run(feed={"x": [1]}) == []


def test_one_plan_serves_every_size_and_the_program_may_grow(program, run):
    y = gr.sort(data("x", [None]))
    for size in 0, 1, 5:
        assert run({"x": [0] * size}, y)[0].shape == (size,)
    assert len(program._plans) == 1
    assert run({"x": [2, 1]}, y * 2)[0].tolist() == [2, 4]


def test_an_unknown_dim_may_be_one_and_broadcast(run):
    total = data("x", [None]) + data("y", [None])
    assert run({"x": [1], "y": [1, 2]}, total, gr.ones(total.shape))[1].shape == (2,)


def test_results_belong_to_the_caller(run):
    x, constant, fed = data("x", [2]), gr.to_tensor([5.0, 6.0]), np.float32([1, 2])
    y = x + constant
    fetches = x, x.reshape([2]), constant, constant.reshape([2]), y, y, y.reshape([2])
    first, second = run({"x": fed}, *fetches), run({"x": fed}, *fetches)
    for a, b in itertools.combinations([fed, np.asarray(constant), *first, *second], 2):
        assert not np.shares_memory(a, b)
    assert all(result.flags.writeable for result in first)


def test_a_real_part_is_no_view(run):
    fed = np.complex64([1 + 2j])
    assert not np.shares_memory(
        run({"x": fed}, data("x", [1], "complex64").astype("float32"))[0], fed
    )


def test_writing_to_fetched_indices_leaves_a_fetched_sparse_tensor_alone(run):
    x = data("x", [None]).to_sparse_coo(1)
    for order in 1, -1:
        indices, tensor = run({"x": [0, 7]}, *[x.indices(), x][::order])[::order]
        indices[:] = 10**9
        assert tensor.indices().tolist() == [[1]]


def test_fetches_may_be_names_nested_or_alone(program):
    best, execute = gr.topk(data("x", [2]), 1), gr.static.Executor().run
    assert execute(program, {"x": [1, 5]}, [best, best[1].name]) == [5, 1, 1]
    (tensor,) = execute(program, {"x": [1, 5]}, best[0], return_numpy=False)
    assert isinstance(tensor, gr.Tensor) and tensor.tolist() == [5]
    with pytest.raises(ValueError, match="nothing named 'y'"):
        execute(program, {}, ["y"])


def test_a_fault_that_shapes_show_is_raised_when_built(program):
    with pytest.raises(ValueError, match=r"k must be in \[0, 3\]"):
        gr.topk(data("x", [None, 3]), 4)


def test_a_fault_at_run_time_names_the_users_line(run):
    found, line = gr.gather(data("x", [None]), [3]), inspect.currentframe().f_lineno
    with pytest.raises(IndexError, match=rf"is 3, .* built at .*test_executor.py:{line}\)"):
        run({"x": [1]}, found + 1)


def test_users_text_is_never_code(run):
    name = "x):\n    raise SystemExit('\"\\"
    x = data(name, [name])
    with gr.static.name_scope(name):
        assert run({name: [1, 2]}, gr.zeros(x.shape))[0].tolist() == [0, 0]


@pytest.mark.usefixtures("on_cpu")
def test_a_long_chain_runs_and_frees_as_it_goes(run):
    x = data("x", [None], "float64")
    for _ in range(3000):
        x = x + 1
    assert run({"x": [0]}, x) == [3000]
    fed = np.zeros(4000)
    tracemalloc.start()
    run({"x": fed}, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * fed.nbytes
