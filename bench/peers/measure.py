"""Checks each engine's results, and times the engines in turns."""

import copy
import functools
import math
import operator
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fusewright as fw
import torch
from models import model_and_batch, training_step
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack
from torch_workloads import Workload

from peers import engines, loops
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
from peers.inputs import inputs_for
from peers.products import SAMPLES
from peers.transforms import OTHER_TRANSFORMS, TRANSFORMS

# Seconds, by engine.
Times = dict[str, float]

# bf16 has 8 bits, and each operation rounds.
MAX_RELATIVE_ERROR = {torch.float64: 1e-10, torch.float32: 1e-4, torch.bfloat16: 3e-2}
TURN_SECONDS = 0.03
# Idle threads spin for a while, which would slow the next engine.
PAUSE_SECONDS = 0.02
# Those of OpenBLAS spin for longer.
BLAS_PAUSE_SECONDS = 0.15
# Large enough to keep the device busy, and on a CPU small enough for its caches.
PEAK_SIDE = {"cpu": 768, "cuda": 8192}
COMPILERS = {BACKEND: "fusewright", INDUCTOR: "inductor"}


def _error(got: Tensor, wanted: Tensor) -> float:
    """In the 1-norm, where a ReLU's gradient that flips at zero counts for little."""
    if got.shape != wanted.shape:
        return math.inf
    error = (got.detach().to(wanted) - wanted).abs().sum() / wanted.abs().sum()
    return float(error.nan_to_num(math.inf))


def _gradients(model: nn.Module, x: Tensor, target: Tensor) -> list[Tensor]:
    found = torch.autograd.grad(model(x, target), list(model.parameters()))
    return [torch.cat([gradient.flatten() for gradient in found])]


