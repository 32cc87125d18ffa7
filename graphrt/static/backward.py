"""Adding gradients to a Program."""

from collections.abc import Sequence
from typing import Any

from graphrt.autograd import grad, listed
from graphrt.programs.program import Program, recording_beside
from graphrt.tensor import Tensor


def gradients(
    targets: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    target_gradients: Any = None,
    no_grad_set: Any = None,
) -> list[Any]:
    """Record the gradient of the sum of `targets` by each of `inputs`, or give None if it has none.

    An input whose `stop_gradient` is True is a ValueError. The results have gradients in turn.

    >>> with gr.static.program_guard(gr.static.Program()):
    ...     x = gr.static.data("x", [None])
    ...     x.stop_gradient = False
    ...     gr.static.Executor().run(feed={"x": [3.0]}, fetch_list=gr.static.gradients(x * x, x))
    [array([6.], dtype=float32)]
    """
    op = "gradients"
    targets, inputs = listed(op, "targets", targets), listed(op, "inputs", inputs)
    for number, x in enumerate(inputs):
        if x.stop_gradient:
            raise ValueError(f"{op}: set stop_gradient = False on inputs[{number}] before using it")
    with recording_beside(op, targets) as program:
        return grad(
            targets,
            inputs,
            target_gradients,
            True,
            True,
            allow_unused=True,
            no_grad_vars=_spared(op, program, no_grad_set),
        )


def append_backward(
    loss: Tensor, parameter_list: Sequence[Tensor] | None = None, no_grad_set: Any = None
) -> list[tuple[Tensor, Tensor]]:
    """Record the gradients of `loss`, and pair each with its parameter.

    Args:
        parameter_list: by default, all that the loss depends on and that are not frozen.
    """
    op = "append_backward"
    with recording_beside(op, listed(op, "loss", loss)) as program:
        parameters = (
            program.all_parameters()
            if parameter_list is None
            else listed(op, "parameter_list", parameter_list)
        )
        if loss.stop_gradient:
            raise ValueError(f"{op}: the loss depends on no tensor whose stop_gradient is False")
        spared = _spared(op, program, no_grad_set)
        found = grad(loss, parameters, allow_unused=True, no_grad_vars=spared)
    return [(x, g) for x, g in zip(parameters, found) if g is not None]


def _spared(op: str, program: Program, items: Any) -> list[Tensor]:
    """Tensors, or their names."""
    listed = list(items) if isinstance(items, set) else [] if items is None else items
    return program._fetches(f"{op}'s no_grad_set", listed)
