"""Reductions and scans."""

from collections.abc import Callable, Sequence
from typing import Any

from fusewright import ops
from fusewright._value import Value
from fusewright.torch._lowering.table import Call, at_least_1d, lowers, widened

Axes = int | Sequence[int] | None


def _reduced(
    call: Call, operation: Callable[..., Value], x: Value, dim: Axes, **more: Any
) -> Value:
    """To PyTorch, no axes means all of them."""
    axes = None if x.ndim == 0 or (isinstance(dim, Sequence) and not dim) else dim
    return ops.reshape(operation(x, axes, **more), call.shape)


def _accumulation(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, dim=None, keepdim=False: _reduced(
        call, operation, widened(x, call.dtype), dim
    )


def _selection(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, dim=None, keepdim=False: _reduced(call, operation, x, dim)


def _with_position(
    value: Callable[..., Value], position: Callable[..., Value]
) -> Callable[..., Any]:
    return lambda call, x, dim, keepdim=False: [
        _reduced(call, f, x, dim) for f in (value, position)
    ]


def _truth(operation: Callable[..., Value]) -> Callable[..., Value]:
    """Here an empty list means no axes."""
    return lambda call, x, dim=None, keepdim=False: (
        x != 0 if isinstance(dim, Sequence) and not dim else _reduced(call, operation, x, dim)
    )


def _scan(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, dim: ops.reshape(
        operation(at_least_1d(widened(x, call.dtype)), dim), call.shape
    )


lowers("sum")(_accumulation(ops.sum))
lowers("mean")(_accumulation(ops.mean))
lowers("prod")(_accumulation(ops.prod))
lowers("amax max.default")(_selection(ops.max))
lowers("amin min.default")(_selection(ops.min))
lowers("argmax")(_selection(ops.argmax))
lowers("argmin")(_selection(ops.argmin))
lowers("max.dim")(_with_position(ops.max, ops.argmax))
lowers("min.dim")(_with_position(ops.min, ops.argmin))
lowers("any")(_truth(ops.any))
lowers("all")(_truth(ops.all))
lowers("cumsum")(_scan(ops.cumsum))
lowers("cumprod")(_scan(ops.cumprod))


@lowers("var.correction")
def _var(
    call: Call, x: Value, dim: Axes = None, *, correction: Any = None, keepdim: bool = False
) -> Value:
    x = widened(x, call.dtype)
    if not isinstance(correction, Value):
        return _reduced(call, ops.var, x, dim, ddof=1 if correction is None else correction)
    count = _reduced(call, ops.sum, ops.ones_like(x), dim)
    return _reduced(call, ops.var, x, dim) * count / ops.maximum(count - correction, 0)


@lowers("var_mean.correction")
def _var_mean(call: Call, x: Value, dim: Axes = None, **options: Any) -> tuple[Value, Value]:
    return _var(call, x, dim, **options), _reduced(call, ops.mean, widened(x, call.dtype), dim)
