"""`Tensor`: a handle on an array, or on a value of a Program that is being built."""

from __future__ import annotations

import operator
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from graphrt.backends.cpu import memory
from graphrt.backends.cuda import device
from graphrt.backends.cuda.array import DeviceArray, upload
from graphrt.backends.places import CPUPlace, CUDAPlace, Place, as_place, default, place_of
from graphrt.core import dims, dtypes
from graphrt.core.dtypes import Array, DType
from graphrt.core.graph import Value, note_sizes_read
from graphrt.core.loading import imported
from graphrt.core.shape import Shape, public
from graphrt.core.tape import Slot
from graphrt.core.types import TensorType

F = TypeVar("F", bound=Callable[..., Any])

if TYPE_CHECKING:  # the signatures of the operators that ops add

    def _unary(x: Tensor) -> Tensor: ...

    def _binary(x: Tensor, y: Any) -> Tensor: ...


class Reads(threading.local):
    """What a function that is being traced has used from outside. Tensors are held weakly."""

    log: list[tuple[weakref.ref[Tensor], Array]] | None = None  # those read, and their elements
    updates: list[tuple[weakref.ref[Tensor], Tensor]] | None = None  # and what they were before
    flags: list[tuple[Any, str, Any]] | None = None  # objects, their attributes, and the values


reads = Reads()


