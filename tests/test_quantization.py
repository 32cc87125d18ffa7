import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt as gr
from graphrt.nn import functional as F
from tests.harness import recorded
from tests.strategies import generators


def built(function, **shapes):
    program = gr.static.Program()
    with gr.static.program_guard(program):
        return program, function(*(gr.static.data(name, *shape) for name, shape in shapes.items()))


def dtypes_of(program, op):
    return [
        str(call.inputs[0].dtype)
        for call in program._graph("test", None).calls()
        if call.op.name == op
    ]


@pytest.mark.parametrize("case", recorded("gather_int8"))
def test_a_quantised_gather_matches_tflite(case):
    x = case["x"]
    program, y = built(lambda x: gr.gather(x, case["index"], case["axis"]), x=[x.shape])
    small, fetches = gr.static.quantize(program, [y], ({"x": each} for each in case["calibration"]))
    (found,) = gr.static.Executor().run(small, {"x": x}, fetches)
    np.testing.assert_allclose(found, case["out"], 0, case["scale"] * 1.001, strict=True)
    assert dtypes_of(small, "gather") == ["int8"]


@given(
    generators,
    st.sampled_from([None, 0, 1, -1]),
    st.sampled_from([1e-30, 1, 1e30]),
    st.floats(-3, 3),
)
def test_an_element_is_off_by_at_most_a_step_and_zero_is_exact(rng, axis, size, shift):
    x = ((rng.standard_normal((4, 5, 6)) + shift) * size * (rng.random(6) < 0.8)).astype("float32")
    q, others = gr.quantize(x, axis), tuple(i for i in range(3) if axis is None or i != axis % 3)
    step = (x.max(others, initial=0, keepdims=True) - x.min(others, initial=0, keepdims=True)) / 255
    assert (q.dtype, q.scale.shape) == (gr.int8, [] if axis is None else [x.shape[axis]])
    assert (abs(q.dequantize().numpy() - x) <= step * 0.51 * (x != 0)).all()


def test_a_quantised_tensor_is_an_argument_a_result_and_a_pickle():
    q = gr.quantize([[0.0, 255.0], [-510.0, 0.0]], 0)
    found = gr.jit.to_static(lambda q, i: q[i])(pickle.loads(pickle.dumps(q)), gr.to_tensor([1]))
    assert (found.scale.tolist(), found.dequantize().tolist()) == ([2], [[-510, 0]])
    assert "quantised int8[1, 2]" in repr(gr.to_tensor(found))
    with pytest.raises(TypeError, match="dequantize"):
        found[0] = 1


def test_a_table_is_stored_as_int8_and_the_bag_is_one_loop():
    table = np.random.default_rng(0).standard_normal((100, 32), "float32")
    table[0] *= 1000  # which must not cost the other rows their precision
    program, y = built(lambda ids: F.embedding_bag(ids, table * 1), ids=[["n", None], "int64"])
    small, fetches = gr.static.quantize(program, [y], [{"ids": [[1]]}])
    (found,) = gr.static.Executor().run(small, {"ids": [[1, 2], [3, 3]]}, fetches)
    np.testing.assert_allclose(found, table[[[1, 2], [3, 3]]].mean(1), atol=0.02)
    held = sum(x.nbytes for x in small._graph("test", None).constants().values())
    assert held < 0.3 * table.nbytes
    assert "gather" not in small.source(fetches).split("\n\n")[0]


def test_data_stays_in_int8_from_op_to_op_and_saturates():
    def best(x, k):
        values, order = x.reshape([-1, 2]).gather([1, 0]).sort().flatten().topk(k)
        return values, order, x * 2

    program, fetches = built(best, x=[[None], "float64"], k=[[], "int64"])
    small, fetches = gr.static.quantize(program, fetches, [{"x": [0.0, 1, 2, 255], "k": 1}])
    found = gr.static.Executor().run(small, {"x": [7.2, 300, 1, 2], "k": 2}, fetches)
    assert [x.tolist() for x in found] == [[255, 7], [3, 2], [14.4, 600, 2, 4]]
    assert {dtype for op in ("reshape", "sort", "topk") for dtype in dtypes_of(small, op)} == {
        "int8"
    }
    with pytest.raises(ValueError, match="NaN or inf"):
        gr.static.Executor().run(small, {"x": [np.nan, 0, 0, 0], "k": 2}, fetches)


def test_the_gathers_inside_a_softmax_stay_in_floats():
    program, y = built(gr.geometric.segment_softmax, x=[[None]], ids=[[None], "int64"])
    feed = {"x": np.zeros(1001, "f"), "ids": [0] * 1000 + [1]}
    small, fetches = gr.static.quantize(program, [y], [feed])
    assert gr.static.Executor().run(small, feed, fetches)[0][0] == np.float32(0.001)


def test_a_run_keeps_no_float_copy_of_a_table():
    table = gr.quantize(gr.ones([32768, 64]), 0)
    program, y = built(lambda x: x @ table.dequantize().T, x=[[64]])
    plan, _ = program._plan([y], True, "cpu")
    assert sum(x.nbytes for x in plan.graph.constants().values()) < 1.2 * table.size


def test_masked_scores_stay_in_floats():
    program, (y, _) = built(lambda x: x.masked_fill(x > 5, -np.inf).topk(1), x=[[None]])
    small, fetches = gr.static.quantize(program, [y], [{"x": [9.0, 1.0]}])
    assert gr.static.Executor().run(small, {"x": [9.0, 1.125]}, fetches)[0].tolist() == [1.125]


def test_sparse_feeds_and_control_flow_survive():
    def model(x, y):
        rows = gr.static.nn.cond(y.sum() > 0, lambda: x @ y, lambda: x @ -y)
        return rows.gather([0]), x[:1]

    program, fetches = built(model, x=[[None, 2], "float32", "csr"], y=[[2]])
    feed = {"x": gr.to_tensor([[1.0, 0.0], [0.0, 1.0]]).to_sparse_csr(), "y": [-255.0, 0.0]}
    small, fetches = gr.static.quantize(program, fetches, [feed])
    first, row = gr.static.Executor().run(small, feed, fetches)
    assert (first.tolist(), row.to_dense().tolist()) == ([255], [[1, 0]])


@pytest.mark.parametrize(
    ("calibration", "kind", "match"),
    [
        ([], ValueError, "at least one feed"),
        ([{"x": [1.0]}, {"x": [np.inf]}], ValueError, "x holds NaN or inf in calibration feed 1"),
        ({"x": [1.0]}, TypeError, "iterable of feed dicts"),
        ([{}], ValueError, "not fed"),
    ],
)
def test_bad_calibration_is_refused(calibration, kind, match):
    program, y = built(gr.sort, x=[[None]])
    with pytest.raises(kind, match=match):
        gr.static.quantize(program, [y], calibration)
