"""Every op's cases, exported and run in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import graphrt as gr
from graphrt.onnx.writing import model
from graphrt.tensor import Compound
from graphrt.testing import Raises
from graphrt.testing.modes import build
from tests.cases import CASES

pytestmark = pytest.mark.slow

# ONNX Runtime's Where turns -0.0 into 0.0, and its Gather takes one string of each row.
UNFIT = {"reciprocal", "rsqrt", "composites.repeat_interleave: strings"}
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads, OPTIONS.log_severity_level = 1, 4


def parts(name, x):
    if not isinstance(x, Compound):
        return {name: x.numpy()}
    found = {f"{name}.{key}": part.numpy() for key, part in x._components().items()}
    return found | {f"{name}.shape": np.array(x.shape)}


def in_onnx_runtime(path, feed):
    session = onnxruntime.InferenceSession(path, OPTIONS, ["CPUExecutionProvider"])
    kinds = {"tensor(string)": object, "tensor(int64)": np.int64}
    inputs = {x.name: np.asarray(feed[x.name], kinds.get(x.type)) for x in session.get_inputs()}
    return session.run(None, inputs)


def check(path, case, mode):
    program, feed, returned = build(mode, case.function, list(map(gr.to_tensor, case.inputs)))
    fetches = program._fetches("export", returned)
    with gr.static.program_guard(program):  # a product leaves the order of its rows open
        fetches = [x.to_sparse_coo().coalesce() if x.is_sparse() else x for x in fetches]
    try:
        gr.onnx.export(path, list(program._named.values()), fetches)
        onnx.checker.check_model(path)
        found = in_onnx_runtime(
            path, {k: v for item in feed.items() for k, v in parts(*item).items()}
        )
    except (NotImplementedError, NoKernel) as error:
        pytest.skip(str(error))
    results = gr.static.Executor().run(program, feed, fetches, return_numpy=False)
    wanted = [array for x in results for array in parts("", x).values()]
    for actual, expected in zip(found, wanted, strict=True):
        actual = actual.astype(gr.string) if actual.dtype == object else actual
        if expected.dtype.kind == "f":
            slack = max(8 * np.finfo(expected.dtype).resolution, 1e-6)
            np.testing.assert_allclose(actual, expected, slack, slack, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("case", "mode"),
    [
        pytest.param(case, ("sized", "static")[number % 2], id=case.name)
        for number, case in enumerate(CASES)
        if case.inputs and not isinstance(case.expected, Raises) and case.name not in UNFIT
    ],
)
def test_onnx_runtime_gives_the_same(tmp_path, case, mode):
    check(tmp_path / "model.onnx", case, mode)


def test_a_model_goes_out_and_comes_back_with_its_data_outside(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "MAX_INLINE_BYTES", 0)
    table, links = (
        np.arange(600, dtype="float32").reshape(3, 200),
        gr.eye(3).flip(0).to_sparse_csr(),
    )
    with gr.static.program_guard(gr.static.Program()):
        scale = gr.static.data("%0", ["n", 1])
        rows = links @ (gr.to_tensor(table) * scale)
        (rows,) = gr.static.nn.while_loop(lambda x: x.max() < 2000, lambda x: x * 2, [rows])
        gr.onnx.export(path := tmp_path / "m.onnx", [scale], [rows])
    assert (tmp_path / "m.onnx.data").stat().st_size == table.nbytes
    program, names, fetches = gr.onnx.load(path)
    feed = {names[0]: np.ones((3, 1), "float32")}
    for (found,) in in_onnx_runtime(path, feed), gr.static.Executor().run(program, feed, fetches):
        assert found.tolist() == (table[::-1] * 4).tolist()


def test_all_that_cannot_go_out_is_listed_and_nothing_is_written(tmp_path):
    with gr.static.program_guard(gr.static.Program()):
        words, z = gr.static.data("words", [None], "string"), gr.static.data("z", [], "complex64")
        with pytest.raises(
            NotImplementedError, match="exp of complex numbers, the order of strings"
        ):
            gr.onnx.export(tmp_path / "m.onnx", [words, z], [words.sort(), z.exp()])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x[-5::-1], [1, 2, 3]),
        (lambda x: x.sum(), [[1700000000123456789, 1]]),
        (lambda x: x.sigmoid().log(), [-25.0, -19.0]),
    ],
)
def test_corners_in_which_onnx_or_its_runtime_differs(tmp_path, function, x):
    check(tmp_path / "model.onnx", gr.testing.Case("", function, [x], None), "static")
