"""Gradients, in both modes."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from graphrt.autograd.driver import pull_back, total
from graphrt.core.arguments import as_flag
from graphrt.core.graph import Value
from graphrt.core.tape import Slot
from graphrt.dispatch import mode, mode_set, seen_in
from graphrt.layouts.handles import SparseTensor
from graphrt.ops.checks import shaped
from graphrt.ops.creation import ones_like, zeros_like
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import TensorLike, as_tensor
from graphrt.tensor import Compound, Tensor, method, method_of

__all__ = ["enable_grad", "grad", "is_grad_enabled", "no_grad", "set_grad_enabled"]


class set_grad_enabled:
    """Say whether this thread's ops go on the tape: for good, or as a context or a decorator."""

    def __init__(self, mode: bool) -> None:
        self._wanted = as_flag("set_grad_enabled", "mode", mode)
        self._before = _swap_tracking(self._wanted)

    def __call__(self, function: Any) -> Any:
        self.__exit__()
        return mode_set(tracks=self._wanted)(function)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _swap_tracking(self._before)


def _swap_tracking(tracks: bool) -> bool:
    before, mode.tracks = mode.tracks, tracks
    return before


def no_grad(func: Callable[..., Any] | None = None) -> Any:
    """A context, or a decorator, in which this thread's ops give results without a gradient.

    >>> with gr.no_grad():
    ...     (gr.to_tensor(1.0, stop_gradient=False) * 2).stop_gradient
    True
    """
    return mode_set(tracks=False) if func is None else mode_set(tracks=False)(func)


def enable_grad() -> Any:
    """A context, or a decorator, that undoes `no_grad`."""
    return mode_set(tracks=True)


def is_grad_enabled() -> bool:
    return mode.tracks


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensor | Sequence[Tensor] | None = None,
) -> list[Any]:
    """The gradient of the sum of `outputs` by each of `inputs`. It changes no `.grad`.

    Args:
        grad_outputs: a weight for each element of each output; by default ones.
        retain_graph: keep what another pass would need. By default, `create_graph`.
        create_graph: give gradients that have gradients themselves.
        allow_unused: give None for an input that no output depends on, and not a ValueError.
        no_grad_vars: tensors to treat as constants.

    >>> x = gr.to_tensor(3.0, stop_gradient=False)
    >>> (slope,) = gr.grad(x**3, x, create_graph=True)
    >>> slope.item(), gr.grad(slope, x)[0].item()
    (27.0, 18.0)
    """
    op, is_tracked = "grad", as_flag("grad", "create_graph", create_graph)
    if not as_flag(op, "only_inputs", only_inputs):
        raise ValueError(f"{op}: only_inputs must be True; backward() fills each .grad")
    retains = is_tracked if retain_graph is None else as_flag(op, "retain_graph", retain_graph)
    sources, allow_unused = listed(op, "inputs", inputs), as_flag(op, "allow_unused", allow_unused)
    slots = list(map(_slot_of, sources))
    found = pull_back(
        _seeds(op, listed(op, "outputs", outputs), grad_outputs),
        set(filter(None, slots)),
        keeps_tape=mode.block is not None or retains,
        is_tracked=is_tracked,
        blocked={slot for x in listed(op, "no_grad_vars", no_grad_vars) if (slot := _slot_of(x))},
    )
    for number, slot in enumerate(slots):
        if slot not in found and not allow_unused:
            why = "no output depends on it" if slot else "its stop_gradient is True"
            raise ValueError(f"{op}: inputs[{number}] has no gradient, as {why}; see allow_unused")
    with mode_set(tracks=is_tracked):
        return [_like(x, found[slot]) if slot in found else None for x, slot in zip(sources, slots)]


@method
def backward(x: Tensor, grad_tensor: TensorLike = None, retain_graph: bool = False) -> None:
    """Add the gradient of the sum of `x` to the `.grad` of each leaf that it depends on.

    Args:
        grad_tensor: a weight for each element; by default ones.
        retain_graph: keep what another pass would need.

    >>> x = gr.to_tensor([1.0, 2.0], stop_gradient=False)
    >>> (x * x).backward()
    >>> x.grad
    Tensor([2., 4.], float32[2])
    """
    if mode.block is not None or type(_elements(x)._data) is Value:
        raise RuntimeError(
            "backward: a Program has no .grad; use grad, static.gradients or minimize"
        )
    if x.stop_gradient:
        raise ValueError("backward: the tensor depends on none whose stop_gradient is False")
    seeds = _seeds("backward", [x], [grad_tensor])
    found = pull_back(seeds, None, keeps_tape=retain_graph, is_tracked=False)
    with no_grad():
        for slot, g in found.items():
            slot.grad = total(slot.grad, g._handle())


