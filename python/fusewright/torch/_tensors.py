"""Questions about the fake tensors that describe a graph's values."""

from typing import Any

import torch
from torch import fx

from fusewright._dtypes import dtype_named

Symbolic = torch.SymInt | torch.SymFloat | torch.SymBool


def described(node: fx.Node) -> Any:
    """A fake tensor, a tuple of them, a symbolic number, or None."""
    return node.meta.get("val")


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    value = described(node)
    items = value if isinstance(value, tuple | list) else [value]
    return [item for item in items if isinstance(item, torch.Tensor)]


def example(number: Any) -> Any:
    """Its value in the call that was traced, with no guard on that. None if it depends on data."""
    return number.node.hint if isinstance(number, Symbolic) else number


def example_count(tensor: torch.Tensor) -> int:
    return example(tensor.numel()) or 0


def why_foreign(tensor: torch.Tensor) -> str | None:
    """Why our kernels could not read or write it."""
    if tensor.layout != torch.strided or tensor.is_nested:
        return "a tensor is not strided"
    if dtype_named(tensor.dtype) is None:
        return f"fusewright has no {tensor.dtype}"
    if tensor.device.type not in ("cpu", "cuda") or (tensor.is_cuda and torch.version.hip):
        return f"fusewright does not run on {tensor.device}"
    if tensor.is_neg():
        return "a tensor is lazily negated"
    if any(example(size) is None for size in (*tensor.shape, *tensor.stride())):
        return "a size depends on data"
    return None


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from the longest stride to the shortest. None if the elements are not packed."""
    shape, strides = [list(map(example, sizes)) for sizes in (tensor.shape, tensor.stride())]
    if None in shape or None in strides:
        return None
    order = list(range(tensor.ndim))
    if 0 in shape:
        return order
    # An axis of one element stays where it is.
    moving = [axis for axis in order if shape[axis] > 1]
    for place, axis in zip(moving, sorted(moving, key=lambda axis: -strides[axis]), strict=True):
        order[place] = axis
    expected = 1
    for axis in reversed(order):
        if shape[axis] > 1 and strides[axis] != expected:
            return None
        expected *= shape[axis]
    return order


def may_overlap_itself(tensor: torch.Tensor) -> bool:
    axes = zip(map(example, tensor.stride()), map(example, tensor.shape), strict=True)
    reach = 0
    for stride, size in sorted(axes):
        if size > 1 and stride <= reach:
            return example_count(tensor) > 0
        reach += (size - 1) * stride
    return False
