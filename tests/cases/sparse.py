"""Building sparse tensors, coalescing them, and changing their layout."""

from functools import partial

import numpy as np

import graphrt as gr
from graphrt.core.dtypes import NUMERIC
from graphrt.testing import Case, Raises

coo, csr = gr.sparse.sparse_coo_tensor, gr.sparse.sparse_csr_tensor


def coo_parts(x):
    return x.indices(), x.values()


def csr_parts(x):
    return x.crows(), x.cols(), x.values()


def nnz(x):
    return gr.to_tensor(x.nnz())


def cases():
    yield from _construction()
    yield from _duplicates()
    yield from _layouts()
    yield from _errors()


def _construction():
    entries = [[[0, 1], [2, 0]], [5.0, 3.0]]
    yield Case("COO", partial(coo, shape=[2, 3]), entries, np.float32([[0, 0, 5], [3, 0, 0]]))
    yield Case(
        "COO infers its shape",
        lambda i, v: coo(i.reshape([2, -1]), v),
        entries,
        [[0, 0, 5], [3, 0, 0]],
    )
    yield Case(
        "COO in a dtype",
        partial(coo, shape=[2, 3], dtype="int16"),
        entries,
        np.int16([[0, 0, 5], [3, 0, 0]]),
    )
    yield Case("COO of a fed size", lambda i, v, n: coo(i, v, [n]), [[[1]], [4], 3], [0, 4, 0])
    yield Case("hybrid COO infers its shape", lambda v: coo([[1]], v), [[[1, 2]]], [[0, 0], [1, 2]])
    yield Case("empty COO", lambda: coo([[], []], [], [1, 2]), [], np.zeros((1, 2), np.float32))
    yield Case(
        "empty COO infers its shape", lambda: coo([[], []], []), [], np.zeros((0, 0), np.float32)
    )
    yield Case(
        "CSR adds a repeated column",
        partial(csr, shape=[1, 3]),
        [[0, 3], [2, 0, 2], [1, 4, 6]],
        [[4, 0, 7]],
    )
    yield Case(
        "CSR with no rows", lambda: csr([0], [], [], [0, 2]), [], np.zeros((0, 2), np.float32)
    )
    narrow = [np.int32([0, 1]), np.int32([1]), np.float32([2])]
    yield Case(
        "CSR keeps int32", lambda *parts: csr_parts(csr(*parts, [1, 2])), narrow, tuple(narrow)
    )
    batch = [[0, 1, 1, 0, 0, 2], [1, 0, 1], [1, 2, 3]]
    yield Case(
        "a CSR batch", partial(csr, shape=[2, 2, 2]), batch, [[[0, 1], [0, 0]], [[0, 0], [2, 3]]]
    )
    yield Case("a CSR batch's parts", csr_parts, [csr(*batch, [2, 2, 2])], tuple(batch))


