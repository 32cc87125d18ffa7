"""ONNX's branches and loops. A body is a function from its inputs to a list of its outputs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphrt.dispatch import apply
from graphrt.onnx.reading import known, reads
from graphrt.ops.checks import SAME_SIZES
from graphrt.ops.creation import full
from graphrt.ops.operands import as_size
from graphrt.programs.control_flow import Mismatch, cond, repeated
from graphrt.tensor import Tensor

Body: TypeAlias = Callable[..., list[Tensor]]


def _alike(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Mismatch as error:
        raise known.NeedsValue(f"a rank that depends on data ({error})") from None


@reads("If")
def _(pred: Tensor, then_branch: Body, else_branch: Body) -> list[Tensor]:
    if known.constant(pred) is not None:
        return then_branch() if known.numbers("pred", pred)[0] else else_branch()
    if _only_ops(then_branch) != {"Squeeze"} or _only_ops(else_branch):
        return _alike(cond, pred, then_branch, else_branch)
    # This is how PyTorch squeezes a dim of unknown size. As in `squeeze`, it must turn out to be 1.
    holds = as_size("If", "pred", pred.cast("int64"))
    return [apply(SAME_SIZES, (x,), (holds,), (1,), "an If that squeezes") for x in then_branch()]


def _only_ops(body: Any) -> set[str]:
    return {node.op_type for node in body.args[0].node} - {"Constant", "Identity"}


def _loop(count: Any, going: Any, state: Sequence[Tensor], step: Body) -> list[Tensor]:
    """`step` takes the step's number, `going` and the state. It gives those two, then rows."""

    def holds(state: list[Tensor]) -> Tensor:
        return state[1] if count is None else state[1] & (state[0] < count)

    def advance(state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        going, *found = step(*state)
        return [state[0] + 1, going.reshape([]), *found[: len(state) - 2]], found[len(state) - 2 :]

    going = full([], True) if going is None else going.reshape([])
    after, stacks = _alike(repeated, holds, advance, [full([], 0, "int64"), going, *state])
    return after[2:] + stacks


@reads("Loop")
def _(count: Tensor | None = None, going: Tensor | None = None, *state: Tensor, body: Body) -> Any:
    return _loop(count if count is None else count.reshape([]), going, state, body)


@reads("Scan")
def _(
    *inputs: Tensor, body: Body, num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (), scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (), scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:  # fmt: skip
    state, scanned = inputs[:-num_scan_inputs], list(inputs[-num_scan_inputs:])
    axes = scan_input_axes or [0] * num_scan_inputs
    for at, is_reversed in enumerate(scan_input_directions):
        scanned[at] = scanned[at].flip(axes[at]) if is_reversed else scanned[at]

    def step(number: Tensor, going: Tensor, *state: Tensor) -> list[Tensor]:
        return [going, *body(*state, *(x.gather(number, axis) for x, axis in zip(scanned, axes)))]

    found = _loop(scanned[0].shape[axes[0]], None, state, step)
    for at, is_reversed in enumerate(scan_output_directions, len(state)):
        found[at] = found[at].flip(0) if is_reversed else found[at]
    for at, axis in enumerate(scan_output_axes, len(state)):
        perm = list(range(1, found[at].ndim))
        perm.insert(axis % found[at].ndim, 0)
        found[at] = found[at].transpose(perm)
    return found


reads("OptionalHasElement")(lambda x=None: full([], x is not None))
reads("OptionalGetElement", "Identity")(lambda x: x)
