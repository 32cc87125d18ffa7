"""What optimizers share. One list of updates serves both modes: it is made at once, or recorded."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from graphrt.autograd import listed, no_grad
from graphrt.core import dtypes
from graphrt.core.graph import Value
from graphrt.dispatch import beside, mode, mode_set
from graphrt.jit import fused
from graphrt.nn.parameter import ParamAttr, checked_value, unique_name
from graphrt.ops.creation import full
from graphrt.programs import training
from graphrt.programs.program import (
    default_startup_program,
    name_scope,
    program_guard,
    recording_beside,
)
from graphrt.programs.training import Update
from graphrt.regularizer import L2Decay
from graphrt.static.backward import append_backward
from graphrt.tensor import Tensor, following, reads, wrap

State = dict[str, Tensor]
_PLAIN = ParamAttr()


class Optimizer:
    """The base of the optimizers.

    Args:
        parameters: tensors; or dicts of "params" and options of their own, among which
            "learning_rate" is a factor. In static mode, by default all that the loss depends on.
        weight_decay: a regularizer, or the coefficient of an `L2Decay`.
        grad_clip: such as `nn.ClipGradByGlobalNorm`.
        options: those of `rule`.
    """

    counters: ClassVar[dict[str, float]] = {}  # scalar state, with its first values

    def __init__(
        self, learning_rate: float, parameters: Iterable[Any] | None, weight_decay: Any,
        grad_clip: Any, multi_precision: bool, **options: Any,
    ) -> None:  # fmt: skip
        self._title, self._multi_precision = type(self).__name__, multi_precision
        self._defaults = {
            "learning_rate": 1.0,
            "weight_decay": weight_decay,
            "grad_clip": grad_clip,
        } | options
        self._check(self._defaults)
        self._options: dict[Tensor, dict[str, Any]] = {}  # in the order of `parameters`
        self._has_list = parameters is not None
        self._states: dict[Tensor, State] = {}
        self._rate = following(wrap(np.zeros(())))
        self._rate._parameter_name = unique_name("learning_rate")
        self.set_lr(learning_rate)
        if isinstance(parameters, Tensor | Mapping):
            raise TypeError(
                f"{self._title}: parameters must be a list; got {type(parameters).__name__}"
            )
        items = [] if parameters is None else list(parameters)
        if self._has_list and not items:
            raise ValueError(f"{self._title}: parameters is empty; keep layers in an nn.LayerList")
        self._add({"params": [x for x in items if not isinstance(x, Mapping)]})
        for group in (x for x in items if isinstance(x, Mapping)):
            self._add(group)

    def _add(self, group: Mapping[str, Any]) -> None:
        options = self._defaults | {key: x for key, x in group.items() if key != "params"}
        if unknown := options.keys() - self._defaults.keys():
            raise ValueError(
                f"{self._title}: a group of parameters has no option {sorted(unknown)}"
            )
        self._check(options)
        for x in listed(self._title, "parameters", group["params"]):
            if x.is_sparse() or not x.is_leaf or self._options.setdefault(x, options) != options:
                raise ValueError(
                    f"{self._title}: a parameter must be a dense leaf of one group; got {x._type}"
                )

    def _check(self, options: dict[str, Any]) -> None:
        for name, x in options.items():
            top = 1 if name.startswith("beta") else math.inf
            if name == "grad_clip" and not (x is None or callable(x)):
                raise TypeError(
                    f"{self._title}: grad_clip must be such as ClipGradByNorm; got {x!r}"
                )
            is_optional = name in ("grad_clip", "weight_decay") and (x is None or callable(x))
            if not (is_optional or (isinstance(x, int | float | np.number) and 0 <= x < top)):
                raise ValueError(f"{self._title}: {name} must be a number in [0, {top}); got {x!r}")

    def moments(self, options: dict[str, Any]) -> Sequence[str]:
        """The names of the state that has a parameter's shape, and starts as zeros."""
        return ()

    @staticmethod
    def rule(
        x: Tensor, g: Tensor, state: State, rate: Tensor, **options: Any
    ) -> tuple[Tensor, State]:
        """The next value of a parameter, or of some of its rows, and the next state."""
        raise NotImplementedError

    def options_for(self, parameter: Tensor) -> dict[str, Any]:
        """Those of `rule`, with the factor of the learning rate and the regularizer."""
        options, attr = dict(self._options[parameter]), parameter._attr or _PLAIN
        del options["grad_clip"]
        decay = attr.regularizer or options["weight_decay"]
        options["weight_decay"] = (
            decay if callable(decay) else L2Decay(float(decay)) if decay else None
        )
        options["learning_rate"] *= attr.learning_rate
        return options

    def get_lr(self) -> float:
        return float(self._rate._data)

    def set_lr(self, value: float) -> None:
        """Set the learning rate, also for Programs that are already built."""
        self._check({"learning_rate": value})
        self._rate._data = np.array(value, np.float64)

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Set each parameter's dense `.grad` to zeros, or to None. A sparse one becomes None."""
        for parameter in self._options:
            parameter.clear_gradient(set_to_zero)

    def step(self) -> None:
        """Update each parameter that has a `.grad`."""
        self._step(list(self._options))

    def _step(self, parameters: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        if mode.block is not None:
            raise RuntimeError(f"{self._title}.step: a Program has no .grad; use minimize")
        if not self._has_list:
            raise ValueError(f"{self._title}: outside static mode it needs parameters")
        with no_grad():
            pairs = [(x, g) for x in parameters if (g := x.grad) is not None]
            updates = self._updates(pairs)
        training.commit(updates, training.parts(updates))
        return pairs

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Any = None,
        no_grad_set: Any = None,
    ) -> tuple[None, list[tuple[Tensor, Tensor]]]:
        """In static mode, make each run of the Program of `loss` a step. Eagerly, it is `step`.

        Returns None, and pairs of a parameter and its gradient.
        """
        op = f"{self._title}.minimize"
        if mode.block is None and type(loss._data) is not Value:
            if (
                loss._slot
                and loss._slot.step
                and loss._slot.step.pull
                and all(x.grad is None for x in self._options)
            ):
                raise ValueError(f"{op}: outside static mode, call loss.backward() first")
            chosen = (
                self._options if parameters is None else set(listed(op, "parameters", parameters))
            )
            spared = set(listed(op, "no_grad_set", no_grad_set))
            return None, self._step([x for x in self._options if x in chosen and x not in spared])
        with recording_beside(op, [loss]) as program, no_grad():
            if mode.block is not program._block:
                raise RuntimeError(f"{op}: it cannot be called inside cond or while_loop")
            own = list(self._options) if self._has_list else None
            pairs = append_backward(loss, own if parameters is None else parameters, no_grad_set)
            if not pairs or any(
                x in program._updates or x not in program._block.states for x, _ in pairs
            ):
                raise ValueError(
                    f"{op}: the loss must depend on parameters, and on none that is updated already"
                )
            self._add({"params": [x for x, _ in pairs if x not in self._options]})
            with name_scope(self._title):
                program._updates |= self._updates(pairs)
        if reads.log is None:
            startup = startup_program or program._startup or default_startup_program()
            with program_guard(startup):
                for x in (x for x, _ in pairs if x in startup._updates):
                    startup._updates |= {
                        self._states[x][name]: Update(first)
                        for name, first in self._first_state(x, startup._updates[x].value).items()
                    }
        return None, pairs

    def _first_state(self, x: Tensor, value: Tensor) -> State:
        wide = dtypes.accumulator(x.dtype)
        state = {name: full(x._type.shape, 0, wide) for name in self.moments(self._options[x])}
        state |= {name: full([], first, "float64") for name, first in self.counters.items()}
        if self._multi_precision and wide != x.dtype:
            state["master"] = (
                full(x._type.shape, 0, wide)
                if type(value._data) is Value and mode.block is None
                else value.cast(wide)
            )
        return state

    def _state(self, x: Tensor) -> State:
        if x not in self._states:
            with mode_set(block=None, tracks=False), beside(self._title, x):
                state = self._first_state(x, x)
            for name, tensor in state.items():
                tensor._parameter_name = f"{x.name or unique_name('parameter')}.{name}"
            self._states[x] = state
        return self._states[x]

    def _updates(self, pairs: list[tuple[Tensor, Tensor]]) -> dict[Tensor, Update]:
        rows = {x: g.coalesce() for x, g in pairs if g.is_sparse()}
        grads = self._clipped({x: rows[x].values() if x in rows else g for x, g in pairs})
        updates = {}
        for x, g in grads.items():
            at, tensors = rows[x].indices()[0] if x in rows else None, self._state(x)
            options = self.options_for(x)
            value, state = _stepped(
                self.rule, x, g, at, tensors, self._rate, tuple(options.items())
            )
            updates[x] = Update(value, at)
            updates |= {
                tensors[name]: Update(new, None if name in self.counters else at)
                for name, new in state.items()
            }
        return updates

    def _clipped(self, grads: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]:
        members: dict[int, tuple[Any, list[Tensor]]] = {}
        for x in grads:
            if (clip := self._options[x]["grad_clip"]) and (x._attr or _PLAIN).need_clip:
                members.setdefault(id(self._options[x]), (clip, []))[1].append(x)
        for clip, group in members.values():
            grads.update(zip(group, clip([grads[x] for x in group])))
        return grads

    def state_dict(self) -> dict[str, Any]:
        """The learning rate, and each parameter's state under its position among them."""
        return {"learning_rate": self.get_lr(), **self._named_state()}

    def _named_state(self) -> State:
        places = enumerate(self._options)
        return {
            f"{at}.{name}": tensor for at, x in places for name, tensor in self._state(x).items()
        }

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Carry on from what `state_dict` gave, for the same parameters in the same order."""
        op, own, given = f"{self._title}.set_state_dict", self._named_state(), dict(state_dict)
        rate = float(given.pop("learning_rate", self.get_lr()))
        if given.keys() != own.keys():
            raise ValueError(
                f"{op}: the state is of other parameters; "
                f"these keys differ: {sorted(given.keys() ^ own.keys())}"
            )
        new = {x: checked_value(op, name, x, given.pop(name)) for name, x in own.items()}
        self.set_lr(rate)
        for x, value in new.items():
            x._data = value._data


@fused
def _stepped(
    rule: Any,
    x: Tensor,
    g: Tensor,
    rows: Tensor | None,
    state: State,
    rate: Tensor,
    settings: tuple[tuple[str, Any], ...],
) -> tuple[Tensor, State]:
    """It computes in float32 or wider, and for a sparse gradient only on its rows."""
    options, wide = dict(settings), dtypes.accumulator(x.dtype)
    state = {
        name: each if rows is None or not each.ndim else each[rows] for name, each in state.items()
    }
    value = (x if rows is None else x[rows]).cast(wide)
    if is_mastered := "master" in state:  # which gives way where the parameter has been set since
        master = state.pop("master")
        value = (master.cast(x.dtype) == value).where(master, value)
    scale, decay = options.pop("rescale_grad", 1), options.pop("weight_decay")
    g = g.cast(wide) if scale == 1 else g.cast(wide) * scale
    value, state = rule(
        value,
        g + decay(value) if decay else g,
        state,
        rate * options.pop("learning_rate"),
        **options,
    )
    return value.cast(x.dtype), state | ({"master": value} if is_mastered else {})
