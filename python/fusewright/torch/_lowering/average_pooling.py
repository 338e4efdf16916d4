"""Average pools. On a CPU, those whose windows are not plain tiles are resampled."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from fusewright import ops
from fusewright._autodiff import vjp
from fusewright._value import Value
from fusewright.torch._lowering.resampling import Form, resampled
from fusewright.torch._lowering.table import (
    Call,
    Listed,
    Size,
    Unsupported,
    is_floating,
    lowers,
    per_axis,
    with_defaults,
)


def _pooled(
    call: Call,
    x: Value,
    cotangent: Value | None,
    pool: Callable[[Value], Value],
    forms: Sequence[Form] | None,
    reach: int = 0,
) -> Value:
    """The pool of `x`, or with a cotangent its gradient."""
    if not is_floating(x.dtype):
        raise Unsupported("the tensor is not floating-point")
    if forms and call.is_cpu and 0 not in x.shape:
        given = x if cotangent is None else cotangent
        return resampled(call, given, forms, is_backward=cotangent is not None, reach=reach)
    result: Value = pool(x) if cotangent is None else vjp(pool, x)[1](cotangent)[0]
    return result


def _avg_pool(rank: int, call: Call, cotangent: Value | None, x: Value, *settings: Any) -> Value:
    size, stride, padding, ceil_mode, counts_padding, divisor = with_defaults(
        settings, [None, [], 0, False, True, None]
    )
    if divisor is not None:
        raise Unsupported("the divisor is overridden")
    sizes, steps, borders = (per_axis(given, rank) for given in (size, stride or size, padding))
    operator = getattr(torch.ops.aten, f"avg_pool{rank}d").default
    ones, zeros = (1,) * (rank - 1), (0,) * (rank - 1)
    forms = [
        (operator, (*ones, size), (*ones, step), (*zeros, border), ceil_mode, counts_padding)
        for size, step, border in zip(sizes, steps, borders, strict=True)
    ]
    pool = {2: ops.avg_pool2d, 3: ops.avg_pool3d}[rank]
    return _pooled(
        call,
        x,
        cotangent,
        lambda y: pool(y, sizes, steps, borders, ceil_mode, counts_padding),
        None if sizes == steps and not any(borders) else forms,
        reach=max(sizes) + max(steps),
    )


def _adaptive_avg_pool(
    rank: int, call: Call, cotangent: Value | None, x: Value, size: Listed | None = None
) -> Value:
    pooled: Sequence[Size] = call.shape if cotangent is None else cotangent.shape
    if 0 in pooled:
        raise Unsupported("the result is empty")
    counts = list(map(int, pooled[-rank:]))
    operator = getattr(torch.ops.aten, f"_adaptive_avg_pool{rank}d").default
    are_tiles = all(
        count == 1 or int(length) % count == 0
        for length, count in zip(x.shape[-rank:], counts, strict=True)
    )
    return _pooled(
        call,
        x,
        cotangent,
        lambda y: getattr(ops, f"adaptive_avg_pool{rank}d")(y, counts),
        None if are_tiles else [(operator, (1,) * (rank - 1) + (count,)) for count in counts],
    )


def _forward(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, *arguments: function(call, None, *arguments)


for _name, _function in ("avg_pool", _avg_pool), ("_adaptive_avg_pool", _adaptive_avg_pool):
    for _rank in (2, 3):
        lowers(f"{_name}{_rank}d")(_forward(functools.partial(_function, _rank)))
        lowers(f"{_name}{_rank}d_backward")(functools.partial(_function, _rank))
