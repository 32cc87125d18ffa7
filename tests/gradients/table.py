"""A function for each gradient rule, and its inputs. A tuple is a shape of random floats."""

import operator
from functools import partial

import numpy as np

import graphrt as gr
from graphrt import geometric, sparse
from graphrt.nn import functional as F
from graphrt.static.nn import cond

V, M, C = (5,), (3, 4), (2, 3, 4)
IDS = np.int64([3, 0, 3, 1, 3])
INSIDE = np.array([0.1, 0.35, 0.8])  # of the domain of most functions
# The entries of a 3 x 4 matrix, unsorted and with a duplicate; its row 1 is empty.
ENTRIES, CROWS, COLS = np.int64([[2, 0, 2, 0, 2], [1, 3, 0, 1, 1]]), [0, 2, 2, 5], [3, 1, 1, 0, 1]


def coo(values):
    return sparse.sparse_coo_tensor(ENTRIES, values, [3, 4])


def csr(values):
    return sparse.sparse_csr_tensor(CROWS, COLS, values, [3, 4])


def written(x, key, value):
    x = x * 1
    x[key] = value
    return x


def updated(x, y):
    total = x * y
    total += y
    total *= x
    return total


def elementwise():
    for name in [
        "exp",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sigmoid",
        "erf",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "atanh",
        "sqrt",
        "rsqrt",
        "reciprocal",
        "square",
        "neg",
        "conj",
    ]:
        yield name, getattr(gr, name), INSIDE
    yield "acosh", gr.acosh, INSIDE + 1
    yield (
        "steps",
        lambda x: x * (x.floor() + x.ceil() + x.trunc() + x.round() + x.sign() + x // 0.3),
        V,
    )
    for name in [
        "add",
        "subtract",
        "multiply",
        "divide",
        "maximum",
        "minimum",
        "atan2",
        "remainder",
    ]:
        yield name, getattr(gr, name), (3, 1), (4,)
    yield "a dim of 1 that is not declared", operator.mul, (1, 4), M
    yield "a scalar", operator.mul, (), M
    yield "pow", operator.pow, INSIDE, (2, 3)
    yield "pow at 0", lambda x: x**3 + x**1 + x**0, np.array([0.0, -2.0])
    yield "abs", gr.abs, V
    yield "clip", gr.clip, V, np.array(-0.5), INSIDE[:1] * 4
    yield "where", lambda x, y: gr.where(x > 0, x, y), M, (4,)
    yield "updates", updated, M, (4,)
    yield "clone", lambda x: x.clone() * x, V
    yield "full", lambda x: gr.full([2], x), (1,)
    yield "linspace", lambda a, b: gr.linspace(a, b, 4, "float64"), (), ()
    for name in [
        "relu",
        "relu6",
        "leaky_relu",
        "elu",
        "silu",
        "softplus",
        "log_sigmoid",
        "gelu",
        "softmax",
        "log_softmax",
    ]:
        yield name, getattr(F, name), M


def reductions():
    for name in ["sum", "mean", "max", "min", "prod", "var", "std", "logsumexp"]:
        yield name, getattr(gr, name), M
        yield f"{name} of axes", partial(getattr(gr, name), axis=[0, 2]), C
        yield f"{name} that keeps dims", partial(getattr(gr, name), axis=1, keepdim=True), M
    yield "prod with zeros", partial(gr.prod, axis=1), np.array([[0.0, 2, 3], [0, 0, 5]])
    yield "max of ties", lambda x: x[[0, 1, 0, 1]].max(), (2,)
    yield "norms", lambda x: x.norm() + x.norm(1, 1) + x.norm(3, 1) + x.norm(np.inf, 1), M
    yield "cumsum", lambda x: x.cumsum(1), C
    yield "layer_norm", lambda x, w, b: F.layer_norm(x, 4, w, b), M, (4,), (4,)
    yield "normalize", F.normalize, M
    for x, y in [(M, (4, 2)), (C, (4, 2)), (M, (2, 4, 2)), ((4,), (4,)), (C, (4,)), ((3,), C)]:
        yield f"matmul {x} {y}", gr.matmul, x, y
    yield "matmul of transposes", partial(gr.matmul, transpose_x=True, transpose_y=True), C, (2, 3)


def shapes():
    yield "reshape", lambda x: x.reshape([4, -1]).T.flatten()[None].squeeze(0), M
    yield "transpose", lambda x: x.transpose([2, 0, 1]).flip(0), C
    yield "concat", lambda x, y: gr.concat([x, y, x], 1), M, (3, 2)
    yield "stack and split", lambda x: gr.stack(x.split([1, 2, -1], 1)[::2]), M
    yield "tile", lambda x: x.tile([2, 1, 2]), M
    yield "expand", lambda x: x.expand([2, 3, 4]), (3, 1)
    yield "pad", lambda x, fill: F.pad(x, [1, 2], value=fill), M, ()
    yield "pad by reflection", lambda x: F.pad(x, [1, 2], "reflect"), M
    yield "slices", lambda x: x[1, None, ::-2], C
    yield "index arrays", lambda x: x[[1, 1], :, [[0], [0]]], C
    yield "a mask", lambda x: x[x > 0], M
    yield "a write", lambda x, y: written(x, (slice(1, None), [0, 0, 2]), y), M, (3,)


def picking():
    yield "gather of a vector", gr.gather, V, IDS - 4
    yield "gather of rows", gr.gather, (4, 2), np.int32([[3, -1], [0, 3]])
    yield "gather along an axis", partial(gr.gather, axis=1), C, np.int64([[2, 2]])
    yield "gather of one", gr.gather, M, np.int64(1)
    yield "gather of nothing", gr.gather, M, IDS[:0]
    yield "gather in batches", partial(gr.gather, batch_dims=1), C, np.int64([[2, 2], [0, -1]])
    yield "gather in batches along an axis", partial(gr.gather, axis=2, batch_dims=1), C, IDS[:2]
    yield "sort", partial(gr.sort, axis=0, descending=True), C
    yield "topk", lambda x: x.topk(2, dtype="float32")[0], M
    yield "ranks", lambda x: x.kthvalue(2)[0] + x.median(1), M
    yield "unique", lambda x: x[IDS].unique(), V
    yield "gather_nd", lambda x: x.gather_nd([[1, 2], [1, 2]]), C
    yield "take_along_axis", lambda x: x.take_along_axis([[1], [1]], 0), M
    yield (
        "masks",
        lambda x, y: x.masked_fill(x > 0, y).masked_select([[True], [False], [True]]),
        (4,),
        (),
    )
    yield (
        "repeats",
        lambda x: x.repeat_interleave(IDS) + x[:, None].repeat_interleave(2, 0)[:, 0],
        V,
    )
    yield "scatter", lambda x, y: x.scatter(IDS, y) * x.scatter(IDS, y, False), (4, 2), (5, 2)
    yield "index_add", lambda x, y: x.index_add(IDS, 1, y), M, (3, 5)
    yield "scatter_nd_add", lambda x, y: x.scatter_nd_add(ENTRIES.T, y), M, V
    for how in "assign", "add", "mul", "mean", "amax", "amin":
        yield f"put by {how}", lambda x, y, how=how: x.put_along_axis(IDS, y, 0, how), V, V
    yield "bincount", lambda x: gr.bincount(IDS, x), V


def segments():
    for how in "sum", "mean", "max", "min", "softmax":
        yield f"segment_{how}", getattr(geometric, f"segment_{how}"), (5, 2), IDS
    yield "segment_topk", lambda x, ids: geometric.segment_topk(x, ids, 2)[0], V, IDS
    sources = np.int64([1, 2, 1, 0, 3])  # with a duplicate edge
    for how in "sum", "mean", "max":
        yield (
            f"send_u_recv by {how}",
            partial(geometric.send_u_recv, reduce_op=how),
            (4, 2),
            sources,
            IDS,
        )
    yield "send_ue_recv", partial(geometric.send_ue_recv, message_op="mul"), (4, 2), V, sources, IDS
    yield "send_uv", partial(geometric.send_uv, message_op="div"), (4, 2), (4, 1), sources, IDS
    for is_sparse in False, True:
        bag = partial(F.embedding_bag, sparse=is_sparse)
        yield (
            f"embedding {is_sparse}",
            lambda w, s=is_sparse: F.embedding(IDS[None], w, 0, sparse=s),
            (4, 2),
        )
        yield f"bags {is_sparse}", lambda w, bag=bag: bag([[0, 1], [1, 1]], w) * w[0], (4, 2)
        yield (
            f"ragged bags {is_sparse}",
            lambda w, x, bag=bag: bag(IDS, w, [0, 0, 2], "sum", x),
            (4, 2),
            V,
        )
    yield "the max of bags", lambda w: F.embedding_bag(IDS, w, [0, 0, 2], "max"), (4, 2)


def sparse_ops():
    for make in coo, csr:
        for name, function, *shapes in [
            ("as it is", lambda x: x),
            ("in order", lambda x: x.to_sparse_coo().to_sparse_csr().values()),
            ("tanh", sparse.tanh),
            ("@ dense", operator.matmul, (4, 2)),
            ("@ vector", operator.matmul, (4,)),
            ("after dense", lambda x, y: y @ x, (2, 3)),
            ("@ sparse", lambda x, y: x @ csr(y).T, V),
            ("times sparse", lambda x, y: x * csr(y) - coo(y), V),
            ("scaled", operator.mul, (3, 1)),
            ("topk", lambda x: sparse.topk(x, 1)),
            ("softmax", sparse.softmax),
            ("sums", lambda x: x.sum(1).to_dense().sum() * x.sum(0).to_dense()),
            ("moved", lambda x: gr.concat([x, x])[[2, 0, 2]][:, 1:].T.reshape([1, -1])),
            ("masked_matmul", lambda x, a, b: sparse.masked_matmul(a, b, x) * x, (3, 2), (2, 4)),
        ]:
            yield (
                f"{make.__name__} {name}",
                lambda v, *rest, f=function, make=make: f(make(v), *rest),
                V,
                *shapes,
            )
    yield "from dense", lambda x: (x * np.array([1, 0, 1, 1])).to_sparse_coo(), M
    yield (
        "hybrid",
        lambda x: sparse.sparse_coo_tensor(IDS[None], x).coalesce().to_sparse_coo(),
        (5, 2),
    )
    yield "sparse_to_dense", lambda x, y: gr.sparse_to_dense(ENTRIES.T, [3, 4], x, y), V, ()
    vast = partial(sparse.sparse_coo_tensor, ENTRIES * 2**59, shape=[2**62] * 2)
    yield "a vast shape", lambda x: (vast(x) @ vast(x).T).coalesce().values(), V


def models():
    labels = np.int64([1, -100, 3])
    yield "mse_loss", F.mse_loss, M, M
    yield "bce", lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, w, "sum", w), M, M, (4,)
    yield "bce at 0", lambda x: F.binary_cross_entropy_with_logits(x, INSIDE), np.zeros(3)
    yield "cross_entropy", F.cross_entropy, M, labels
    yield "smoothed", lambda x, w: F.cross_entropy(x, labels, w.exp(), label_smoothing=0.1), M, (4,)
    yield "soft labels", lambda x, y: F.cross_entropy(x, y, soft_label=True, axis=0), M, M
    yield "dropout", lambda x: F.dropout(x, 0.4) * F.dropout(x, 0.3, 1), M
    for sign in 1, -1:

        def branches(x, y, sign=sign):
            z = x * y
            inner = lambda: cond(y.sum() * sign > 0, lambda: z.sin(), lambda: F.dropout(z * x))  # noqa: E731
            return cond(y.sum() > -99, lambda: (inner()[1:] * y, y > 0), lambda: (x, y > 0))[0]

        yield f"cond {sign}", branches, M, (4,)


FAMILIES = elementwise, reductions, shapes, picking, segments, sparse_ops, models
TABLE = {name: (function, inputs) for family in FAMILIES for name, function, *inputs in family()}
