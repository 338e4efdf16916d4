"""Splits a graph into forward and backward, and saves no wide product that is quick to repeat."""

from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from fusewright.torch._lowering import find_lowering, is_faster_fused
from fusewright.torch._tensors import example, example_count, tensors_of, why_foreign

aten = torch.ops.aten
_PRODUCTS = (aten.mm.default, aten.bmm.default, aten.addmm.default, aten.baddbmm.default)
_MASKS = (aten.where.self, aten.masked_fill.Scalar, aten.masked_fill.Tensor)
# These follow `products_worth_repeating`, which makes the same choice for `vjp`.
_LARGE_BYTES, _VERY_LARGE_BYTES = 2**20, 2**27
_SHALLOW, _SHALLOW_IF_MASKED = 32, 256


def _count(node: fx.Node) -> int:
    return sum(map(example_count, tensors_of(node)))


def _as_wide_as(product: fx.Node) -> set[fx.Node]:
    """The product, and the forward work that we can repeat on all its elements."""
    found, pending = {product}, [product]
    while pending:
        for user in pending.pop().users.keys() - found:
            lowering = find_lowering(user.target)
            is_plain = lowering and not lowering.is_random and user.target not in _PRODUCTS
            is_forward = user.meta.get("partitioner_tag") != "is_backward"
            if is_plain and is_forward and _count(user) == _count(product):
                found.add(user)
                pending.append(user)
    return found


def _repeated_with(product: fx.Node) -> set[fx.Node]:
    (result,) = tensors_of(product)
    if why_foreign(result) or not is_faster_fused(product):
        return set()
    left, right = (x for x in product.args[-2:] if isinstance(x, fx.Node))
    size = _count(product) * result.element_size()
    if size < _LARGE_BYTES or _count(product) < 2 * (_count(left) + _count(right)):
        return set()
    wide = _as_wide_as(product)
    deepest = _SHALLOW_IF_MASKED if any(x.target in _MASKS for x in wide) else _SHALLOW
    is_quick = example(tensors_of(left)[0].shape[-1]) <= deepest
    is_huge = size >= _VERY_LARGE_BYTES and _count(product) >= 8 * (_count(left) + _count(right))
    return wide if is_quick or is_huge else set()


def split_joint_graph(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    for node in joint.graph.nodes:
        if node.target in _PRODUCTS and node.meta.get("partitioner_tag") != "is_backward":
            for repeated in _repeated_with(node):
                # A user's own checkpoints come first.
                if "recompute" not in repeated.meta:
                    repeated.meta |= {
                        "recompute": CheckpointPolicy.MUST_RECOMPUTE,
                        "ac_graph_id": -1,
                    }
    return min_cut_rematerialization_partition(joint, *args, **kwargs)
