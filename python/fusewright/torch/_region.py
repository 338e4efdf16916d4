"""Runs a fused region on PyTorch's tensors."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.autograd import profiler

from fusewright._core import Compiled, Error, OutOfRange
from fusewright._jit import make_options
from fusewright.torch._lowering import DIVISOR_CHECK
from fusewright.torch._profiling import run_profiled
from fusewright.torch._recipe import Recipe
from fusewright.torch._report import location_of, recorded
from fusewright.torch._survey import is_write
from fusewright.torch._symbols import evaluate, expression_of
from fusewright.torch._tensors import described


class _Sized(NamedTuple):
    """What depends on the values of the symbols."""

    carriers: tuple[torch.Tensor, ...]
    # Each allocates an output, or is the position of the input that is written.
    outputs: list[Callable[[], torch.Tensor] | int]


def _allocator(
    shape: tuple[int, ...], strides: tuple[int, ...], like: torch.Tensor
) -> Callable[[], torch.Tensor]:
    allocate = getattr(torch._C._dynamo.guards, "_empty_strided_cpu", None)
    if like.is_cpu and allocate:  # It skips the dispatcher, and takes less than half the time.
        return functools.partial(allocate, shape, strides, like.dtype)
    return functools.partial(
        torch.empty_strided, shape, strides, dtype=like.dtype, device=like.device
    )


def _sized(recipe: Recipe, *symbol_values: int) -> _Sized:
    values = dict(zip(recipe.symbols, symbol_values, strict=True))
    outputs: list[Callable[[], torch.Tensor] | int] = []
    for node in recipe.outputs:
        if is_write(node):
            outputs.append(recipe.inputs.index(node.all_input_nodes[0]))
            continue
        like = described(node)
        shape, strides = (
            tuple(evaluate(expression_of(size), values) for size in sizes)
            for sizes in (like.shape, like.stride())
        )
        outputs.append(_allocator(shape, strides, like))
    carriers = (
        torch.empty(evaluate(atom, values), 0, dtype=torch.uint8, device=recipe.device)
        for atom in recipe.atoms
    )
    return _Sized(tuple(carriers), outputs)


class Region:
    """Takes a recipe's inputs and then its symbols, and returns its outputs in PyTorch's memory."""

    __name__ = "region"

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._input_count = len(recipe.inputs)
        self._numbers = [i for i, node in enumerate(recipe.inputs) if not recipe.is_tensor(node)]
        self._on_gpu = recipe.device.type == "cuda"
        threads = 0 if os.environ.get("FUSEWRIGHT_NUM_THREADS") else torch.get_num_threads()
        self._compiled = Compiled(
            make_options(threads=threads), recipe.shapes(), recipe.output_orders()
        )
        self._sized = functools.lru_cache(64)(functools.partial(_sized, recipe))
        self._is_reported = False

    def __call__(self, *arguments: Any) -> list[torch.Tensor]:
        recipe = self._recipe
        carriers, makers = self._sized(*arguments[self._input_count :])
        outputs = [arguments[make] if isinstance(make, int) else make() for make in makers]
        leaves = arguments[: self._input_count] + carriers
        if self._numbers:
            leaves = self._with_plain_numbers(leaves)
        if recipe.needs_key:
            leaves += (self._new_key(),)
        run = self._run_on_gpu if self._on_gpu else self._run_on_cpu
        try:
            if not self._is_reported:
                self._is_reported = True
                recorded.kernels += self._compiled.explain(recipe.trace, 0, leaves).kernels
            if profiler._is_profiler_enabled:
                run_profiled(functools.partial(run, leaves, outputs))
            else:
                run(leaves, outputs)
        except OutOfRange as error:
            raise self._located(error) from None
        return outputs

    def _run_on_cpu(self, leaves: tuple[Any, ...], outputs: list[torch.Tensor]) -> None:
        self._compiled.call_into(self._recipe.trace, 0, leaves, outputs)

    def _run_on_gpu(self, leaves: tuple[Any, ...], outputs: list[torch.Tensor]) -> None:
        device = self._recipe.device
        # They come from PyTorch, whose cache may hold all the free memory.
        temporaries: list[torch.Tensor] = []

        def allocate(size: int) -> int:
            temporaries.append(torch.empty(size, dtype=torch.uint8, device=device))
            return temporaries[-1].data_ptr()

        stream = torch.cuda.current_stream(device)
        self._compiled.call_as_guest(
            self._recipe.trace,
            0,
            leaves,
            outputs,
            stream.device_index,
            stream.cuda_stream,
            allocate,
        )

    def _with_plain_numbers(self, leaves: tuple[Any, ...]) -> tuple[Any, ...]:
        plain = list(leaves)
        for position in self._numbers:
            number = (
                plain[position].item()
                if isinstance(plain[position], torch.Tensor)
                else plain[position]
            )
            plain[position] = int(number) if isinstance(number, bool) else number
        return tuple(plain)

    def _new_key(self) -> torch.Tensor:
        key = torch.empty((), dtype=torch.int64, device=self._recipe.device)
        return key.random_() if self._recipe.is_random else key

    def _located(self, error: OutOfRange) -> Error:
        """Kernels know a check by the position of its node, so that equal layers share them."""
        found = re.match(rf"step(\d+)({DIVISOR_CHECK})?(.*)", str(error))
        if not found:
            return error
        node = self._recipe.steps[int(found[1])]
        place = f"{location_of(node)}: {node.target}"
        return Error(f"{place}: ZeroDivisionError") if found[2] else OutOfRange(place + found[3])
