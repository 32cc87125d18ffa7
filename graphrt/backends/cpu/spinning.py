"""Waiting without the GIL and without sleeping: a sleeping thread takes some 40 µs to wake."""

from typing import Any

from numba.extending import intrinsic

from graphrt.backends.cpu.jit import kernel
from graphrt.core.dtypes import Array

# In loads, each of about a cycle. More would burn a core through longer stretches of serial work.
PATIENCE = 1 << 19
# The thread that counts still holds the GIL for about this long. Asking for it sooner would sleep.
COURTESY = 1 << 13


@intrinsic  # type: ignore[untyped-decorator]
def _latest(_: Any, counter: Any) -> Any:
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(counter)(context, builder, arguments[0])
        return builder.load_atomic(array.data, "acquire", 8)

    return counter.dtype(counter), load


@kernel
def until_changed(counter: Array, seen: int, turn: int) -> None:
    """Return soon after the counter changes, or else in a while. Higher turns return later."""
    for _ in range(PATIENCE):
        if _latest(counter) != seen:
            for _ in range(COURTESY * turn):
                _latest(counter)
            return
