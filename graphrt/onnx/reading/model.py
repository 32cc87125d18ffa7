"""Recording an ONNX model's nodes into a Program."""

import dataclasses
import functools
import inspect
import os
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, defs, helper, numpy_helper

from graphrt.backends.cpu import memory
from graphrt.core import arrays
from graphrt.core.dtypes import Array
from graphrt.core.graph import Origin, Value
from graphrt.dispatch import IDENTITY, apply, mode, mode_set
from graphrt.onnx import elements
from graphrt.onnx.reading import (
    READERS,
    control,
    indexing,
    known,
    neural,
    numeric,
    sequences,
    shapes,
)
from graphrt.programs.inference import name_fetch
from graphrt.programs.placeholders import data
from graphrt.programs.program import Program, program_guard
from graphrt.tensor import Tensor, following, wrap

__all__ = ["control", "indexing", "neural", "numeric", "sequences", "shapes"]  # they fill READERS

_OP = "onnx.load"
FIRST_OPSET, LAST_OPSET = 11, 29  # an op that is defined otherwise outside these is refused
MAX_DEPTH = 32  # of bodies and functions
MAX_EXPANDED = 1 << 20  # nodes of function bodies: a few that call each other could make any number


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    stored = {x.name for x in graph.initializer}
    return [x for x in graph.input if x.name not in stored]


def load(source: Any, sizes: Mapping[str, Any] = {}, values: Mapping[str, Array] = {}) -> list[Any]:
    """As `onnx.load`, with the shapes of some inputs fixed, and the values of some."""
    path = "the model" if isinstance(source, onnx.ModelProto) else os.fspath(source)
    model = source if isinstance(source, onnx.ModelProto) else _parsed(path)
    if not (model.graph.output and model.opset_import):
        raise ValueError(f"{_OP}: {path} is no ONNX model: it has no outputs or no opset")
    functions = {(_domain(x.domain), x.name, x.overload): x for x in model.functions}
    reader = _Reader(_Model(path, functions), _opsets(model), ChainMap(), {})
    if missing := sorted(set(reader.lacking(model.graph, set()))):
        raise NotImplementedError(f"{_OP}: graphrt lacks {', '.join(missing)}")
    with program_guard(program := Program()), mode_set(scope=()), known.noting():
        given = [
            _constant(values[x.name]) if x.name in values else _placeholder(x, sizes.get(x.name))
            for x in inputs_of(model.graph)
        ]
        found = reader.graph(model.graph, *given)
        fetches = [_fetch(x, output.name) for x, output in zip(found, model.graph.output)]
    return [program, list(program._block.feeds), fetches]


def _parsed(path: str) -> onnx.ModelProto:
    try:
        return onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise ValueError(f"{_OP}: {path} is cut short, damaged or no ONNX file: {error}") from None


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(proto: Any) -> dict[str, int]:
    return {_domain(x.domain): x.version for x in proto.opset_import}


def _constant(array: Any) -> Tensor:
    return following(wrap(memory.copy(arrays.as_array(f"{_OP}: a constant", array))))


def _placeholder(declared: onnx.ValueInfoProto, shape: Any) -> Tensor:
    type_ = declared.type.tensor_type
    if shape is None and not type_.HasField("shape"):
        raise known.NeedsValue(f"{_OP}: graphrt needs the rank of the input {declared.name!r}")
    dims = [
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else _name_of(x.dim_param)
        for x in type_.shape.dim
    ]
    return data(declared.name, dims if shape is None else shape, elements.dtype_of(type_.elem_type))


def _name_of(dim: str) -> str | None:
    """Some exporters write one word for every dim that is unknown."""
    return dim if dim.isidentifier() and dim.lower() not in ("none", "unk", "dynamic") else None


def _fetch(x: Any, name: str) -> Tensor:
    if not isinstance(x, Tensor):
        raise NotImplementedError(f"{_OP}: graphrt lacks outputs that are no tensors: {name!r}")
    return name_fetch(x._handle() if isinstance(x._data, Value) else apply(IDENTITY, (x,)), name)


@dataclasses.dataclass
class _Model:
    path: str
    functions: dict[tuple[str, str, str], onnx.FunctionProto]
    expanded: int = 0


