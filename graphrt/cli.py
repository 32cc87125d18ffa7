"""Look at, run, time and convert saved (.graphrt) and ONNX (.onnx) models."""

import argparse
import collections
import platform
import statistics
import sys
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import graphrt as gr
from graphrt.backends import disk
from graphrt.backends.cuda import device
from graphrt.core.dims import Poly
from graphrt.core.graph import Feed
from graphrt.core.printing import printable
from graphrt.files.container import replacing
from graphrt.files.models import SUFFIX
from graphrt.layouts.scipy_io import read_scipy
from graphrt.tensor import Compound

_PACKAGES = "numpy", "numba", "safetensors", "graphviz", "onnx", "distributed", "numba-cuda"


def _load(path: str) -> list[Any]:
    is_onnx = path.endswith(".onnx") or (Path(path).is_file() and not path.endswith(SUFFIX))
    return gr.onnx.load(path) if is_onnx else gr.static.load_inference_model(path)


def show(args: argparse.Namespace) -> None:
    """List a model's inputs, outputs and ops."""
    program, names, fetches = _load(args.model)
    graph = program._graph("show", fetches)
    feeds = (program._block.feeds[name] for name in names)
    counts = collections.Counter(call.op.name for call in graph.calls())
    sections = {
        "inputs": [f"{x.name}: {x.layout} {x.type}".replace(": dense", ":") for x in feeds],
        "outputs": [
            f"{x.name}: {getattr(x, 'layout', '')} {x._type}".replace("  ", " ") for x in fetches
        ],
        "ops": [f"{count:5} {name}" for name, count in counts.most_common()],
        "constants": [f"{sum(x.nbytes for x in graph.constants().values()):,} bytes"],
    }
    for title, lines in sections.items():
        print(title, *map(printable, lines), sep="\n  ")


def draw(args: argparse.Namespace) -> None:
    """Draw a model's graph, as the output's suffix says: .svg, .png, .pdf or .dot."""
    program, _, fetches = _load(args.model)
    picture, kind = (
        program.draw(fetches, optimized=args.optimized, expand=args.expand),
        Path(args.output).suffix[1:],
    )
    if kind not in ("svg", "png", "pdf", "dot"):
        raise ValueError(f"the output must end in .svg, .png, .pdf or .dot; got {args.output}")
    content = picture.source.encode() if kind == "dot" else picture.pipe(format=kind)
    with replacing(args.output) as draft:
        draft.write_bytes(content)


def _feeds(args: argparse.Namespace) -> dict[str, Any]:
    found = {}
    for item in args.feed:
        name, _, path = item.partition("=")
        if not path:
            raise ValueError(f"--feed takes NAME=FILE; got {item!r}")
        try:
            found[name] = read_scipy(path) if path.endswith(".npz") else np.load(path)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} holds no .npy array or .npz sparse matrix: {error}") from None
    return found


def _runner(args: argparse.Namespace, model: list[Any], feed: Any) -> Callable[[], list[Any]]:
    if args.threads is not None:
        gr.set_num_threads(args.threads)
    executor = gr.static.Executor(args.device)
    return lambda: executor.run(model[0], feed, model[2])


