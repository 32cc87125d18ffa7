"""Reshaping coordinates, and scattering them into dense tensors."""

from functools import partial

import numpy as np

import graphrt as gr
from graphrt.testing import Case, Raises
from tests.cases.sparse import coo, coo_parts, csr_parts
from tests.harness import recorded


def reshaping(old, new):
    return partial(gr.sparse_reshape, prev_shape=old, new_shape=new)


def cases():
    yield from _bare_coordinates()
    yield from _tensors()
    yield from _to_dense()


def _bare_coordinates():
    for i, c in enumerate(recorded("sparse_reshape")):
        indices, old, new = c["indices"], c["prev_shape"], c["new_shape"]
        expected = c["out_indices"], c["out_shape"]
        yield Case(
            f"sparse_reshape as TensorFlow {i}", gr.sparse_reshape, [indices, old, new], expected
        )
        listed = c["out_indices"], c["out_shape"].tolist()
        yield Case(
            f"sparse_reshape by lists {i}", reshaping(old.tolist(), new.tolist()), [indices], listed
        )
    top, corner = 2**62, np.int32([[69999, 69998]])
    for name, old, new, indices, expected in [
        (
            "past int32",
            [70000, 70000],
            [35000, 140000],
            corner,
            (np.int32([[34999, 139998]]), [35000, 140000]),
        ),
        (
            "past int64",
            [top, top],
            [2**61, 2, -1],
            [[top - 1, 7]],
            ([[2**61 - 1, 1, 7]], [2**61, 2, top]),
        ),
        (
            "up to int64",
            [2**63 - 1],
            [7, -1],
            [[2**63 - 2]],
            ([[6, 2**63 // 7 - 1]], [7, 2**63 // 7]),
        ),
        ("past its own dim", [2, 3], [6], [[0, 5]], ([[5]], [6])),
        ("of nothing", [0, 3], [-1, 5], np.zeros((0, 2), int), (np.zeros((0, 2), int), [0, 5])),
    ]:
        yield Case(f"sparse_reshape {name}", reshaping(old, new), [indices], expected)
    for name, old, new, indices, kind, match in [
        ("a high offset", [2, 3], [6], [[0, 0], [1, 3]], IndexError, r"entry 1 is at \[1, 3\]"),
        ("a negative coordinate", [2, 3], [6], [[1, -1]], IndexError, "entry 0"),
        ("an offset that wraps", [2, 4], [8], [[top, 0]], IndexError, "entry 0"),
        ("an entry of nothing", [0, 3], [0], [[0, 0]], IndexError, "entry 0"),
        ("narrow indices", [70000, 70000], [-1], corner, ValueError, "does not fit in int32"),
        ("another size", [2, 3], [4, -1], [[0, 0]], ValueError, "cannot turn the shape"),
        ("an open -1", [0, 3], [0, -1], np.zeros((0, 2), int), ValueError, "cannot turn the shape"),
        ("a dim past int64", [top, top], [-1], [[0, 0]], ValueError, "sizes in shape must be"),
        ("another rank", [2, 3], [6], [[0]], ValueError, r"indices must be \[nnz, 2\]"),
    ]:
        yield Case(
            f"sparse_reshape refuses {name}", reshaping(old, new), [indices], Raises(kind, match)
        )


def _tensors():
    dense = np.arange(24).reshape(4, 6) % 5 // 3
    x, reshape = gr.to_tensor(dense), gr.sparse.reshape
    yield Case(
        "reshape COO",
        lambda x: reshape(x, [0, -1, 2]),
        [x.to_sparse_coo(2)],
        dense.reshape(4, 3, 2),
    )
    yield Case(
        "reshape CSR", lambda x: x.reshape([2, 3, -1]), [x.to_sparse_csr()], dense.reshape(2, 3, 4)
    )
    yield Case(
        "reshape hybrid",
        lambda x: reshape(x, [2, -1, 6]),
        [x.to_sparse_coo(1)],
        dense.reshape(2, 2, 6),
    )
    yield Case(
        "reshape to a fed size",
        lambda x, n: reshape(x, [n, 8]),
        [x.to_sparse_coo(2), -1],
        dense.reshape(3, 8),
    )
    wide = coo(np.int32([[69999], [69998]]), [1], [70000, 70000])
    yield Case(
        "reshape widens indices",
        lambda x: coo_parts(reshape(x, [-1])),
        [wide],
        ([[70000**2 - 2]], [1]),
    )
    yield Case(
        "reshape keeps CSR",
        lambda x: csr_parts(reshape(x, [1, -1]))[0],
        [x.to_sparse_csr()],
        [0, 9],
    )
    yield Case(
        "reshape widens for a fed size",
        lambda n: gr.sort(reshape(wide, [n]).indices()),
        [-1],
        [[70000**2 - 2]],
    )
    yield Case(
        "blank coordinates",
        lambda: (gr.sparse_reshape([], [2, 3], [6])[0], gr.sparse_to_dense([], [1, 1], [])),
        [],
        (np.zeros((0, 1), int), [[0]]),
    )
    error = Raises(ValueError, "then the dense dims")
    yield Case(
        "reshape refuses new dense dims", lambda x: reshape(x, [8, 3]), [x.to_sparse_coo(1)], error
    )


def _to_dense():
    def scatter(shape):
        return lambda indices, *rest: gr.sparse_to_dense(indices, shape, *rest)

    for name, shape, inputs, expected in [
        ("a scalar index", [3], [1, np.int32(3)], np.int32([0, 3, 0])),
        ("a vector", [4], [[0, 3], [1.5, 2], 9], np.float32([1.5, 9, 9, 2])),
        (
            "a matrix",
            [2, 2],
            [np.int32([[1, 0]]), np.float16([2]), 1.0],
            np.float16([[1, 1], [2, 1]]),
        ),
        ("duplicates of one value", [2], [[1, 1], 3, -1], [-1, 6]),
        ("nothing", [2], [np.zeros(0, int), []], [0, 0]),
        ("into nothing", [0, 2], [np.zeros((0, 2), int), []], np.zeros((0, 2), np.float32)),
        ("a high index", [2, 2], [[[0, 2]], [1]], Raises(IndexError, r"entry 0 is at \[0, 2\]")),
        ("a negative index", [2], [[-1], [1]], Raises(IndexError, "entry 0")),
        ("too few values", [2], [[0, 1], [1]], Raises(ValueError, r"values must be \[2\] or \[\]")),
        ("another rank", [2, 2], [[0], [1]], Raises(ValueError, r"indices must be \[nnz, 2\]")),
    ]:
        yield Case(f"sparse_to_dense of {name}", scatter(shape), inputs, expected)
    error = Raises(ValueError, "default_value holds 0.5")
    yield Case(
        "sparse_to_dense refuses to truncate", lambda v: scatter([2])([0], v, 0.5), [[1]], error
    )
