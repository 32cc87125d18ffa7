"""Computing now what depends on no feed: on the GPU if an input is there already."""

import contextlib
import itertools
from collections import Counter

from graphrt.backends.cuda.array import DeviceArray
from graphrt.backends.places import moved, runner
from graphrt.compiler.graph import Graph, constant
from graphrt.core import dims
from graphrt.core.dtypes import Array
from graphrt.core.graph import Call, Value

# A folded result stays in memory for good, so it may outgrow its inputs only by this much: less
# than an int8 table does when it is dequantised.
MAX_GROWTH, FREE_BYTES = 3, 1 << 20


def fold_constants(graph: Graph) -> Graph:
    arrays, calls = graph.constants(), []
    uses = Counter({value: len(users) for value, users in graph.uses().items()})
    for call in graph.calls():
        if results := _folded(call, arrays):
            arrays.update(zip(call.outputs, results))
            uses.subtract(call.inputs)
            for value in (*call.inputs, *call.outputs):
                if not uses[value]:  # so that a long chain holds only its latest link
                    arrays.pop(value, None)
        else:
            calls.append(call)
    return graph.with_nodes([*itertools.starmap(constant, arrays.items()), *calls])


def _folded(call: Call, arrays: dict[Value, Array]) -> tuple[Array, ...]:
    if (
        not call.op.pure
        or any(dims.symbols_in(call.attrs))
        or any(x not in arrays for x in call.inputs)
    ):
        return ()
    inputs = [arrays[value] for value in call.inputs]
    budget = FREE_BYTES + MAX_GROWTH * sum(array.nbytes for array in inputs)
    if sum(value.type.nbytes for value in call.outputs if dims.known(value.shape)) > budget:
        return ()
    # An error is the run's to raise, and only if it gets this far.
    with contextlib.suppress(TypeError, ValueError, IndexError, MemoryError):
        device = "cuda" if DeviceArray in map(type, inputs) else "cpu"
        results = runner(call, device)([moved(x, device) for x in inputs], call.attrs)
        results = results if isinstance(results, tuple) else (results,)
        return results if sum(array.nbytes for array in results) <= budget else ()
    return ()
