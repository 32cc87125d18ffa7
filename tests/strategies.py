"""Hypothesis draws the sizes and the kind of data; a seeded NumPy generator fills them in."""

import numpy as np
from hypothesis import strategies as st

generators = st.integers(0, 2**32).map(np.random.default_rng)
thread_counts = st.sampled_from([1, 2, 3, 5])
spreads = st.sampled_from(["wide", "ties", "ascending", "descending", "clustered"])


def elements(rng, shape, dtype, spread):
    """Ordered data. Wide floats are random bits, so NaNs of every payload are among them."""
    dtype, size = np.dtype(dtype), int(np.prod(shape))
    x = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).copy()
    if dtype.kind == "b":
        x = x.view(np.uint8) > 99
    elif spread == "ties":
        specials = [0.0, -0.0, np.nan, -np.nan, np.inf, 1] if dtype.kind == "f" else x[:3]
        x = rng.choice(np.array(specials, dtype), size)
    elif spread == "clustered":  # neighbours in the last bits, with a few far from them
        bits = x.view(f"u{dtype.itemsize}")
        bits[3:] = bits[0] ^ rng.integers(0, 100, size, bits.dtype)[3:]
    elif spread != "wide":
        x = np.sort(x)[:: 1 if spread == "ascending" else -1]
    return x.reshape(shape)


def skewed(rng, size, count):
    """Coordinates below `size`, most of them small."""
    return (rng.random(count) ** 3 * size).astype(np.int64)
