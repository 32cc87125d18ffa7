"""Write docs/op-table.md from the registry: python -m tests.op_table"""

from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import graphrt as gr
from graphrt.compiler.passes.rewrites import rewrite
from graphrt.loops.group import has_loop
from graphrt.testing import Raises
from graphrt.testing.modes import build
from tests.cases import CASES
from tests.gradients.harness import recorded_calls

PAGE = Path(__file__).parent.parent / "docs" / "op-table.md"
KINDS = {"bool": gr.bool, "integers": gr.int32, "float16": gr.float16, "floats": gr.float32}
KINDS |= {"complex": gr.complex64, "string": gr.string}
HEAD = """# Ops by device, dtype and gradient

These are the registered ops, by the names that printed Programs, pictures and profiles show. The
[public functions](ops.md) that are not here are written in these. `make pages` writes this page.

The dtypes are those of the op's data or, where it has none, of its indices; an op that reads no
tensor, such as `arange`, has no ticks. A public function may take more by casting first, as the
segment ops do with float16. Strings stay on the host. Fusion
covers bool, integers, float32 and float64, and gradients cover real floats.
"""


def calls_by_op():
    """The calls that the tables of cases and of gradients record, before and after rewriting."""
    calls, found = list(recorded_calls()), defaultdict(list)
    for case in CASES:
        if not isinstance(case.expected, Raises):
            program, _, _ = build("static", case.function, list(map(gr.to_tensor, case.inputs)))
            graph = program._graph("table", None)
            calls += [*graph.calls(), *rewrite(graph).calls()]
    for call in calls:
        found[call.op].append(call)
    return found


def is_data(call, value):
    return value.dtype.kind == "f" or call.op.name.startswith("bitwise")


def accepts(call, dtype):
    """Whether the op would take `dtype` in place of that of this call's data."""
    types = [x.type._replace(dtype=dtype) if is_data(call, x) else x.type for x in call.inputs]
    try:
        call.op.infer(*types, *call.attrs)
    except (TypeError, ValueError):
        return False
    return not call.op.premise or call.op.premise(*types, *call.attrs)


def takes(op, calls, dtype):
    if op.name in ("cond", "while_loop"):  # which carry whatever their bodies do
        return True
    if dtype == gr.string and op.name.startswith("sparse"):  # which trust their constructors
        return False
    if on_data := [call for call in calls if any(is_data(call, x) for x in call.inputs)]:
        has_floats = dtype == gr.float32 and not op.name.startswith("bitwise")
        return has_floats or any(accepts(call, dtype) for call in on_data)
    return dtype.kind in {call.inputs[0].dtype.kind for call in calls if call.inputs}


def has_kernel(op, device):
    return device in op.kernels or (op.package and find_spec(f"{op.package}.{device}"))


def page():
    recorded, columns = calls_by_op(), ["CPU", "CUDA", *KINDS, "Fuses", "Gradient"]
    lines = [HEAD, f"| Op | {' | '.join(columns)} |", "|---" + "|:-:" * len(columns) + "|"]
    for op, calls in sorted(recorded.items(), key=lambda item: item[0].name):
        ticks = [has_kernel(op, "cpu"), has_kernel(op, "cuda")]
        ticks += [takes(op, calls, dtype) for dtype in KINDS.values()]
        ticks += [any(map(has_loop, calls)), op.rule]
        lines.append(f"| `{op.name}` | {' | '.join('✓' * bool(tick) for tick in ticks)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
