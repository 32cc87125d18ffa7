"""The op registry: for each op, its shape inference and a kernel for each device."""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar

from graphrt.core import guards, observing
from graphrt.core.dtypes import Array
from graphrt.core.loading import LOADING
from graphrt.core.types import TensorType

Infer: TypeAlias = Callable[..., TensorType | tuple[TensorType, ...]]
Launch: TypeAlias = Callable[..., Any]  # input arrays -> an output array, or a tuple of them
Attrs: TypeAlias = tuple[Hashable, ...]
F = TypeVar("F", bound=Callable[..., Any])

# Signatures remembered for each op: enough for a model, yet flat memory under ever-changing sizes.
MAX_LAUNCHES = 512

OPS: dict[str, Op] = {}
DEVICES = "cpu", "cuda"


class Kernel(NamedTuple):
    function: Callable[..., Any]
    staged: bool


class Form(NamedTuple):
    """An op as a loop, which can fuse with others. `Op.loop` says what the fields mean."""

    body: Callable[..., Any]
    applies: Callable[..., bool] = lambda *_: True
    reads_whole: tuple[int, ...] = ()
    broadcasts: bool = False
    reduced_axes: Callable[..., tuple[int, ...]] | None = None
    combine: Any = None
    spans: int | None = None
    verify: Callable[..., None] | None = None
    is_cheap: Callable[..., bool] = lambda *_: False


