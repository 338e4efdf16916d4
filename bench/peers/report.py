"""Turns times into Markdown tables and a chart."""

import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

import fusewright as fw

from peers.engines import (
    BACKEND,
    BLAS,
    BY_HAND,
    EAGER,
    FLOOR,
    INDUCTOR,
    JIT,
    PLAIN,
    PRODUCT_FLOOR,
    XLA,
)
from peers.measure import Times

Rows = Mapping[str, Times]
_PYTORCH = (EAGER, BY_HAND, INDUCTOR)


def _fastest(times: Times, *engines: str) -> float:
    return min(times[engine] for engine in engines if engine in times)


# Each is shown if the times have the engines that it names.
_RATIOS: list[tuple[str, set[str], Callable[[Times], float]]] = [
    ("Fastest peer over jit", {JIT, EAGER}, lambda t: _fastest(t, *_PYTORCH, XLA) / t[JIT]),
    ("PyTorch over backend", {BACKEND}, lambda t: _fastest(t, *_PYTORCH) / t[BACKEND]),
    ("Inductor over jit", {JIT, INDUCTOR}, lambda t: t[INDUCTOR] / t[JIT]),
    ("jit over floor", {FLOOR}, lambda t: t[JIT] / t[FLOOR]),
    ("Floor's share of jit", {PRODUCT_FLOOR}, lambda t: t[PRODUCT_FLOOR] / t[JIT]),
    ("NumPy over jit", {BLAS}, lambda t: t[BLAS] / t[JIT]),
    ("jit over plain C++", {PLAIN}, lambda t: t[JIT] / t[PLAIN]),
]


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |\n"


def table(rows: Rows) -> str:
    """Milliseconds, and then ratios."""
    given = {engine for times in rows.values() for engine in times}
    engines = [
        x for x in (JIT, BACKEND, *_PYTORCH, XLA, BLAS, PLAIN, FLOOR, PRODUCT_FLOOR) if x in given
    ]
    ratios = {title: ratio for title, needed, ratio in _RATIOS if needed <= given}
    if not ratios and XLA in given:
        ratios = {"XLA over jit": lambda t: t[XLA] / t[JIT]}
    text = _line(["", *engines, *ratios]) + _line(["---"] * (1 + len(engines) + len(ratios)))
    for name, times in rows.items():
        cells = [f"{1e3 * times[engine]:.3g}" if engine in times else "" for engine in engines]
        text += _line([name, *cells, *(f"{ratio(times):.2f}" for ratio in ratios.values())])
    # The models have a target each.
    if JIT not in given or not ratios or len(rows) == 1:
        return text
    means = [statistics.geometric_mean(map(ratio, rows.values())) for ratio in ratios.values()]
    return text + _line(["Geometric mean", *[""] * len(engines), *(f"{x:.2f}" for x in means)])


def loop_forms(plans: Mapping[str, fw.Explanation]) -> str:
    titles = ["", "Loops in kernels", "Loops around kernels", "Kernels", "Temporaries, MiB"]
    text = _line(titles) + _line(["---"] * len(titles))
    for name, plan in plans.items():
        inside = sum(loop.in_kernel for loop in plan.loops)
        counts = map(str, [inside, len(plan.loops) - inside, len(plan.kernels)])
        text += _line([name, *counts, f"{plan.temporary_bytes / 2**20:.2f}"])
    return text


def draw_chart(rows: Rows, path: Path) -> None:
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "peers", "font.size": 9})
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7.5, 1.2 + 0.3 * len(rows)), layout="constrained")
    labels = [
        "fusewright.jit, beside eager, Inductor and XLA",
        "torch.compile, beside the first two",
    ]
    for offset, label, (_, _, ratio) in zip((-0.2, 0.2), labels, _RATIOS, strict=False):
        places = [row + offset for row in range(len(rows))]
        bars = axes.barh(places, list(map(ratio, rows.values())), 0.4, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel("Times as fast as the fastest peer")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
