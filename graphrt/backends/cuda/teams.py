"""What the threads of a block compute together, through `room`: a shared array of `BLOCK` items.

Every thread of the block must make each call. The order of the arithmetic is fixed, so results
repeat bit for bit.
"""

from typing import Any

from graphrt.backends.cuda.jit import Pointer, cuda, helper
from graphrt.backends.cuda.tiles import BLOCK


@helper
def add(a: Any, b: Any) -> Any:
    return a + b


@helper
def multiply(a: Any, b: Any) -> Any:
    return a * b


@helper
def maximum(a: Any, b: Any) -> Any:
    return a if a > b or a != a else b


@helper
def minimum(a: Any, b: Any) -> Any:
    return a if a < b or a != a else b


@helper
def team_total(combine: Any, value: Any, room: Pointer, slot: int, depth: int, gap: int) -> Any:
    """`value` combined over a team of `depth` threads, `gap` apart, in which this has `slot`."""
    t = cuda.threadIdx.x
    room[t] = value
    if depth == 1:
        return room[t]
    cuda.syncthreads()
    half = depth >> 1
    while half:
        if slot < half:
            room[t] = combine(room[t], room[t + half * gap])
        cuda.syncthreads()
        half >>= 1
    total = room[t - slot * gap]
    cuda.syncthreads()
    return total


@helper
def sum_before(value: Any, room: Pointer, zero: Any) -> Any:
    """The sum of `value` over the earlier threads of the block."""
    t, reach = cuda.threadIdx.x, 1
    room[t] = value
    cuda.syncthreads()
    while reach < BLOCK:
        earlier = room[t - reach] if t >= reach else zero
        cuda.syncthreads()
        room[t] += earlier
        cuda.syncthreads()
        reach *= 2
    total = room[t - 1] if t else zero
    cuda.syncthreads()
    return total
