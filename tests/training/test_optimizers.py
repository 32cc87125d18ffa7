import copy
import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import graphrt as gr
from graphrt.nn import functional as F
from tests.harness import on_gpu
from tests.training import scripts

PADDLE = json.loads((Path(__file__).parents[1] / "recorded" / "training.json").read_text())


def trainer(make_loss, optimizer, **shapes):
    """A function of a feed that makes a static step, with the Program and the loss."""
    main, startup, executor = gr.static.Program(), gr.static.Program(), gr.static.Executor()
    with gr.static.program_guard(main, startup):
        loss = make_loss(*(gr.static.data(name, *shape) for name, shape in shapes.items()))
        optimizer.minimize(loss)
    executor.run(startup)
    return lambda **feed: executor.run(main, feed, [loss])[0].item(), main, startup


@pytest.mark.slow
@pytest.mark.parametrize("name", scripts.OPTIMIZERS)
def test_the_losses_are_paddles_in_every_mode(name):
    step, _, startup = trainer(
        lambda ids, labels: F.cross_entropy(scripts.model(gr)(ids), labels),
        scripts.OPTIMIZERS[name](gr),
        ids=[[None], "int64"],
        labels=[[None], "int64"],
    )
    feed = dict(zip(["ids", "labels"], scripts.batch()))
    runs = [scripts.eager_losses(gr, name), scripts.eager_losses(gr, name, gr.jit.to_static)]
    for _ in range(2):  # the startup Program starts it afresh, the optimizer too
        runs.append([step(**feed) for _ in range(scripts.STEPS)])
        gr.static.Executor().run(startup)
    np.testing.assert_allclose(runs, [PADDLE["optimizers"][name]] * 4, 2e-5)


def test_the_loss_functions_are_paddles():
    for name, loss in scripts.losses(gr).items():
        np.testing.assert_allclose(
            loss, np.float32(PADDLE["losses"][name]), 1e-5, 1e-6, True, name, strict=True
        )


@pytest.mark.parametrize("name", ["SGD", "Momentum", "Adam", "AdamW"])
def test_a_sparse_step_moves_its_rows_as_a_dense_one_and_no_others(name):
    tables = []
    for sparse, is_static in (False, False), (True, False), (True, True):
        gr.seed(0)
        layer = gr.nn.Embedding(5, 2, sparse=sparse)
        before, optimizer = (
            layer.weight.numpy(),
            getattr(gr.optimizer, name)(0.1, parameters=layer.parameters(), weight_decay=0.1),
        )
        loss = lambda ids, layer=layer: layer(ids).square().sum() + layer(ids[:1]).sum()  # noqa: E731
        step = trainer(loss, optimizer, ids=[[None], "int64"])[0] if is_static else None
        for _ in range(3):
            if step:
                step(ids=[3, 1, 3])
            else:
                loss(gr.to_tensor([3, 1, 3])).backward()
                assert layer.weight.grad.is_sparse() == sparse
                optimizer.step()
                optimizer.clear_grad()
        tables.append(layer.weight.numpy())
    before[[1, 3]] = tables[0][[1, 3]]
    np.testing.assert_allclose(tables[1:], [before] * 2, 1e-5)


@pytest.mark.parametrize("is_static", [False, True])
def test_a_sparse_step_does_not_copy_the_table(is_static):
    layer = gr.nn.EmbeddingBag(100_000, 16, sparse=True)
    optimizer = gr.optimizer.Adam(parameters=layer.parameters())

    def eager(ids):
        layer(ids).sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    step = (
        trainer(lambda ids: layer(ids).sum(), optimizer, ids=[[None, 2], "int64"])[0]
        if is_static
        else eager
    )
    step(ids=[[1, 2]])
    tensors = [layer.weight, *(x for x in optimizer.state_dict().values() if np.ndim(x))]
    ids, shared = [id(x._data) for x in tensors], copy.copy(layer.weight).detach()
    first = shared[7].tolist()
    step(ids=[[7, 9]])
    assert shared[7].tolist() == first != layer.weight[7].tolist()
    if not on_gpu():
        assert ids[1:] == [id(x._data) for x in tensors[1:]]
        address = layer.weight._data.ctypes.data
        step(ids=[[7, 9]])
        assert layer.weight._data.ctypes.data == address


def test_a_run_that_raises_leaves_the_parameters_as_they_were():
    layers = gr.nn.Linear(2, 2), gr.nn.Embedding(3, 2, sparse=True)
    optimizer = gr.optimizer.Adam()
    step, *_ = trainer(
        lambda ids: layers[0](layers[1](ids)).sum(), optimizer, ids=[[None], "int64"]
    )
    step(ids=[1])
    tensors = [*layers[0].parameters(), layers[1].weight, *optimizer.state_dict().values()]
    before = [np.array(x).tolist() for x in tensors]
    with pytest.raises(IndexError, match="is 3"):
        step(ids=[3])
    assert [np.array(x).tolist() for x in tensors] == before


def test_state_dicts_carry_training_on():
    def steps(net, optimizer):
        for _ in range(2):
            net(gr.ones([1, 2])).square().sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        return net.weight.tolist()

    nets = gr.nn.Linear(2, 2), gr.nn.Linear(2, 2)
    first, second = (
        gr.optimizer.Adam(lr, parameters=n.parameters()) for n, lr in zip(nets, [0.1, 9])
    )
    steps(nets[0], first)
    weights, state = pickle.loads(pickle.dumps([nets[0].state_dict(), first.state_dict()]))
    nets[1].set_state_dict(weights)
    second.set_state_dict(state)
    assert steps(nets[0], first) == steps(nets[1], second)


