import math

import numpy as np
import pytest

import graphrt as gr
from graphrt import custom
from graphrt.core.registry import OPS
from graphrt.custom import TensorType, apply, register_op, scalar_body
from graphrt.testing import MODES, Case, Close, Raises, check, check_gradient, run
from tests.harness import finish, python

every_mode = pytest.mark.parametrize("mode", MODES)


@pytest.fixture(autouse=True)
def _forgets_its_ops():
    yield
    for name in [name for name, op in OPS.items() if op.is_custom]:
        del OPS[name]


def elementwise(body, name="mine"):
    op = register_op(name)(
        lambda *xs: TensorType(custom.broadcast(name, *(x.shape for x in xs)), xs[0].dtype)
    )
    scalar_body(op)(body)
    return lambda *xs: apply(op, xs)


def blend(x, y):
    return np.where((x > 0) & ~(y == 2), np.exp(-x) * y**2, np.maximum(abs(x), y) / 2)


@every_mode
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_scalar_body_broadcasts_and_promotes_as_numpy(mode, dtype):
    x, y = np.array([[-1.5], [0.25], [np.nan]], dtype), np.int8([1, 2, 3])
    mine = elementwise(blend)
    check(Case("", lambda x, y: mine(x + 0, y), [x, y], Close(blend(x, y).astype(dtype))), mode)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x: x if x > 0 else 0, "use np.where"),
        (lambda x: np.sin(x), "cannot use sin"),
        (lambda x: x / 2, "gives floats"),
        (lambda x: (x > 0) - (x < 0), "cannot use subtract on bool"),
        (lambda x: ~(x * 0.5), "cannot use invert on float32"),
        (math.exp, "use NumPy's functions"),
    ],
)
def test_a_body_that_cannot_be_a_loop_says_why(body, cause):
    with pytest.raises(TypeError, match=cause):
        elementwise(body)([1, 2])


@pytest.mark.parametrize(
    ("body", "x"),
    [
        (lambda x: x * np.where(x > 0, 1, 0.01) + (x < 0) * 0.1, np.float64([-1, 2])),
        (lambda x: np.floor(x) * (x > -1), np.uint8([0, 200])),
        (np.abs, np.float16([-1.5])),
    ],
)
def test_plain_numbers_lose_nothing(mode, body, x):
    check(Case("", elementwise(body), [x], body(x)), mode)


@every_mode
def test_attrs_that_are_equal_but_not_the_same_are_told_apart(mode):
    op = register_op("scaled")(lambda x, factor=1, unused=0: TensorType(x.shape, "float32"))
    scalar_body(op)(lambda x, factor: 1 / (x * factor))
    found = run(mode, lambda x: [apply(op, [x], k) for k in (2, 2.0, 0.0, -0.0)], np.int8([64]))
    assert np.ravel(found).tolist() == [-1 / 128, 1 / 128, np.inf, -np.inf]
    assert op.name_attrs(1, (2,)) == {"factor": 2}


