import operator

import numpy as np

import graphrt as gr
from graphrt.testing import Case, Raises
from tests.cases.sparse import coo, coo_parts, csr, csr_parts

matmul = operator.matmul


def layouts(dense):
    """A matrix in each layout, and as COO with every entry stored twice, once as zero."""
    tidy = gr.to_tensor(dense).to_sparse_coo(2)
    indices, values = tidy.indices().numpy()[:, ::-1], tidy.values().numpy()[::-1]
    twice = coo(np.tile(indices, 2), np.append(values, np.zeros_like(values)), dense.shape)
    return {"CSR": tidy.to_sparse_csr(), "COO": tidy, "untidy COO": twice}


def cases():
    rng = np.random.default_rng(0)
    for dtype in "float32", "int64", "complex64", "float16", "bool", "uint8":
        a, b = (
            rng.integers(-3, 4, shape) * (rng.random(shape) < 0.4) for shape in ((5, 7), (7, 3))
        )
        a, b = ((x * (1 + 2j) if dtype == "complex64" else x).astype(dtype) for x in (a, b))
        product = a @ b + np.zeros((), dtype)  # no -0.0
        for name, x in layouts(a).items():
            yield Case(f"{name} @ dense {dtype}", matmul, [x, b], product)
            yield Case(f"{name} @ vector {dtype}", gr.sparse.mv, [x, b[:, 0]], product[:, 0])
            for other, y in layouts(b).items() if dtype == "float32" or name == "CSR" else ():
                yield Case(f"{name} @ {other} {dtype}", matmul, [x, y], product)
        y = layouts(b)["CSR"]
        yield Case(f"dense @ CSR {dtype}", matmul, [a, y], product)
        yield Case(f"vector @ CSR {dtype}", matmul, [a[0], y], product[0])
    for m, k, n in (0, 2, 3), (2, 0, 3), (2, 3, 0):
        a, b, zeros = np.ones((m, k), "f"), np.ones((k, n), "f"), np.zeros((m, n), "f")
        for name, x in layouts(a).items():
            inputs = [x, b, layouts(b)[name]]
            yield Case(
                f"{name} product {m, k, n}", lambda x, b, y: (x @ b, x @ y), inputs, (zeros,) * 2
            )

    x, y = layouts(np.float32([[1, 2], [0, -1]]))["CSR"], np.float32([[3, 0, 1], [0, 2, 1]])
    best = lambda x, y: csr_parts(gr.sparse.topk(x @ y.to_sparse_csr(), 1))  # noqa: E731
    yield Case("the best of a sparse product", best, [x, y], ([0, 1, 2], [1, 2], [4, -1]))
    yield Case(
        "the best of a dense product",
        lambda x, y: gr.topk(x @ y, 1),
        [x, y],
        ([[4], [0]], [[1], [0]]),
    )
    twice = csr([0, 2], [0, 0], [True, True], [1, 1])
    yield Case("duplicates add before promotion", matmul, [twice, [2.0]], np.float32([2]))
    yield Case(
        "unstored zeros meet no inf", matmul, [csr([0, 1], [0], [1.0], [1, 2]), [2, np.inf]], [2]
    )
    yield Case("a hybrid product", matmul, [coo([[1]], [[1, 2]]), [3, 4]], [0, 11])
    yield Case(
        "an array on the left", lambda y: np.float32([3]) @ y, [coo([[0], [1]], [2.0])], [0, 6]
    )
    n = 2**50
    x = coo([[n - 1, 3, 3], [7, n - 1, 9]], [2, 3, 4], [n, n])
    yield Case("a product of vast shapes", lambda x: coo_parts(x @ x), [x], ([[3], [7]], [6]))
    wide = csr([0, 2, 3], [n - 1, 5, n - 1], [1, 2, 3], [2, n])
    inputs = [csr([0, 2], [0, 1], [1, 10], [1, 2]), wide]
    expected = [[0, 0], [5, n - 1]], [2, 31]
    yield Case(
        "a vast width", lambda x, y: coo_parts((x @ y).to_sparse_coo().coalesce()), inputs, expected
    )

    x = layouts(np.ones((2, 3), "f"))
    for name, inputs, kind, match in [
        *(
            (
                f"{name} by another height",
                [x[name], np.ones(2, "f")],
                ValueError,
                r"shapes \[2, 3\] and \[2\]",
            )
            for name in x
        ),
        *(
            (f"{name} by itself", [x[name], x[name]], ValueError, "last dim of x must be")
            for name in x
        ),
        (
            "dense by another height",
            [np.ones((1, 3), "f"), x["CSR"]],
            ValueError,
            r"\[1, 3\] and \[2, 3\]",
        ),
        ("two dense", [[1], [1]], TypeError, "must be a sparse tensor"),
        ("a cube", [x["CSR"], np.ones((3, 1, 1))], ValueError, "sparse.matmul"),
        ("strings", [x["CSR"], ["a", "b", "c"]], TypeError, "y must be numeric"),
    ]:
        yield Case(f"matmul refuses {name}", gr.sparse.matmul, inputs, Raises(kind, match))
