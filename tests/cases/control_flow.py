import graphrt as gr
from graphrt.static.nn import cond, while_loop
from graphrt.testing import Case, Raises
from tests.cases.sparse import coo


def branches(x, limit):
    found = cond(
        x.sum() > limit, lambda: {"a": x[x > 1], "b": 1}, lambda: {"a": x, "b": x.shape[0]}
    )
    return found["a"], found["b"]


def collatz(n):
    def step(n, seen):
        n = cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)
        return n, gr.concat([seen, n[None]])

    return while_loop(lambda n, _: n > 1, step, [n, n[None]])[1]


def nested(n):
    def row(i, total):
        _, total = while_loop(lambda j, _: j < i, lambda j, t: (j + 1, t + i * n), [0, total])
        i += 1
        return i, total

    return while_loop(lambda i, _: i < n, row, [0, 0])[1]


def frontier(edges, x):
    """Steps along the edges while the sparse vector has entries."""
    return while_loop(
        lambda x, _: gr.to_tensor(x.nnz()) > 0, lambda x, n: (x @ edges, n + 1), [x, 0]
    )[1]


def cases():
    yield Case("cond takes the first", branches, [[1, 2, 3], 0], ([2, 3], 1))
    yield Case("cond takes the second", branches, [[1, 2, 3], 9], ([1, 2, 3], 3))
    guarded = lambda x, i: cond(i < 2, lambda: x[i], lambda: -1)  # noqa: E731
    yield Case("the other branch does not run", guarded, [[5, 6], 7], -1)
    yield Case("a fault in a branch", guarded, [[5, 6], -7], Raises(IndexError, "is -7"))
    yield Case("a loop value grows", collatz, [6], [6, 3, 10, 5, 16, 8, 4, 2, 1])

    def sums(n):
        def step(i, seen):
            return i + 1, gr.concat(
                [seen, cond(i > 0, lambda: seen[-1:] + seen[0], lambda: gr.ones([1]))]
            )

        return while_loop(lambda i, _: i < n, step, [0, gr.zeros([0])])[1]

    yield Case("a loop value starts empty", sums, [3], [1, 2, 3])
    yield Case("a loop of no steps", collatz, [1], [1])
    yield Case("nested loops see outside values", nested, [4], 56)
    doubling = lambda x: while_loop(lambda x: x.sum() < 9, lambda x: (x + x.T).tile([1, 1]), [x])[0]  # noqa: E731
    yield Case("a dim of 1 grows", doubling, [[[1, 2]]], [[2, 3], [3, 4]])
    path, start = coo([[0, 1], [1, 2]], [1, 1], [3, 3]), coo([[0], [0]], [1], [1, 3])
    yield Case("a sparse loop value", frontier, [path, start], 3)
    for name, function, kind, match in [
        (
            "an int pred",
            lambda x: cond(x.sum(), lambda: x, lambda: x),
            TypeError,
            "pred must be bool",
        ),
        (
            "many preds",
            lambda x: cond(x > 0, lambda: x, lambda: x),
            ValueError,
            "pred must have one",
        ),
        (
            "a new dtype",
            lambda x: while_loop(lambda x: x.sum() < 9, lambda x: x * 2.0, [x]),
            TypeError,
            "must agree",
        ),
        (
            "a lost value",
            lambda x: while_loop(lambda *_: True, lambda x, _: x, [x, x]),
            TypeError,
            "must agree",
        ),
    ]:
        yield Case(f"control flow refuses {name}", function, [[1, 2]], Raises(kind, match))
