"""The array API standard's namespace, which a traced value's `__array_namespace__` returns.

Its functions are our versions of NumPy's, since NumPy follows the standard too.
"""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy

from fusewright import _dtypes
from fusewright._core import DType, Tensor
from fusewright._dispatch import call_version
from fusewright._tracing import fail, state
from fusewright._value import Value, to_value

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
# Those that cannot be traced are here too, so that they say what to write.
_FUNCTIONS = """
    abs add all any arange argmax argmin argsort asarray astype bitwise_and bitwise_or bitwise_xor
    broadcast_arrays broadcast_to ceil clip concat copysign cos cosh count_nonzero cumulative_prod
    cumulative_sum diff divide empty empty_like equal exp expm1 eye flip floor floor_divide full
    full_like greater greater_equal hypot imag isfinite isinf isnan less less_equal linspace log
    log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul
    matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply negative nextafter
    nonzero not_equal ones ones_like permute_dims positive prod real reciprocal remainder repeat
    reshape roll round searchsorted sign signbit sin sinh sort sqrt square squeeze stack std
    subtract sum take take_along_axis tan tanh tensordot tile tril triu trunc unstack var vecdot
    where zeros zeros_like
"""
_LINEAR_ALGEBRA = """
    cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank
    matrix_transpose outer pinv qr slogdet solve svd svdvals tensordot trace vecdot vector_norm
"""
_IN_NUMPY = {
    **{name: name for name in _FUNCTIONS.split()},
    **{f"a{name}": f"arc{name}" for name in "cos cosh sin sinh tan tan2 tanh".split()},
    **{f"bitwise_{name}": name for name in ("invert", "left_shift", "right_shift")},
    **{f"unique_{name}": "unique" for name in ("all", "counts", "inverse", "values")},
    **{"conj": "conjugate", "from_dlpack": "asarray", "pow": "power"},
}
_DTYPES = {_dtypes.in_numpy(dtype).name: dtype for dtype in DType if dtype is not _dtypes.bf16}


def _function(name: str) -> Callable[..., Any]:
    def function(*args: Any, device: None = None, **kwargs: Any) -> Any:
        given = [to_value(x) if isinstance(x, Tensor | numpy.ndarray) else x for x in args]
        return call_version(name, given, kwargs)

    return function


def _in_numpy(x: Any) -> Any:
    own = x.dtype if isinstance(x, Value | Tensor) else x
    return _dtypes.in_numpy(own) if isinstance(own, DType) else own


def _is_dtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(_is_dtype(dtype, own) for own in kind)
    if not isinstance(kind, str):
        return bool(dtype == kind)
    codes = {"bool": "b", "signed integer": "i", "unsigned integer": "u", "integral": "iu"}
    codes |= {"real floating": "f", "complex floating": "c", "numeric": "iufc"}
    return ("f" if dtype is _dtypes.bf16 else _in_numpy(dtype).kind) in codes[kind]


def _limits(of_numpy: Any, names: str, number: type, given: Any) -> types.SimpleNamespace:
    limits = of_numpy(_in_numpy(given))
    found = {name: number(getattr(limits, name)) for name in names.split()}
    return types.SimpleNamespace(**found, bits=limits.bits, dtype=_DTYPES[limits.dtype.name])


def _information() -> types.SimpleNamespace:
    """A graph has no device, so None stands for whichever it runs on."""
    abilities = {"boolean indexing": False, "data-dependent shapes": False, "max dimensions": None}
    defaults = {"real floating": _dtypes.f64, "integral": _dtypes.i64, "indexing": _dtypes.i64}
    return types.SimpleNamespace(
        capabilities=abilities.copy,
        default_device=lambda: None,
        devices=lambda: [None],
        default_dtypes=lambda *, device=None: defaults,
        dtypes=lambda *, device=None, kind=None: {
            name: dtype for name, dtype in _DTYPES.items() if not kind or _is_dtype(dtype, kind)
        },
    )


def _module(name: str, members: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


_LINALG = {name: _function(f"linalg.{name}") for name in _LINEAR_ALGEBRA.split()}
_NAMESPACE = _module(
    __name__,
    {
        **{name: _function(own) for name, own in _IN_NUMPY.items()},
        **_DTYPES,
        **{"e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None, "pi": math.pi},
        "__array_api_version__": _VERSIONS[-1],
        "__array_namespace_info__": _information,
        "linalg": _module(f"{__name__}.linalg", _LINALG),
        "expand_dims": lambda x, axis=0: _function("expand_dims")(x, axis),
        "can_cast": lambda source, to: numpy.can_cast(_in_numpy(source), _in_numpy(to)),
        "result_type": lambda *xs: _DTYPES[numpy.result_type(*map(_in_numpy, xs)).name],
        "isdtype": _is_dtype,
        "finfo": functools.partial(_limits, numpy.finfo, "eps max min smallest_normal", float),
        "iinfo": functools.partial(_limits, numpy.iinfo, "max min", int),
    },
)


def _namespace_of(x: Value | Tensor, *, api_version: str | None = None) -> types.ModuleType:
    """Outside a trace, a tensor's arithmetic is NumPy's."""
    if api_version not in (None, *_VERSIONS):
        fail(f"the array API's version {api_version} is not one of {', '.join(_VERSIONS)}")
    return _NAMESPACE if isinstance(x, Value) or state.captured is not None else numpy


for _kind in Value, Tensor:
    _kind.__array_namespace__ = _namespace_of  # type: ignore[union-attr]