@dataclass(eq=False, repr=False)
class Op:
    """An operation on dense values. `register_op` says what the fields mean."""

    name: str
    infer: Infer
    aliases: bool = False
    package: str | None = None
    pure: bool = True
    attrs: tuple[str, ...] = ()
    holds_arrays: bool = False
    form: Form | None = None
    rule: Callable[..., Sequence[Any]] | None = None
    carriers: tuple[int, ...] | None = None  # the outputs with a gradient; by default, all floats
    premise: Callable[..., Any] | None = None
    claims: Callable[..., Sequence[Any]] | None = None
    is_custom: bool = False  # it is a user's, so what it infers and returns is checked
    version: int = 0  # rises whenever it is defined anew, which outdates the traces that used it
    kernels: dict[str, Kernel] = field(default_factory=dict)
    # By attrs, then the shape and dtype of each input. A hit has passed inference before.
    launches: dict[Attrs, Launch] = field(default_factory=dict)

    def kernel(self, *devices: str, staged: bool = False) -> Callable[[F], F]:
        """Register the decorated function as this op's kernel on these devices.

        A kernel takes the input arrays, then the attrs, and returns the output array or a tuple of
        them. Arrays in and out are C-contiguous and aligned, and inputs are never written to. On
        "cuda" they are `DeviceArray`s, and an op on strings runs its "cpu" kernel instead.

        A `staged` kernel takes the inferred output type (or tuple of them), the input types and
        the attrs, and returns a function of the input arrays. That function is kept for the
        signature, so whatever depends only on shapes is worked out once.
        """
        if not devices or any(device not in DEVICES for device in devices):
            raise ValueError(f"{self.name}: write @op.kernel(device), for one of {DEVICES}")
        if self.is_custom and self.form:
            raise ValueError(f"{self.name}: its scalar body is its kernel; register the op again")

        def register(function: F) -> F:
            self.kernels.update(dict.fromkeys(devices, Kernel(function, staged)))
            self.launches.clear()
            self.version += 1
            return function

        return register

    def loop(self, **properties: Any) -> Callable[[F], F]:
        """Register the decorated function as the body that gives one element of the output.

        It runs at compile time, on an `ir.Element`, an `ir.Operand` for each input, and the attrs.

        Args:
            applies: says from the input types and the attrs whether the op can fuse; by default
                it always can.
            reads_whole: the inputs of which each element is read once, whose ops can fuse in.
            broadcasts: it is elementwise, with NumPy's broadcasting.
            reduced_axes: for a dense reduction, gives those of its input, from the same arguments
                as `applies`.
            combine: the ufunc that joins the results for parts of a span from `Element.share`.
            spans: for a ragged reduction, the input that says where each output row's terms start.
            verify: for a body that checks the indices in its last input. It takes the types of the
                others, those indices on the host, and the attrs, and raises on a bad one.
            is_cheap: says, from the same arguments as `applies`, that computing the output again
                in each loop that reads it costs less than storing it.
        """

        def register(body: F) -> F:
            self.form, self.version = Form(body, **properties), self.version + 1
            return body

        return register

    def gradient(self, rule: F) -> F:
        """Register the decorated function as this op's rule for reverse mode.

        It is called when the op is applied to a tensor that wants a gradient, with what `apply`
        returns, the input tensors and the attrs. It returns a function for each input, up to the
        last one that has a gradient. That takes the gradient of the op's float output, or a tuple
        if it has several, and gives the input's, in ordinary ops. The driver sums that over any
        broadcast axes, and casts it. A function keeps alive only the tensors that it names.
        """
        self.rule = guards.of_rule(self.name, rule) if self.is_custom else rule
        self.version += 1
        return rule

    def passes_gradient(self, position: int = 0) -> None:
        """The op's float output is this input, but for its dtype or a broadcast."""
        self.gradient(lambda *_: (None,) * position + (lambda g: g,))

    def assumes(self, premise: F) -> F:
        """Register what the public function ensures, and neither `infer` nor its annotations check.

        It takes the arguments of `infer`. A saved node for which it is false is refused.
        """
        self.premise = premise
        return premise

    def trusts(self, claims: F) -> F:
        """Register what the kernels take for granted of the indices in their inputs.

        For a saved node, it is called with the input tensors and the attrs, and returns those
        inputs after the checks of `ops/claims.py`.
        """
        self.claims = claims
        return claims

    def is_never_saved(self) -> None:
        """Only a pass or an eager call makes this op's nodes, so no honest file has one."""
        self.premise = lambda *_: False

    def run(self, arrays: Sequence[Array], attrs: Attrs) -> Any:
        """Check the arguments, unless these shapes have passed before, and run the CPU kernel."""
        key: Attrs = (attrs,)
        for array in arrays:
            key += (array.shape, array.dtype)
        return (self.launches.get(key) or self.remember(key, arrays, attrs))(*arrays)

    def remember(self, key: Attrs, arrays: Sequence[Array], attrs: Attrs) -> Launch:
        """Prepare a signature that is not in `launches`, and put it there."""
        types = [TensorType(a.shape, a.dtype) for a in arrays]
        return self.keep(key, attrs, lambda: self.prepare(types, attrs))

    def keep(self, key: Attrs, attrs: Attrs, prepare: Callable[[], Launch]) -> Launch:
        key += self.spelling(attrs)
        if (launch := self.launches.get(key)) is None:
            launch = observing.of_op(self, prepare()) if observing.count else prepare()
            if len(self.launches) >= MAX_LAUNCHES:
                self.launches.clear()
            self.launches[key] = launch
        return launch

    def spelling(self, attrs: Attrs) -> Attrs:
        """What a key needs beside the attrs: a custom op may tell 2 from 2.0, and 0.0 from -0.0."""
        return (repr(attrs),) if self.is_custom and attrs else ()

    def prepare(self, inputs: Sequence[TensorType], attrs: Attrs, device: str = "cpu") -> Launch:
        """Check arguments whose sizes are all known, and return the function that runs them."""
        outputs = self.infer(*inputs, *attrs)
        function, staged = self.load(device)
        launch = function(outputs, *inputs, *attrs) if staged else function
        if attrs and not staged:
            launch = lambda *arrays: function(*arrays, *attrs)  # noqa: E731
        return guards.of_kernel(self.name, device, outputs, launch) if self.is_custom else launch

    def load(self, device: str) -> Kernel:
        """The kernel for `device`, imported now if this is its first use."""
        with LOADING:  # even if it is registered: another thread may be halfway through
            if self.package and device not in self.kernels:
                importlib.import_module(f"{self.package}.{device}")
        if device not in self.kernels:
            raise NotImplementedError(f"{self.name}: there is no {device} kernel")
        return self.kernels[device]

    def name_attrs(self, inputs: int, attrs: Attrs) -> dict[str, Hashable]:
        """The attrs that follow so many inputs, under the names that `infer` gives them."""
        names = list(self.attrs or inspect.signature(self.infer).parameters)
        first = min(inputs, len(names) - len(attrs))  # the last ones may have defaults
        return dict(zip(names[first:], attrs) if first >= 0 else zip(map(str, count()), attrs))

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def register_op(
    name: str,
    *,
    aliases: bool = False,
    package: str | None = None,
    pure: bool = True,
    attrs: tuple[str, ...] = (),
    holds_arrays: bool = False,
) -> Callable[[Infer], Op]:
    """Turn the decorated inference function into a registered op.

    The function takes a `TensorType` for each input, then the attrs, which are hashable. It raises
    on arguments that are sure to be wrong, and returns the output type or a tuple of them. It sees
    symbolic dims when a node is built, and ints before every kernel call, so a check that it cannot
    decide at first is made later. An output size that depends on data is a `dims.fresh()`.
    Registering a custom op's name again replaces it, but not in the Programs that already have it.

    Args:
        aliases: an output may share memory with an input.
        package: `<package>.<device>` registers a kernel that is still missing. It is imported
            on first use, which keeps Numba out of `import graphrt`.
        pure: equal inputs give equal outputs, so that calls may be merged or computed early.
        attrs: their names, where the number of inputs varies and so the signature cannot tell.
        holds_arrays: an output may be an array that the attrs keep.
    """
    if not (isinstance(name, str) and re.fullmatch(r"[a-zA-Z][\w.]*", name, re.ASCII)):
        raise ValueError(f"register_op: a name is of letters, digits, _ and .; got {name!r}")

    def register(infer: Infer) -> Op:
        is_custom = not infer.__module__.startswith("graphrt.")
        if (old := OPS.get(name)) and not old.is_custom:
            raise ValueError(f"register_op: {name!r} is built in; choose another name")
        if old:
            old.version += 1
        infer = guards.of_inference(name, infer) if is_custom else infer
        OPS[name] = Op(
            name, infer, aliases, package, pure, attrs, holds_arrays, is_custom=is_custom
        )
        return OPS[name]

    return register
