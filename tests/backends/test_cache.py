import pytest

from tests.harness import finish, python

# Prints a result, and how many kernels were compiled rather than loaded.
GATHER = """
    import graphrt as gr
    from graphrt.ops.gather.cpu import _copy_elements as kernel
    found = gr.gather([[1, 2], [3, 4]], [1, 0], batch_dims=1)
    print(found.tolist(), len(kernel.stats.cache_misses))
"""


def gather(folder):
    return python(GATHER, GRAPHRT_CACHE_DIR=str(folder))


@pytest.mark.slow
def test_racing_processes_fill_a_cache_that_survives_damage(tmp_path):
    racers = [gather(tmp_path) for _ in range(4)]
    assert all(finish(racer).startswith("[2, 3]") for racer in racers)
    assert finish(gather(tmp_path)) == "[2, 3] 0"
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert finish(gather(tmp_path)) == "[2, 3] 1"
    assert finish(gather(tmp_path)) == "[2, 3] 0"


def test_no_folder_is_writable(tmp_path):
    (tmp_path / "file").touch()
    assert finish(gather(tmp_path / "file" / "cache")) == "[2, 3] 1"


def test_importing_graphrt_loads_no_compiler_and_no_peer():
    code = "import sys, graphrt; print({'numba', 'graphviz', 'scipy'} & set(sys.modules))"
    assert finish(python(code)) == "set()"
