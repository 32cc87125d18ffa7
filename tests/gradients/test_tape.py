import gc
import weakref

import numpy as np
import pytest

import graphrt as gr
from graphrt.compiler.passes import optimize
from graphrt.layouts import products
from graphrt.nn import functional as F
from graphrt.testing import MODES, run


def leaf(data, dtype=None):
    return gr.to_tensor(data, dtype, stop_gradient=False)


def gradient(mode, function, x, upstream=None):
    def pulled(x):
        x.stop_gradient = False
        return gr.grad(function(x), x, upstream)[0]

    if mode == "traced":
        return gr.grad(gr.jit.to_static(function)(x := leaf(x)), x, upstream)[0].tolist()
    return run(mode, pulled, x).tolist()


@pytest.mark.parametrize("mode", MODES)
def test_edge_cases(mode):
    assert gradient(mode, lambda x: x.gather([2, 0, 2]), [0.0] * 3, [[1, 10, 100]]) == [10, 0, 101]
    x, upstream = [[1.0, 9], [5, 2], [3, 4]], [[[10, 20], [30, 40]]]
    assert gradient(mode, lambda x: x.topk(2, -2)[0], x, upstream) == [[0, 20], [10, 0], [30, 40]]
    assert gradient(mode, lambda x: F.relu(x) + F.normalize(x, axis=0, epsilon=1), [0.0]) == [1]
    assert gradient(mode, lambda x: x.cast("float64") * 2, np.float16([1])) == [2]


@pytest.mark.parametrize("mode", MODES)
def test_what_stops_a_gradient(mode):
    def stopped(x):
        with gr.no_grad():
            a = x * 2
        b = x * 3
        b.stop_gradient = True
        inner = gr.static.nn.cond(x > 0, lambda: x.detach(), lambda: x)
        return x * (a + b + x.detach() + inner + x.argsort(dtype="float32"))

    assert gradient(mode, stopped, 1.0) == 7


@pytest.mark.parametrize("mode", ["sized", "traced"])
@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda x: gr.static.nn.while_loop(lambda y: y < 9, lambda y: y * x, [x])[0], "while_loop"),
        (lambda x: gr.complex(x, x).abs(), "abs: .* complex"),
        (lambda x: gr.quantize(x).dequantize(), "quantize"),
        (lambda x: gr.static.nn.cond(x > 0, lambda: x * gr.rand([]), lambda: x), "cond: .*random"),
    ],
)
def test_an_op_without_a_gradient_says_so_but_only_if_asked(mode, function, match):
    with pytest.raises(NotImplementedError, match=match):
        gradient(mode, function, 2.0)
    x = leaf(2.0)
    assert gr.grad(gr.jit.to_static(lambda x: (function(x), x * 3))(x)[1], x)[0].item() == 3


def test_eager_loops_have_gradients():
    x = leaf(2.0)
    gr.static.nn.while_loop(lambda y: y < 9, lambda y: y * x, [x])[0].backward()
    assert x.grad.item() == 32


def test_gradients_add_up_until_they_are_cleared():
    x, y = leaf([1.0]), leaf([1.0])
    middle = x + y
    middle.retain_grads()
    for _ in range(2):
        middle.backward([3.0], retain_graph=True)
    x.grad += 1
    assert (x.grad.item(), y.grad.item(), middle.grad.item(), middle.is_leaf) == (7, 6, 6, False)
    x.clear_grad(), y.clear_grad(set_to_zero=False)
    assert (x.grad.item(), y.grad) == (0, None)


def test_a_later_update_does_not_change_what_the_tape_holds():
    x, w = leaf([2.0]), gr.to_tensor([3.0])
    y = x * w * x
    w[0] = 0
    with gr.no_grad():
        x[0] = 0
    y.backward()
    assert x.grad.item() == 12


def test_the_tape_holds_only_what_is_needed_and_has_no_cycles(on_cpu):
    gc.disable()
    try:
        a = leaf([1.0]) + 1
        b = (a + 1).exp()
        c, refs = b.sum(), [weakref.ref(x._data) for x in (a, b)]
        del a, b
        assert [ref() is None for ref in refs] == [True, False]
        del c
        assert refs[1]() is None
    finally:
        gc.enable()


