"""Launching a group's loop on the CPU: its sizes, its buffers, and who does which part."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphrt.backends.cpu import generated, memory, threads
from graphrt.backends.cpu.simd import REGISTER_BYTES
from graphrt.core.dtypes import Array
from graphrt.core.graph import Value
from graphrt.core.quiet import quiet
from graphrt.core.registry import Launch
from graphrt.core.types import TensorType
from graphrt.loops.group import Group
from graphrt.loops.render_cpu import Renderer

LANES, WIDE_LANES = 16, 64  # wide rows keep more running sums in registers for each index read
# Along a long row, several registers at a time hide the latency of each step.
LONG_ROW_LANES, MIN_LONG_ROW = REGISTER_BYTES, 256
NARROW_LANES, MIN_NARROW_ROWS = 4, 1 << 16  # so many narrow rows repay a kernel of their own
# A long reduction is cut into parts of about this many terms and elements, whatever the threads.
# The parts are combined in float64, which also keeps long float32 sums accurate.
PART_TERMS, PART_ELEMENTS = 128, 1 << 15


class Loop:
    def __init__(self, group: Group) -> None:
        self._group, self._nest = group, group.nest
        self._renderer = Renderer(self._nest, group.inputs)
        self.source = self._renderer.source
        self._packs = list(group.packs().values())

    def prepare(self, types: Mapping[Value, TensorType]) -> Launch:
        """The launch for values of these types."""
        group, nest, root = self._group, self._nest, self._group.calls[-1]
        form, out = root.op.form, types[root.outputs[0]]
        assert form
        parts, length = self._parts(types) if nest.is_shared else (1, 0)
        sizes = np.array(nest.sizes_for(types, parts, length), np.int64)
        extents = [int(sizes[variable.args[0].detail]) for variable in nest.variables]
        columns = extents.pop() if self._renderer.has_columns else 1
        rows, fixed, dtype = math.prod(extents), (*self._packs, sizes), out.dtype
        kernel = generated.load(self.source, self._lanes(sizes, columns, rows))
        shape = (parts, *out.sizes) if parts > 1 else out.sizes
        work = max(math.prod(type_.sizes) for type_ in types.values()) * (1 + len(group.calls) // 4)
        ragged = [c.inputs[c.op.form.spans] for c in group.calls if c.op.form and c.op.form.spans]
        spans = group.inputs.index(ragged[0]) if ragged else None

        def small(*inputs: Array) -> Array:
            result = np.empty(shape, dtype)
            if kernel(*inputs, *fixed, result, 0, columns, 0, rows):
                return result
            return group.unfused("cpu", *inputs)

        def large(*inputs: Array) -> Array:
            result = memory.empty(shape, dtype)
            arguments = *inputs, *fixed, result
            if rows < threads.available() and not self._renderer.sums_rows:
                done = threads.over_range(across, -(-columns // WIDE_LANES), work, arguments)
            elif spans is not None and len(inputs[spans]) == rows + 1:
                cuts = threads.ragged_cuts(inputs[spans], work)
                done = threads.over_cuts(kernel, cuts, *arguments, 0, columns)
            else:
                done = threads.over_range(kernel, rows, work, *arguments, 0, columns)
            if not all(done):
                return group.unfused("cpu", *inputs)
            return quiet().run(_combined, form.combine, result) if parts > 1 else result

        def across(arguments: tuple[Array, ...], start: int, stop: int) -> bool:
            return kernel(*arguments, start * WIDE_LANES, min(stop * WIDE_LANES, columns), 0, rows)

        is_small = work < 2 * threads.GRAIN and out.nbytes < memory.MIN_RECYCLED_BYTES
        return small if is_small and parts == 1 else large

    def _lanes(self, sizes: Array, columns: int, rows: int) -> int:
        """The one choice that depends on sizes: a class of row width."""
        if self._renderer.sums_columns and not self._renderer.sums_rows:
            return min(max(1 << (columns - 1).bit_length(), LANES), WIDE_LANES)
        spans = [
            sizes[x.args[0].args[0].detail] for x in self._nest.element.walk() if x.kind == "reduce"
        ]
        if rows >= MIN_NARROW_ROWS and max([columns, *spans]) <= NARROW_LANES:
            return NARROW_LANES
        return LONG_ROW_LANES if min(spans, default=0) >= MIN_LONG_ROW else LANES

    def _parts(self, types: Mapping[Value, TensorType]) -> tuple[int, int]:
        """Into how many parts the root's first reduced axis is cut, and their length."""
        nest, root = self._nest, self._group.calls[-1]
        shared = next(
            x
            for x in nest.element.walk()
            if x.kind == "reduce" and nest.variables[0] in x.args[1].variables
        )
        value, axis = nest.sizes[shared.args[0].args[0].detail]
        assert value is not None and axis is not None
        extent, elements = types[value].sizes[axis], math.prod(types[value].sizes)
        terms = elements // math.prod(types[root.outputs[0]].sizes)
        most = PART_TERMS if self._renderer.sums_columns else PART_ELEMENTS
        length = max(1, most * extent // terms)
        return -(-extent // length), length


def _combined(ufunc: Any, parts: Array) -> Array:
    carrier = np.float64 if parts.dtype.kind == "f" else parts.dtype
    return np.asarray(ufunc.reduce(parts, 0, carrier), parts.dtype)
