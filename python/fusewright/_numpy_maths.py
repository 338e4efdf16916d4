"""NumPy's arithmetic and reductions, with its names for their arguments."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

from fusewright import ops
from fusewright._dispatch import VERSIONS, stands_for
from fusewright._dtypes import bf16, f16, f32, f64, i64, in_numpy
from fusewright._tracing import fail
from fusewright._value import Value, to_value

_LARGEST_BF16 = float.fromhex("0x1.fep127")


def _is_float(x: Value) -> bool:
    return x.dtype in (f16, bf16, f32, f64)


def _typed(x: Any, dtype: Any) -> Value:
    return to_value(x) if dtype is None else ops.cast(x, dtype)


def _ufunc(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *xs, dtype=None: operation(*(_typed(x, dtype) for x in xs))


def _shifted_right(a: Value, count: Value) -> Value:
    # In two steps, since the whole power may not fit the dtype.
    bits = 8 * in_numpy(a.dtype).itemsize
    count = ops.where(count < 0, bits, ops.minimum(count, bits))
    first, second = (ops.cast(2**part, a.dtype) for part in (count // 2, count - count // 2))
    return a // first // second


def _shift(is_left: bool) -> Callable[[Value, Value], Value]:
    def shift(a: Value, count: Value) -> Value:
        wide = a + count * 0
        if _is_float(wide):
            fail(f"a shift needs integers, not {a} and {count}; multiply by a power of 2")
        return wide * 2 ** ops.cast(count, wide.dtype) if is_left else _shifted_right(wide, count)

    return shift


def _skipping_nan(choose: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, b: ops.where(ops.isnan(a), b, ops.where(ops.isnan(b), a, choose(a, b)))


_UFUNCS: dict[str, Callable[..., Value]] = {
    name: getattr(ops, name)
    for name in ops.__all__
    if isinstance(getattr(numpy, name, None), numpy.ufunc)
}
_UFUNCS |= {
    "true_divide": ops.divide,
    "fabs": ops.abs,
    "positive": ops.copy,
    "conjugate": ops.copy,
    "left_shift": _shift(True),
    "right_shift": _shift(False),
    "fmax": _skipping_nan(ops.maximum),
    "fmin": _skipping_nan(ops.minimum),
    "cbrt": lambda x: ops.copysign(abs(x) ** (1 / 3), x),
    "signbit": lambda x: ops.copysign(1.0, x) < 0,
    "heaviside": lambda x, at_zero: ops.where(x == 0, at_zero, ops.maximum(ops.sign(x), 0)),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
}
VERSIONS.update({name: _ufunc(operation) for name, operation in _UFUNCS.items()})


def _total(operation: Callable[..., Value], skipped: float | None = None) -> Callable[..., Value]:
    def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
        x = _typed(a, dtype)
        terms = x if skipped is None else ops.where(ops.isnan(x), skipped, x)
        return _typed(operation(terms, axis, keepdims), dtype)

    return total


def _reduction(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, axis=None, *, keepdims=False: operation(a, axis, keepdims)


def _spread(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, axis=None, dtype=None, *, ddof=0, correction=0, keepdims=False: operation(
        _typed(a, dtype), axis, keepdims, ddof=ddof or correction
    )


def _extreme_number(operation: Callable[..., Value], filler: float) -> Callable[..., Value]:
    def extreme(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
        if not _is_float(a):
            return operation(a, axis, keepdims)
        found = operation(ops.where(ops.isnan(a), filler, a), axis, keepdims)
        return ops.where(ops.all(ops.isnan(a), axis, keepdims), math.nan, found)

    return extreme


def _running(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, axis=None, dtype=None: _typed(operation(_typed(a, dtype), axis), dtype)


def _running_from(operation: Callable[..., Value], initial: int) -> Callable[..., Value]:
    def running(
        x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
    ) -> Value:
        totals = _running(operation)(x, axis, dtype)
        widths = [(0, 0)] * totals.ndim
        widths[axis or 0] = (int(include_initial), 0)
        return ops.pad(totals, widths, "constant", initial)

    return running


def _sorting(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, axis=-1, kind=None, *, stable=None, descending=False: operation(
        *_along(a, axis), descending=descending
    )


for _names, _version in [
    ("sum add.reduce", _total(ops.sum)),
    ("prod multiply.reduce", _total(ops.prod)),
    ("mean", _total(ops.mean)),
    ("nansum", _total(ops.sum, 0)),
    ("nanprod", _total(ops.prod, 1)),
    ("max amax maximum.reduce", _reduction(ops.max)),
    ("min amin minimum.reduce", _reduction(ops.min)),
    ("any logical_or.reduce", _reduction(ops.any)),
    ("all logical_and.reduce", _reduction(ops.all)),
    ("logaddexp.reduce", _reduction(ops.logsumexp)),
    ("argmax", _reduction(ops.argmax)),
    ("argmin", _reduction(ops.argmin)),
    ("ptp", _reduction(lambda x, *along: ops.max(x, *along) - ops.min(x, *along))),
    ("count_nonzero", _reduction(lambda x, *along: ops.sum(x != 0, *along))),
    ("nanmean", _reduction(lambda x, *along: _mean_of_numbers(x, *along))),
    ("nanmax", _extreme_number(ops.max, -math.inf)),
    ("nanmin", _extreme_number(ops.min, math.inf)),
    ("var", _spread(ops.var)),
    ("std", _spread(ops.std)),
    ("cumsum add.accumulate", _running(ops.cumsum)),
    ("cumprod multiply.accumulate", _running(ops.cumprod)),
    ("cumulative_sum", _running_from(ops.cumsum, 0)),
    ("cumulative_prod", _running_from(ops.cumprod, 1)),
]:
    stands_for(*_names.split())(_version)

VERSIONS.update(
    {
        "sort": _sorting(ops.sort),
        "argsort": _sorting(ops.argsort),
        "searchsorted": ops.searchsorted,
        "interp": ops.interp,
        "real": lambda val: val,
        "imag": lambda val: ops.zeros_like(val),
        "sinc": lambda x: ops.where(x == 0, 1, ops.sin(math.pi * x) / (math.pi * x)),
        "polyval": lambda p, x: functools.reduce(
            lambda y, c: y * x + c, to_value(p), ops.zeros_like(x)
        ),
    }
)


def _along(a: Any, axis: int | None) -> tuple[Value, int]:
    return (ops.flatten(a), 0) if axis is None else (a, axis)


def _mean_of_numbers(x: Value, axis: Any, keepdims: bool) -> Value:
    is_number = ~ops.isnan(x)
    return ops.sum(ops.where(is_number, x, 0), axis, keepdims) / ops.sum(is_number, axis, keepdims)


@stands_for("diff")
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Value:
    if n == 0:
        return to_value(a)
    edge = list(to_value(a).shape)
    edge[axis] = 1
    pieces = [x for x in (prepend, a, append) if x is not None]
    joined = ops.concat([x if numpy.ndim(x) else ops.broadcast_to(x, edge) for x in pieces], axis)
    return ops.diff(joined, n, axis)


@stands_for("where")
def _where(condition: Any, x: Any = None, y: Any = None) -> Value:
    if x is None or y is None:
        fail("np.where needs x and y here, since the count of true elements depends on data")
    return ops.where(condition, x, y)


@stands_for("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = ops.where(condition, choice, default)
    return default


@stands_for("clip")
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Value:
    return ops.clip(a, min if a_min is None else a_min, max if a_max is None else a_max)


@stands_for("round", "around")
def _round(a: Value, decimals: int = 0) -> Value:
    if decimals >= 0:
        return ops.round(a * 10.0**decimals) / 10.0**decimals if _is_float(a) else ops.copy(a)
    wide = a if _is_float(a) else ops.cast(a, f64)
    rounded = ops.round(wide / 10.0**-decimals) * 10.0**-decimals
    return rounded if _is_float(a) else ops.cast(ops.cast(rounded, i64), a.dtype)


@stands_for("nan_to_num")
def _nan_to_num(x: Value, *, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Value:
    if not _is_float(x):
        return ops.copy(x)
    largest = _LARGEST_BF16 if x.dtype == bf16 else float(numpy.finfo(in_numpy(x.dtype)).max)
    y = ops.where(
        x == math.inf, largest if posinf is None else posinf, ops.where(ops.isnan(x), nan, x)
    )
    return ops.where(x == -math.inf, -largest if neginf is None else neginf, y)


@stands_for("isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Value:
    x, y = to_value(a), to_value(b)
    gap = abs(ops.maximum(x, y) - ops.minimum(x, y))
    is_near: Value = (gap <= atol + rtol * abs(y)) & ops.isfinite(y)
    return is_near | (x == y) | (ops.isnan(x) & ops.isnan(y) & equal_nan)


VERSIONS["allclose"] = lambda *args, **more: ops.all(_isclose(*args, **more))


@stands_for("average")
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Value:
    if weights is None:
        return ops.mean(a, axis, keepdims)
    x, shares = to_value(a), to_value(weights)
    if shares.ndim == 1 and x.ndim > 1 and isinstance(axis, int):
        shares = shares.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    whole = ops.sum(ops.broadcast_to(shares, x.shape), axis, keepdims)
    return ops.sum(x * shares, axis, keepdims) / whole


@stands_for("quantile")
def _quantile(a: Any, q: Any, axis: int | None = None, *, keepdims: bool = False) -> Value:
    x, along = _along(to_value(a), axis)
    ordered = ops.moveaxis(ops.sort(x if _is_float(x) else x * 1.0, along), along, 0)
    place = ops.cast(q, f64) * (x.shape[along] - 1)
    below, above = (ops.cast(rounded(place), i64) for rounded in (ops.floor, ops.ceil))
    share = ops.cast(place - below, ordered.dtype).reshape(*place.shape, *[1] * (x.ndim - 1))
    low, high = ops.take(ordered, below, 0), ops.take(ordered, above, 0)
    between = ops.where(low == high, low, low + (high - low) * share)
    found = ops.where(ops.isnan(ordered[-1]), math.nan, between)
    return found.reshape(*place.shape, *ops.any(a, axis, keepdims).shape)


VERSIONS["median"] = lambda a, axis=None, *, keepdims=False: _quantile(
    a, 0.5, axis, keepdims=keepdims
)
VERSIONS["percentile"] = lambda a, q, axis=None, *, keepdims=False: _quantile(
    a, ops.cast(q, f64) / 100, axis, keepdims=keepdims
)


@stands_for("trapezoid", "trapz")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Value:
    heights = ops.moveaxis(y, axis, -1)
    if x is not None:
        dx = ops.diff(x if to_value(x).ndim == 1 else ops.moveaxis(x, axis, -1))
    return ops.sum(dx * (heights[..., 1:] + heights[..., :-1]) / 2, -1)


@stands_for("gradient")
def _gradient(f: Value, *spacings: Any, axis: Any = None) -> Any:
    def along(own: int, step: Any) -> Value:
        if numpy.ndim(step) > 0:
            fail("np.gradient takes only even spacings here; use np.diff for others")
        x = ops.moveaxis(f * 1.0, own, 0)
        slopes = ops.concat([x[1:2] - x[:1], (x[2:] - x[:-2]) / 2, x[-1:] - x[-2:-1]])
        return ops.moveaxis(slopes / step, 0, own)

    axes = range(f.ndim) if axis is None else numpy.atleast_1d(axis).tolist()
    steps = spacings if len(spacings) > 1 else (spacings or (1,)) * len(axes)
    found = tuple(along(*pair) for pair in zip(axes, steps, strict=True))
    return found if len(found) > 1 else found[0]
