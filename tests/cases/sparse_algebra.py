import operator

import numpy as np
from scipy import special

import graphrt as gr
from graphrt import sparse
from graphrt.testing import Case, Close, Raises
from tests.cases.sparse import coo, coo_parts, csr, csr_parts
from tests.cases.sparse_products import layouts
from tests.harness import table

A = np.float32([[0, 2, 0, -1], [0, 0, 0, 0], [4, 0, 0, 0.5]])
B = np.float32([[1, 4, 0, 0], [0, 0, 0, 0], [-4, 0, 8, 2]])
UNARY = {
    **{name: getattr(np, name) for name in ("sin", "tan", "sinh", "tanh", "log1p", "expm1")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "tan", "sinh", "tanh")},
    **{name: getattr(np, name) for name in ("abs", "sqrt", "square", "deg2rad", "rad2deg")},
    "neg": np.negative,
}


def cases():
    yield from _edge_cases()
    halves = coo([[0, 2, 0]], [0.25, 0.125, 0.25])
    for name, function in UNARY.items():
        expected = Close(function(np.float32([0.5, 0, 0.125])))
        yield Case(f"sparse.{name} of duplicates", getattr(sparse, name), [halves], expected)
    for layout, x in layouts(A).items():
        for name, function, inputs, expected in _on_matrices(x):
            yield Case(f"{layout} {name}", function, [x, *inputs], expected)
        for other, y in layouts(B).items():
            for name in "add", "sub", "mul":
                function = getattr(operator, name)
                expected = function(A, B) + 0
                yield Case(f"{layout} {name} {other}", function, [x, y], expected)
    yield from _on_cubes()
    x, wide = layouts(A)["CSR"], layouts(np.ones((3, 5), "f"))
    for name, function, inputs, kind, match in [
        ("a number added", lambda x: x + 1, [x], TypeError, "would fill"),
        *(
            (f"a wider {n}", operator.add, [x, y], ValueError, "must agree")
            for n, y in wide.items()
        ),
        ("a long vector", operator.mul, [x, np.ones(5)], ValueError, "must broadcast to"),
        ("a bad row", sparse.gather, [x, [3]], IndexError, r"index\[0\] is 3"),
        ("a step", lambda x: x[::2], [x], IndexError, "without a step"),
        ("a bad perm", lambda x: x.transpose([0, 0]), [x], ValueError, "each of 2 axes"),
        ("an uneven concat", lambda *x: gr.concat(x), [x, wide["CSR"]], ValueError, "must agree"),
        ("a dense tensor", sparse.sin, [A], TypeError, "must be a sparse tensor"),
        ("a wider product", sparse.masked_matmul, [A, A.T, x], ValueError, "shape of y"),
        (
            "narrow indices",
            lambda x: sparse.cast(x, "int32"),
            [coo([[2**31]], [1])],
            ValueError,
            "int32",
        ),
    ]:
        yield Case(f"sparse ops refuse {name}", function, inputs, Raises(kind, match))


def _edge_cases():
    x = coo([[1, 1, 2]], [5, -5, -2], [3])
    yield Case("duplicates cancel first", lambda x: (abs(x), x * x), [x], ([0, 0, 2], [0, 0, 4]))
    inputs = [csr([0, 3], [2, 0, 2], [1, 4, 6], [1, 3]), layouts(np.int64([[1, 1, 1]]))["CSR"]]
    yield Case("an untidy row is added", operator.add, inputs, [[5, 1, 8]])
    hybrid = coo([[3, 3]], [[1, 2], [10, 20]], [4, 2])
    yield Case("a hybrid sum", lambda x: coo_parts(x + x), [hybrid], ([[3]], [[22, 44]]))
    blank = coo(np.zeros((1, 0), int), np.zeros((0, 2), int), [4, 2])
    yield Case("a blank sum", lambda x: (x + x).values(), [blank], np.zeros((0, 2), int))
    yield from table(
        sparse.divide,
        (
            "stored zeros",
            {},
            [coo([[0, 1]], [1, 0], [4]), coo([[1, 2]], [0, 2], [4])],
            [np.inf, np.nan, 0, 0],
        ),
    )
    yield Case(
        "duplicates add before inf", lambda x: x * np.inf, [coo([[0, 0]], [2.0, -1.0])], [np.inf]
    )
    yield Case(
        "duplicates add before overflow", lambda x: x * 2, [coo([[0, 0]], [3e38, -3e38])], [0]
    )
    far = coo([[0, 0]], [2**40 + 1, -(2**40)])
    yield Case("duplicates add before rounding", lambda x: x.astype("float32"), [far], [1])
    for a, b in ((4, 0, 0), (4, 0, 1)), ((0, 0, 1), (1, 1)), ((2, 2, 0), (2, 0, 0)):
        a, b = np.ones(a), np.ones(b)
        inputs = [gr.to_tensor(a).to_sparse_coo(), b]
        yield Case(f"a batch of {a.shape} @ {b.shape}", operator.matmul, inputs, a @ b)
    yield Case("isnan of a sum", sparse.isnan, [coo([[1, 1]], [np.inf, -np.inf])], [False, True])
    yield Case(
        "a cast adds first",
        lambda x: csr_parts(sparse.cast(x, "int32", "int8")),
        [csr([0, 2], [1, 1], [0.5, 0.5], [1, 2])],
        (np.int32([0, 1]), np.int32([1]), np.int8([1])),
    )


