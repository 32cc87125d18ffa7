"""`Layer`: a function with parameters, and the layers that hold others."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from graphrt.backends.places import PlaceLike, as_place
from graphrt.core import dtypes
from graphrt.core.dtypes import DTypeLike
from graphrt.core.graph import Value
from graphrt.dispatch import mode, mode_set, update
from graphrt.jit import StaticFunction
from graphrt.nn.initializer import Initializer
from graphrt.nn.parameter import checked_value, create_parameter, unique_name
from graphrt.ops.operands import SizesLike
from graphrt.tensor import Compound, Tensor, reads


class Layer:
    """Subclass it, make parameters and other layers in `__init__`, and define `forward`.

    >>> class Scale(gr.nn.Layer):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = self.create_parameter([], gr.nn.initializer.Constant(2))
    ...     def forward(self, x):
    ...         return x * self.factor
    >>> Scale()(3.0).item(), list(Scale().state_dict())
    (6.0, ['factor'])
    """

    _members: object = None
    _compiled: StaticFunction | None = None

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        self._name = unique_name(name_scope or type(self).__name__.lower())
        self._dtype, self._training = dtype, True
        self._buffers: dict[str, bool] = {}  # whether each is in `state_dict`

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self._compiled or self._call)(*args, **kwargs)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        self._note_use()
        if mode.block is None:
            return self.forward(*args, **kwargs)
        with mode_set(scope=(*mode.scope, getattr(self, "_name", type(self).__name__))):
            return self.forward(*args, **kwargs)

    def _note_use(self) -> None:
        """The trace that is being made is out of date once an attribute here changes."""
        if reads.flags is not None:
            reads.flags.append((self, "_members", self._members))

    def _compile(self) -> Self:
        self._compiled = StaticFunction(self._call)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if reads.log is not None and isinstance(value, Tensor) and value is not old:
            if type(old) is not Tensor or type(value) is not Tensor:
                raise ValueError(
                    f"to_static: a traced Layer can assign only to a dense tensor that it has, and "
                    f"{name!r} is none; use register_buffer first, or return the value"
                )
            return update("to_static", old, value)
        if reads.log is None and value is not old and name != "training":
            vars(self)["_members"] = object()
        if name in vars(self).get("_buffers", ()) and type(value) is Tensor:
            is_eager = not isinstance(value._data, Value)  # then each run reads it afresh
            value._parameter_name = value._parameter_name or (name if is_eager else None)
        return super().__setattr__(name, value)

    @property
    def program(self) -> Any:
        """After `to_static`, the latest Program."""
        return (self._compiled or self.forward).program  # type: ignore[union-attr]

    @property
    def training(self) -> bool:
        if reads.flags is not None:
            reads.flags.append((self, "_training", self._training))
        return self._training

    @training.setter
    def training(self, flag: bool) -> None:
        self._training = flag

    def train(self) -> Self:
        """Turn dropout on, here and in all the layers within."""
        return self.apply(lambda layer: setattr(layer, "training", True))

    def eval(self) -> Self:
        """Turn it off."""
        return self.apply(lambda layer: setattr(layer, "training", False))

    def apply(self, fn: Callable[[Layer], Any]) -> Self:
        for layer in self.sublayers(include_self=True)[::-1]:
            fn(layer)
        return self

    def full_name(self) -> str:
        return self._name

    def create_parameter(
        self,
        shape: SizesLike,
        attr: Any = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Any:
        """As `gr.create_parameter`; None if `attr` is False. Assign it to an attribute."""
        if attr is False:
            return None
        name = unique_name(f"{self._name}.{'b' if is_bias else 'w'}")
        return create_parameter(
            shape, self._dtype if dtype is None else dtype, name, attr, is_bias, default_initializer
        )

    def add_parameter(self, name: str, parameter: Any) -> Any:
        setattr(self, name, parameter)
        return parameter

    add_sublayer = add_parameter

    def register_buffer(self, name: str, tensor: Tensor, persistable: bool = True) -> None:
        """Keep a tensor that is no parameter. If `persistable`, it is in `state_dict`."""
        self._buffers[name] = persistable
        setattr(self, name, tensor)

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        return ((name, x) for name, x in vars(self).items() if isinstance(x, Layer))

    def children(self) -> Iterator[Layer]:
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False
    ) -> Iterator[tuple[str, Layer]]:
        """Each layer once, depth first."""
        waiting, seen = list[tuple[str, Layer]]([(prefix, self)]), set()
        while waiting:
            path, layer = waiting.pop()
            if id(layer) not in seen:
                seen.add(id(layer))
                if include_self or layer is not self:
                    yield path, layer
                waiting += [(_joined(path, name), x) for name, x in layer.named_children()][::-1]

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers("", include_self)]

    def _tensors(
        self, prefix: str, is_deep: bool = True
    ) -> Iterator[tuple[str, Tensor, bool | None]]:
        """Each parameter or buffer, and for a buffer whether it is persistable."""
        for path, layer in self.named_sublayers(prefix, True) if is_deep else [(prefix, self)]:
            for name, x in vars(layer).items():
                if isinstance(x, Tensor) and (x._attr or name in layer._buffers):
                    yield _joined(path, name), x, layer._buffers.get(name)

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each parameter once, even if layers share it."""
        first: dict[Tensor, str] = {}
        for name, x, is_kept in self._tensors(prefix, include_sublayers):
            if is_kept is None:
                first.setdefault(x, name)
        return ((name, x) for x, name in first.items())

    def parameters(self, include_sublayers: bool = True) -> list[Tensor]:
        return [x for _, x in self.named_parameters("", include_sublayers)]

    def buffers(self) -> list[Tensor]:
        return [x for _, x, is_kept in self._tensors("") if is_kept is not None]

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for parameter in self.parameters():
            parameter.clear_gradient(set_to_zero)

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, by their dotted paths."""
        return {name: x for name, x, is_kept in self._tensors("") if is_kept is not False}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """Copy in what `state_dict` holds, or nothing if a shape differs.

        Returns the paths that it lacks, with a warning, and those that no tensor has.
        """
        own = self.state_dict()
        new = {
            x: checked_value("set_state_dict", name, x, state_dict[name])
            for name, x in own.items()
            if name in state_dict
        }
        for x, value in new.items():
            _replace(x, value)
        if missing := [name for name in own if name not in state_dict]:
            warnings.warn(f"set_state_dict: nothing was given for {missing}", stacklevel=2)
        return missing, [name for name in state_dict if name not in own]

    def to(self, device: PlaceLike = None, dtype: DTypeLike | None = None) -> Self:
        """Move the parameters and buffers, and cast those that are floats."""
        place = None if device is None else as_place("to", device)
        with mode_set(block=None, tracks=False):
            for _, x, _ in self._tensors(""):
                new = (
                    x
                    if dtype is None or x.dtype.kind != "f"
                    else x.astype(dtypes.as_dtype("to", dtype))
                )
                _replace(x, new if place is None else new._to(place))
                x.clear_gradient(False)
        return self

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={x._type}" for name, x in self.named_parameters("", False))

    def __repr__(self) -> str:
        inner = "".join(f"\n({name}): {x!r}" for name, x in self.named_children())
        inner = inner and inner.replace("\n", "\n  ") + "\n"
        return f"{type(self).__name__}({self.extra_repr()}{inner})"


def _replace(x: Tensor, new: Tensor) -> None:
    if isinstance(x, Compound):
        vars(x).update(vars(new))
    else:
        x._data = new._data


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


class LayerList(Layer):
    """Layers by number."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())

    def append(self, sublayer: Layer) -> Self:
        return self._add(str(len(self)), sublayer)

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        for layer in sublayers:
            self.append(layer)
        return self

    def _add(self, name: str, layer: Layer) -> Self:
        if not isinstance(layer, Layer):
            raise TypeError(f"{type(self).__name__}: it holds layers; got {type(layer).__name__}")
        self.add_sublayer(name, layer)
        return self

    def __len__(self) -> int:
        return len(list(self.children()))

    def __iter__(self) -> Iterator[Layer]:
        return self.children()

    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, str):
            return dict(self.named_children())[key]
        found = list(self.children())[key]
        return type(self)().extend(found) if isinstance(found, list) else found


class Sequential(LayerList):
    """Layers, or pairs of a name and a layer, that are applied in turn.

    >>> net = gr.nn.Sequential(gr.nn.Linear(3, 2), gr.nn.ReLU())
    >>> net(gr.ones([5, 3])).shape, list(net.state_dict())
    ([5, 2], ['0.weight', '0.bias'])
    """

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for item in layers[0].items() if layers and isinstance(layers[0], Mapping) else layers:
            name, layer = item if isinstance(item, list | tuple) else (str(len(self)), item)
            self._add(name, layer)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input
