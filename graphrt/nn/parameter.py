"""Parameters: tensors that Programs read afresh on each run, and that optimizers update."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from graphrt.convert import to_tensor
from graphrt.core import dtypes
from graphrt.core.dtypes import DTypeLike
from graphrt.core.graph import Value
from graphrt.dispatch import mode, mode_set, update
from graphrt.nn import initializer as initializers
from graphrt.nn.initializer import Initializer
from graphrt.ops.checks import shaped
from graphrt.ops.elementwise import cast
from graphrt.ops.operands import SizesLike, TensorLike, as_sizes, as_tensor, check_sizes
from graphrt.programs.program import default_startup_program, program_guard
from graphrt.programs.training import Update
from graphrt.tensor import Compound, Tensor, method, reads, wrap

_numbers: dict[str, Any] = defaultdict(itertools.count)


@dataclass
class ParamAttr:
    """How a layer makes a parameter, and how optimizers treat it.

    Args:
        learning_rate: a factor for the optimizer's.
        regularizer: in place of the optimizer's `weight_decay`.
        need_clip: whether the optimizer's `grad_clip` covers it.
    """

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Any = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True


def unique_name(stem: str) -> str:
    return f"{stem}_{next(_numbers[stem])}"


def create_parameter(
    shape: SizesLike,
    dtype: DTypeLike = "float32",
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Tensor:
    """A new parameter. In static mode it gets its value when the startup Program runs.

    Without an initializer, a bias is zeros and any other is `XavierUniform`.

    >>> gr.create_parameter([2], is_bias=True).stop_gradient
    False
    """
    op = "create_parameter"
    sizes, dtype = as_sizes(op, "shape", shape), dtypes.as_dtype(op, dtype)
    check_sizes(op, "shape", sizes)
    if isinstance(attr, Initializer):
        attr = ParamAttr(initializer=attr)
    elif not isinstance(attr, ParamAttr):
        if not (attr is None or attr is True or isinstance(attr, str)):
            raise TypeError(
                f"{op}: attr must be a ParamAttr, an initializer or a name; got {attr!r}"
            )
        attr = ParamAttr(attr if isinstance(attr, str) else None)
    usual = initializers.Constant() if is_bias else initializers.XavierUniform()
    first = attr.initializer or default_initializer or usual
    if not isinstance(first, Initializer):
        raise TypeError(f"{op}: an initializer must be one of nn.initializer; got {first!r}")
    if reads.log is not None:
        raise RuntimeError(f"{op}: make parameters, and layers, outside a function that is traced")
    if mode.block is None:
        parameter = wrap(first.values(sizes, dtype)._data)  # type: ignore[arg-type]
    else:
        with program_guard(startup := default_startup_program()):
            value = first.values(sizes, dtype)  # type: ignore[arg-type]
        startup._updates[parameter := wrap(value._data)] = Update(value)
    parameter._parameter_name, parameter._attr = attr.name or name or unique_name("parameter"), attr
    parameter.stop_gradient = not attr.trainable
    return parameter


def checked_value(op: str, name: str, x: Tensor, value: TensorLike) -> Tensor:
    """A copy of `value` that can take the place of `x`."""
    place = None if type(x._data) is Value else x.place
    with mode_set(block=None):
        copy = to_tensor(value, None if isinstance(x, Compound) else x.dtype, place)
    if copy._type != x._type or type(copy) is not type(x):
        raise ValueError(f"{op}: {name} must be {x._type}, in its layout; got {copy._type}")
    return copy


@method
def set_value(x: Tensor, value: TensorLike) -> None:
    """Give a tensor new elements of its shape, at once even in static mode, and off the tape."""
    op = "set_value"
    if reads.log is not None:  # a traced function does it on each call
        value = cast(
            shaped(op, "value", as_tensor(op, "value", value, x.dtype), "be", x._type.shape),
            x.dtype,
        )
        with mode_set(tracks=False):
            return update(op, x, value.detach())
    if not x._parameter_name:
        x._stored(op)  # refuses what has no elements
    x._data = checked_value(op, "value", x, value)._data
    return None


Tensor.trainable = property(  # type: ignore[attr-defined]
    lambda x: not x.stop_gradient, lambda x, flag: setattr(x, "stop_gradient", not flag)
)