def test_set_lr_and_groups_reach_a_built_program():
    x, y = (gr.to_tensor(1.0, stop_gradient=False) for _ in range(2))
    optimizer = gr.optimizer.SGD(0.5, [{"params": [x]}, {"params": [y], "learning_rate": 2}])
    step, main, _ = trainer(lambda: x + y, optimizer)
    step()
    optimizer.set_lr(0.25)
    assert gr.static.Executor().run(main, fetch_list=[x, y]) == [0.25, -0.5]


def test_a_whole_step_can_be_traced():
    x = gr.create_parameter([], default_initializer=gr.nn.initializer.Constant(8))
    optimizer, traces = gr.optimizer.SGD(0.25, [x]), []

    @gr.jit.to_static
    def step():
        traces.append(optimizer.minimize(loss := x * x))
        return loss

    assert [step().item() for _ in range(3)] == [64, 16, 4]
    count = len(traces)
    assert (step().item(), len(traces)) == (1, count)


def test_float16_parameters_can_keep_a_float32_copy():
    x = gr.to_tensor(1.0, "float16", stop_gradient=False)
    optimizer = gr.optimizer.SGD(1e-4, [x], multi_precision=True)
    for _ in range(10):
        x.backward()
        optimizer.step()
        optimizer.clear_grad()
    assert x.numpy() == np.float16(0.999)


@pytest.mark.slow
@pytest.mark.parametrize("is_static", [False, True])
def test_memory_stays_flat(is_static, on_cpu):
    net = gr.nn.Sequential(gr.nn.Linear(2, 2), gr.nn.Dropout())
    optimizer, x = gr.optimizer.Momentum(parameters=net.parameters()), gr.ones([3, 2])

    def eager():
        F.mse_loss(net(x), x).backward()
        optimizer.step()
        optimizer.clear_grad()

    step = trainer(lambda: F.mse_loss(net(x), x), optimizer)[0] if is_static else eager
    for number in range(10_000):
        if number == 9_000:
            tracemalloc.start()
        step()
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 30_000


@pytest.mark.parametrize(
    ("make", "kind", "match"),
    [
        (lambda x: gr.optimizer.SGD(-1, [x]), ValueError, "learning_rate must be a number"),
        (lambda x: gr.optimizer.Adam(beta1=1), ValueError, r"beta1 must be a number in \[0, 1\)"),
        (lambda x: gr.optimizer.SGD(1, x), TypeError, "must be a list"),
        (lambda x: gr.optimizer.SGD(1, [x * 2]), ValueError, "dense leaf"),
        (lambda x: gr.optimizer.SGD(1, [{"params": [x], "lr": 1}]), ValueError, "no option"),
        (lambda x: gr.optimizer.SGD().step(), ValueError, "needs parameters"),
        (lambda x: gr.optimizer.SGD(1, [x]).minimize(x * 2), ValueError, r"backward\(\) first"),
        (lambda x: gr.optimizer.Adam(parameters=[x]).set_state_dict({}), ValueError, "keys differ"),
    ],
)
def test_mistakes_are_named(make, kind, match):
    with pytest.raises(kind, match=match):
        make(gr.to_tensor(1.0, stop_gradient=False))


@pytest.mark.parametrize("wrap", [lambda f: f, gr.jit.to_static])
def test_a_sparse_gradient_stays_sparse_through_cond(wrap):
    table = gr.nn.Embedding(3, 1, sparse=True)

    def loss(i):
        return gr.static.nn.cond(i.sum() > 0, lambda: table(i).sum(), lambda: table(i + 2).sum())

    for i in 1, 0:
        wrap(loss)(gr.to_tensor([i])).backward()
    assert table.weight.grad.coalesce().indices().tolist() == [[1, 2]]


def ones(count):
    return [gr.to_tensor(1.0, stop_gradient=False) for _ in range(count)]


def test_minimize_takes_a_choice_of_parameters_eagerly_too():
    a, b, c = parameters = ones(3)
    (loss := a * b * c).backward()
    gr.optimizer.SGD(0.5, parameters).minimize(loss, parameters=[a, b], no_grad_set={b})
    assert [x.item() for x in parameters] == [0.5, 1, 1]


def test_each_group_is_clipped_apart():
    a, b = ones(2)
    (a + b).backward()
    groups = [{"params": [a]}, {"params": [b]}]
    gr.optimizer.SGD(1, groups, grad_clip=gr.nn.ClipGradByGlobalNorm(1)).step()
    assert (a.item(), b.item()) == (0, 0)


def test_a_value_that_is_set_replaces_the_master_copy():
    x = gr.to_tensor(1, "float16", stop_gradient=False)
    optimizer = gr.optimizer.SGD(1, [x], multi_precision=True)
    (x * 1).backward()
    optimizer.step()
    x.set_value(100)
    optimizer.step()
    assert x.item() == 99


def test_startup_resets_an_optimizer_that_came_after_the_guard():
    with gr.static.program_guard(main := gr.static.Program(), startup := gr.static.Program()):
        x, y = (gr.create_parameter([], is_bias=True) for _ in "xy")
        loss = x + y
    gr.optimizer.Momentum(1).minimize(loss, no_grad_set={y.name})
    for program in startup, main, startup, main:
        gr.static.Executor().run(program)
    assert (x.item(), y.item()) == (-1, 0)


def test_arguments_that_would_train_nothing_or_backward_are_refused():
    with pytest.raises(ValueError, match="parameters is empty"):
        gr.optimizer.SGD(0.1, [])
    with pytest.raises(TypeError, match="grad_clip"):
        gr.optimizer.SGD(0.1, ones(1), grad_clip=1.0)
    with pytest.raises(ValueError, match="clip_norm"):
        gr.nn.ClipGradByGlobalNorm(-1)
