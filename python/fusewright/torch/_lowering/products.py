"""Matrix products and attention. They are lowered only where `is_faster_fused` says so."""

import math
from typing import Any

from fusewright import ops
from fusewright._value import Operand, Value
from fusewright.torch._lowering.table import Call, Unsupported, lowers, widened


@lowers("mm.default bmm.default")
def _product(call: Call, a: Value, b: Value) -> Value:
    return a @ b


@lowers("addmm.default baddbmm.default")
def _added_product(
    call: Call, x: Value, a: Value, b: Value, *, beta: Operand = 1, alpha: Operand = 1
) -> Value:
    if not isinstance(beta, int | float) or not isinstance(alpha, int | float):
        raise Unsupported("a factor varies")
    x, a, b = (widened(operand, call.dtype) for operand in (x, a, b))
    product = a @ b * ops.cast(alpha, a.dtype)
    # A NaN in `x` is then ignored.
    return product if beta == 0 else product + x * ops.cast(beta, x.dtype)


class _Attention:
    """Heads that share their keys get an axis of their own: [batch, key head, sharer, ...]."""

    def __init__(
        self,
        query: Value,
        key: Value,
        value: Value,
        dropout_p: float,
        is_causal: bool,
        attn_mask: Value | None = None,
        scale: float | None = None,
    ) -> None:
        heads, groups = query.shape[1], key.shape[1]
        if dropout_p != 0 or key.shape[:2] != value.shape[:2] or query.shape[0] != key.shape[0]:
            raise Unsupported("it has dropout, or operands that are broadcast")
        if heads != groups and not (isinstance(heads, int) and isinstance(groups, int)):
            raise Unsupported("the number of heads varies")
        self._heads = (groups, 1 if heads == groups else int(heads) // int(groups))
        self.query, self.key, self.value = self.grouped(query), key[:, :, None], value[:, :, None]
        self.scale = ops.rsqrt(query.shape[-1]) if scale is None else scale
        scores = self.query @ _turned(self.key) * self.scale
        if attn_mask is not None:
            mask = attn_mask[(None,) * (query.ndim - attn_mask.ndim)]
            scores = scores + (mask[:, :, None] if mask.shape[1] == 1 else self.grouped(mask))
        if is_causal:
            plane = scores.shape[-2:]
            scores = ops.where(ops.iota(plane, 0) >= ops.iota(plane, 1), scores, -math.inf)
        self.scores = scores

    def grouped(self, x: Value) -> Value:
        return ops.reshape(x, (x.shape[0], *self._heads, *x.shape[2:]))


def _turned(x: Value) -> Value:
    return ops.swapaxes(x, -1, -2)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> tuple[Value, Value]:
    """A query that may see nothing gets zeros, and so does the logarithm of its total."""
    attention = _Attention(query, key, value, dropout_p, is_causal, **options)
    largest = ops.max(attention.scores, -1, keepdims=True)
    is_blind = largest == -math.inf
    shift = ops.where(is_blind, 0, largest)
    weights = ops.exp(attention.scores - shift)
    total = ops.where(is_blind, 1, ops.sum(weights, -1, keepdims=True))
    mixed = weights @ attention.value / total
    return ops.reshape(mixed, call.shape), ops.reshape(shift + ops.log(total), call.shape[:-1])


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_gradients(
    call: Call,
    cotangent: Value,
    query: Value,
    key: Value,
    value: Value,
    result: Value,
    log_total: Value,
    *settings: Any,
    **options: Any,
) -> tuple[Value, Value, Value]:
    attention = _Attention(query, key, value, *settings, **options)
    cotangent, result, log_total = map(attention.grouped, (cotangent, result, log_total))
    weights = ops.exp(attention.scores - log_total[..., None])
    mean = ops.sum(cotangent * result, -1, keepdims=True)
    of_scores = weights * (cotangent @ _turned(attention.value) - mean) * attention.scale
    return (
        ops.reshape(of_scores @ attention.key, query.shape),
        ops.sum(_turned(of_scores) @ attention.query, 2),
        ops.sum(_turned(weights) @ cotangent, 2),
    )