@dataclasses.dataclass
class _Reader:
    """A graph or a function that is being read, with the values and attributes that it can name."""

    model: _Model
    opsets: dict[str, int]
    values: ChainMap[str, Any]
    attributes: dict[str, Any]
    depth: int = 0

    def lacking(self, graph: Any, seen: set[Any]) -> Iterator[str]:
        """The ops and types in a graph or a function that graphrt is sure not to have."""
        if isinstance(graph, onnx.GraphProto):
            ends = [x.type for x in (*graph.input, *graph.output) if x.type.WhichOneof("value")]
            numbers = [x.tensor_type.elem_type for x in ends] + [
                x.data_type for x in graph.initializer
            ]
            yield from (elements.name_of(n) for n in numbers if n and n not in elements.DTYPES)
            yield from (
                f"a {kind}" for x in ends if (kind := x.WhichOneof("value")) != "tensor_type"
            )
            yield from ["sparse initializers"] * bool(graph.sparse_initializer)
        for node in graph.node:
            for body in (x.g for x in node.attribute if x.HasField("g")):
                yield from self._inner().lacking(body, seen)
            key = _domain(node.domain), node.op_type, node.overload
            if key in self.model.functions and key not in seen:
                seen.add(key)
                function = self.model.functions[key]
                yield from self._inner(_opsets(function)).lacking(function, seen)
            elif key not in self.model.functions and not self._is_defined(*key[:2]):
                yield f"{key[0]}.{key[1]}" if key[0] else self._title(key[1])

    def _title(self, op: str) -> str:
        return f"{op} of opset {self.opsets.get('')}" if op in READERS else op

    def _is_defined(self, domain: str, op: str) -> bool:
        opset = self.opsets.get(domain, 0)
        if not defs.has(op, opset, domain):
            return False
        schema = defs.get_schema(op, opset, domain)
        if domain or op not in READERS:
            return schema.has_function or schema.has_context_dependent_function
        current = defs.get_schema(op, max(opset, FIRST_OPSET))
        return schema.since_version == current.since_version <= LAST_OPSET

    def _inner(self, opsets: dict[str, int] | None = None, **changes: Any) -> "_Reader":
        if self.depth >= MAX_DEPTH:
            raise ValueError(f"{_OP}: bodies and functions may be nested {MAX_DEPTH} deep")
        changes |= {"opsets": self.opsets | (opsets or {}), "depth": self.depth + 1}
        return dataclasses.replace(self, **changes)

    def graph(self, graph: onnx.GraphProto, *given: Any) -> list[Any]:
        own = {x.name: self._tensor(x) for x in graph.initializer}
        own |= {x.name: value for x, value in zip(inputs_of(graph), given, strict=True)}
        inner = self._inner(values=self.values.new_child(own))
        return inner._nodes(graph.node, [x.name for x in graph.output])

    def _nodes(self, nodes: Iterable[onnx.NodeProto], wanted: Sequence[str]) -> list[Any]:
        for number, node in enumerate(nodes):
            outer = mode.origin
            scope = tuple(filter(None, node.name.split("/")[:-1]))
            origin = outer if self.depth > 1 and outer else Origin(self.model.path, number, scope)
            try:
                with mode_set(origin=origin._replace(entry=_ENTRIES.get(node.op_type, ""))):
                    made = self._node(node, [self._value(x) for x in node.input])
            except (*_FAULTS, NotImplementedError) as error:
                raise _placed(error, node) from error
            made = made if type(made) in (list, tuple) else [made]
            self.values.update({x: known.folded(y) for x, y in zip(node.output, made) if x})
        return list(map(self._value, wanted))

    def _value(self, name: str) -> Any:
        if name and name not in self.values:
            raise ValueError(f"{_OP}: the value {name!r} is used before it is made")
        return self.values[name] if name else None

    def _node(self, node: onnx.NodeProto, inputs: list[Any]) -> Any:
        domain, op = _domain(node.domain), node.op_type
        given = {x.name: self._resolved(x) for x in node.attribute}
        given = {name: x for name, x in given.items() if x is not None}
        if function := self.model.functions.get((domain, op, node.overload)):
            return self._call(function, function.attribute_proto, inputs, given)
        if not self._is_defined(domain, op):
            raise NotImplementedError(self._title(op))
        if domain or op not in READERS:
            schema = defs.get_schema(op, self.opsets[domain], domain)
            defaults = [x.default_value for x in schema.attributes.values() if x.default_value.type]
            function = _body_of(schema, self.opsets[domain], node, inputs, given)
            for each in function.opset_import:  # ONNX keeps its bodies true to later opsets
                each.version = each.version if each.domain else max(each.version, FIRST_OPSET)
            return self._call(function, defaults, inputs, given)
        names = _parameters(READERS[op])
        if unknown := sorted(given.keys() - names):
            raise NotImplementedError(f"{op} with {', '.join(unknown)}")
        context = {"opset": self.opsets[""], "outputs": len(node.output)}
        options = {name: x for name, x in context.items() if name in names}
        while inputs and inputs[-1] is None:
            inputs.pop()
        return READERS[op](*inputs, **options, **{n: self._attribute(x) for n, x in given.items()})

    def _resolved(self, x: AttributeProto) -> Any:
        """In a function, an attribute may stand for one of the calling node's."""
        return self.attributes.get(x.ref_attr_name) if x.ref_attr_name else (x, self)

    def _call(self, function: Any, defaults: Any, inputs: list[Any], given: Any) -> list[Any]:
        self.model.expanded += len(function.node) + 1
        if self.model.expanded > MAX_EXPANDED:
            raise ValueError(f"{_OP}: the functions expand to more than {MAX_EXPANDED} nodes")
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        attributes = {x.name: (x, self) for x in defaults} | given
        inner = self._inner(_opsets(function), values=ChainMap(values), attributes=attributes)
        made = {name for node in function.node for name in node.output}
        return inner._nodes(
            function.node, [x * (x in made or x in values) for x in function.output]
        )

    def _attribute(self, resolved: tuple[AttributeProto, "_Reader"]) -> Any:
        x, owner = resolved
        value = helper.get_attribute_value(x)
        if x.type == AttributeProto.GRAPH:
            return functools.partial(owner.graph, value)
        if x.type == AttributeProto.STRINGS:
            return [each.decode() for each in value]
        if x.type == AttributeProto.TENSOR:
            return self._tensor(value)
        return value.decode() if x.type == AttributeProto.STRING else value

    def _tensor(self, x: onnx.TensorProto) -> Tensor:
        dtype, folder = elements.dtype_of(x.data_type), os.path.dirname(self.model.path)
        if x.data_location == x.EXTERNAL:  # the bytes that are read go into a copy, and then away
            x = onnx.TensorProto.FromString(x.SerializeToString())
        try:
            return _constant(np.asarray(numpy_helper.to_array(x, folder), dtype))
        except (*_FAULTS, onnx.checker.ValidationError) as error:
            raise ValueError(f"{_OP}: cannot read the tensor {x.name!r}: {error}") from None