class Tensor:
    """An n-dimensional value. Make one with `to_tensor` or `static.data`.

    Memory is written to only while one tensor alone refers to it, so tensors share it freely. Ops
    add themselves as methods with `@method`.
    """

    _data: Any  # a C-contiguous, aligned array; a `DeviceArray`; or a `Value` if it is symbolic
    _follows = False  # it came from plain data, not `to_tensor`, and goes where other operands are
    # What `__cuda_array_interface__` gave the address of, for each array that this tensor has had.
    _lent: Mapping[DeviceArray, DeviceArray] = {}
    _feed_name: str | None = None  # a placeholder's name, which `t += v` must not lose
    _fetch_name: str | None = None  # that of a loaded model's result
    _slot: Slot | None = None  # where its gradient gathers, if it wants one
    _frozen_slot: Slot | None = None  # the one that it had before `stop_gradient` was set
    _attr: Any = None  # the `ParamAttr` of a parameter that is no optimizer's own
    _parameter_name: str | None = None  # a Program reads a parameter afresh on each run
    __array_priority__ = 100  # so that `array + tensor` is the tensor's to compute

    if TYPE_CHECKING:
        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _binary
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _binary
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __lshift__ = __rshift__ = _binary
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __getitem__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _binary  # type: ignore[assignment]
        __neg__ = __pos__ = __abs__ = __invert__ = _unary

        def __setitem__(self, key: Any, value: Any) -> None: ...

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...

    @property
    def _type(self) -> TensorType:
        return TensorType(self._data.shape, self._data.dtype)

    @property
    def shape(self) -> Shape:
        """The sizes. One that only the run knows reads as -1, and can be passed on as a size."""
        note_sizes_read(self._type.shape)
        return Shape(map(public, self._type.shape))

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return self._type.ndim

    @property
    def size(self) -> int:
        note_sizes_read(self._type.shape)
        return public(dims.product(self._type.shape))

    @property
    def place(self) -> Place:
        """Where the elements are. Strings are always on the host."""
        return default.place if isinstance(self._data, Value) else place_of(self._data)

    @property
    def name(self) -> str | None:
        """What a symbolic tensor or a parameter is called in fetches and `str(program)`."""
        own = self._data.name if isinstance(self._data, Value) else self._feed_name
        return self._parameter_name or self._fetch_name or own

    def dim(self) -> int:
        return self.ndim

    def cpu(self) -> Tensor:
        return self._to(CPUPlace())

    def cuda(self, device_id: int | None = None) -> Tensor:
        return self._to(as_place("cuda", "gpu" if device_id is None else CUDAPlace(device_id)))

    def _to(self, place: Place) -> Self:
        """A handle that stays on `place`. A symbolic tensor is wherever its Program runs."""
        data = (handle := self._handle())._data
        handle._follows = data.dtype == dtypes.string
        if not (isinstance(data, Value) or handle._follows or place_of(data) == place):
            handle._data = np.asarray(data) if type(data) is DeviceArray else upload(data)
        return handle

    def is_sparse(self) -> bool:
        return self.is_sparse_coo() or self.is_sparse_csr()

    def is_sparse_coo(self) -> bool:
        return False

    def is_sparse_csr(self) -> bool:
        return False

    def numpy(self) -> Array:
        """The elements, in an array that is the caller's own."""
        array = self._array("numpy")
        return array if type(self._data) is DeviceArray else memory.copy(array)

    def tolist(self) -> Any:
        return self._array("tolist").tolist()

    def item(self) -> Any:
        """The only element, as a Python scalar."""
        return self._only("item")

    def _handle(self) -> Self:
        """Another tensor on the same data, which `+=` on this one leaves alone."""
        if self._slot or self._parameter_name or (type(self._data) is Value and self._data.slot):
            return self._identity()
        self._read()
        handle = object.__new__(type(self))
        vars(handle).update(
            vars(self), _feed_name=None, _fetch_name=None, _frozen_slot=None, _lent={}
        )
        return handle

    def _snapshot(self) -> Tensor:
        """This dense tensor as it is now, with the same slot."""
        twin = wrap(self._data)
        twin._slot, twin._follows = self._slot, self._follows
        return twin

    def _array(self, use: str) -> Array:
        """The elements on the host."""
        return np.asarray(self._stored(use))

    def _stored(self, use: str) -> Any:
        if isinstance(self._data, Value) and self._parameter_name and reads.log is None:
            raise ValueError(f"{use}: {self.name} has no value yet; run its startup Program first")
        if isinstance(self._data, Value):
            raise TypeError(
                f"{use}: {self._data!r} has no elements until its Program runs; "
                "fetch it with Executor.run"
            )
        return self._read()

    def _read(self) -> Any:
        """`_data`, for a use whose result a later update of this tensor would outdate."""
        if reads.log is not None and type(self._data) in (np.ndarray, DeviceArray):
            reads.log.append((weakref.ref(self), self._data))
        return self._data

    def _elements(self) -> dims.Dims:
        """The elements of a small integer tensor, as dims."""
        if isinstance(self._data, Value):
            return tuple(map(self._data.element, range(self.size)))
        return tuple(np.asarray(self._read()).ravel().tolist())

    def _only(self, use: str) -> Any:
        array = self._stored(use)
        if array.size != 1:
            raise ValueError(f"{use}: the tensor must have one element; got shape {self.shape}")
        return array.item()

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        stored = np.asarray(self._stored("asarray"), copy=None if copy else copy)
        return np.array(read_only(stored), dtype, copy=copy)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's functions see arrays. They would otherwise call methods of the same name."""
        return function(*_as_arrays(args), **dict(zip(kwargs, _as_arrays([*kwargs.values()]))))

    def __dlpack__(self, **options: Any) -> Any:
        array = self._stored("__dlpack__")
        if array.dtype == dtypes.string:
            raise TypeError("__dlpack__: strings cannot be shared")
        if type(array) is DeviceArray:
            return exchange().to_dlpack(array, **options)
        # A consumer may write to what it gets, and kernels trust the indices of sparse tensors.
        return (array if array.flags.writeable else array.copy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        array = self._stored("__dlpack_device__")
        if type(array) is DeviceArray:
            return device.DLPACK_CUDA, device.current().index
        return array.__dlpack_device__()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if type(self._data) is not DeviceArray:
            raise AttributeError("only a dense tensor on the GPU has a __cuda_array_interface__")
        array = self._read()
        array.settle()
        if array not in self._lent:  # a consumer keeps the tensor alive, but not its memory
            self._lent = {**self._lent, array: exchange().lendable(array)}
        return exchange().interface_of(self._lent[array])

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts a tape of its own."""
        return vars(self) | {
            "_data": self._read(),
            "_lent": {},
            "_slot": self._slot and Slot(),
            "_frozen_slot": None,
        }

    def __copy__(self) -> Tensor:
        return self._handle()

    def __bool__(self) -> bool:
        if isinstance(self._data, Value):
            raise TypeError(
                f"Python cannot branch on {self._data!r}, which has no elements until its Program "
                "runs; use static.nn.cond or static.nn.while_loop"
            )
        return bool(self._only("bool"))

    def __int__(self) -> int:
        return int(self._only("int"))

    def __float__(self) -> float:
        return float(self._only("float"))

    def __complex__(self) -> complex:
        return complex(self._only("complex"))

    def __index__(self) -> int:
        if self.dtype not in dtypes.INTEGERS or self.size != 1:
            raise TypeError(f"only a tensor of one integer is an index; got {self._type}")
        return operator.index(self._only("index"))

    def __len__(self) -> int:
        shape = self._type.shape
        if not shape or not isinstance(shape[0], int):
            raise TypeError(
                f"len: the tensor must have a first dim of known size; got {self._type}"
            )
        return shape[0]

    def __format__(self, spec: str) -> str:
        return format(self._only("format"), spec) if spec else repr(self)

    def __repr__(self) -> str:
        if isinstance(self._data, Value):
            return f"Tensor({self._data!r})"
        elements = np.array2string(np.asarray(self._data), separator=", ", prefix="Tensor(")
        where = f", {self.place}" if type(self._data) is DeviceArray else ""
        return (
            f"Tensor({elements}, {self._type}{where}{', stop_gradient=False' * bool(self._slot)})"
        )


class Compound(Tensor):
    """A handle on several dense tensors, which are all that a graph sees of it."""

    _values: Tensor  # the component that has the elements
    _shape: dims.Dims

    @property
    def _type(self) -> TensorType:
        return TensorType(self._shape, self._values.dtype)

    @property
    def place(self) -> Place:
        return self._values.place

    def _to(self, place: Place) -> Self:
        return self._rebuilt([part._to(place) for part in self._components().values()], self._shape)

    def _components(self) -> dict[str, Tensor]:
        """The dense parts, in the order of the constructor's arguments."""
        raise NotImplementedError

    def _rebuilt(self, components: list[Tensor], shape: dims.Dims) -> Self:
        """This tensor on other components, of which the same facts hold."""
        twin = self._handle()
        vars(twin).update(zip((f"_{name}" for name in self._components()), components))
        twin._shape = shape
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


def wrap(data: Array | DeviceArray | Value) -> Tensor:
    """A tensor on `data`, unchecked and uncopied."""
    tensor = Tensor()
    tensor._data = data
    return tensor


def following(tensor: Tensor) -> Tensor:
    """Let a tensor that was just made go where the other operands of an op are."""
    tensor._follows = True
    return tensor


def exchange() -> Any:
    return imported("graphrt.backends.cuda.exchange")


def _as_arrays(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return (list if isinstance(item, list) else tuple)(map(_as_arrays, item))
    return np.asarray(item) if isinstance(item, Tensor) else item


def read_only(array: Any) -> Any:
    if type(array) is DeviceArray:
        view = array.view(array.shape)
        view.writeable = False
        return view
    view = array.view()
    view.flags.writeable = False
    return view


def method(function: F) -> F:
    """Make a public function a method of `Tensor` too."""
    method_of(Tensor, **{function.__name__: function})
    return function


def method_of(kind: type[Tensor], **functions: Callable[..., Any]) -> None:
    """Give one kind of tensor methods, under the names of the arguments."""
    for name, function in functions.items():
        setattr(kind, name, function)
