import gc
from types import SimpleNamespace

import numpy as np
import pytest

import graphrt as gr
from graphrt.backends.cuda import device
from tests.harness import is_simulated


@pytest.fixture
def orders(monkeypatch):
    """Each pair of streams of which the second was made to wait for the first."""
    pairs = []
    monkeypatch.setattr(device.current(), "order", lambda *pair: pairs.append(pair))
    return pairs


def lent(x, **changes):
    return SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__ | changes, owner=x)


def address(x):
    return x.__cuda_array_interface__["data"][0]


@pytest.mark.parametrize("dtype", ["bool", "float16", "int64", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_both_protocols_share_memory(shape, dtype):
    x = gr.ones(shape, dtype).cuda()
    assert x.__dlpack_device__() == (2, 0)
    for twin in gr.from_dlpack(x), gr.from_dlpack(lent(x)):
        assert (address(twin), twin.dtype, twin.tolist()) == (address(x), dtype, x.tolist())
    assert not hasattr(x.cpu(), "__cuda_array_interface__")


@pytest.mark.parametrize("borrow", [gr.from_dlpack, lambda x: gr.from_dlpack(lent(x))])
def test_lent_memory_outlives_an_update_of_the_tensor(borrow):
    x = gr.arange(3).cuda()
    twin = borrow(x)
    x[0] = 7
    x += 1
    del x
    gc.collect()
    others = [gr.full([3], 9, "int64").cuda() for _ in range(4)]
    assert twin.tolist() == [0, 1, 2] and others[0].tolist() == [9, 9, 9]


def test_a_strided_array_and_to_tensor_copy():
    x = gr.arange(6).cuda()
    backward = lent(x, shape=(2, 2), strides=(-8, 24), data=(address(x) + 8, False))
    assert gr.from_dlpack(backward).tolist() == [[1, 4], [0, 3]]
    copied = gr.to_tensor(lent(x))
    assert address(copied) != address(x) and copied.tolist() == x.tolist()


def test_the_indices_of_a_sparse_tensor_are_not_lent():
    indices = gr.ones([2]).cuda().to_sparse_coo().indices()
    assert indices._data.address not in (address(indices), address(gr.from_dlpack(indices)))


def test_streams_are_ordered_both_ways(orders):
    x = gr.ones([2]).cuda()
    for stream in None, -1, 1, 77:
        x.__dlpack__(stream=stream, max_version=(1, 0))
    gr.from_dlpack(lent(x, stream=88))
    assert orders == [(1, 77), (88, 1)]


def test_numpy_gets_a_copy_on_request():
    x = gr.arange(2).cuda()
    assert np.from_dlpack(x, device="cpu").tolist() == np.asarray(x).tolist() == [0, 1]
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(x, copy=False)


@pytest.mark.skipif(is_simulated(), reason="the peers need a real GPU")
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_peer_on_its_own_stream(name):
    peer = pytest.importorskip(name)
    stream = peer.cuda.Stream() if name == "torch" else peer.cuda.Stream(non_blocking=True)
    with peer.cuda.stream(stream) if name == "torch" else stream:
        x = gr.ones([1 << 26]).cuda().cumsum(dtype="int64")
        theirs = peer.from_dlpack(x)
        theirs *= 2
        ours = gr.from_dlpack(theirs)
        assert address(ours) == address(x) and ours[-1].item() == 1 << 27