@dataclass(frozen=True)
class Bench:
    device: str
    rounds: int
    copy_library: Path
    with_xla: bool
    dtype: torch.dtype = torch.float32
    # Whether the compilers meet other sizes first, and so make code for any. XLA cannot.
    names_sizes: bool = False
    # The rows and engines whose results were wrong, with their errors.
    wrong: dict[tuple[str, str], float] = field(default_factory=dict)

    def _check(
        self,
        row: str,
        engine: str,
        actual: list[Tensor],
        exact: list[Tensor],
        dtype: torch.dtype | None = None,
    ) -> None:
        error = max(_error(*pair) for pair in zip(actual, exact, strict=True))
        if error > MAX_RELATIVE_ERROR[dtype or self.dtype]:
            self.wrong[row, engine] = error

    def copy_speed(self) -> float:
        """The bytes read and written in a second."""
        data = torch.empty(
            2**31 if self.device == "cuda" else 2**28, dtype=torch.uint8, device=self.device
        )
        return (
            data.nbytes
            / self._interleaved({FLOOR: engines.copy_floor([data], self.copy_library)})[FLOOR]
        )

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

    def _interleaved(
        self, calls: Mapping[str, Callable[[], object]], pause: float = PAUSE_SECONDS
    ) -> Times:
        counts = {
            name: max(2, int(TURN_SECONDS / min(self._seconds(call) for _ in range(3))))
            for name, call in calls.items()
        }
        found: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(self.rounds):
            for name, call in calls.items():
                time.sleep(pause)
                self._seconds(call, (counts[name] + 1) // 2)
                found[name].append(self._seconds(call, counts[name]))
        return {name: statistics.median(seconds) for name, seconds in found.items()}

    def expression(self, workload: Workload, scale: float) -> Times:
        torch.compiler.reset()
        inputs = inputs_for(workload, scale, self.device, self.dtype)
        earlier = (
            inputs_for(workload, 2 * scale, self.device, self.dtype) if self.names_sizes else None
        )
        calls = {
            JIT: engines.through_jit(workload, inputs, earlier),
            EAGER: engines.through_pytorch(workload, inputs),
        }
        for name, backend in COMPILERS.items():
            calls[name] = engines.through_pytorch(workload, inputs, backend, earlier)
        if self.with_xla:
            calls[XLA] = engines.through_xla(workload, inputs)
        sample = SAMPLES.get(workload.name)
        if sample and sample.by_hand:
            calls[BY_HAND] = engines.through_pytorch(sample.workload(sample.by_hand), inputs)
        wide = [x.double() if x.is_floating_point() else x for x in inputs]
        exact = [x.detach() for x in workload.bind(workload.function, wide)()]
        for name, call in calls.items():
            results = [x if isinstance(x, Tensor) else from_dlpack(x) for x in call()]
            self._check(workload.name, name, results, exact)
        if sample:
            calls[PRODUCT_FLOOR] = self._square_product()
        else:
            calls[FLOOR] = engines.copy_floor(inputs + results, self.copy_library)
        del wide, exact, results, earlier
        times = self._interleaved(calls)
        if sample:
            times[PRODUCT_FLOOR] *= sample.multiplications / PEAK_SIDE[self.device] ** 3
        return times

    def _square_product(self) -> engines.Call:
        """The fastest product that we have, which stands for the machine's peak."""
        side = PEAK_SIDE[self.device]
        square = fw.Tensor(torch.randn(side, side, dtype=self.dtype, device=self.device))
        return functools.partial(fw.jit(lambda a, b: (a @ b,)), square, square)

    def product(self, sizes: tuple[int, int, int], dtype: torch.dtype) -> Times:
        """One product of these rows, depth and columns, beside NumPy's BLAS."""
        a, b = torch.randn(sizes[:2], dtype=dtype), torch.randn(sizes[1:], dtype=dtype)
        ours = functools.partial(fw.jit(fw.matmul), fw.Tensor(a), fw.Tensor(b))
        self._check(str(sizes), JIT, [from_dlpack(ours())], [a.double() @ b.double()])
        calls = {JIT: ours, BLAS: functools.partial(operator.matmul, a.numpy(), b.numpy())}
        return self._interleaved(calls, BLAS_PAUSE_SECONDS)

    def _sample_inputs(self, sample: Callable[..., Any], scale: int = 1) -> list[Tensor]:
        rows, arguments = (TRANSFORMS | OTHER_TRANSFORMS | loops.LOOPS | loops.OTHER_LOOPS)[sample]
        return [torch.from_numpy(x).to(self.device) for x in arguments(scale * rows)]

    def transformed(self, sample: Callable[..., Any]) -> Times:
        """Beside XLA alone, whose results in f64 count as exact."""
        inputs = self._sample_inputs(sample)
        earlier = self._sample_inputs(sample, 2) if self.names_sizes else None
        wide = [x.double() for x in inputs]
        exact = list(map(from_dlpack, engines.transformed_by_xla(sample, wide)()))
        calls = {
            JIT: engines.transformed_by_jit(sample, inputs, earlier),
            XLA: engines.transformed_by_xla(sample, inputs),
        }
        for name, call in calls.items():
            self._check(
                sample.__name__, name, list(map(from_dlpack, call())), exact, inputs[0].dtype
            )
        return self._interleaved(calls)

    def first_transformed(self, sample: Callable[..., Any]) -> Times:
        inputs = self._sample_inputs(sample)
        makers = {JIT: engines.transformed_by_jit, XLA: engines.transformed_by_xla}
        return self._first_calls(makers, sample, inputs)

    def plan_of(self, sample: Callable[..., Any]) -> fw.Explanation:
        return fw.jit(functools.partial(sample, fw)).explain(*self._sample_inputs(sample))

    def oscillator(self) -> Times:
        """one_ode's forward pass, beside a loop that was written by hand."""
        inputs = self._sample_inputs(loops.one_ode)
        library = self.copy_library.with_name("libplain_ode.so")
        ours = engines.transformed_by_jit(loops.oscillator_end, inputs)
        plain = engines.plain_oscillator(inputs[0], loops.OSCILLATOR_STEPS, library)
        exact = torch.tensor(plain()[0], dtype=torch.float64)
        self._check("oscillator", JIT, [from_dlpack(ours()[0])], [exact], torch.float64)
        return self._interleaved({JIT: ours, PLAIN: plain})

    def compiling(self, steps: int) -> Times:
        """The first call of one_ode, with nothing cached, less the second."""
        sample = functools.partial(loops.one_ode, steps=steps)
        found = []
        for _ in range(self.rounds):
            fw.clear_caches()
            call = engines.transformed_by_jit(sample, self._sample_inputs(loops.one_ode))
            found.append(self._seconds(call) - self._seconds(call))
        return {JIT: statistics.median(found)}

    def first_call(self, workload: Workload) -> Times:
        makers = {JIT: engines.through_jit, XLA: engines.through_xla}
        return self._first_calls(makers, workload, inputs_for(workload, 1, self.device, self.dtype))

    def _first_calls(self, makers: Mapping[str, Any], work: object, inputs: list[Tensor]) -> Times:
        """Traces, compiles and runs a new function, with nothing cached."""
        import jax

        found: dict[str, list[float]] = {name: [] for name in makers}
        for _ in range(5):
            for name, make in makers.items():
                fw.clear_caches()
                jax.clear_caches()
                found[name].append(self._seconds(make(work, inputs)))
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
            self._check(name, engine, _gradients(twin, x, target), exact)
            steps[engine] = training_step(twin, x, target)
        return self._interleaved(steps)