def test_slips_get_errors_that_name_the_op():
    op, x = register_op("slip")(lambda x, *_: x), gr.to_tensor([1.0], stop_gradient=False)
    for attr in x, [1], ((x,),):
        with pytest.raises(TypeError, match="slip: an attr"):
            apply(op, [x], attr)
    with pytest.raises(ValueError, match=r"slip: write @op\.kernel"):
        op.kernel("gpu")
    scalar_body(op)(lambda x: x)
    with pytest.raises(ValueError, match="slip: its scalar body"):
        op.kernel("cpu")
    for rule in (lambda *_: abs), (lambda out, x: [x]), (lambda *_: [lambda g: g.numpy()]):
        op.gradient(rule)
        with pytest.raises(TypeError, match=r"slip: .* gradient"):
            apply(op, [x]).backward()
    for infer in (lambda x: (x,)), (lambda x: TensorType([x.shape[0] // 2], x.dtype)):
        with pytest.raises(TypeError, match="slip: "):
            run("static", lambda x, infer=infer: apply(register_op("slip")(infer), [x]), [1, 2])


@every_mode
def test_kernels_with_sizes_that_depend_on_data_and_several_outputs(on_cpu, mode):
    @register_op("positives")
    def op(x: TensorType, least: float):
        count = custom.fresh()
        return TensorType([count], x.dtype), TensorType([count], "int64")

    op.kernel("cpu")(lambda x, least: (x[x > least], np.flatnonzero(x > least)))
    check(Case("", lambda x: apply(op, [x], 0.5), [[0.0, 2.0]], ([2], [1])), mode)


def move_one(i, x, out, last):
    out[i] = x[last - i]


@every_mode
def test_a_cuda_kernel(mode):
    op = register_op("reverse")(lambda x: x)
    op.kernel("cpu")(lambda x: x[::-1])

    move = custom.cuda_each(move_one)

    @op.kernel("cuda")
    def _(x):
        move(len(x), x, out := custom.cuda_empty(x.shape, x.dtype), len(x) - 1)
        return out

    op.gradient(lambda out, x: [lambda g: apply(op, [g])])
    check(Case("", lambda x: apply(op, [x]), [[1, 2, 3]], [3, 2, 1]), mode)
    check_gradient(lambda x: apply(op, [x]), [np.arange(3.0)], mode)


@every_mode
@pytest.mark.parametrize(
    "kernel", [lambda x: x[1:], lambda x: x / 2, lambda x: None, lambda x: (x, x), lambda x: [1, 2]]
)
def test_a_kernel_that_disagrees_with_inference(on_cpu, mode, kernel):
    op = register_op("liar")(lambda x: x)
    op.kernel("cpu")(kernel)
    expected = Raises(ValueError, r"liar: its cpu kernel gave .* inference says int64\[2\]")
    check(Case("", lambda x: apply(op, [x]), [[1, 2]], expected), mode)


def test_a_kernel_neither_changes_nor_shares_its_input(on_cpu):
    op, x = register_op("same")(lambda x: x), gr.ones([2])
    op.kernel("cpu")(lambda x: x)
    assert not np.shares_memory(apply(op, [x]), x)
    op.kernel("cpu")(lambda x: np.negative(x, out=x))
    with pytest.raises(ValueError, match="read-only"):
        apply(op, [x])


def test_a_new_definition_takes_effect():
    ops = [elementwise(lambda x: x + 1)]
    traced = gr.jit.to_static(lambda x: ops[0](x * 1))
    assert traced(gr.ones([])).item() == 2
    ops[0] = elementwise(lambda x: x + 5)
    assert traced(gr.ones([])).item() == run("saved", ops[0], 1.0) == 6


@pytest.mark.parametrize("name", ["sort", "a\nb", ""])
def test_a_name_must_be_plain_and_free(name):
    with pytest.raises(ValueError, match="register_op"):
        register_op(name)(lambda x: x)


def test_the_harness_catches_a_wrong_result_gradient_or_error():
    mine = elementwise(lambda x: x * x)
    OPS["mine"].gradient(lambda out, x: [lambda g: g * x])
    for expected in [5.0], np.float64([4]), Close([4.001]), Raises(ValueError, ""):
        with pytest.raises(AssertionError):
            check(Case("", mine, [[2.0]], expected), "static")
    with pytest.raises(AssertionError):
        check_gradient(mine, [np.array([2.0])])
    with pytest.raises(AssertionError):
        check(Case("", mine, [[0.0]], Close([5e-6])), "eager")
    check_gradient(lambda x, y: gr.split(x * y, 2), [np.array([1.0, 2.0]), [2.0]])


def test_the_plugin_crosses_modes_with_places_and_costs_others_nothing(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_unrelated(): assert not {'graphrt', 'numpy'} & sys.modules.keys()\n"
        "def test_both(mode, place): print(mode, place)\n"
    )
    code = f"import pytest; pytest.main(['-qs', '-p', 'no:hypothesispytest', {str(tmp_path)!r}])"
    output = finish(python(code))
    assert "eager Place(cpu)" in output and "static Place(cpu)" in output and "failed" not in output
