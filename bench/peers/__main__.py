"""Times fusewright beside PyTorch eager, Inductor and XLA, and writes tables and a chart."""

import argparse
import functools
import importlib.metadata
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path

import fusewright as fw
import torch
from models import MODELS, keep_freed_memory
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch_workloads import OTHERS, WORKLOADS, Workload

from peers import engines, report
from peers.measure import Bench, Times

PARTS = ["workloads", "others", "small", "large", "models", "first"]
# So that the data does not fit a GPU's cache.
GPU_GROWTH = 16


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="peers", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--output", type=Path, help="where peers.md and peers.svg go")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", nargs="+", metavar="ROW", help="leave the other rows out")
    parser.add_argument("--rounds", type=int, default=11)
    return parser.parse_args()


def describe(bench: Bench) -> str:
    peers = f"PyTorch {torch.__version__}"
    peers += f", JAX {importlib.metadata.version('jax')}" if bench.with_xla else ", and no XLA"
    if bench.device == "cuda":
        return f"{torch.cuda.get_device_name()}. {peers}.\n"
    info = fw.info()
    if not pick_vec_isa():
        raise SystemExit("Inductor does not vectorise here, so it would not be at its best")
    # XLA takes every core that it may run on.
    if not info.threads == torch.get_num_threads() == len(os.sched_getaffinity(0)):
        raise SystemExit("The engines would not have the same threads; choose them with taskset")
    machine = f"{info.cpu}, {info.vector_bits}-bit vectors, {info.threads} threads"
    return f"{machine}. {peers}. Inductor uses {pick_vec_isa()}.\n"


def rows_of(part: str, bench: Bench) -> tuple[str, dict[str, Callable[[], Times]]]:
    def each(workloads: list[Workload], scale: float) -> dict[str, Callable[[], Times]]:
        return {x.name: functools.partial(bench.expression, x, scale) for x in workloads}

    growth = GPU_GROWTH if bench.device == "cuda" else 1
    first = WORKLOADS if bench.with_xla else []
    parts: dict[str, tuple[str, dict[str, Callable[[], Times]]]] = {
        "workloads": ("The twelve workloads", each(WORKLOADS, growth)),
        "others": ("Ten other expressions", each(OTHERS, growth)),
        "small": ("A hundredth of the rows", each(WORKLOADS, growth / 100)),
        "large": ("Ten times the rows", each(WORKLOADS if growth == 1 else [], 10)),
        "models": (
            "Training steps",
            {x: functools.partial(bench.model, x) for x in MODELS},
        ),
        "first": ("First calls", {x.name: functools.partial(bench.first_call, x) for x in first}),
    }
    return parts[part]


def main() -> None:
    arguments = parse_arguments()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU")
    keep_freed_memory()
    torch.backends.cudnn.allow_tf32 = False
    # First calls are timed with nothing cached.
    os.environ["FUSEWRIGHT_CACHE_MIB"] = "0"
    # JAX would otherwise take most of a GPU's memory for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = arguments.build / "lib" / "libthreaded_copy.so"
    bench = Bench(arguments.device, arguments.rounds, library, engines.has_xla(arguments.device))
    output = arguments.output or arguments.build / "bench"
    output.mkdir(parents=True, exist_ok=True)
    text = describe(bench)
    print(text, flush=True)
    charted: dict[str, Times] = {}
    for part in arguments.parts:
        title, jobs = rows_of(part, bench)
        rows = {name: job() for name, job in jobs.items() if name in (arguments.only or [name])}
        if not rows:
            continue
        section = f"\n{title}, in milliseconds\n\n{report.table(rows)}"
        print(section, flush=True)
        text += section
        (output / "peers.md").write_text(text)
        if part in ("workloads", "others"):
            charted |= rows
    if charted and importlib.util.find_spec("matplotlib"):
        report.draw_chart(charted, output / "peers.svg")
    print(f"The results are in {output}")


if __name__ == "__main__":
    main()
