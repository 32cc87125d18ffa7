import copy

import numpy as np
import pytest
from scipy import stats

import graphrt as gr
from graphrt import nn
from graphrt.nn import functional as F
from graphrt.nn import initializer


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = self.again = nn.Linear(2, 2)
        self.rest = nn.LayerList([nn.Dropout(), nn.Linear(2, 1, bias_attr=False)])
        self.register_buffer("shift", gr.zeros([1]))

    def forward(self, x):
        return self.rest[1](self.rest[0](self.first(x))) + self.shift


def test_a_layer_lists_what_it_holds_once():
    net = Net()
    assert list(net.state_dict()) == ["shift", "first.weight", "first.bias", "rest.1.weight"]
    assert len(net.parameters()) == 3
    assert "(1): Linear(weight=float32[2, 1])" in repr(net)


def test_a_state_dict_is_loaded_whole_or_not_at_all():
    net, other = Net().eval(), Net().eval()
    state, x = {name: t.numpy() for name, t in other.state_dict().items()}, gr.ones([1, 2])
    before = net(x).item()
    with pytest.raises(ValueError, match=r"rest.1.weight must be float32\[2, 1\]"):
        net.set_state_dict(state | {"rest.1.weight": np.zeros(3)})
    assert net(x).item() == before
    assert net.set_state_dict(state | {"spare": 0}) == ([], ["spare"])
    assert net(x).item() == other(x).item()
    with pytest.warns(UserWarning, match="nothing was given for"):
        net.set_state_dict({})


def test_a_compiled_layer_follows_its_mode_its_values_and_its_members():
    net, x = gr.jit.to_static(Net()), gr.ones([50, 2])
    assert len(net(x).unique()) > 1 == len(net.eval()(x).unique())
    program = net.program
    net.first.bias.set_value([1.0, 2.0])
    assert net(x).tolist() == net.forward(x).tolist() and net.program is program
    net.first = nn.Linear(2, 2)
    twin = copy.deepcopy(net)
    net.rest[1].weight.stop_gradient = True
    net(x).sum().backward()
    assert [p.grad is None for p in net.parameters()] == [False, False, True, True, True]
    assert twin(x).tolist() == net.forward(x).tolist() and twin.first.weight.grad is None


def test_linear_takes_sparse_input():
    layer, x = nn.Linear(3, 2), gr.to_tensor([[0.0, 2.0, 0.0]])
    for given in x.to_sparse_csr(), x.to_sparse_coo():
        assert gr.grad(layer(given), layer.weight)[0].tolist() == [[0, 0], [2, 2], [0, 0]]


@pytest.mark.parametrize(
    ("first", "law"),
    [
        (initializer.Normal(1, 2), stats.norm(1, 2)),
        (initializer.TruncatedNormal(1, 2, 0, 4), stats.truncnorm(-0.5, 1.5, 1, 2)),
        (initializer.Uniform(1, 3), stats.uniform(1, 2)),
        (initializer.XavierNormal(), stats.norm(0, 0.2)),
        (None, stats.uniform(-(0.12**0.5), 2 * 0.12**0.5)),
        (initializer.KaimingNormal(), stats.norm(0, 0.2**0.5)),
        (initializer.KaimingUniform(6), stats.uniform(-1, 2)),
    ],
)
def test_initializers_draw_from_their_laws(first, law):
    gr.seed(0)
    drawn = gr.create_parameter([10, 40], default_initializer=first).numpy().ravel()
    assert stats.kstest(drawn, law.cdf).pvalue > 0.01


def test_dropout_is_fair_independent_and_repeatable():
    gr.seed(1)
    first, second = (F.dropout(gr.ones([50, 40]), 0.25).numpy() for _ in range(2))
    assert set(first.ravel()) == {0, np.float32(4 / 3)}
    kept = first > 0
    for both in kept & (second > 0), kept[1:] & kept[:-1], kept[:, 1:] & kept[:, :-1]:
        assert both.mean() == pytest.approx(0.75**2, abs=0.04)
    gr.seed(1)
    assert (
        gr.jit.to_static(lambda x: F.dropout(x + 0, 0.25))(gr.ones([50, 40])).tolist()
        == first.tolist()
    )
    assert F.dropout([np.inf], 1).tolist() == [0]
    assert F.dropout([2.0], 0.25, training=False, mode="downscale_in_infer").tolist() == [1.5]


def test_a_clone_for_testing_drops_nothing_and_updates_nothing():
    main, startup, executor = gr.static.Program(), gr.static.Program(), gr.static.Executor()
    with gr.static.program_guard(main, startup):
        x, layer = gr.static.data("x", [None, 2]), nn.Linear(2, 1)
        y = gr.static.nn.cond(x.sum() > 0, lambda: F.dropout(x), lambda: x) + F.dropout(x)
        gr.optimizer.SGD(0.1).minimize(layer(y).sum())
    test, feed = main.clone(for_test=True), {"x": np.ones((40, 2), "f")}
    with pytest.raises(ValueError, match="run its startup Program first"):
        executor.run(main, feed)
    executor.run(startup)
    before = layer.weight.tolist()
    assert executor.run(test, feed, [y])[0].tolist() == [[2, 2]] * 40
    assert layer.weight.tolist() == before
    draws = []
    for seed in 3, None, 3:
        gr.seed(seed) if seed else None
        found, weight = executor.run(main, feed, [y, layer.weight.name])
        draws.append(found.tolist())
    assert draws[0] == draws[2] != draws[1] and set(found.ravel()) == {0, 2, 4}
    assert weight.tolist() == layer.weight.tolist() != before


def test_freezing_for_a_while_loses_no_gradient():
    net, x = gr.nn.Linear(1, 1), gr.ones([1, 1])
    first = net(x)
    net.weight.stop_gradient = True
    second = net(x)
    net.weight.stop_gradient = False
    (first + second + net(x)).backward()
    assert net.weight.grad.item() == 2


@pytest.mark.parametrize("in_place", [False, True])
def test_a_traced_layer_updates_its_buffers_without_tracing_again(in_place):
    class Counter(gr.nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", gr.zeros([]))

        def forward(self, x):
            if in_place:
                self.count += x
            else:
                self.count = self.count + x
            return x

    net, programs = gr.jit.to_static(Counter()), set()
    for _ in range(3):
        net(gr.ones([]))
        programs.add(net.program)
    assert (net.state_dict()["count"].item(), len(programs)) == (3, 1)


def test_a_traced_layer_cannot_keep_a_new_tensor():
    net = gr.nn.Layer()
    with pytest.raises(ValueError, match="register_buffer first"):
        gr.jit.to_static(lambda x: setattr(net, "kept", x * 2))(gr.ones([]))
    assert not hasattr(net, "kept")


def test_a_trace_of_forward_sees_new_attributes():
    class Net(gr.nn.Layer):
        @gr.jit.to_static
        def forward(self, x):
            return self.inner(x) * self.factor

    net, x = Net(), gr.ones([1, 1])
    for net.inner, net.factor in (gr.nn.ReLU(), 2), (gr.nn.Linear(1, 1), 2):
        net(x)
    net.factor = 3
    net(x).backward()
    assert net.inner.weight.grad.item() == 3
