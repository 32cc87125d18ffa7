"""The CUDA kernels that join, split, repeat, flip and pad: all copies between strided views."""

import itertools
from typing import Any

from graphrt.backends.cuda import strided
from graphrt.backends.cuda.array import DeviceArray, empty
from graphrt.backends.cuda.strided import View
from graphrt.core.registry import Launch
from graphrt.core.types import Sizes, TensorType
from graphrt.ops.joining import CONCAT, EXPAND, FLIP, PAD, SPLIT, TILE, tile_shapes
from graphrt.ops.on_gpu import cast


@CONCAT.kernel("cuda", staged=True)
def _concat(out: TensorType, *arguments: Any) -> Launch:
    return lambda *parts: strided.joined([cast(part, out.dtype) for part in parts], arguments[-2])


@SPLIT.kernel("cuda", staged=True)
def _split(outs: Any, x: TensorType, sections: Any, axis: int) -> Launch:
    if isinstance(outs, TensorType):
        return strided.copy
    cuts = itertools.accumulate((part.sizes[axis] for part in outs), initial=0)
    spans = list(itertools.starmap(slice, itertools.pairwise(cuts)))
    return lambda x: tuple(View.of(x).sliced(axis, span).packed() for span in spans)


@TILE.kernel("cuda", staged=True)
def _tile(out: TensorType, x: TensorType, repeats: Sizes) -> Launch:
    spaced, grown = tile_shapes(x, repeats)
    return lambda x: View.of(x, spaced).broadcast(grown).packed().view(out.sizes)


@EXPAND.kernel("cuda", staged=True)
def _expand(out: TensorType, x: TensorType, shape: Sizes) -> Launch:
    return lambda x: View.of(x).broadcast(out.sizes).packed()


@FLIP.kernel("cuda")
def _flip(x: DeviceArray, axes: Sizes | None) -> DeviceArray:
    view = View.of(x)
    for axis in range(x.ndim) if axes is None else axes:
        view = view.sliced(axis, slice(None, None, -1))
    return view.packed()


@PAD.kernel("cuda", staged=True)
def _pad(out: TensorType, x: TensorType, value: TensorType, pairs: Any, mode: str) -> Launch:
    def launch(x: DeviceArray, value: DeviceArray) -> DeviceArray:
        result = empty(out.sizes, out.dtype)
        views = [View.of(result)]  # each leaves out the borders of one more axis
        for axis, (size, (before, _)) in enumerate(zip(x.shape, pairs)):
            views.append(views[-1].sliced(axis, slice(before, before + size)))
        strided.assign(views[-1], View.of(x))
        for axis, (before, after) in reversed(list(enumerate(pairs))):
            whole, inside = views[axis : axis + 2]
            borders = slice(before), slice(before + x.shape[axis], None)
            for border, spans in zip(borders, _sources(mode, x.shape[axis], before, after)):
                source = inside if spans else View.of(value)
                for span in spans:
                    source = source.sliced(axis, span)
                strided.assign(whole.sliced(axis, border), source)
        return result

    return launch


def _sources(mode: str, size: int, before: int, after: int) -> tuple[list[slice], list[slice]]:
    """For the border on each side of an axis, the slices in turn that give its elements."""
    backward = slice(None, None, -1)
    return {
        "constant": ([], []),
        "replicate": ([slice(1)], [slice(size - 1, None)]),
        "circular": ([slice(size - before, None)], [slice(after)]),
        "reflect": ([slice(1, before + 1), backward], [backward, slice(1, after + 1)]),
    }[mode]
