"""graphrt's training steps. Each is a function that makes the parameters and gives the loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import graphrt as gr
from benchmarks import training
from examples.gcn import GCN
from graphrt.nn import functional as F

Model = tuple[list[gr.Tensor], Callable[[], gr.Tensor]]
G = gr.geometric


def gcn(links: Any, features: Any, nodes: Any, labels: Any, weights: Any, dropout: float) -> Model:
    links, features, nodes, labels = map(gr.to_tensor, (links, features, nodes, labels))
    model = GCN(links, features.shape[1], weights[1].shape[1], dropout)
    return model.parameters(), lambda: F.cross_entropy(model(features)[nodes], labels)


def attention(sources: Any, targets: Any, weights: Any) -> Model:
    sources, targets, n = gr.to_tensor(sources), gr.to_tensor(targets), len(weights[0])
    left, right, rows = parameters = [gr.create_parameter(x.shape, x.dtype) for x in weights]

    def loss() -> gr.Tensor:
        scores = F.leaky_relu(G.send_uv(left, right, sources, targets), 0.2)
        shares = G.segment_softmax(scores, targets, n)
        return G.send_ue_recv(rows, shares, sources, targets, "mul").square().mean()

    return parameters, loss


def eagerly(make: Callable[..., Model], **inputs: Any) -> Callable[[], Any]:
    parameters, loss = make(**inputs)
    optimizer = gr.optimizer.Adam(training.LEARNING_RATE, parameters=parameters)
    for parameter, value in zip(parameters, inputs["weights"]):
        parameter.set_value(value)

    def step() -> float:
        (value := loss()).backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return value.item()

    return step


def statically(make: Callable[..., Model], **inputs: Any) -> Callable[[], Any]:
    main, startup, executor = gr.static.Program(), gr.static.Program(), gr.static.Executor()
    with gr.static.program_guard(main, startup):
        parameters, loss = make(**inputs)
        gr.optimizer.Adam(training.LEARNING_RATE).minimize(value := loss())
    executor.run(startup)
    for parameter, first in zip(parameters, inputs["weights"]):
        parameter.set_value(first)
    return lambda: executor.run(main, fetch_list=[value])[0].item()


def ops(mode: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    models = dict.fromkeys(training.GCN, gcn) | dict.fromkeys(training.ATTENTION, attention)
    return {op: partial(mode, make) for op, make in models.items()}