def listed(op: str, name: str, tensors: Any) -> list[Tensor]:
    if tensors is None:
        return []
    items = list(tensors) if isinstance(tensors, list | tuple | set) else [tensors]
    for item in items:
        if not isinstance(item, Tensor):
            raise TypeError(f"{op}: {name} must hold tensors; got {type(item).__name__}")
    return items


def _elements(x: Tensor) -> Tensor:
    return x._values if isinstance(x, Compound) else x


def _slot_of(x: Tensor) -> Slot | None:
    return _elements(x)._slot if mode.block is None else seen_in(mode.block, _elements(x))._slot


def _like(x: Tensor, g: Tensor) -> Tensor:
    """The gradient of a sparse tensor has its entries."""
    return x._with_values(g._handle()) if isinstance(x, SparseTensor) else g._handle()


def _seeds(op: str, outputs: list[Tensor], given: Any) -> list[tuple[Slot | None, Tensor]]:
    if not isinstance(given, list | tuple):
        given = [None] * len(outputs) if given is None else [given]
    if len(given) != len(outputs):
        raise ValueError(
            f"{op}: it takes a gradient for each of {len(outputs)} outputs; got {len(given)}"
        )
    seeds = []
    for y, g in zip(map(_elements, outputs), given):
        g = ones_like(y) if g is None else as_tensor(op, "a gradient", _elements(g), y.dtype)
        g = shaped(op, "a gradient", g._to(y.place) if g._follows else g, "be", y._type.shape)
        seeds.append((_slot_of(y), cast(g, y.dtype)))
    return seeds


@method
def detach(x: Tensor) -> Tensor:
    """The same value, through which no gradient flows."""
    if isinstance(x, Compound):
        return x._rebuilt([part.detach() for part in x._components().values()], x._shape)
    with no_grad():
        return x._handle()


@method
def retain_grads(x: Tensor) -> None:
    """Have `backward` fill the `.grad` of a tensor that is no leaf."""
    if slot := _elements(x)._slot:
        slot.keeps = True


@method
def clear_gradient(x: Tensor, set_to_zero: bool = True) -> None:
    """Set a dense `.grad` to zeros, or to None. A sparse one becomes None."""
    if (slot := _elements(x)._slot) and slot.grad is not None:
        slot.grad = zeros_like(slot.grad) if set_to_zero and not slot.grad.is_sparse() else None


def _stops(x: Tensor) -> bool:
    return _elements(x)._slot is None


def _set_stop(x: Tensor, stops: bool) -> None:
    if as_flag("stop_gradient", "its value", stops) == _stops(x):
        return
    if isinstance(x, Compound):  # other tensors may share its values
        x._values = x = x._values.detach()
    if not stops and type(x._data) is Value and not x._parameter_name:
        x._data = x.detach()._data  # a value has at most one slot
        x._data.slot = x._slot = Slot()
    elif stops:  # a leaf's slot may be on a tape, and hold a gradient
        x._slot, x._frozen_slot = None, None if x._slot and x._slot.step else x._slot
    else:
        x._slot, x._frozen_slot = x._frozen_slot or Slot(), None
    x._follows = False


def _grad(x: Tensor) -> Tensor | None:
    slot = _elements(x)._slot
    if slot is None or slot.grad is None:
        return None
    return x.detach()._with_values(slot.grad) if isinstance(x, SparseTensor) else slot.grad


def _set_grad(x: Tensor, g: Tensor | None) -> None:
    if (slot := x._slot) is None and g is not None:
        raise ValueError("grad: it can be set only for a dense tensor whose stop_gradient is False")
    if g is not None and (not isinstance(g, Tensor) or g._type != x._type):
        raise ValueError(f"grad: it must be None or a tensor of {x._type}; got {g!r}")
    if slot:
        slot.grad = g if g is None else g.detach()


method_of(Tensor, clear_grad=clear_gradient)
for _name, _property in {
    "stop_gradient": property(_stops, _set_stop, doc="Whether no gradient flows to this tensor."),
    "grad": property(_grad, _set_grad, doc="What `backward` has gathered, or None."),
    "is_leaf": property(lambda x: not ((slot := _elements(x)._slot) and slot.step)),
}.items():
    setattr(Tensor, _name, _property)
