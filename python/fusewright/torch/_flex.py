"""Writes out `flex_attention` on the CPU as plain maths, which AOTAutograd then differentiates."""

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo.symbolic_convert import InstructionTranslator

from fusewright.torch._tensors import example

_flex = importlib.import_module("torch.nn.attention.flex_attention")
_validate_device = _flex._validate_device
_AXES = 4


def _on_every_element(
    function: Callable[..., Tensor],
    scores: Tensor | None,
    shape: Sequence[int],
    captured: Sequence[Any],
) -> Tensor:
    """Calls a function of any score, and of its batch, head, query and key."""
    lead = () if scores is None else (scores,)
    for axis in reversed(range(_AXES)):
        positions = (0 if other == axis else None for other in range(_AXES))
        function = torch.vmap(function, (*(0 for _ in lead), *positions, *(None for _ in captured)))
    return function(*lead, *(torch.arange(size, device="cpu") for size in shape), *captured)


def _in_blocks(
    counts: Tensor, indices: Tensor, sizes: Sequence[int], shape: Sequence[int]
) -> Tensor:
    """Whether each query and key lie in one of the blocks that are listed."""
    is_listed = torch.arange(indices.shape[-1], device="cpu") < counts[..., None]
    query_block, key_block = (
        torch.arange(length, device="cpu") // size
        for length, size in zip(shape[-2:], sizes, strict=True)
    )
    by_key = ((indices[..., None] == key_block) & is_listed[..., None]).any(-2)
    return by_key.index_select(-2, query_block)


def _attention(
    query: Tensor, key: Tensor, value: Tensor, *settings: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and in base 2 the logarithm of each row's total and its largest score."""
    score_mod, block_mask, scale, _, for_scores, for_mask = settings
    dtype = (
        torch.get_autocast_dtype("cpu")
        if torch.is_autocast_enabled("cpu") and query.dtype != torch.float64
        else query.dtype
    )
    working = torch.promote_types(dtype, torch.float32)
    with torch.autocast("cpu", enabled=False):
        query, key, value = (x.to(dtype).to(working) for x in (query, key, value))
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
        scores = query @ key.mT * scale
        shape = scores.shape
        _, _, counts, indices, full_counts, full_indices, *_, height, width, mask_mod = block_mask
        is_kept = _on_every_element(mask_mod, None, shape, for_mask)
        # A mask that is the same for every head is then evaluated once.
        is_kept = is_kept[tuple(slice(1 if example(x) == 0 else None) for x in is_kept.stride())]
        if min(height, width) < _flex._LARGE_SPARSE_BLOCK_SIZE:
            is_kept = is_kept & _in_blocks(counts, indices, (height, width), shape)
        if full_counts is not None:
            is_kept = is_kept | _in_blocks(full_counts, full_indices, (height, width), shape)
        scores = (
            _on_every_element(score_mod, scores, shape, for_scores)
            .to(working)
            .where(is_kept, -math.inf)
        )
        largest = scores.detach().amax(-1, keepdim=True)
        is_blind = largest == -math.inf
        weights = (scores - largest.masked_fill(is_blind, 0)).exp()
        total = weights.sum(-1, keepdim=True).masked_fill(is_blind, 1)
        result = (weights @ value / total).to(dtype)
        return result, (largest + total.log())[..., 0] / math.log(2), largest[..., 0] / math.log(2)


def write_out_flex_attention(calls: Sequence[fx.Node]) -> None:
    """Rewrites the calls of Dynamo's graph."""
    for node in calls:
        is_flex = node.target is torch.ops.higher_order.flex_attention
        if is_flex and node.all_input_nodes[0].meta["example_value"].is_cpu:
            node.target = _attention


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _is_for_this_backend() -> bool:
    backend = InstructionTranslator.current_tx().output.compiler_fn
    while True:
        inner = getattr(backend, "_torchdynamo_orig_backend", None) or getattr(
            backend, "compiler_fn", None
        )
        if inner is None:
            return bool(getattr(backend, "__module__", "") == "fusewright.torch._backend")
        backend = inner


def _validate_for_backend(query: Tensor, key: Tensor, value: Tensor) -> None:
    if not (query.is_cpu and torch.compiler.is_dynamo_compiling() and _is_for_this_backend()):
        _validate_device(query, key, value)


# PyTorch refuses gradients on the CPU before any backend sees the call. It still does for others.
_flex._validate_device = _validate_for_backend  # type: ignore[attr-defined]
