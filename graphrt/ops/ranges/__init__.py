"""Lists of positions whose length depends on data."""

from graphrt.core import dims, dtypes
from graphrt.core.registry import register_op
from graphrt.core.types import TensorType
from graphrt.ops import claims
from graphrt.ops.operands import check_indices


@register_op("nonzero", package=__name__)
def NONZERO(flags: TensorType) -> TensorType:
    """The flat positions of the true ones among some bools."""
    return TensorType((dims.fresh(),), dtypes.int64)


NONZERO.assumes(lambda flags: flags.dtype == dtypes.bool_)


@register_op("ranges", package=__name__)
def RANGES(starts: TensorType, lengths: TensorType, step: int, op: str) -> tuple[TensorType, ...]:
    """Runs of these lengths that count from their starts, end to end; and pointers to each run.

    With a step of 0, the starts may be any numbers of up to 8 bytes.
    """
    check_indices(op, "repeats", lengths)
    pointers = TensorType((lengths.shape[0] + 1,), dtypes.int64)
    return TensorType((dims.fresh(),), starts.dtype), pointers


@RANGES.assumes
def _(starts: TensorType, lengths: TensorType, step: int, op: str) -> bool:
    is_small = starts.dtype.kind != "T" and starts.dtype.itemsize <= 8
    return lengths.ndim == 1 and (is_small if step == 0 else step == 1 and starts.dtype.kind == "i")


RANGES.trusts(lambda x, lengths, *_: (claims.sized(x, lengths._type.shape), lengths))


@register_op("run_numbers", package=__name__)
def RUN_NUMBERS(order: TensorType, starts: TensorType) -> TensorType:
    """At each `order[i]`, the run that i is in. `order` is a permutation, and runs start at 0."""
    return order


RUN_NUMBERS.is_never_saved()


def refuse_lengths(op: str, least: int) -> ValueError:
    fault = f"be negative; got {least}" if least < 0 else "add up to 2**63 or more"
    return ValueError(f"{op}: repeats must not {fault}")
