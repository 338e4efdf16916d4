"""Elementwise operators. PyTorch has chosen the result's dtype, and operands are brought to it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from fusewright import ops
from fusewright._core import DType
from fusewright._dtypes import bool_, i64, to_dtype
from fusewright._value import Operand, Value
from fusewright.torch._lowering.table import Call, converted, is_floating, lowers, widened
from fusewright.torch._tensors import described, example

DIVISOR_CHECK = "_divisor"

_SAME_NAMES = """
    abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil
    copysign cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2 logaddexp maximum minimum
    mish reciprocal relu rsqrt sigmoid silu sin sinh sqrt tan tanh trunc
"""
_ARITHMETIC: dict[str, Callable[..., Value]] = {
    **{name: getattr(ops, name) for name in _SAME_NAMES.split()},
    "mul": ops.multiply,
    "neg": ops.negative,
    "prims.fma": lambda a, b, c: a * b + c,
    "round.default": ops.round,
    "max.other": ops.maximum,
    "min.other": ops.minimum,
    "fmax": lambda a, b: ops.where(ops.isnan(b) | (a > b), a, b),
    "fmin": lambda a, b: ops.where(ops.isnan(b) | (a < b), a, b),
    "sign": lambda x: ops.where(ops.isnan(x) | (x == 0), False, ops.sign(x)),
}
_COMPARISONS = {
    "eq": ops.equal,
    "ne": ops.not_equal,
    "lt": ops.less,
    "le": ops.less_equal,
    "gt": ops.greater,
    "ge": ops.greater_equal,
}
_PREDICATES = "isinf isnan logical_and logical_not logical_or logical_xor"


def _operands(call: Call, *given: Operand) -> list[Value]:
    """A number, or a scalar of another dtype, is not rounded to half precision first."""
    wide = widened(0, call.dtype).dtype
    return [widened(x, call.dtype if isinstance(x, Value) and x.ndim else wide) for x in given]


def _arithmetic(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, *given: operation(*_operands(call, *given))


def _common_dtype(call: Call) -> DType:
    given = (example(described(x)) if isinstance(x, fx.Node) else x for x in call.node.args)
    a, b = (1.0 if x is None else x for x in given)
    return to_dtype(torch.result_type(a, b))  # type: ignore[arg-type]


def _comparison(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, a, b: operation(*(converted(x, _common_dtype(call)) for x in (a, b)))


def _predicate(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, *given: operation(*given)


for _name, _operation in _ARITHMETIC.items():
    lowers(_name)(_arithmetic(_operation))
for _name, _operation in _COMPARISONS.items():
    lowers(_name)(_comparison(_operation))
for _name in _PREDICATES.split():
    lowers(_name)(_predicate(getattr(ops, _name)))


def _scaled(call: Call, a: Operand, b: Operand, alpha: Any) -> tuple[Value, Value]:
    a, b, scale = _operands(call, a, b, alpha)
    return a, b if not isinstance(alpha, Value) and alpha == 1 else b * scale


@lowers("add")
def _add(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return ops.add(*_scaled(call, a, b, alpha))


@lowers("sub")
def _sub(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return ops.subtract(*_scaled(call, a, b, alpha))


def _division(operation: Callable[..., Value]) -> Callable[[Call, Operand, Operand], Value]:
    def lowering(call: Call, a: Operand, b: Operand) -> Value:
        dividend, divisor = _operands(call, a, b)
        if operation in (ops.fmod, ops.remainder):  # These two do round a number first.
            dividend, divisor = widened(a, call.dtype), widened(b, call.dtype)
        result = operation(dividend, divisor)
        may_be_zero = isinstance(b, Value) or b == 0
        if is_floating(call.dtype) or not may_be_zero or not described(call.node).is_cpu:
            return result
        # On the CPU, PyTorch refuses an integer divisor of zero. Only 0 is an index of one element.
        check = ops.wrap_index((divisor == 0).astype(i64), 1, call.check_name + DIVISOR_CHECK)
        return result + check.astype(call.dtype)

    return lowering


lowers("fmod")(_division(ops.fmod))
lowers("remainder")(_division(ops.remainder))
lowers("floor_divide")(_division(ops.floor_divide))


@lowers("div true_divide prims.div")
def _div(call: Call, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None and is_floating(call.dtype):
        return ops.divide(*_operands(call, a, b))
    return _division(ops.floor_divide if rounding_mode == "floor" else ops.trunc_divide)(call, a, b)


@lowers("pow")
def _pow(call: Call, a: Operand, b: Operand) -> Value:
    base, exponent = _operands(call, a, b)
    if isinstance(b, float) and abs(b) == 1 / 2:  # As PyTorch does, which differs at -inf and -0.
        return ops.sqrt(base) if b > 0 else ops.rsqrt(base)
    if call.dtype == bool_:
        return base | ~exponent
    return ops.pow(base, exponent)


@lowers("round.decimals")
def _round_to(call: Call, x: Value, *, decimals: int) -> Value:
    x, scale = _operands(call, x, 10.0 ** abs(decimals))
    return ops.round(x * scale) / scale if decimals >= 0 else ops.round(x / scale) * scale


@lowers("hypot")
def _hypot(call: Call, a: Value, b: Value) -> Value:
    a, b = map(ops.abs, _operands(call, a, b))
    large, small = ops.maximum(a, b), ops.minimum(a, b)
    length = large * ops.sqrt(1 + ops.square(ops.where(large == 0, 0, small / large)))
    return ops.where(ops.isinf(a) | ops.isinf(b), math.inf, length)


@lowers("signbit")
def _signbit(call: Call, x: Value) -> Value:
    return (ops.copysign(1, x) if is_floating(x.dtype) else x) < 0


@lowers("gelu")
def _gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    return ops.gelu(x, approximate)


@lowers("where.self")
def _where(call: Call, condition: Value, a: Operand, b: Operand) -> Value:
    return ops.where(condition, converted(a, call.dtype), converted(b, call.dtype))


@lowers("clamp")
def _clamp(call: Call, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    low, high = (None if bound is None else converted(bound, call.dtype) for bound in (min, max))
    return ops.clip(converted(x, call.dtype), low, high)


@lowers("_to_copy clone lift_fresh_copy alias detach")
def _same(call: Call, x: Value) -> Value:
    return x


@lowers("prims.convert_element_type")
def _convert(call: Call, x: Value, dtype: torch.dtype | None = None) -> Value:
    return x


@lowers("copy.default", skips_first=True)
def _copied(call: Call, source: Value, non_blocking: bool = False) -> Value:
    return source


@lowers("copy_.default")
def _copy(call: Call, target: Value, source: Value, non_blocking: bool = False) -> Value:
    return source