def _duplicates():
    x = coo([[1, 1, 2]], [5, -5, -2], [3])
    yield Case("a zero sum stays stored", lambda x: (nnz(x), nnz(x.coalesce())), [x], (3, 2))
    for number, dtype in enumerate(NUMERIC):
        indices = np.array([[1, 0, 1, 1], [0, 2, 0, 1]], [np.int32, np.int64][number % 2])
        x = coo(indices, np.array([1, 2, 3, 4], dtype), [2, 3])
        merged = indices[:, [1, 0, 3]], np.array([2, 4, 4], dtype)
        dense = np.array([[0, 0, 2], [4, 4, 0]], dtype)
        yield Case(f"coalesce {dtype}", lambda x: x.coalesce().values(), [x], merged[1])
        yield Case(
            f"{dtype} through each layout",
            lambda x: (x, x.to_sparse_csr(), x.to_dense().to_sparse_coo(1)),
            [x],
            (dense,) * 3,
        )
    yield Case(
        "coalesce keeps int32",
        lambda i: coo(i, [1, 1], [4]).coalesce().indices(),
        [np.int32([[3, 3]])],
        np.int32([[3]]),
    )
    for values, dtype, total in (
        ([True, True], "float32", 1),
        ([1, -1], "bool", 0),
        ([0.5, 0.5], "int32", 1),
    ):
        x = coo([[0, 0]], values)
        yield Case(
            f"duplicates add before a cast to {dtype}",
            partial(gr.to_tensor, dtype=dtype),
            [x],
            [total],
        )
    trues = coo([[0] * 256], [True] * 256)
    yield Case(
        "bool duplicates are or", lambda x: (x, x.coalesce()), [trues], (np.array([True]),) * 2
    )
    halves = coo([[0] * 3000], np.ones(3000, np.float16))
    yield Case(
        "float16 adds in float32", lambda x: (x, x.coalesce()), [halves], (np.float16([3000]),) * 2
    )
    hybrid = coo([[3, 3]], [[1, 2], [10, 20]], [4, 2])
    yield Case("hybrid coalesce", lambda x: coo_parts(x.coalesce()), [hybrid], ([[3]], [[11, 22]]))
    nothing = coo([[]], [], [4, 2])
    yield Case(
        "empty hybrid", lambda x: x.coalesce().values(), [nothing], np.zeros((0, 2), np.float32)
    )
    top = 2**62
    huge = coo([[top, 0, top, top], [5, top, 1, 5], [top, 0, 0, top]], [1, 2, 3, 4], [top + 1] * 3)
    expected = [[0, top, top], [top, 1, 5], [0, 0, top]], [2, 3, 5]
    yield Case("coalesce past int64", lambda x: coo_parts(x.coalesce()), [huge], expected)


def _layouts():
    x = coo([[2, 0, 2, 2], [3, 1, 0, 3]], [1, 2, 3, 4], [4, 4])
    yield Case(
        "COO to CSR",
        lambda x: csr_parts(x.to_sparse_csr()),
        [x],
        ([0, 1, 1, 3, 3], [1, 0, 3], [2, 3, 5]),
    )
    x = csr([0, 0, 3], [2, 0, 2], [1, 4, 6], [2, 3])
    yield Case(
        "CSR to COO",
        lambda x: coo_parts(x.to_sparse_coo(2)),
        [x],
        ([[1, 1, 1], [2, 0, 2]], [1, 4, 6]),
    )
    dense = np.float32([[0, np.nan], [-0.0, 0], [3, 0]])
    yield Case(
        "NaN is stored",
        lambda x: csr_parts(x.to_sparse_csr()),
        [dense],
        ([0, 1, 1, 2], [1, 0], [np.nan, 3]),
    )
    yield Case(
        "dense to hybrid", lambda x: coo_parts(x.to_sparse_coo(1)), [dense], ([[0, 2]], dense[::2])
    )
    cube = np.arange(24).reshape(2, 3, 4) % 5 // 3
    yield Case("a batch to CSR", lambda x: x.to_sparse_csr(), [cube], cube)
    yield Case("hybrid to CSR", lambda x: x.to_sparse_coo(1).to_sparse_csr(), [cube], cube)
    yield Case("more sparse dims", lambda x: x.to_sparse_coo(1).to_sparse_coo(2), [cube], cube)
    for shape in (0, 3), (3, 0), (0, 2, 2), (2, 0, 2):
        empty = np.zeros(shape)
        yield Case(
            f"layouts of {shape}",
            lambda x: (x.to_sparse_csr(), x.to_sparse_coo(1)),
            [empty],
            (empty,) * 2,
        )
    x = csr([0, 4, 4, 6], [3, 0, 1, 3, 2, 1], [2, 5, np.nan, 3, -1, -1], [3, 4])
    best = [0, 2, 2, 4], [1, 0, 1, 2], [np.nan, 5, -1, -1]
    yield Case(
        "sparse topk adds duplicates first", lambda x: csr_parts(gr.sparse.topk(x, 2)), [x], best
    )
    yield Case(
        "sparse topk of COO, k fed",
        lambda x, k: csr_parts(gr.sparse.topk(x, k)),
        [x.to_sparse_coo(), 2],
        best,
    )
    yield Case(
        "sparse topk of none and all",
        lambda x: tuple(nnz(gr.sparse.topk(x, k)) for k in (0, 2**70)),
        [x],
        (0, 5),
    )


