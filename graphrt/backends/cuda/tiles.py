"""The sizes by which kernels divide their work.

`GRAPHRT_CUDA_TILES="BLOCK=128,ITEMS=16"` overrides them, to tune a GPU or to send small inputs down
the paths of large ones. The simulator, in which each thread is a real one, has smaller defaults.
"""

import os

import numba

SIMULATED = bool(numba.config.ENABLE_CUDASIM)

_GIVEN = dict(x.split("=") for x in os.environ.get("GRAPHRT_CUDA_TILES", "").split(",") if x)
CHOSEN: dict[str, int] = {}


def _size(name: str, on_gpu: int, simulated: int) -> int:
    CHOSEN[name] = size = int(_GIVEN.get(name, simulated if SIMULATED else on_gpu))
    if size < 1 or (size.bit_count() > 1 and name != "DIGIT_BITS"):
        raise ValueError(f"GRAPHRT_CUDA_TILES: {name} must be a power of two; got {size}")
    return size


# All but DIGIT_BITS are powers of two.
BLOCK = _size("BLOCK", 256, 4)  # threads in a block
WARP = _size("WARP", 32, 2)  # threads that load memory together, and can wait for each other alone
ITEMS = _size("ITEMS", 8, 32)  # of a tile, for each thread: more take more shared memory
UNROLL = _size("UNROLL", 4, 1)  # elements that a thread loads at once, where it only maps them
FULL = _size("FULL", 1 << 18, 8)  # threads that fill a GPU; with fewer outputs, reductions are cut
MAX_BLOCKS = _size("MAX_BLOCKS", 1 << 13, 2)  # in a launch; each then loops over its share
PIECE = _size("PIECE", 128, 16)  # entries of a long ragged span that are reduced ahead, together
DIGIT_BITS = _size("DIGIT_BITS", 8, 6)  # sorted in a pass: more take more counters
BATCH = _size("BATCH", 1 << 25, 1 << 9)  # scores or products that are held at once

TILE = BLOCK * ITEMS  # elements that a block scans or sorts at a time
DIGITS = 1 << DIGIT_BITS
if _GIVEN.keys() - CHOSEN.keys() or TILE > 2048 or not WARP <= BLOCK <= 1024 or DIGIT_BITS > 8:
    raise ValueError(
        f"GRAPHRT_CUDA_TILES must name only {', '.join(CHOSEN)}, with WARP <= BLOCK <= 1024, "
        f"BLOCK * ITEMS <= 2048 and DIGIT_BITS <= 8; got {_GIVEN}"
    )


def power_of_two(n: int) -> int:
    """The least one that is at least `n`."""
    return 1 << (max(n, 1) - 1).bit_length()
