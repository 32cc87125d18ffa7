"""Optimizers, with Paddle's arguments and arithmetic. `Optimizer` describes those that all take.

With a sparse gradient, only its rows change, and only their state: each is as Paddle's `lazy_mode`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from graphrt.optimizer.base import Optimizer, State
from graphrt.tensor import Tensor

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer"]


class SGD(Optimizer):
    """Each step subtracts `learning_rate` times the gradient.

    >>> x = gr.to_tensor(3.0, stop_gradient=False)
    >>> optimizer = gr.optimizer.SGD(0.25, [x])
    >>> (x * x).backward()
    >>> optimizer.step()
    >>> x.item()
    1.5
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision)

    @staticmethod
    def rule(x: Tensor, g: Tensor, state: State, rate: Tensor, **_: Any) -> tuple[Tensor, State]:
        return x - rate.cast(x.dtype) * g, state


class Momentum(Optimizer):
    """Steps along a velocity, which keeps `momentum` of itself and gains each gradient."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        momentum: float = 0.9,
        parameters: Iterable[Any] | None = None,
        use_nesterov: bool = False,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        options = {"momentum": momentum, "use_nesterov": use_nesterov, "rescale_grad": rescale_grad}
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, multi_precision, **options
        )

    def moments(self, options: dict[str, Any]) -> Sequence[str]:
        return ("velocity",)

    @staticmethod
    def rule(
        x: Tensor, g: Tensor, state: State, rate: Tensor, **options: Any
    ) -> tuple[Tensor, State]:
        velocity = state["velocity"] * options["momentum"] + g
        direction = g + velocity * options["momentum"] if options["use_nesterov"] else velocity
        return x - rate.cast(x.dtype) * direction, {"velocity": velocity}


class Adam(Optimizer):
    """Steps by the running mean of the gradients, over the root of that of their squares."""

    counters: ClassVar[dict[str, float]] = {"beta1_pow": 1, "beta2_pow": 1}

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "amsgrad": amsgrad}
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, multi_precision, **options
        )

    def moments(self, options: dict[str, Any]) -> Sequence[str]:
        return ("moment1", "moment2", "moment2_max")[: 2 + options["amsgrad"]]

    @staticmethod
    def rule(
        x: Tensor, g: Tensor, state: State, rate: Tensor, **options: Any
    ) -> tuple[Tensor, State]:
        beta1, beta2 = options["beta1"], options["beta2"]
        new = {"beta1_pow": state["beta1_pow"] * beta1, "beta2_pow": state["beta2_pow"] * beta2}
        new["moment1"] = state["moment1"] * beta1 + g * (1 - beta1)
        new["moment2"] = squares = state["moment2"] * beta2 + g * g * (1 - beta2)
        if options["amsgrad"]:
            new["moment2_max"] = squares = state["moment2_max"].maximum(squares)
        if options.get("shrink"):
            x = x * (1 - rate * options["shrink"]).cast(x.dtype)
        root = (1 - new["beta2_pow"]).sqrt()
        step, floor = rate * root / (1 - new["beta1_pow"]), root * options["epsilon"]
        return x - step.cast(x.dtype) * new["moment1"] / (squares.sqrt() + floor.cast(x.dtype)), new


class AdamW(Adam):
    """`Adam`, whose `weight_decay` shrinks the parameters and is no part of the gradient.

    Args:
        lr_ratio: from a parameter to a factor for its learning rate.
        apply_decay_param_fun: from a parameter's name to whether it decays.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float = 0.01,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if callable(weight_decay):
            raise TypeError(f"AdamW: weight_decay must be a number; got {weight_decay!r}")
        self._ratio, self._decays = lr_ratio, apply_decay_param_fun
        first = learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip
        super().__init__(*first, multi_precision=multi_precision, amsgrad=amsgrad)

    def options_for(self, parameter: Tensor) -> dict[str, Any]:
        options = super().options_for(parameter)
        decays = not self._decays or self._decays(parameter.name or "")
        options["shrink"] = self._options[parameter]["weight_decay"] if decays else 0
        options["weight_decay"] = parameter._attr and parameter._attr.regularizer
        options["learning_rate"] *= self._ratio(parameter) if self._ratio else 1
        return options
