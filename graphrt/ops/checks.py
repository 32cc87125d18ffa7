"""Checks of a composite's arguments, which wait for the run where a size is unknown."""

from collections.abc import Callable

from graphrt.core import dims
from graphrt.core.dims import Dims
from graphrt.core.registry import DEVICES, register_op
from graphrt.core.types import TensorType
from graphrt.dispatch import apply
from graphrt.tensor import Tensor

_RULES: dict[str, Callable[[Dims, Dims], bool]] = {
    "be": lambda x, shape: len(x) == len(shape) and not any(map(dims.differ, x, shape)),
    "start with": lambda x, shape: _RULES["be"](x[: len(shape)], shape),
    "end in": lambda x, shape: bool(shape) and _RULES["be"](x[-len(shape) :], shape),
    "be at least": lambda x, shape: len(x) == len(shape) and not any(map(dims.exceeds, shape, x)),
    "broadcast to": lambda x, shape: (
        len(x) <= len(shape)
        and not any(dims.differ(a, 1) and dims.differ(a, b) for a, b in zip(x[::-1], shape[::-1]))
    ),
}


def shaped(op: str, name: str, x: Tensor, rule: str, shape: Dims) -> Tensor:
    """`x`, or a ValueError if its shape breaks the rule.

    Args:
        rule: "be", "start with", "end in", "be at least" or "broadcast to".
    """
    return apply(SHAPED, (x,), rule, shape, op, name)


@register_op("shaped", aliases=True)
def SHAPED(x: TensorType, rule: str, shape: Dims, op: str, name: str) -> TensorType:
    if not _RULES[rule](x.shape, shape):
        raise ValueError(f"{op}: the shape of {name} must {rule} {list(shape)}; got {x}")
    if rule in ("be", "start with"):  # what is now sure to be equal needs no broadcast
        return TensorType((*map(dims.merge, shape, x.shape), *x.shape[len(shape) :]), x.dtype)
    return x


SHAPED.assumes(lambda x, rule, *_: rule in _RULES)


SHAPED.passes_gradient()
SHAPED.kernel(*DEVICES)(lambda x, *_: x)


@register_op("same_sizes", aliases=True)
def SAME_SIZES(x: TensorType, found: Dims, wanted: Dims, op: str) -> TensorType:
    """`x`, which is a component of a tensor of the shape `found`."""
    if not _RULES["be"](found, wanted):
        raise ValueError(f"{op}: the shapes must agree; got {list(found)} and {list(wanted)}")
    return x


SAME_SIZES.passes_gradient()
SAME_SIZES.kernel(*DEVICES)(lambda x, *_: x)
