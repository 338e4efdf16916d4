"""Splits a graph into forward and backward, and saves no wide product that is quick to repeat."""

import math
from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from fusewright.torch._lowering import find_lowering, is_faster_fused, is_library_call
from fusewright.torch._options import Options
from fusewright.torch._tensors import example, example_count, tensors_of, why_foreign

aten = torch.ops.aten
_PRODUCTS = (aten.mm.default, aten.bmm.default, aten.addmm.default, aten.baddbmm.default)
_MASKS = (aten.where.self, aten.masked_fill.Scalar, aten.masked_fill.Tensor)
# These follow `products_worth_repeating`, which makes the same choice for `vjp`.
_LARGE_BYTES, _VERY_LARGE_BYTES = 2**20, 2**27
_SHALLOW, _SHALLOW_IF_MASKED = 32, 256


def _count(node: fx.Node) -> int:
    return sum(map(example_count, tensors_of(node)))


def _is_backward(node: fx.Node) -> bool:
    return node.op != "placeholder" and node.meta.get("partitioner_tag") == "is_backward"


def _as_wide_as(product: fx.Node) -> set[fx.Node]:
    """The product, and the forward work around it that has a whole matrix and can be repeated."""
    matrix = math.prod(map(example, tensors_of(product)[0].shape[-2:]))
    found, pending = {product}, [product]
    while pending:
        node = pending.pop()
        for other in {*node.users, *(node.all_input_nodes if node is not product else ())} - found:
            lowering = find_lowering(other.target)
            is_plain = lowering and not lowering.is_random and not is_library_call(other.target)
            is_forward = not _is_backward(other)
            if is_plain and is_forward and len(tensors_of(other)) == 1 and _count(other) >= matrix:
                found.add(other)
                pending.append(other)
    return found


def _may_mask(node: fx.Node) -> bool:
    """Any matrix that is added whole may hold minus infinities."""
    if node.target is not aten.add.Tensor:
        return node.target in _MASKS
    shapes = {
        tuple(map(example, y.shape[-2:])) for x in node.all_input_nodes for y in tensors_of(x)
    }
    return len(node.all_input_nodes) > 1 and len(shapes) == 1


def _repeated_with(product: fx.Node) -> set[fx.Node]:
    (result,) = tensors_of(product)
    if why_foreign(result) or not is_faster_fused(product):
        return set()
    left, right = (x for x in product.args[-2:] if isinstance(x, fx.Node))
    size = _count(product) * result.element_size()
    if size < _LARGE_BYTES or _count(product) < 2 * (_count(left) + _count(right)):
        return set()
    wide = _as_wide_as(product)
    deepest = _SHALLOW_IF_MASKED if any(map(_may_mask, wide)) else _SHALLOW
    is_quick = example(tensors_of(left)[0].shape[-1]) <= deepest
    is_huge = size >= _VERY_LARGE_BYTES and _count(product) >= 4 * (_count(left) + _count(right))
    return wide if is_quick or is_huge else set()


def _repeat(nodes: set[fx.Node]) -> None:
    for node in nodes:
        # A user's own checkpoints come first.
        if "recompute" not in node.meta:
            node.meta |= {"recompute": CheckpointPolicy.MUST_RECOMPUTE, "ac_graph_id": -1}


def split_joint_graph(options: Options, joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    for node in joint.graph.nodes:
        if _is_backward(node):
            # A loss's one-hot rows need no cotangent, so PyTorch would make and save them early.
            if node.target is aten.scatter.value:
                _repeat({node, *filter(_is_backward, node.all_input_nodes[:1])})
        elif options.leaves(node.target):  # PyTorch repeats what it expects to be fused.
            node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
        elif node.target in _PRODUCTS:
            _repeat(_repeated_with(node))
    return min_cut_rematerialization_partition(joint, *args, **kwargs)