def _errors():
    square, matrix = partial(coo, shape=[2, 2]), partial(csr, shape=[2, 2])
    x = coo([[0], [0]], [1.0])
    for name, function, inputs, kind, match in [
        ("a high entry", square, [[[0], [2]], [1]], IndexError, r"entry 0 is at \[0, 2\], outside"),
        (
            "a negative entry",
            square,
            [[[0, -1], [0, 0]], [1, 1]],
            IndexError,
            r"entry 1 is at \[-1, 0\]",
        ),
        (
            "negative int32",
            partial(coo, shape=[2**40]),
            [np.int32([[-1]]), [1]],
            IndexError,
            "entry 0",
        ),
        (
            "too few values",
            square,
            [[[0, 1], [0, 1]], [1]],
            ValueError,
            r"values must have the shape \[2\]",
        ),
        (
            "flat indices",
            square,
            [[0, 1], [1, 1]],
            ValueError,
            r"indices must be \[sparse_dim, nnz\]",
        ),
        ("too many dims", square, [[[0]] * 3, [1]], ValueError, "do not suit the shape"),
        (
            "float indices",
            square,
            [[[0.0], [0.0]], [1]],
            TypeError,
            "indices must be int32 or int64",
        ),
        ("strings", square, [[[0], [0]], ["a"]], TypeError, "values must be numeric"),
        ("falling crows", matrix, [[0, 3, 2], [0, 1], [1, 1]], ValueError, r"crows\[1\] is 3"),
        (
            "short crows",
            matrix,
            [[0, 2], [0, 1], [1, 1]],
            ValueError,
            r"crows must have the shape \[3\]",
        ),
        ("late crows", matrix, [[1, 1, 2], [0, 1], [1, 1]], ValueError, r"crows\[0\] is 1"),
        ("early crows", matrix, [[0, 1, 1], [0, 1], [1, 1]], ValueError, "must end at the number"),
        ("a high column", matrix, [[0, 1, 2], [0, 2], [1, 1]], IndexError, r"cols\[1\] is 2"),
        ("too few cols", matrix, [[0, 1, 1], [0], [1, 1]], ValueError, "of one length"),
        ("a 1-d CSR", lambda x: x.to_sparse_csr(), [[1]], ValueError, "must have 2 or 3 dims"),
        ("fewer sparse dims", lambda x: x.to_sparse_coo(1), [x], ValueError, "at least 2"),
        ("nnz of bad parts", lambda i, v: nnz(coo(i, v, [2])), [[[9]], [1]], IndexError, "entry 0"),
        ("flat hybrid values", square, [np.zeros((1, 0), int), []], ValueError, "values must have"),
        ("a dense op", gr.sort, [x], TypeError, "sort: x must be dense"),
        ("filling", gr.exp, [x], TypeError, "exp: x must be dense"),
        (
            "crows of COO",
            lambda x: x.crows(),
            [x],
            TypeError,
            "must be a sparse CSR tensor; got a COO",
        ),
        ("a negative k", gr.sparse.topk, [x, -1], ValueError, "k must not be negative"),
        (
            "a huge dense",
            lambda x: x.to_dense(),
            [coo([[0]] * 2, [1], [2**40] * 2)],
            MemoryError,
            "cannot",
        ),
    ]:
        yield Case(f"sparse tensors refuse {name}", function, inputs, Raises(kind, match))
