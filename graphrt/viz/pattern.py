"""Where a sparse matrix has entries, for notebooks."""

import html

import numpy as np

from graphrt.core.graph import Value
from graphrt.dispatch import mode_set
from graphrt.layouts.formats import to_sparse_coo
from graphrt.layouts.handles import SparseTensor
from graphrt.tensor import method_of

MAX_CELLS, PIXELS, SHADES = 64, 256, 5  # along the longer side; and of blue


def as_html(x: SparseTensor) -> str | None:
    """Each cell stands for a block of the matrix, and is darker the more entries that has."""
    if x.ndim != 2 or isinstance(x._values._data, Value):
        return None
    with mode_set(block=None, tracks=False):
        entries = np.asarray(to_sparse_coo(x).indices())
    height, width = shape = [min(max(size, 1), MAX_CELLS) for size in x.shape]
    rows, cols = (
        np.minimum((at * (cells / max(size, 1))).astype(int), cells - 1)
        for at, cells, size in zip(entries, shape, x.shape)
    )
    counts = np.bincount(rows * width + cols, minlength=height * width).reshape(shape)
    shades = np.ceil(SHADES * np.log1p(counts) / np.log1p(counts.max(initial=1)))
    paths = (
        f'<path fill-opacity="{shade / SHADES}" d="'
        + "".join(f"M{col} {row}h1v1h-1z" for row, col in np.argwhere(shades == shade))
        + '"/>'
        for shade in range(1, SHADES + 1)
    )
    high, wide = (max(PIXELS * size // max(*x.shape, 1), PIXELS // 8) for size in x.shape)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{wide}" height="{high}" '
        f'viewBox="0 0 {width} {height}" preserveAspectRatio="none" fill="#1f5fa8" '
        f'shape-rendering="crispEdges"><rect width="100%" height="100%" fill="#f2f2f2"/>'
        f"{''.join(paths)}</svg>"
        f"<pre>{html.escape(f'{x.layout} {x._type}')}, {entries.shape[1]:,} entries</pre>"
    )


method_of(SparseTensor, _repr_html_=as_html)
