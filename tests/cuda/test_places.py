import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import graphrt as gr
from graphrt.backends.cuda import device, memory
from graphrt.core.registry import OPS
from graphrt.nn import functional as F

GPU, CPU = gr.CUDAPlace(0), gr.CPUPlace()


@pytest.fixture
def downloads(monkeypatch):
    """The size of each copy to the host, for which the host waits."""
    sizes, download = [], device.current().download

    def counted(target, address):
        sizes.append(target.size)
        download(target, address)

    monkeypatch.setattr(device.current(), "download", counted)
    return sizes


def test_every_registered_op_has_a_cuda_kernel():
    for op in OPS.values():
        if not op.is_custom:
            assert callable(op.load("cuda").function)


def test_tensors_go_where_they_are_sent():
    x = gr.to_tensor([1, 2], place=GPU)
    assert (x.place, x.cpu().place, x.cpu().cuda().place) == (GPU, CPU, GPU)
    assert (gr.to_tensor(x).place, gr.to_tensor(x, "float32", CPU).place) == (GPU, CPU)
    assert repr(x) == "Tensor([1, 2], int64[2], Place(gpu:0))"
    assert gr.set_device("gpu:0") == GPU and gr.get_device() == "gpu:0"
    made = gr.zeros([1]), gr.to_tensor(1), gr.sort([2, 1]), gr.rand([1]), gr.static.Executor()
    assert {each.place for each in made} == {GPU}
    assert (x.cpu() + 1)[[0]].place == CPU


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match=r"cannot use Place\(gpu:99\): this machine has"):
        gr.set_device("gpu:99")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 + [1, 2],
        lambda x: x @ np.ones((2, 2), "int32"),
        lambda x: gr.stack([x[0], [1.0, 2.0]]),
        lambda x: gr.geometric.segment_sum(x, [1, 0]),
        lambda x: F.embedding([1, 0], x, padding_idx=0),
        lambda x: F.one_hot(x.astype("int64"), 3),
        lambda x: gr.normal(x, 1.0),
        lambda x: x * gr.shape(x),
        lambda x: gr.zeros_like(x),
        lambda x: gr.sparse.sparse_coo_tensor([[0, 1]], x),
        lambda x: gr.sparse.matmul(sparse.eye_array(2), x),
    ],
)
def test_plain_data_follows_the_tensors(function):
    for default, place in ("cpu", GPU), ("gpu", CPU):
        gr.set_device(default)
        assert function(gr.to_tensor([[1.0, 2.0], [0.0, 1.0]], place=place)).place == place


@pytest.mark.parametrize(
    "function",
    [gr.add, lambda x, y: gr.concat([x, y]), gr.jit.to_static(lambda x, y: x + y), gr.matmul],
)
def test_mixing_places_is_an_error(function):
    with pytest.raises(ValueError, match=r"one place; got Place\(cpu\) and Place\(gpu:0\)"):
        function(gr.ones([2]), gr.ones([2]).cuda())


def test_the_host_waits_only_for_a_size_or_a_result(downloads):
    x, ids = gr.to_tensor(np.ones((6, 4), "float32"), place=GPU), gr.arange(6).cuda() % 3
    entries = gr.sparse.sparse_coo_tensor(gr.stack([ids, ids]), x[:, 0], [3, 3])
    sums = gr.geometric.segment_sum(gr.gather(x, ids) * 2, ids, 3)
    best = gr.topk(F.softmax(entries @ sums).sort().cumsum(1), 2)[0] + entries.to_dense()[:, :2]
    assert downloads == []
    assert x[x > 0].shape == [24] and downloads == [1]
    assert best.numpy().shape == (3, 2) and max(downloads) == 6


def test_a_program_on_the_gpu_gathers_strings():
    names, program = gr.to_tensor(["ant", "bee", "cat"], place=GPU), gr.static.Program()
    with gr.static.program_guard(program):
        values, order = gr.topk(gr.static.data("x", [None, 3]) * gr.ones([3]), 2)
        fetches = [values, gr.gather(names, order)]
    for place in GPU, CPU:  # a feed is copied to the Executor's place
        feed = {"x": gr.to_tensor([[1.0, 9.0, 5.0]], place=place)}
        values, found = gr.static.Executor(GPU).run(program, feed, fetches, return_numpy=False)
        assert (values.place, found.place, found.tolist()) == (GPU, CPU, [["bee", "cat"]])
        assert gr.static.Executor(CPU).run(program, feed, fetches)[0].tolist() == [[9, 5]]


def test_a_traced_function_runs_where_its_tensors_are():
    weights = gr.ones([2]).cuda()
    assert gr.jit.to_static(lambda x: x * weights.cumsum())(np.ones(2)).place == GPU
    double = gr.jit.to_static(lambda x: x * 2 + 1)
    assert [double(x).place for x in (weights, weights.cpu(), weights)] == [GPU, CPU, GPU]


def test_a_copy_or_a_pickle_keeps_its_place():
    x = gr.to_tensor([[0, 2]], place=GPU)
    for tensor in x, x.to_sparse_csr():
        for twin in copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor)):
            assert (twin.place, twin.to_dense().tolist()) == (GPU, [[0, 2]])


def test_memory_is_used_again_and_can_be_given_back():
    x = gr.zeros([50]).cuda()
    addresses = {(x + 1)._data.address for _ in range(5)}
    assert len(addresses) == 1
    gr.device.empty_cache()
    assert not any(memory._idle.values())
    with pytest.raises(MemoryError, match=r"cannot allocate .* on the GPU"):
        gr.tile(x, [2**50])
    assert (x + 1).sum().item() == 50


def test_threads_share_the_gpu():
    def total(n):
        return (gr.arange(n).cuda() * 2).sort().sum().item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(12))) == [n * (n - 1) for n in range(12)]


def test_what_is_made_from_tensors_on_the_gpu_is_there():
    three = gr.to_tensor(3).cuda()
    assert gr.arange(three).place == gr.to_tensor([three, three]).place == gr.CUDAPlace(0)


def test_a_traced_update_moves_no_tensor():
    total = gr.zeros([2])

    @gr.jit.to_static
    def accumulate(x):
        nonlocal total
        total += x

    with pytest.raises(ValueError, match="one place"):
        accumulate(gr.ones([2]).cuda())
    assert (total.place, total.tolist()) == (gr.CPUPlace(), [0, 0])
