import numpy as np
import onnx
import pytest
from onnx.parser import parse_model

import graphrt as gr
from graphrt.testing.modes import reloaded
from tests.onnx import node_tests
from tests.onnx.test_export import in_onnx_runtime

PARTS = 8


def model(text, opset=18, imports=""):
    return parse_model(f'<ir_version: 9, opset_import: ["": {opset}{imports}]> {text}')


def run(proto, **feed):
    program, _, fetches = gr.onnx.load(proto)
    return gr.static.Executor().run(program, feed, fetches)


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS))
def test_one_node_test_of_each_op(part):
    first = {}
    for name, case in node_tests.cases().items():
        if len(nodes := case.model.graph.node) == 1:
            first.setdefault(nodes[0].op_type, name)
    outcomes = {name: node_tests.outcome(name) for name in sorted(first.values())[part::PARTS]}
    assert {name: why for name, (kind, why) in outcomes.items() if kind == "FAILED"} == {}
    assert [kind for kind, _ in outcomes.values()].count("passed") > len(outcomes) / 2


def test_every_missing_op_is_listed_at_once():
    text = """g (float[1, 1, 2, 2] x, bool c, uint32 n) => (float[?, ?, ?, ?] z) {
        y = Conv(x, x)
        z = If(c) <then_branch = a () => (float[?] r) { r = my.Own(y) },
                   else_branch = b () => (float[?] s) { s = GlobalMaxPool(y) }> }"""
    with pytest.raises(NotImplementedError, match=r"Conv, GlobalMaxPool, my\.Own, the .* UINT32"):
        gr.onnx.load(model(text))
    with pytest.raises(NotImplementedError, match="Clip of opset 6"):
        gr.onnx.load(model("g (float[1] x) => (float[1] y) { y = Clip<min = 1.0>(x) }", 6))


def test_shapes_that_are_computed_keep_their_named_dims():
    text = """g (float[batch, length, 6] x) => (float[?, ?, 2, 3] y) {
        sizes = Shape<end = 2>(x)
        heads = Constant<value_ints = [2, -1]>()
        shape = Concat<axis = 0>(sizes, heads)
        y = Reshape(x, shape) }"""
    program, names, (y,) = gr.onnx.load(model(text))
    assert (names, y.name, str(y._type)) == (["x"], "y", "float32[batch, length, 2, 3]")
    for size in 1, 5:
        feed = {"x": np.zeros((size, 4, 6), "float32")}
        assert gr.static.Executor().run(program, feed, ["y"])[0].shape == (size, 4, 2, 3)


@pytest.mark.parametrize("steps", [0, 1, 500])
def test_a_loop_stacks_its_rows_also_when_saved_or_exported(tmp_path, steps):
    text = """g (int64 count, float[2] x) => (float[2] last, float[?, 2] rows) {
        last, rows = Loop(count, , x) <body = b (int64 i, bool c, float[2] v)
                                               => (bool d, float[2] w, float[2] r) {
            d = Identity(c)
            w = Add(v, x)
            r = Identity(v) }> }"""
    program, names, fetches = gr.onnx.load(model(text))
    feed = {"count": np.array(steps), "x": np.float32([1, 2])}
    loaded, _, targets = reloaded(program, fetches)
    gr.onnx.export(tmp_path / "m.onnx", names, fetches)
    for last, rows in [
        gr.static.Executor().run(program, feed, fetches),
        gr.static.Executor().run(loaded, feed, targets),
        in_onnx_runtime(tmp_path / "m.onnx", feed),
    ]:
        assert [*rows.tolist(), last.tolist()] == [[n, 2 * n] for n in range(1, steps + 2)]


def test_a_models_own_functions_and_sequences():
    text = """g (float[2, n] x) => (float[n] y) { y = my.Second<slope = 0.5>(x) }
        <domain: "my", opset_import: ["": 18]>
        Second<slope>(a) => (b) {
            rows = SplitToSequence<keepdims = 0>(a)
            one = Constant<value_int = 1>()
            row = SequenceAt(rows, one)
            b = LeakyRelu<alpha: float = @slope>(row) }"""
    assert run(model(text, imports=', "my": 1'), x=[[0, 0], [-2, 3]])[0].tolist() == [-1, 3]


def test_an_axis_that_is_fed_needs_the_backend():
    proto = model(
        "g (float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    )
    with pytest.raises(NotImplementedError, match="axes that only a run would know"):
        gr.onnx.load(proto)
    prepared, x = gr.onnx.backend.prepare(proto), np.ones((2, 3), "float32")
    assert [prepared.run([x, np.array([axis])]).y.tolist() for axis in (0, 1)] == [[2] * 3, [3] * 2]


def test_a_faulty_model_is_a_value_error(tmp_path):
    with pytest.raises(ValueError, match=r"must broadcast.* in the Add node 'z'"):
        gr.onnx.load(model("g (float[2] x, float[3] y) => (float[2] z) { z = Add(x, y) }"))
    endless = """g (float x) => (float y) { y = my.F(x) }
        <domain: "my", opset_import: ["my": 1]> F(a) => (b) { b = my.F(a) }"""
    with pytest.raises(ValueError, match="nested 32 deep"):
        gr.onnx.load(model(endless, imports=', "my": 1'))
    (path := tmp_path / "m.onnx").write_text("a few words")
    with pytest.raises(ValueError, match="no ONNX"):
        gr.onnx.load(path)


def test_external_data_must_lie_beside_the_model(tmp_path):
    proto = model("g () => (uint8[2] y) <uint8[2] w = {1, 2}> { y = Identity(w) }")
    (tmp_path / "outside").write_bytes(b"ab")
    (weights := proto.graph.initializer[0]).data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="../outside")
    (path := tmp_path / "models" / "m.onnx").parent.mkdir()
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(ValueError, match="cannot read the tensor 'w'"):
        gr.onnx.load(path)


def test_pytorchs_squeeze_of_an_unknown_dim():
    text = """g (float[None, None] x) => (float[?] y) <int64[1] one = {1}> {
        width = Shape<start = 1>(x)
        is_one = Equal(width, one)
        y = If(is_one) <then_branch = a () => (float[?] r) { r = Squeeze(x, one) },
                        else_branch = b () => (float[?, ?] s) { s = Identity(x) }> }"""
    assert run(model(text), x=[[1], [2]])[0].tolist() == [1, 2]
    with pytest.raises(ValueError, match="must"):
        run(model(text), x=[[1, 2]])


@pytest.mark.parametrize(
    ("node", "opset", "expected"),
    [
        ('Einsum<equation = "ij,ij->i">(x, y)', 12, [8]),
        ("MeanVarianceNormalization<axes = [1]>(x)", 11, [[-1, 1]]),
    ],
)
def test_a_size_that_broadcasts_and_an_old_function_body(node, opset, expected):
    proto = model(f"g (float[1, n] x, float[1, m] y) => (float z) {{ z = {node} }}", opset)
    assert run(proto, x=[[1, 3]], y=[[2]])[0].tolist() == expected