def _arrays(name: str, x: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(x, Compound):
        yield from ((f"{name}.{key}", part.numpy()) for key, part in x._components().items())
        yield f"{name}.shape", np.array(x.shape)
    else:  # NumPy would pickle strings of any length
        yield name, np.array(x.tolist(), str).reshape(x.shape) if x.dtype == gr.string else x


def run(args: argparse.Namespace) -> None:
    """Run a model once, and print its outputs or write them to an .npz file."""
    model = _load(args.model)
    results = zip((x.name for x in model[2]), _runner(args, model, _feeds(args))())
    if not args.output:
        for name, x in results:
            print(f"{printable(name)}:\n{x!r}")
        return
    with replacing(args.output) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in (item for result in results for item in _arrays(*result)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def _made_up(feed: Feed, size: int) -> Any:
    """Integers are 0 or 1, which most tables have rows for."""
    shape, rng = (
        [size if isinstance(n, Poly) else n for n in feed.type.shape],
        np.random.default_rng(0),
    )
    if feed.layout != "dense" or feed.type.dtype == gr.string:
        raise ValueError(f"only dense numbers are made up; give --feed {feed.name}=FILE")
    drawn = (
        rng.standard_normal(shape) if feed.type.dtype.kind in "fc" else rng.integers(0, 2, shape)
    )
    return np.asarray(drawn, feed.type.dtype)


def bench(args: argparse.Namespace) -> None:
    """Time a model. Inputs that are not given are made up."""
    model, given = _load(args.model), _feeds(args)
    declared = model[0]._block.feeds
    feed = {name: _made_up(declared[name], args.size) for name in model[1] if name not in given}
    once, times = _runner(args, model, feed | given), []
    for _ in range(1 + args.runs):
        start = time.perf_counter()
        once()
        times.append((time.perf_counter() - start) * 1e3)
    first, *rest = times
    print(f"first run {first:.3f} ms, with compiling")
    print(
        f"median {statistics.median(rest):.3f} ms, fastest {min(rest):.3f} ms, of {len(rest)} runs"
    )


def convert(args: argparse.Namespace) -> None:
    """Write a model in the format that the output's suffix names: .graphrt or .onnx."""
    writers: dict[str, Any] = {SUFFIX: gr.static.save_inference_model, ".onnx": gr.onnx.export}
    if (suffix := Path(args.output).suffix) not in writers:
        raise ValueError(f"the output must end in {' or '.join(writers)}; got {args.output}")
    writers[suffix](args.output, *_load(args.model)[1:])


def info(args: argparse.Namespace) -> None:
    """Show versions, threads, the GPU and the kernel cache."""
    for path in disk.directory().glob("*.kernel") if args.clear_cache else ():
        path.unlink(missing_ok=True)
    installed = {x.name.lower().replace("_", "-"): x.version for x in metadata.distributions()}
    print(f"graphrt {gr.__version__}, on Python {platform.python_version()}")
    print(*(f"{name} {installed.get(name, 'is not installed')}" for name in _PACKAGES), sep="\n")
    print(f"threads: {gr.get_num_threads()}")
    try:
        print(f"GPUs: {device.count()}")
    except ValueError as error:
        print(f"GPUs: none; {error}")
    sizes = [path.stat().st_size for path in disk.directory().glob("*.kernel")]
    print(f"kernel cache: {disk.directory()}, {len(sizes)} kernels in {sum(sizes) / 1e6:.1f} MB")
    print("  `graphrt info --clear-cache` empties it, and GRAPHRT_CACHE_DIR moves it")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def count(text: str) -> int:
    """Its name appears in argparse's errors."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("graphrt", description=__doc__)
    parser.add_argument("--version", action="version", version=gr.__version__)
    commands, own = parser.add_subparsers(required=True, metavar="COMMAND"), {}
    for command in show, draw, run, bench, convert, info:
        text = command.__doc__
        own[command] = commands.add_parser(command.__name__, help=text, description=text)
        own[command].set_defaults(command=command)
        if command is not info:
            own[command].add_argument("model", help="a .graphrt or .onnx file")
    for each in own[run], own[bench]:
        hint = "an input: a .npy array, or an .npz from scipy.sparse.save_npz"
        each.add_argument("--feed", action="append", default=[], metavar="NAME=FILE", help=hint)
        each.add_argument("--device", default="cpu", help="cpu (the default) or gpu")
        each.add_argument("--threads", type=count, help="by default, one for each core")
    own[draw].add_argument("-o", "--output", required=True, help="such as graph.svg")
    own[draw].add_argument("--optimized", action="store_true", help="draw it as it runs, fused")
    own[draw].add_argument("--expand", default="", help="a path of name scopes to look inside")
    own[run].add_argument("-o", "--output", help="such as out.npz")
    own[bench].add_argument("--runs", type=count, default=20, help="by default 20")
    own[bench].add_argument("--size", type=count, default=8, help="of unknown dims; by default 8")
    own[convert].add_argument("-o", "--output", required=True, help="such as model.onnx")
    own[info].add_argument("--clear-cache", action="store_true", help="delete the compiled kernels")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    try:
        args.command(args)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(f"graphrt: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return 1
    return 0
