"""Checks each engine's results, and times the engines in turns."""

import copy
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import fusewright as fw
import torch
from models import model_and_batch, training_step
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack
from torch_workloads import Workload

from peers import engines
from peers.engines import BACKEND, EAGER, FLOOR, INDUCTOR, JIT, XLA
from peers.inputs import inputs_for

# Seconds, by engine.
Times = dict[str, float]

MAX_RELATIVE_ERROR = 1e-4
TURN_SECONDS = 0.03
# Idle threads spin for a while, which would slow the next engine.
PAUSE_SECONDS = 0.02
COMPILERS = {BACKEND: "fusewright", INDUCTOR: "inductor"}


def _check(what: str, actual: list[Tensor], exact: list[Tensor]) -> None:
    """In the 1-norm, where a ReLU's gradient that flips at zero counts for little."""
    for got, wanted in zip(actual, exact, strict=True):
        error = (got.detach().to(wanted) - wanted).abs().sum() / wanted.abs().sum()
        if got.shape != wanted.shape or not error <= MAX_RELATIVE_ERROR:
            raise SystemExit(f"{what} differs from float64 by {error:.2g}")


def _gradients(model: nn.Module, x: Tensor, target: Tensor) -> list[Tensor]:
    found = torch.autograd.grad(model(x, target), list(model.parameters()))
    return [torch.cat([gradient.flatten() for gradient in found])]


@dataclass(frozen=True)
class Bench:
    device: str
    rounds: int
    copy_library: Path
    with_xla: bool

    def _seconds(self, call: Callable[[], object], count: int = 1) -> float:
        torch.get_device_module(self.device).synchronize()
        start = time.perf_counter()
        for _ in range(count - 1):
            call()
        last = call()
        # XLA's results, which PyTorch does not wait for.
        if isinstance(last, tuple) and hasattr(last[-1], "block_until_ready"):
            last[-1].block_until_ready()
        torch.get_device_module(self.device).synchronize()
        return (time.perf_counter() - start) / count

    def _interleaved(self, calls: Mapping[str, Callable[[], object]]) -> Times:
        counts = {
            name: max(2, int(TURN_SECONDS / min(self._seconds(call) for _ in range(3))))
            for name, call in calls.items()
        }
        found: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(self.rounds):
            for name, call in calls.items():
                time.sleep(PAUSE_SECONDS)
                self._seconds(call, (counts[name] + 1) // 2)
                found[name].append(self._seconds(call, counts[name]))
        return {name: statistics.median(seconds) for name, seconds in found.items()}

    def expression(self, workload: Workload, scale: float) -> Times:
        torch.compiler.reset()
        inputs = inputs_for(workload, scale, self.device)
        calls = {
            JIT: engines.through_jit(workload, inputs),
            EAGER: engines.through_pytorch(workload, inputs),
        }
        for name, backend in COMPILERS.items():
            calls[name] = engines.through_pytorch(workload, inputs, backend)
        if self.with_xla:
            calls[XLA] = engines.through_xla(workload, inputs)
        wide = [x.double() if x.is_floating_point() else x for x in inputs]
        exact = [x.detach() for x in workload.bind(workload.function, wide)()]
        for name, call in calls.items():
            results = [x if isinstance(x, Tensor) else from_dlpack(x) for x in call()]
            _check(f"{workload.name} through {name}", results, exact)
        calls[FLOOR] = engines.copy_floor(inputs + results, self.copy_library)
        del wide, exact, results
        return self._interleaved(calls)

    def first_call(self, workload: Workload) -> Times:
        """Traces, compiles and runs a new function, with nothing cached."""
        import jax

        inputs = inputs_for(workload, 1, self.device)
        makers = {JIT: engines.through_jit, XLA: engines.through_xla}
        found: dict[str, list[float]] = {name: [] for name in makers}
        for _ in range(5):
            for name, make in makers.items():
                fw.clear_caches()
                jax.clear_caches()
                found[name].append(self._seconds(make(workload, inputs)))
        return {name: statistics.median(seconds) for name, seconds in found.items()}

    def model(self, name: str) -> Times:
        """A training step. The model and its loss are compiled, and Adam is PyTorch's fused one."""
        torch.compiler.reset()
        torch.manual_seed(0)
        with torch.device(self.device):
            net, x, target = model_and_batch(name)
        wide = [y.double() if y.is_floating_point() else y for y in (x, target)]
        exact = _gradients(copy.deepcopy(net).double(), *wide)
        steps = {}
        for engine, backend in {**COMPILERS, EAGER: None}.items():
            twin = copy.deepcopy(net)
            if backend:
                twin.compile(backend=backend, fullgraph=True)
            _check(f"{name} through {engine}", _gradients(twin, x, target), exact)
            steps[engine] = training_step(twin, x, target)
        return self._interleaved(steps)
