"""Keeps a graph that writes its inputs right, however those share memory from call to call.

AOTAutograd builds the aliasing of the traced call into the graph, and Dynamo has no guard on it.
A guard would also compile again for each new offset, until Dynamo's limit. So we compile for inputs
that are apart, and check that at each call. Inputs that overlap as in the traced call have a graph
of their own. With any other overlap, PyTorch runs the graph eagerly.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeGuard
from unittest import mock

import torch
from torch import Tensor, fx
from torch._functorch._aot_autograd import runtime_wrappers
from torch._subclasses.fake_tensor import FakeTensor, get_plain_tensors
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from fusewright.torch._overlap import layout_of, overlaps
from fusewright.torch._report import Fallback, location_of, recorded

Run = Callable[..., Any]
# Given a list, it may fill in which inputs are written and skip tracing.
Compile = Callable[[list[bool] | None], Run]


@contextlib.contextmanager
def _inputs_kept_apart() -> Iterator[list[bool]]:
    """Stops AOTAutograd from merging views into their base, and learns which inputs are written."""
    merge = runtime_wrappers.merge_view_inputs
    is_written: list[bool] = []

    def keep(config: Any, inputs: Any, descriptions: Any, uses: Any, **options: Any) -> Any:
        if descriptions is None:  # Another thread is running a graph that was compiled earlier.
            return merge(config, inputs, descriptions, uses, **options)
        is_written[:] = [use.mutates_data for use in uses]
        return inputs, descriptions, None

    with mock.patch.object(runtime_wrappers, "merge_view_inputs", keep):
        yield is_written


def _is_dense(x: Any) -> TypeGuard[Tensor]:
    return isinstance(x, Tensor) and x.layout == torch.strided and not (x.is_nested or x.is_meta)


def _storage_of(x: Tensor) -> int:
    return int(x.untyped_storage()._cdata)


def _is_fixed(node: fx.Node) -> bool:
    """Whether Dynamo's guards hold its shape and strides."""
    x = node.meta.get("example_value")
    return _is_dense(x) and all(isinstance(size, int) for size in (*x.shape, *x.stride()))


class _Inputs:
    """The tensors that a graph reads: those that its module owns, and then its arguments."""

    def __init__(self, module: fx.GraphModule, examples: Sequence[Any], is_written: list[bool]):
        owned = (
            *module.named_parameters(remove_duplicate=False),
            *module.named_buffers(remove_duplicate=False),
        )
        self._owned = tuple(x for _, x in owned)
        given = (*self._owned, *examples)
        if len(is_written) != len(given):  # AOTAutograd has dropped an input that came twice.
            is_written = [True] * len(given)
        is_fixed = [False] * len(owned)
        is_fixed += map(_is_fixed, module.graph.find_nodes(op="placeholder"))
        self._wrappers = [i for i, x in enumerate(given) if is_traceable_wrapper_subclass(x)]
        self._plain = [i for i, x in enumerate(given) if _is_dense(x) and i not in self._wrappers]
        owners = self._plain + [i for i in self._wrappers for _ in self._inside(given[i])]
        self._is_written = [is_written[i] for i in owners]
        self._layouts = [
            layout_of(given[i]) if is_fixed[i] and i not in self._wrappers else None for i in owners
        ]

    @staticmethod
    def _inside(wrapper: Tensor) -> list[Any]:
        return list(filter(_is_dense, get_plain_tensors(wrapper, out=[])))

    def __len__(self) -> int:
        return len(self._layouts)

    def tensors(self, arguments: Sequence[Any]) -> list[Tensor]:
        given = (*self._owned, *arguments)
        tensors = [given[i] for i in self._plain]
        for i in self._wrappers:
            tensors += self._inside(given[i])
        return tensors

    def overlaps(self, tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
        if isinstance(tensors[-1], FakeTensor):  # DistributedDataParallel first runs on these.
            return []
        layouts = [known or layout_of(x) for known, x in zip(self._layouts, tensors, strict=True)]
        return overlaps(list(map(Tensor.data_ptr, tensors)), layouts, self._is_written)


def _pattern(tensors: Sequence[Tensor]) -> list[Any]:
    """All that AOTAutograd assumes of the views that it merges."""
    storages: dict[int, int] = {}
    bases: dict[int, int] = {}
    pattern = []
    for x in tensors:
        base = x if x._base is None else x._base
        pattern += [
            storages.setdefault(_storage_of(x), len(storages)),
            x.untyped_storage().nbytes(),
            bases.setdefault(id(base), len(bases)),
            *[
                (y.shape, y.stride(), y.storage_offset(), y.dtype, y.requires_grad)
                for y in (x, base)
            ],
        ]
    return pattern


def _returns_a_view_of_an_input(module: fx.GraphModule) -> bool:
    graph = module.graph
    inputs, outputs = (
        {_storage_of(x) for node in nodes if _is_dense(x := node.meta.get("example_value"))}
        for nodes in (graph.find_nodes(op="placeholder"), graph.output_node().all_input_nodes)
    )
    return not inputs.isdisjoint(outputs)


def _merged(compile_module: Compile, module: fx.GraphModule) -> Run | None:
    """The graph for the overlap of the traced call, where AOTAutograd can make it."""
    if _returns_a_view_of_an_input(module):  # It would take that view of the base instead.
        return None
    try:
        return compile_module(None)
    except (AssertionError, RuntimeError):  # It refuses mixed dtypes, and `strict` its write-back.
        return None


def for_any_aliasing(
    compile_module: Compile, module: fx.GraphModule, examples: Sequence[Any]
) -> Run:
    if any(isinstance(x, list | tuple | dict) for x in examples):
        # Compiled autograd's graphs take their tensors in a list, which they empty.
        return compile_module(None)
    with _inputs_kept_apart() as is_written:
        apart = compile_module(is_written)
    if not any(is_written):
        return apart
    inputs = _Inputs(module, examples, is_written)
    if len(inputs) <= 1:
        return apart

    traced = inputs.tensors(examples)
    pairs = inputs.overlaps(traced)
    # It merges only views of one storage. Two tensors that borrow the same memory are not.
    may_merge = pairs and all(_storage_of(traced[i]) == _storage_of(traced[j]) for i, j in pairs)
    merged = _merged(compile_module, module) if may_merge else None
    merged_for = (pairs, _pattern(traced)) if merged else None
    first = next(node for node in module.graph.nodes if node.op != "placeholder")
    unreported = [Fallback("the graph", "a mutated input overlaps another", location_of(first))]

    def run(*arguments: Any) -> Any:
        tensors = inputs.tensors(arguments)
        if not (pairs := inputs.overlaps(tensors)):
            return apart(*arguments)
        if merged and (pairs, _pattern(tensors)) == merged_for:
            return merged(*arguments)
        recorded.fallbacks += unreported
        unreported.clear()
        return module(*arguments)

    return run