_FAULTS = ArithmeticError, AttributeError, LookupError, TypeError, ValueError
# The functions as which `static.quantize` knows these ops.
_ENTRIES = {"Gather": "graphrt.ops.gather.gather", "TopK": "graphrt.ops.sort.topk"}


def _placed(error: Exception, node: onnx.NodeProto) -> Exception:
    """An error that names the node. A fault in a model is a ValueError."""
    is_lack = isinstance(error, NotImplementedError)
    text = str(error)
    if not text.startswith(_OP):
        where = f"{node.op_type} node {node.name or ' '.join(node.output[:1])!r}"
        text = f"{_OP}: {'graphrt lacks ' * is_lack}{text}, in the {where}"
    return (type(error) if is_lack else ValueError)(text)


@functools.cache
def _parameters(function: Any) -> set[str]:
    return set(inspect.signature(function).parameters)


def _body_of(schema: Any, opset: int, node: onnx.NodeProto, inputs: list[Any], given: Any) -> Any:
    """The function that ONNX defines for a node, which may depend on its types and attributes."""
    is_fixed = schema.has_function
    versions = (
        schema.function_opset_versions
        if is_fixed
        else schema.context_dependent_function_opset_versions
    )
    version = max((n for n in versions if n <= opset), default=min(versions))
    if is_fixed:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    names = [name * (x is not None) for name, x in zip(node.input, inputs)]
    concrete = helper.make_node(node.op_type, names, node.output, domain=node.domain)
    for name, (attribute, _) in given.items():
        concrete.attribute.append(attribute)
        concrete.attribute[-1].name = name
    types = [_type_of(x).SerializeToString() for x in inputs]
    return onnx.FunctionProto.FromString(
        schema.get_context_dependent_function_with_opset_version(
            version, concrete.SerializeToString(), types
        )
    )


def _type_of(x: Tensor | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    shape = [n if isinstance(n, int) else None for n in x._type.shape]
    return helper.make_tensor_type_proto(elements.NUMBERS[x.dtype], shape)
