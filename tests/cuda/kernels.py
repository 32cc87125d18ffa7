"""Compiling each kernel that the tests ran in the simulator, which checks no types.

`pytest --device gpu --record-kernels DIR` notes the kernels and their argument types. Then
`python -m tests.cuda.kernels DIR`, without the simulator, compiles them. It needs no GPU.
"""

import ast
import importlib
import os
import pkgutil
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import graphrt
from graphrt.backends.cuda import jit

CAPABILITIES = (8, 0), (9, 0)


def record(folder):
    """From now on, write a line for each new kind of launch."""
    from graphrt.backends.cuda.simulator import Device

    launch, seen = Device.launch, set()
    folder.mkdir(parents=True, exist_ok=True)

    def recording(self, kernel, blocks, arguments):
        if (key := (kernel, jit.flattened(arguments, []))) not in seen:
            seen.add(key)
            with (folder / f"{os.getpid()}.txt").open("a") as file:
                print((_spelled(kernel), key[1]), file=file)
        launch(self, kernel, blocks, arguments)

    Device.launch = recording


def _spelled(item):
    if isinstance(item, jit.Kernel) and item.recipe:
        return "member", _spelled(item.recipe[0]), *map(_spelled, item.recipe[1])
    if isinstance(item, str | np.dtype):
        return "text" if isinstance(item, str) else "dtype", str(item)
    function = getattr(item, "function", item)
    return "name", function.__module__, function.__name__


def _found(kind, *parts):
    if kind == "member":
        family, *constants = (_found(*part) for part in parts)
        return family(*constants)
    if kind == "name":
        item = getattr(importlib.import_module(parts[0]), parts[1])
        if parts[0].startswith("tests."):  # what a test gave to `custom.cuda_each`
            item = jit.Each(item)
        return item.body if isinstance(item, jit.Each) else item
    return parts[0] if kind == "text" else np.dtype(parts[0])


def _declared():
    """The name of every kernel and family of kernels in the source."""
    for module in pkgutil.walk_packages(graphrt.__path__, "graphrt."):
        if "cuda" in module.name:
            for name, item in vars(importlib.import_module(module.name)).items():
                is_kernel = isinstance(item, jit.Kernel | jit.Each | jit.Family)
                if is_kernel and item.__module__ == module.name:
                    yield "name", module.name, name


def pretend_a_gpu():
    """Numba asks the GPU for its kind when it types a helper."""
    from numba.cuda import dispatcher

    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITIES[0])


def _fault(launch):
    from graphrt.backends.cuda import compiler

    spelled, signature = launch
    try:
        kernel = _found(*spelled)
        assert ".entry" in compiler.ptx(kernel, signature, CAPABILITIES[0])
        assert compiler.cubin(kernel, signature, CAPABILITIES[1])[1].startswith(b"\x7fELF")
    except Exception:
        return f"{spelled} with {signature}\n{traceback.format_exc(limit=-1)}"
    return None


def main(folder):
    lines = {line for path in folder.glob("*.txt") for line in path.read_text().splitlines()}
    launches = list(map(ast.literal_eval, sorted(lines)))
    named = {part for spelled, _ in launches for part in (spelled, *spelled[1:])}
    faults = [f"no test runs {name[1]}.{name[2]}" for name in _declared() if name not in named]
    with ProcessPoolExecutor(initializer=pretend_a_gpu) as pool:
        faults += filter(None, pool.map(_fault, launches, chunksize=16))
    print(*faults, f"{len(launches)} kernels for sm_80 and sm_90: {len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
