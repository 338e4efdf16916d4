"""Decides who runs each node of a graph: one of our regions, or PyTorch."""

import enum
import operator
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

from fusewright import ops
from fusewright._core import Error
from fusewright._dtypes import to_dtype
from fusewright._value import Value, to_value
from fusewright.torch._branches import is_branch
from fusewright.torch._lowering import (
    Unsupported,
    find_lowering,
    is_faster_fused,
    is_library_call,
    lower,
    operands_of,
    sizes_in,
)
from fusewright.torch._options import Options
from fusewright.torch._report import Fallback, location_of
from fusewright.torch._symbols import expression_of, find_sources, may_be_negative
from fusewright.torch._tensors import (
    Symbolic,
    described,
    example,
    may_overlap_itself,
    memory_order,
    tensors_of,
    why_foreign,
)

aten = torch.ops.aten


class Role(enum.Enum):
    INPUT = enum.auto()
    # Arithmetic on the inputs' sizes, which is done wherever it is needed.
    SIZE = enum.auto()
    # Each region folds it into its loads, and PyTorch makes it for anyone else. It is never stored,
    # so what aliases in eager mode aliases here.
    VIEW = enum.auto()
    FUSED = enum.auto()
    EXTERNAL = enum.auto()


def is_alias(node: fx.Node) -> bool:
    """Whether it shares the memory of its first argument, and computes nothing."""
    if node.target is operator.getitem:
        return isinstance(node.args[0], fx.Node) and is_alias(node.args[0])
    return isinstance(node.target, OpOverload) and (
        node.target.is_view or node.target is aten._unsafe_view.default
    )


def is_write(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def _name_of(node: fx.Node) -> str:
    """A custom operator that writes its arguments comes wrapped, as the first of them."""
    operators = [x for x in (node.target, *node.args[:1]) if isinstance(x, OpOverload)]
    return str(operators[0]) if operators else getattr(node.target, "__name__", node.name)


def _stand_in(node: fx.Node) -> Value:
    value = described(node)
    if isinstance(value, torch.Tensor):
        return ops.full(list(map(example, value.shape)), 0, to_dtype(value.dtype))
    return to_value(1.0 if isinstance(value, torch.SymFloat | float) else 1)


class Survey:
    def __init__(self, module: fx.GraphModule, options: Options | None = None) -> None:
        self._options = options or Options()
        self.nodes: list[fx.Node] = list(module.graph.nodes)
        self.positions = {node: position for position, node in enumerate(self.nodes)}
        self.sources = find_sources(module.graph)
        self.roles: dict[fx.Node, Role] = {}
        self.library_calls: list[str] = []
        self.fallbacks: list[Fallback] = []
        self._reads_storage = any("as_strided" in str(node.target) for node in self.nodes)
        for node in self.nodes:
            self.roles[node] = self._role_of(node)

    def base_of(self, node: fx.Node) -> fx.Node:
        while self.roles[node] is Role.VIEW:
            node = node.all_input_nodes[0]
        return node

    def is_constant(self, node: fx.Node, device: torch.device) -> bool:
        """Whether it is fused and reads no tensor, so that a region there can make its own."""
        lowering = find_lowering(node.target) if self.roles[node] is Role.FUSED else None
        if lowering is None or lowering.is_random:
            return False
        return not operands_of(node) and tensors_of(node)[0].device == device

    def readers_of(self, node: fx.Node) -> list[fx.Node]:
        """All that use its memory, through any views."""
        readers: list[fx.Node] = []
        pending = [node]
        while pending:
            for user in pending.pop().users:
                (pending if is_alias(user) else readers).append(user)
        return [reader for reader in readers if self.roles.get(reader) is not Role.SIZE]

    def _knows(self, size: Any) -> bool:
        return bool(expression_of(size).free_symbols <= self.sources.keys())

    def _role_of(self, node: fx.Node) -> Role:
        if node.op in ("placeholder", "get_attr"):
            return Role.INPUT
        value = described(node)
        if node.op == "output" or not tensors_of(node):
            is_size = isinstance(value, Symbolic) and node.op != "output" and self._knows(value)
            is_pure = node.target is not aten._local_scalar_dense.default
            return Role.SIZE if is_size and is_pure and node.users else Role.EXTERNAL
        if node.target is operator.getitem:
            whole = self.roles[node.all_input_nodes[0]]
            return whole if whole in (Role.VIEW, Role.FUSED) else Role.EXTERNAL
        is_called = self._options.leaves(node.target) or (
            is_library_call(node.target, node)
            and (not is_faster_fused(node) or self._why_not_lowered(node))
        )
        if is_called:
            self.library_calls.append(str(node.target))
        if is_called or is_branch(node):
            return Role.EXTERNAL
        reason = self._why_not_lowered(node)
        if reason is None:
            return Role.VIEW if is_alias(node) else Role.FUSED
        if not is_alias(node):
            self.fallbacks.append(Fallback(_name_of(node), reason, location_of(node)))
        return Role.EXTERNAL

    def _why_not_lowered(self, node: fx.Node) -> str | None:
        if find_lowering(node.target) is None:
            return "fusewright has no such operator"
        try:
            self._check_operands(node)
            self._check_memory(node)
            lower(node, _stand_in, example, key=ops.random_key())
        except (Unsupported, Error, OverflowError) as obstacle:
            return str(obstacle).removeprefix(f"{location_of(node)}: ")
        return None

    def _check_operands(self, node: fx.Node) -> None:
        results = tensors_of(node)
        operands = list(map(described, operands_of(node)))
        if not all(isinstance(x, torch.Tensor | Symbolic | int | float) for x in operands):
            raise Unsupported("an argument is not a tensor or a number")
        tensors = [x for x in operands if isinstance(x, torch.Tensor)]
        for tensor in tensors + results:
            if reason := why_foreign(tensor):
                raise Unsupported(reason)
        if any(x.device != results[0].device and not (x.is_cpu and x.ndim == 0) for x in tensors):
            raise Unsupported("the tensors are on different devices")
        sizes = [*sizes_in(node), *(size for x in tensors for size in x.shape)]
        if not all(map(self._knows, sizes + [stride for x in results for stride in x.stride()])):
            raise Unsupported("a size depends on data")
        lengths = {expression_of(size) for x in tensors + results for size in x.shape}
        if any(may_be_negative(size) and expression_of(size) not in lengths for size in sizes):
            raise Unsupported("a size may be negative")

    def _check_memory(self, node: fx.Node) -> None:
        if is_alias(node):
            return
        if node.kwargs.get("pin_memory"):
            raise Unsupported("the result must be in pinned memory")

        for result in tensors_of(node):
            if may_overlap_itself(result):
                raise Unsupported("the result's elements overlap")
            has_own_storage = (
                memory_order(result) is not None and example(result.storage_offset()) == 0
            )
            if self._reads_storage and not has_own_storage and not is_write(node):
                raise Unsupported("as_strided may read around the result")
        if is_write(node):
            target = node.all_input_nodes[0]
            later = [x for x in self.readers_of(target) if self.positions[x] > self.positions[node]]
            if target.op != "placeholder" or any(x.op != "output" for x in (*later, *node.users)):
                raise Unsupported("the tensor is read after it is written")
