"""Times fusewright beside PyTorch eager, Inductor and XLA, and writes tables and a chart."""

import argparse
import dataclasses
import functools
import importlib.metadata
import importlib.util
import os
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import fusewright as fw
import torch
from models import MODELS, keep_freed_memory
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch_workloads import OTHERS, SHAPES, WORKLOADS, Workload

from peers import engines, report
from peers.loops import LOOPS, OTHER_LOOPS
from peers.measure import Bench, Times
from peers.products import OTHER_PRODUCTS, PRODUCTS
from peers.transforms import OTHER_TRANSFORMS, TRANSFORMS

PARTS = ["workloads", "others", "shapes", "small", "large", "models", "first"]
PARTS += ["products", "other-products", "first-products", "matmul"]
PARTS += ["transforms", "other-transforms", "first-transforms", "workloads-f64"]
PARTS += ["loops", "other-loops", "first-loops", "plain-loop", "compile-loop"]
# Rows, depth and columns.
MATMULS = [(side,) * 3 for side in (64, 128, 256, 512, 1024, 2048)]
MATMULS += [
    (1000, 1003, 997),
    (8, 2048, 2048),
    (2048, 2048, 8),
    (2048, 8, 2048),
    (64, 8192, 64),
    (16384, 64, 64),
]
# So that the data does not fit a GPU's cache.
GPU_GROWTH = 16
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="peers", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--output", type=Path, help="where peers.md and peers.svg go")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", nargs="+", metavar="ROW", help="leave the other rows out")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--dtype", choices=DTYPES, default="f32", help="of the expressions")
    parser.add_argument("--named", action="store_true", help="compile for any number of rows")
    return parser.parse_args()


def describe(bench: Bench) -> str:
    peers = f"PyTorch {torch.__version__}"
    peers += f", JAX {importlib.metadata.version('jax')}" if bench.with_xla else ", and no XLA"
    if bench.device == "cuda":
        copy = f"which copies {bench.copy_speed() / 1e9:.0f} GB/s"
        return f"{torch.cuda.get_device_name()}, {copy}. {peers}.\n"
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

    def first_calls(workloads: list[Workload]) -> dict[str, Callable[[], Times]]:
        return {x.name: functools.partial(bench.first_call, x) for x in workloads if bench.with_xla}

    def beside_xla(
        samples: Iterable[Any], time: Callable[[Any], Times]
    ) -> dict[str, Callable[[], Times]]:
        return {x.__name__: functools.partial(time, x) for x in samples if bench.with_xla}

    in_f64 = dataclasses.replace(bench, dtype=torch.float64)
    products = [sample.workload() for sample in PRODUCTS]
    matmuls: dict[str, Callable[[], Times]] = {
        f"{name} {m}x{k} by {k}x{n}": functools.partial(bench.product, (m, k, n), dtype)
        for name, dtype in (("f32", torch.float32), ("f64", torch.float64))
        for m, k, n in (MATMULS if bench.device == "cpu" else [])
    }
    parts: dict[str, tuple[str, dict[str, Callable[[], Times]]]] = {
        "workloads": ("The twelve workloads", each(WORKLOADS, growth)),
        "others": ("Ten other expressions", each(OTHERS, growth)),
        "shapes": ("Shapes of real models", each(SHAPES, growth)),
        "small": ("A hundredth of the rows", each(WORKLOADS, growth / 100)),
        "large": ("Ten times the rows", each(WORKLOADS if growth == 1 else [], 10)),
        "models": (
            "Training steps",
            {x: functools.partial(bench.model, x) for x in MODELS if bench.dtype == torch.float32},
        ),
        "first": ("First calls", first_calls(WORKLOADS)),
        "products": ("Chains through products", each(products, 1)),
        "other-products": (
            "Other chains through products",
            each([x.workload() for x in OTHER_PRODUCTS], 1),
        ),
        "first-products": ("First calls of chains through products", first_calls(products)),
        "matmul": ("One product", matmuls),
        "transforms": ("Transforms", beside_xla(TRANSFORMS, bench.transformed)),
        "other-transforms": ("Other transforms", beside_xla(OTHER_TRANSFORMS, bench.transformed)),
        "first-transforms": (
            "First calls of transforms",
            beside_xla(TRANSFORMS, bench.first_transformed),
        ),
        "loops": ("Loops", beside_xla(LOOPS, bench.transformed)),
        "other-loops": ("Other loops", beside_xla(OTHER_LOOPS, bench.transformed)),
        "first-loops": ("First calls of loops", beside_xla(LOOPS, bench.first_transformed)),
        "plain-loop": (
            "One loop, forward",
            {"one_ode": bench.oscillator} if bench.device == "cpu" else {},
        ),
        "compile-loop": (
            "Compiling one_ode",
            {f"{n} steps": functools.partial(bench.compiling, n) for n in (10, 100_000)},
        ),
        "workloads-f64": (
            "The twelve workloads in f64",
            {x.name: functools.partial(in_f64.expression, x, growth) for x in WORKLOADS},
        ),
    }
    return parts[part]


def remarks(bench: Bench) -> dict[tuple[str, str], str]:
    return {
        (row, engine): f"\n{row} through {engine} differs from float64 by {error:.2g}.\n"
        for (row, engine), error in bench.wrong.items()
    }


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
    bench = Bench(
        arguments.device,
        arguments.rounds,
        library,
        engines.has_xla(arguments.device),
        DTYPES[arguments.dtype],
        arguments.named,
    )
    output = arguments.output or arguments.build / "bench"
    output.mkdir(parents=True, exist_ok=True)
    text = describe(bench)
    if arguments.dtype != "f32" or arguments.named:
        sizes = "named" if arguments.named else "fixed"
        text += f"Expressions are in {arguments.dtype}, with {sizes} sizes.\n"
    print(text, flush=True)
    charted: dict[str, Times] = {}
    failures = []
    for part in arguments.parts:
        title, jobs = rows_of(part, bench)
        rows: dict[str, Times] = {}
        section = ""
        for name in filter(lambda name: name in (arguments.only or [name]), jobs):
            try:
                rows[name] = jobs[name]()
            except Exception:
                # The other rows are still worth having.
                traceback.print_exc()
                failures.append(f"{name} failed")
                continue
            # After each row, in case the run is stopped.
            section = f"\n{title}, in milliseconds\n\n{report.table(rows)}"
            (output / "peers.md").write_text(text + section + "".join(remarks(bench).values()))
        if part == "loops" and rows:
            section += "\n" + report.loop_forms({x.__name__: bench.plan_of(x) for x in LOOPS})
        print(section, flush=True)
        text += section
        if part in ("workloads", "others"):
            charted |= rows
    (output / "peers.md").write_text(text + "".join(remarks(bench).values()))
    if charted and importlib.util.find_spec("matplotlib"):
        report.draw_chart(charted, output / "peers.svg")
    for (_, engine), remark in remarks(bench).items():
        # A peer's rounding in bf16 is its own affair.
        if engine in (engines.JIT, engines.BACKEND) or bench.dtype == torch.float32:
            failures.append(remark)
        else:
            print(remark)
    print(f"The results are in {output}")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