def test_a_long_tape_needs_no_recursion(on_cpu):
    x = y = leaf(1.0)
    for _ in range(30_000):
        y = y * 1
    assert gr.grad(y, x, retain_graph=True)[0].item() == 1


def test_sparse_tensors_have_gradients_at_their_own_entries():
    x = gr.sparse.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], [1.0, 2, 3], stop_gradient=False)
    (x @ gr.to_tensor([10.0, 20])).backward([1.0, 2])
    assert (x.grad.indices().tolist(), x.grad.values().tolist()) == (
        x.indices().tolist(),
        [20, 20, 20],
    )


def test_a_traced_function_reads_and_trains_outside_tensors():
    w, total = leaf(2.0), gr.zeros([])
    scaled = w * 3

    @gr.jit.to_static
    def model(x, y):
        nonlocal total
        total += x * w
        return x * y * scaled

    x = leaf(5.0)
    (model(x, x) + total).backward()
    assert (x.grad.item(), w.grad.item(), total.item()) == (62, 80, 10)


def test_static_gradients_and_append_backward():
    program, layer = gr.static.Program(), gr.nn.Linear(1, 1, gr.nn.initializer.Constant(3))
    with gr.static.program_guard(program):
        x, unused = gr.static.data("x", [None, 1]), gr.static.data("unused", [])
        x.stop_gradient = unused.stop_gradient = False
        loss = layer(x).square().sum()
    slope, nothing = gr.static.gradients(loss, [x, unused])
    pairs = gr.static.append_backward(loss, no_grad_set={layer.bias})
    found = gr.static.Executor().run(
        program, {"x": [[2.0]]}, [slope, *gr.static.gradients(slope, x), pairs[0][1]]
    )
    assert ([x.item() for x in found], nothing, len(pairs)) == ([36, 18, 24], None, 1)


def test_attention_holds_nothing_of_edges_by_features():
    with gr.static.program_guard(program := gr.static.Program()):
        h, ends = gr.static.data("h", [None, 8]), [gr.static.data(n, [None], "int64") for n in "ab"]
        h.stop_gradient = False
        shares = gr.geometric.segment_softmax(
            gr.geometric.send_uv(h, h, *ends, "mul").sum(1), ends[1]
        )
        (slope,) = gr.static.gradients(
            gr.geometric.send_ue_recv(h, shares, *ends, "mul").square(), h
        )
    edges = ends[0]._type.shape[0]
    made = [x for call in optimize(program._graph("test", [slope])).calls() for x in call.outputs]
    assert [x for x in made if x.shape == (edges, 8)] == []


@pytest.mark.parametrize(
    ("mistake", "kind", "match"),
    [
        (lambda x: x.__iadd__(1), ValueError, "only in no_grad"),
        (lambda x: x.__setitem__(0, 1), ValueError, "only in no_grad"),
        (lambda x: x.detach().backward(), ValueError, "stop_gradient is False"),
        (lambda x: [y.backward() for y in [x * x] * 2], RuntimeError, "retain_graph=True"),
        (lambda x: gr.grad(x * 2, leaf(1.0)), ValueError, r"inputs\[0\].*no output depends"),
        (lambda x: x.backward([1.0, 2.0]), ValueError, r"must be \[1\]"),
        (gr.jit.to_static(lambda x: x.backward()), RuntimeError, "use grad"),
        (lambda x: gr.static.gradients(x, x), ValueError, "tensors of a Program"),
    ],
)
def test_mistakes_are_named(mistake, kind, match):
    x = leaf([5.0])
    with pytest.raises(kind, match=match):
        mistake(x)
    assert x.tolist() == [5]


def test_a_kept_transpose_serves_its_own_matrix_only_and_goes_with_it():
    rng, before = np.random.default_rng(0), len(products._transposed)
    for _ in range(20):  # the ids of dead arrays come round again
        dense = rng.integers(0, 2, (4, 3)).astype("float32")
        matrix = gr.to_tensor(dense).to_sparse_csr()
        for factor in 1, 2:
            x = gr.to_tensor(np.ones(3, "float32"), stop_gradient=False)
            ((matrix * factor) @ x).sum().backward()
            assert x.grad.tolist() == (factor * dense.sum(0)).tolist()
    del matrix
    assert len(products._transposed) <= before
