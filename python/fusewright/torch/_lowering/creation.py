"""Operators that make a tensor from nothing, or at random."""

from typing import Any

from fusewright import ops
from fusewright._dtypes import f32, f64, i64
from fusewright._value import Operand, Value
from fusewright.torch._lowering.table import Call, is_floating, lowers, widened


@lowers("full")
def _full(call: Call, size: Any, fill_value: Operand) -> Operand:
    return fill_value


@lowers("full_like fill.Scalar", skips_first=True)
@lowers("scalar_tensor")
def _filled(call: Call, fill_value: Operand) -> Operand:
    return fill_value


@lowers("empty empty_strided empty_permuted")
@lowers("new_empty_strided", skips_first=True)
def _empty(call: Call, *layout: Any) -> Operand:
    return 0


@lowers("prims.iota")
def _iota(call: Call, length: Any, *, start: Operand, step: Operand) -> Value:
    return ops.iota(call.shape, 0, f64 if is_floating(call.dtype) else i64) * step + start


@lowers("arange")
def _arange(call: Call, start: Operand, end: Operand | None = None, step: Operand = 1) -> Value:
    first = 0 if end is None else start
    if not is_floating(call.dtype):
        first, step = ops.cast(first, i64), ops.cast(step, i64)
    return _iota(call, None, start=first, step=step)


@lowers("rand.default rand_like.default", is_random=True, skips_first=True)
def _rand(call: Call) -> Value:
    return ops.rand(call.shape, call.dtype, call.key)


@lowers("randn.default randn_like.default", is_random=True, skips_first=True)
def _randn(call: Call) -> Value:
    return ops.randn(call.shape, call.dtype, call.key)


@lowers("bernoulli.p bernoulli.Tensor", is_random=True, skips_first=True)
@lowers("bernoulli.default", is_random=True)
def _bernoulli(call: Call, p: Operand = 0.5) -> Value:
    return ops.rand(call.shape, f64 if call.dtype == f64 else f32, call.key) < p


@lowers("native_dropout", is_random=True)
def _dropout(call: Call, x: Value, p: float, train: bool | None) -> tuple[Value, Operand]:
    if train is False:
        return x, True
    kept = ops.rand(call.shape, f32, call.key) >= p
    return widened(x, call.dtype) * kept * (1 / (1 - p) if p < 1 else 0), kept
