"""Each way to run an expression, forward and backward, as a call with no arguments."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import fusewright as fw
import torch
from torch import Tensor
from torch_workloads import Workload

from peers import products, transforms, with_fusewright

Call = Callable[[], Sequence[Any]]

JIT, BACKEND = "fusewright.jit", "our backend"
EAGER, INDUCTOR, XLA, FLOOR = "eager", "Inductor", "XLA", "copy floor"
BY_HAND, PRODUCT_FLOOR, BLAS = "PyTorch's kernel", "product floor", "NumPy"
PLAIN = "plain C++"


def _written_for(workload: Workload, module: Any, functions: Any) -> Callable[..., Any]:
    if workload.name in products.SAMPLES:
        return functools.partial(products.SAMPLES[workload.name].formula, functions)
    found: Callable[..., Any] = getattr(module, workload.name)
    return found


def _with_gradients(
    workload: Workload, function: Callable[..., Any], vjp: Callable[..., Any]
) -> Callable[..., Any]:
    """One function for forward and backward, from a `vjp` like JAX's."""
    count, wanted = workload.argument_count, workload.differentiated

    def both(*inputs: Any) -> tuple[Any, ...]:
        def forward(*first: Any) -> tuple[Any, ...]:
            results = function(*first, *inputs[wanted:count])
            return results if isinstance(results, tuple) else (results,)

        if not wanted:
            return forward()
        results, backward = vjp(forward, *inputs[:wanted])
        return (*results, *backward(inputs[count:]))

    return both


def through_jit(
    workload: Workload, inputs: list[Tensor], earlier: list[Tensor] | None = None
) -> Call:
    """The sizes in which `earlier` inputs differ get names."""
    both = _with_gradients(
        workload, _written_for(workload, with_fusewright, products.FUSEWRIGHT), fw.vjp
    )
    function = fw.jit(both)
    if earlier:
        function(*earlier)
    return functools.partial(function, *map(fw.Tensor, inputs))


def through_xla(workload: Workload, inputs: list[Tensor]) -> Call:
    import jax

    from peers import with_jax

    written = _written_for(workload, with_jax, products.like_numpy(jax.numpy, jax.nn))
    return _xla_call(_with_gradients(workload, written, jax.vjp), inputs)


def _xla_call(function: Callable[..., Any], inputs: list[Tensor]) -> Call:
    import jax

    # Otherwise JAX would round f64 to f32.
    jax.config.update("jax_enable_x64", any(x.dtype == torch.float64 for x in inputs))
    both = jax.jit(function)
    device = jax.devices(inputs[0].device.type)[0]
    # NumPy has no bf16 of its own.
    hosted = [
        x.float().cpu().numpy().astype(jax.numpy.bfloat16)
        if x.dtype == torch.bfloat16
        else x.cpu().numpy()
        for x in inputs
    ]
    arrays = jax.block_until_ready([jax.device_put(x, device) for x in hosted])

    def call() -> Any:
        results = both(*arrays)
        if device.platform == "cpu":
            results[-1].block_until_ready()
        return results

    return call


def _leaves(tree: Any) -> tuple[Any, ...]:
    return tuple(x for item in tree for x in _leaves(item)) if isinstance(tree, tuple) else (tree,)


def transformed_by_jit(
    sample: Callable[..., Any], inputs: list[Tensor], earlier: list[Tensor] | None = None
) -> Call:
    function = fw.jit(lambda *arrays: _leaves(sample(fw, *arrays)))
    if earlier:
        function(*earlier)
    return functools.partial(function, *map(fw.Tensor, inputs))


def transformed_by_xla(sample: Callable[..., Any], inputs: list[Tensor]) -> Call:
    names = transforms.jax_names()
    return _xla_call(lambda *arrays: _leaves(sample(names, *arrays)), inputs)


def has_xla(device: str) -> bool:
    """On a GPU, that takes JAX's CUDA plugin."""
    try:
        import jax

        # A hand-over to another thread would only add to a call that is waited for.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        return bool(jax.devices(device))
    except (ImportError, RuntimeError):
        return False


def through_pytorch(
    workload: Workload,
    inputs: list[Tensor],
    backend: str | None = None,
    earlier: list[Tensor] | None = None,
) -> Call:
    function = workload.function
    if backend:
        function = torch.compile(
            function, backend=backend, fullgraph=True, dynamic=None if earlier else False
        )
    if earlier:
        workload.bind(function, earlier)()
    return workload.bind(function, inputs)


def plain_oscillator(parameters: Tensor, steps: int, library: Path) -> Call:
    end = ctypes.CDLL(str(library)).oscillator_end
    end.argtypes, end.restype = [ctypes.c_void_p, ctypes.c_int64], ctypes.c_double
    return lambda: [end(parameters.data_ptr(), steps)]


def copy_floor(tensors: list[Tensor], library: Path) -> Call:
    """Reads and writes as many bytes in all as these have."""
    # The target then starts on a boundary too.
    half = max(sum(x.nbytes for x in tensors) // 512, 1) * 256
    source, target = torch.ones(2, half, dtype=torch.uint8, device=tensors[0].device)
    if source.is_cuda:
        return lambda: [target.copy_(source)]
    copy = ctypes.CDLL(str(library)).threaded_copy
    copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int]
    return lambda: [copy(target.data_ptr(), source.data_ptr(), half, torch.get_num_threads())]