def _on_matrices(x):
    F, stored = sparse.nn.functional, A != 0
    is_csr, tidy = x.is_sparse_csr(), np.where(stored, A, -np.inf)
    by_row = np.insert(special.softmax(tidy[::2], 1), 1, 0, 0)
    for name, function, inputs, expected in [
        ("times a number", lambda x: 3 * x / 2, [], A * 1.5),
        ("times a row", operator.mul, [B[0]], A * B[0]),
        ("over a column", operator.truediv, [B[:, :1] + 1], A / (B[:, :1] + 1)),
        ("times a matrix", lambda x, y: y * x, [B], A * B),
        ("from a dense tensor", lambda x, y: y - x, [B], B - A),
        ("pow", lambda x: x**3, [], A**3),
        (
            "relus",
            lambda x: F.relu(x) + F.relu6(x * 2) + F.leaky_relu(x, 2),
            [],
            A.clip(0) + (2 * A).clip(0, 6) + np.where(A < 0, 2 * A, A),
        ),
        ("mask_as", lambda x, y: sparse.mask_as(y, x), [B], B * stored),
        ("transpose", lambda x: x.T, [], A.T),
        ("sum of all", sparse.sum, [], A.sum(keepdims=True) if is_csr else A.sum()[None]),
        ("sum of rows", lambda x: x.sum(1), [], A.sum(1, keepdims=is_csr)),
        ("sum of columns", lambda x: x.sum(0, keepdim=True), [], A.sum(0, keepdims=True)),
        ("slice", lambda x: sparse.slice(x, [0, -1], [-2, 1], [9, 4]), [], A[-2:, 1:]),
        ("a fed slice", lambda x, n: x[:, n:], [-1], A[:, -1:]),
        ("an empty slice", lambda x: x[2:1], [], A[2:1]),
        ("gather", gr.gather, [[2, 1, -1, 0]], A[[2, 1, -1, 0]]),
        ("gather of columns", lambda x, i: x[:, i], [np.int32([3, 0, 3])], A[:, [3, 0, 3]]),
        ("concat", lambda x: gr.concat([x, x * 2]), [], np.vstack([A, 2 * A])),
        (
            "concat of columns",
            lambda x: sparse.concat([x, x.to_sparse_coo()], -1),
            [],
            np.hstack([A, A]),
        ),
        (
            "masked_matmul",
            lambda x, a, b: sparse.masked_matmul(a, b, x),
            [B, B.T @ B],
            B @ B.T @ B * stored,
        ),
        (
            "addmm",
            lambda x, c, y: sparse.addmm(c, x, y, 2, 3),
            [B, B.T @ B],
            2 * B + 3 * A @ B.T @ B,
        ),
        ("sparse addmm", lambda x: sparse.addmm(x, x, x.T @ x), [], A + A @ A.T @ A),
    ]:
        yield name, function, inputs, expected + 0  # no -0.0
    yield "softmax", sparse.softmax, [], Close(by_row)
    yield "softmax of columns", lambda x: sparse.softmax(x.T, 0), [], Close(by_row.T)


def _on_cubes():
    cube, weights = np.stack([A, B]), np.stack([B.T, A.T])
    dense = gr.to_tensor(cube)
    for layout, x in {
        "CSR": dense.to_sparse_csr(),
        **{n: dense.to_sparse_coo(n) for n in (1, 2, 3)},
    }.items():
        for name, function, inputs, expected in [
            ("plus CSR", operator.add, [dense.to_sparse_csr()], 2 * cube),
            ("times a vector", operator.mul, [B[:, :1]], cube * B[:, :1]),
            ("transpose", lambda x: x.transpose([2, 0, 1]), [], cube.transpose(2, 0, 1)),
            ("sum", lambda x: x.sum([0, 2], keepdim=True), [], cube.sum((0, 2), keepdims=True)),
            ("slice", lambda x: x[1:, :, :3], [], cube[1:, :, :3]),
            ("gather", lambda x: x.gather([2, 2], 1), [], cube[:, [2, 2]]),
            ("concat", lambda x: gr.concat([x, x], 2), [], np.concatenate([cube, cube], 2)),
            ("@ a matrix", operator.matmul, [B.T], cube @ B.T),
            ("@ a batch", operator.matmul, [weights], cube @ weights),
            ("after a vector", lambda x, y: y @ x, [B[:, 0]], B[:, 0] @ cube),
            ("after a batch", lambda x, y: y @ x, [weights], weights @ cube),
            ("@ a sparse batch", lambda x: x @ x.transpose([0, 2, 1]), [], cube @ cube.mT),
        ]:
            yield Case(f"a cube in {layout} {name}", function, [x, *inputs], expected + 0)
    x, expected = dense.to_sparse_csr(), cube @ weights @ cube * (cube != 0)
    yield Case(
        "a batched masked_matmul",
        sparse.masked_matmul,
        [cube, weights @ cube, x],
        expected + 0,
    )
    x = coo([[0, 0, 1], [1, 1, 0], [0, 2, 2]], [3.0, 3.0, 1.0])
    yield Case("softmax of a cube", lambda x: sparse.softmax(x).values(), [x], [0.5, 0.5, 1])
    x = coo([[1]], [[2.0, 2.0]])
    yield Case("softmax of a dense dim", sparse.softmax, [x], [[0, 0], [0.5, 0.5]])
