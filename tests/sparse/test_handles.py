import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import graphrt as gr
from tests.cases.sparse import coo, csr

PADDLE_DTYPES = [
    "float16",
    "float32",
    "float64",
    "int16",
    "int32",
    "int64",
    "uint8",
    "complex64",
    "complex128",
]
INDICES, VALUES = [[0, 0, 0, 1], [0, 0, 1, 2]], [1.0, 2.0, 3.0, 4.0]


@pytest.mark.parametrize("dtype", PADDLE_DTYPES)
def test_is_coalesced_eagerly(dtype):
    x = coo(INDICES, VALUES, [2, 3], dtype=dtype)
    assert x.is_coalesced() is False
    assert x.coalesce().is_coalesced() is True
    assert x.is_coalesced() is False
    assert x.to_dense().to_sparse_coo(2).is_coalesced() is True
    for other in x.to_sparse_csr(), x.to_dense():
        with pytest.raises(TypeError, match="is_coalesced: x must be a sparse COO tensor"):
            other.is_coalesced()


@pytest.mark.parametrize("dtype", PADDLE_DTYPES)
def test_is_coalesced_statically_with_misdeclared_values(dtype):
    with gr.static.program_guard(gr.static.Program(), gr.static.Program()):
        indices = gr.static.data("indices", [2, 4], "int64")
        values = gr.static.data("values", [2, 4], dtype)
        x = coo(indices, values, [2, 3], dtype=dtype)
        assert (x.is_coalesced(), x.coalesce().is_coalesced()) == (False, True)
        matrix = csr(gr.static.data("crows", [3], "int64"), indices, values, [2, 3], dtype=dtype)
        for other in matrix, values:
            with pytest.raises(TypeError, match="must be a sparse COO tensor"):
                other.is_coalesced()
        feed = {"indices": np.array(INDICES), "values": np.array(VALUES, dtype)}
        assert gr.static.Executor().run(feed=feed) == []


def test_sorted_indices_are_not_known_to_be_coalesced():
    assert coo([[0, 1]], [1, 2]).is_coalesced() is False


def test_nnz_counts_stored_entries():
    x = coo(INDICES, VALUES)
    counts = x._nnz(), x.coalesce()._nnz(), coo([[], []], [], [3, 3])._nnz()
    assert counts == (4, 3, 0) and type(x.nnz()) is int
    assert csr(np.int32([0, 2, 3]), np.int32([0, 2, 1]), [1, 0, 3], [2, 3])._nnz() == 3
    with pytest.raises(TypeError, match="_nnz: x must be a sparse tensor; got a dense one"):
        x.to_dense()._nnz()


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok", "bsr", "dia"])
def test_scipy_round_trip(layout):
    dense = np.array([[0, 1.5, 0], [2, 0, 0]])
    x = gr.to_tensor(sparse.coo_matrix(dense).asformat(layout))
    assert (x.is_sparse_csr(), x.dtype, x.shape) == (layout == "csr", np.float64, [2, 3])
    back = x.to_scipy()
    np.testing.assert_array_equal(back.toarray(), dense)
    back.data[:] = 9
    np.testing.assert_array_equal(x.to_dense(), dense)


def test_scipy_gets_hybrid_float16_and_batches():
    x = gr.to_tensor(np.arange(8, dtype=np.float16).reshape(2, 2, 2))
    for layout in x.to_sparse_coo(1), x.to_sparse_csr():
        np.testing.assert_array_equal(layout.to_scipy().toarray(), x.astype("float32"), strict=True)


def test_a_corrupt_scipy_matrix_is_refused():
    matrix = sparse.csr_array(np.eye(2))
    matrix.indices[1] = 7
    with pytest.raises(IndexError, match=r"cols\[1\] is 7"):
        gr.to_tensor(matrix)


def test_nobody_can_change_checked_indices():
    source = np.array([[1]])
    x = coo(gr.from_dlpack(source), [5], [2])
    source[0, 0] = 10**9
    np.from_dlpack(x.indices())[0, 0] = 10**9
    handle = x.indices()
    handle += 10**9
    assert x.to_dense().tolist() == [0, 5]


def test_nothing_densifies_silently():
    for use in np.asarray, lambda x: x.numpy(), lambda x: x.tolist(), bool:
        with pytest.raises(TypeError, match="sparse; call to_dense"):
            use(coo([[0]], [1]))


def test_sparse_tensors_pickle_and_print():
    x = pickle.loads(pickle.dumps(coo([[1, 1]], [2, 3]).coalesce()))
    assert x.is_coalesced() and x.to_dense().tolist() == [0, 5]
    assert "coo int64[2]" in repr(x) and "values=Tensor([5]" in repr(x)


@pytest.mark.usefixtures("on_cpu")
def test_a_product_takes_memory_by_its_entries_and_not_its_width():
    x = gr.ones([2000, 200]).to_sparse_csr()
    y = csr(np.arange(201) * 50, np.tile(np.arange(50), 200), gr.ones([10_000]), [200, 2**30])
    assert (x @ y).nnz() == 100_000
    tracemalloc.start()
    x @ y
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20
