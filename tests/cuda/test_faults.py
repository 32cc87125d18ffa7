import numpy as np
import pytest

import graphrt as gr
from graphrt.backends.cuda.faults import MAX_PENDING
from graphrt.nn import functional as F
from tests.cuda.compare import same
from tests.harness import finish, python


def bad_gather():
    return gr.gather(gr.arange(3).cuda(), [0, 7, 9])


@pytest.mark.parametrize(
    "function",
    [
        gr.gather,
        gr.jit.to_static(lambda x, i: (gr.gather(x, i) * 2).sum(1)),
        lambda x, i: gr.gather(x[:0], i),
        lambda x, i: x[i, i],
        lambda x, i: x[:0][i, i],
        lambda x, i: F.embedding(i, x),
        lambda x, i: F.embedding_bag([0, 1], x, i),
        lambda x, i: gr.geometric.segment_sum(x, i, 3),
        lambda x, i: gr.geometric.segment_sum(x, i, 0),
        lambda x, i: gr.sparse.sparse_coo_tensor(i[None], x, [3, 2]).to_dense(),
        lambda x, i: gr.sparse.sparse_csr_tensor(i, [0, 1], x[0], [2, 2]) @ x.T,
        lambda x, i: gr.sparse.sparse_csr_tensor([0, 3], i, x[:, 0], [1, 2]).to_dense(),
        lambda x, i: gr.sparse_to_dense(i, [3], x[:, 0]),
    ],
)
@pytest.mark.parametrize("index", [[0, 5, 2**40], [0, -(2**63), 1]])
def test_a_bad_index_raises_the_cpus_error(function, index):
    with pytest.raises((IndexError, ValueError)):
        function(gr.ones([3, 2]), gr.to_tensor(index))
    same(function, np.ones((3, 2), "float32"), index)


@pytest.mark.parametrize(
    "read",
    [
        gr.Tensor.numpy,
        gr.Tensor.cpu,
        gr.Tensor.__dlpack__,
        repr,
        lambda x: x.__cuda_array_interface__,
        lambda x: (x + 1).reshape([1, 3]).sum().item(),
        lambda x: gr.to_tensor(x).tolist(),
        lambda x: gr.gather(gr.to_tensor(["a", "b", "c"]), x),
    ],
)
def test_each_read_of_what_depends_on_it_raises(read):
    result = bad_gather()
    for _ in range(2):
        with pytest.raises(IndexError, match=r"index\[1\] is 7"):
            read(result)


def test_other_results_are_unharmed():
    result = bad_gather()
    assert gr.gather(gr.arange(3).cuda(), [2]).tolist() == [2]
    with pytest.raises(IndexError):
        result.tolist()
    assert gr.gather(gr.arange(3).cuda(), [1]).tolist() == [1]


def test_a_bad_write_leaves_the_tensor_as_it_was():
    x = gr.arange(3).cuda()
    with pytest.raises(IndexError, match="out of bounds"):
        x[[1, 3]] = 9
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize("optimize", [False, True])
def test_a_late_error_names_the_line_that_built_the_node(optimize):
    program = gr.static.Program()
    with gr.static.program_guard(program):
        y = gr.gather(gr.static.data("x", [None]), gr.static.data("i", [None], "int64")) * 2
    executor = gr.static.Executor("gpu", optimize=optimize)
    with pytest.raises(IndexError, match=r"is 4.*in the node built at .*test_faults\.py"):
        executor.run(program, {"x": [1.0], "i": [4]}, [y])


def test_a_long_chain_holds_few_checks():
    x = gr.arange(2).cuda()
    for _ in range(MAX_PENDING + 2):
        x = gr.gather(x, [1, 0])
    assert len(x._data.checks) <= MAX_PENDING and x.tolist() == [0, 1]


@pytest.mark.parametrize("spoilt", ["index", "value"])
def test_an_earlier_fault_does_not_spread_through_a_write(spoilt):
    x = gr.arange(3).cuda()
    with pytest.raises(IndexError, match="is 7"):
        x[bad_gather() if spoilt == "index" else [0, 1, 2]] = (
            9 if spoilt == "index" else bad_gather()
        )
    assert x.tolist() == [0, 1, 2]


def test_a_fault_in_a_step_of_a_loop_outlives_its_value():
    def last_step(table, ids):
        step = lambda i, _: (i + 1, gr.gather(table, gr.gather(ids, i)))  # noqa: E731
        return gr.static.nn.while_loop(lambda i, _: i < 2, step, [0, table[0]])[1]

    same(gr.jit.to_static(last_step), [1.0, 2.0], [5, 1])


def test_a_forked_child_is_told_to_spawn():
    code = """
        import os, warnings, graphrt as gr
        x = gr.ones([2]).cuda()
        warnings.simplefilter("ignore", DeprecationWarning)
        if not os.fork():
            try:
                x.numpy()
            except RuntimeError as error:
                print(error, gr.ones([2]).sum().item(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert finish(python(code)).endswith("'spawn' method 2.0")
