"""The ops on indices, order and segments, against NumPy on drawn data."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import graphrt as gr
from graphrt.testing import assert_matches
from tests.harness import keen_threads
from tests.strategies import elements, generators, skewed, spreads, thread_counts

lengths = st.sampled_from([0, 1, 2, 70, 1000, 9001])
ordered = st.sampled_from(["int32", "int64", "float32", "float64"])
ALL = {"return_index": True, "return_inverse": True, "return_counts": True}


def arrays(tensors):
    return tuple(tensor.numpy() for tensor in tensors)


def ids_of(rng, size, count, kind):
    ids = skewed(rng, size, count)
    return {"any order": ids, "sorted": np.sort(ids), "one huge": ids * (ids > size // 2)}[kind]


kinds = st.sampled_from(["any order", "sorted", "one huge"])


@given(generators, lengths, ordered, spreads, thread_counts)
def test_unique(rng, n, dtype, spread, threads):
    x = elements(rng, [n + 3], dtype, spread)
    with keen_threads(threads):
        np.testing.assert_array_equal(gr.unique(x).numpy(), np.unique(x), strict=True)
        assert_matches(arrays(gr.unique(x, **ALL)), np.unique(x, **ALL))


@given(generators, lengths, lengths, ordered, spreads, st.booleans(), thread_counts)
def test_searchsorted_and_isin(rng, n, count, dtype, spread, right, threads):
    x = elements(rng, [n + count + 3], dtype, spread)
    ascending, wanted = np.sort(x[:n]), rng.choice(x, count)
    with keen_threads(threads):
        found = gr.searchsorted(ascending, wanted, right=right), gr.isin(wanted, x[:n])
    side = "right" if right else "left"
    assert_matches(arrays(found), (ascending.searchsorted(wanted, side), np.isin(wanted, x[:n])))


@given(
    generators, lengths, st.integers(1, 300), st.sampled_from([1, 3, 17, 64]), kinds, thread_counts
)
def test_scatters(rng, count, rows, width, kind, threads):
    x, values = (rng.integers(-9, 9, (n, width)).astype("float32") for n in (rows, count))
    ids, added, written = ids_of(rng, rows, count, kind), x.copy(), x.copy()
    np.add.at(added, ids, values)
    written[ids] = values
    with keen_threads(threads):
        found = gr.index_add(x, ids, 0, values), gr.scatter(x, ids, values), gr.bincount(ids)
    assert_matches(arrays(found), (added, written, np.bincount(ids)))


@given(generators, st.sampled_from([(300_000,), (9000, 8)]), st.sampled_from([3, 5000]))
def test_float_scatters_do_not_depend_on_the_thread_count(rng, shape, rows):
    values, ids, results = rng.random(shape, "float32"), skewed(rng, rows, shape[0]), set()
    for threads in 1, 3:
        with keen_threads(threads):
            total = gr.index_add(np.zeros((rows, *shape[1:]), "f"), ids, 0, values)
            shares = gr.geometric.segment_softmax(values, ids)
        results.add(total.numpy().tobytes() + shares.numpy().tobytes())
    assert len(results) == 1


@given(generators, lengths, st.floats(0, 1), thread_counts)
def test_masks_and_repeats(rng, n, density, threads):
    x, mask = rng.random((n, 3)), rng.random((n, 3)) < density
    repeats = skewed(rng, 40, n)
    with keen_threads(threads):
        found = gr.masked_select(x, mask), gr.nonzero(mask), gr.repeat_interleave(x, repeats, 0)
    assert_matches(arrays(found), (x[mask], np.argwhere(mask), x.repeat(repeats, 0)))


@given(generators, st.tuples(st.integers(1, 40), st.integers(1, 300)), st.integers(0, 1), ordered)
def test_ranks(rng, shape, axis, dtype):
    x, k = rng.integers(-20, 20, shape).astype(dtype), int(rng.integers(shape[axis]))
    expected = np.sort(x, axis).take(k, axis), x.argsort(axis, "stable").take(k, axis)
    assert_matches(arrays(gr.kthvalue(x, k + 1, axis)), expected)
    assert gr.median(x, axis).tolist() == np.median(x, axis).tolist()


@given(
    generators,
    lengths,
    st.sampled_from([1, 30, 5000]),
    st.sampled_from([(), (4,)]),
    kinds,
    thread_counts,
)
def test_segments(rng, count, segments, row, kind, threads):
    ids, data = ids_of(rng, segments, count, kind), rng.integers(-9, 9, (count, *row)).astype("f")
    scores, k = data.reshape(count, -1 if count else 1)[:, 0], int(rng.integers(1, 20))
    shares, best = np.empty_like(data), [np.zeros(0, int)]
    for members in (np.flatnonzero(ids == each) for each in np.unique(ids)):
        shares[members] = special.softmax(data[members].astype(float), 0)
        best.append(members[np.argsort(-scores[members], kind="stable")[:k]])
    with keen_threads(threads):
        np.testing.assert_allclose(gr.geometric.segment_softmax(data, ids), shares, 1e-5)
        found = arrays(gr.geometric.segment_topk(scores, ids, k))
    assert_matches(found, (scores[np.concatenate(best)], np.concatenate(best)))


@given(generators, lengths, st.integers(1, 300), kinds, thread_counts)
def test_messages(rng, edges, nodes, kind, threads):
    x, y = rng.integers(-9, 9, (nodes, 5)), rng.integers(-9, 9, edges)
    sources, targets = skewed(rng, nodes, edges), ids_of(rng, nodes, edges, kind)
    expected = np.zeros_like(x)
    np.add.at(expected, targets, x[sources] * y[:, None])
    with keen_threads(threads):
        assert_matches(gr.geometric.send_ue_recv(x, y, sources, targets, "mul").numpy(), expected)
