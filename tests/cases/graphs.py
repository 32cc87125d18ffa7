import numpy as np

from graphrt import geometric
from graphrt.testing import Case, Close, Raises
from tests.harness import table

inf, nan = np.inf, np.nan
NONE = np.zeros(0, "int64")
NODES, SOURCES, TARGETS = [[0, 2], [1, 4], [2, 7]], [0, 1, 2, 0], [1, 2, 1, 0]


def cases():
    yield from table(
        geometric.segment_softmax,
        ("any order", {}, [[1e4, -1e4, 1e4], [2, 0, 2]], Close(np.float32([0.5, 1, 0.5]))),
        (
            "columns",
            {"num_segments": 9},
            [np.log([[1, 2], [3, 2]]), np.int32([4, 4])],
            Close(np.float64([[0.25, 0.5], [0.75, 0.5]])),
        ),
        ("vast ids", {}, [[1.0, 2.0, 1.0], [2**60, 0, 2**60]], [0.5, 1, 0.5]),
        ("NaN and -inf", {}, [[nan, 1, -inf, 0], [0, 0, 1, 1]], [nan, nan, 0, 1]),
        ("float16", {}, [np.float16([3, 3]), [0, 0]], np.float16([0.5, 0.5])),
        ("nothing", {}, [np.zeros(0, "f"), NONE], np.zeros(0, "f")),
        ("a negative id", {}, [[1.0], [-1]], Raises(IndexError, "segment_softmax")),
        ("a high id", {"num_segments": 1}, [[1.0], [1]], Raises(IndexError, "segment_softmax")),
        ("too few ids", {}, [[1.0, 2.0], [0]], Raises(ValueError, "data must start with")),
    )
    yield from table(
        geometric.segment_topk,
        ("ties and NaN", {"k": 2}, [[7, 7, nan, 7, 1], [3, 3, 3, 3, 0]], ([1, nan, 7], [4, 2, 0])),
        ("a fed k", {}, [np.uint8([1, 9]), [0, 0], 5], (np.uint8([9, 1]), [1, 0])),
        ("vast ids", {"k": 1}, [[1, 2, 3], [2**60, 0, 2**60]], ([2, 3], [1, 2])),
        ("k = 0", {"k": 0}, [[1], [0]], (NONE, NONE)),
        ("a negative k", {"k": -1}, [[1], [0]], Raises(ValueError, "k must not be negative")),
        ("a matrix", {"k": 1}, [[[1]], [0]], Raises(ValueError, "data must be")),
    )
    graph = [NODES, SOURCES, TARGETS]
    yield from table(
        geometric.send_u_recv,
        ("sum", {}, graph, [[0, 2], [2, 9], [1, 4]]),
        ("mean", {"reduce_op": "mean"}, graph, np.int64([[0, 2], [1, 4], [1, 4]])),
        ("max", {"reduce_op": "max", "out_size": 4}, graph, [[0, 2], [2, 7], [1, 4], [0, 0]]),
        ("no edges", {"reduce_op": "min"}, [np.ones(2, "f2"), NONE, NONE], np.zeros(2, "f2")),
        ("a bad source", {}, [NODES, [3], [0]], Raises(IndexError, "send_u_recv")),
        ("a bad target", {}, [NODES, [0], [3]], Raises(IndexError, "send_u_recv")),
        ("uneven ends", {}, [NODES, [0], [0, 0]], Raises(ValueError, "dst_index must be")),
        ("a bad reduction", {"reduce_op": "x"}, graph, Raises(ValueError, "reduce_op must be")),
    )
    for size, expected in (0, [0, 5, 0]), (2, [0, 5]):
        send = lambda x, n: geometric.send_u_recv(x, [2], [1], out_size=n)  # noqa: E731
        yield Case(f"send_u_recv to a fed size of {size}", send, [[3, 4, 5], size], expected)
    edges = [NODES, [1.0, 2.0, 4.0, 8.0], SOURCES, TARGETS]
    yield from table(
        geometric.send_ue_recv,
        ("add", {}, edges, np.float32([[8, 10], [7, 14], [3, 6]])),
        ("mul", {"message_op": "mul", "reduce_op": "mean"}, edges, [[0, 16], [4, 15], [2, 8]]),
        ("too few rows", {}, [NODES, [1], SOURCES, TARGETS], Raises(ValueError, "y must start")),
    )
    yield from table(
        geometric.send_uv,
        ("sub", {"message_op": "sub"}, [NODES, [1, 10], [2, 0], [1, 0]], [[-8, -3], [-1, 1]]),
        ("div", {"message_op": "div"}, [[1], [4], [0], [0]], np.float32([0.25])),
        ("a bad target", {}, [[1], [4], [0], [1]], Raises(IndexError, "send_uv")),
    )
