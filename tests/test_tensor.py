import copy
import pickle
import re

import numpy as np
import pytest

import graphrt as gr
from graphrt.core.dtypes import NUMERIC
from tests.harness import finish, python


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        ([1, 2], "int64"),
        ([True], "bool"),
        ([1, 2.5], "float32"),
        (1j, "complex64"),
        ([], "float32"),
        (range(3), "int64"),
        (np.float64(1), "float64"),
        (np.arange(3, dtype=">i2"), "int16"),
        ([np.zeros(2), np.ones(2)], "float64"),
        (np.array([1, 2], object), "int64"),
        ([0.5, 2**70], "float32"),
        ("dé", gr.string),
        (np.array(["a", "bc"], ">U2"), gr.string),
        (np.array(["a", "b\0"], object), gr.string),
    ],
)
def test_default_dtypes(data, dtype):
    tensor = gr.to_tensor(data)
    assert tensor.dtype == dtype
    assert tensor.tolist() == np.asarray(data).tolist()


@pytest.mark.parametrize("dtype", NUMERIC)
def test_a_dtype_has_three_spellings(dtype):
    for spelling in dtype.name, dtype.type, getattr(gr, dtype.name):
        assert gr.to_tensor([1], spelling).dtype == dtype


def endless():
    nested = []
    nested.append(nested)
    return nested


@pytest.mark.parametrize(
    ("data", "dtype", "kind", "match"),
    [
        ([[1], [2, 3]], None, ValueError, "in equal rows"),
        ([1, "a"], None, ValueError, "all numbers or all strings"),
        (["a", 1], None, ValueError, "all numbers or all strings"),
        ([1, None], None, TypeError, "got NoneType"),
        (b"bytes", None, TypeError, "numbers or strings"),
        ([2**63], None, ValueError, "does not fit in int64"),
        ([-1, 2**63], None, ValueError, "does not fit in int64"),
        ([300], "int8", ValueError, "300, which does not fit in int8"),
        (["1"], "int64", TypeError, "cannot be int64"),
        (np.uint32([1]), None, TypeError, "uint32, which graphrt lacks"),
        ([1], "float128x", TypeError, "dtype must be one of"),
        (endless(), None, ValueError, "at most 32 dims"),
    ],
)
def test_bad_data_is_refused(data, dtype, kind, match):
    with pytest.raises(kind, match=f"to_tensor: .*{match}"):
        gr.to_tensor(data, dtype)


@pytest.mark.parametrize("size", [6, 60_000])
def test_to_tensor_and_numpy_copy(size):
    source = np.arange(size).reshape(2, -1)
    expected = source.tolist()
    whole, strided = gr.to_tensor(source), gr.to_tensor(source.T[::-1])
    source[:] = 0
    whole.numpy()[:] = 0
    assert whole.tolist() == expected == strided.numpy()[::-1].T.tolist()


def test_asarray_is_a_read_only_view_and_dlpack_shares():
    source = np.arange(3)
    tensor = gr.from_dlpack(source)
    view = np.asarray(tensor)
    assert np.shares_memory(view, source) and not view.flags.writeable
    assert np.shares_memory(np.from_dlpack(tensor), source)
    assert np.array(tensor).flags.writeable
    assert not np.shares_memory(gr.to_tensor(tensor), source)


def test_shape_equals_a_list_or_a_tuple():
    shape = gr.zeros([2, 3]).shape
    assert shape == [2, 3] and shape == (2, 3) and shape != (3, 2) and shape[1:] == (3,)


def test_an_update_changes_one_tensor_only():
    x = same = gr.to_tensor([1, 2])
    others = x.reshape([2]), x.astype("int64"), x.cpu(), copy.copy(x), x.to_dense()
    x += 1
    assert same.tolist() == [2, 3]
    assert all(other.tolist() == [1, 2] for other in others)
    with pytest.raises(TypeError, match="/=: cannot turn int64"):
        x /= 2
    with pytest.raises(ValueError, match=r"into \[1, 2\]"):
        x += [[1, 1]]


def test_tensors_pickle_and_hash_by_identity():
    x = gr.to_tensor(["a", "bc"])
    twin = pickle.loads(pickle.dumps(x))
    assert twin.tolist() == ["a", "bc"] and len({x, twin, x}) == 2
    assert x in [None, x]


def test_one_element_converts_to_python():
    x = gr.to_tensor([2])
    assert (int(x), float(x), bool(x), "abc"[x], f"{x:03d}", len(x)) == (
        2,
        2.0,
        True,
        "c",
        "002",
        1,
    )
    with pytest.raises(ValueError, match="must have one element"):
        bool(gr.to_tensor([1, 2]))


def test_numpys_functions_take_tensors():
    x = gr.to_tensor([[3, 1]])
    assert (np.sum(x), np.mean(a=x), np.concatenate([x, x]).shape) == (4, 2, (2, 2))


@pytest.mark.parametrize(
    "use",
    ["gr.zeros([1]).cuda()", "gr.set_device('gpu:0')", "gr.static.Executor(gr.CUDAPlace(0))"],
)
def test_without_a_gpu_the_error_says_what_is_missing(use):
    code = f"""
        import graphrt as gr
        try:
            {use}
        except ValueError as error:
            print(gr.is_compiled_with_cuda(), gr.ones([1]).sum().place, error)
    """
    printed = finish(python(code, NUMBA_ENABLE_CUDASIM="0", CUDA_VISIBLE_DEVICES=""))
    assert re.match(r"False Place\(cpu\) .*gpu:0.*(\[cuda\]|NVIDIA driver)", printed)
