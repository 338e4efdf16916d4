"""Sends NumPy's functions, when they meet a traced value, to our versions of them."""

import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy

from fusewright._tracing import fail

Version = TypeVar("Version", bound=Callable[..., Any])

# By NumPy's name, such as "linalg.solve". The modules `_numpy_*` fill it.
VERSIONS: dict[str, Callable[..., Any]] = {}

_KEEP_THE_SHAPE = "its result's shape depends on data; keep the shape, and use "
_ADVICE = {
    **dict.fromkeys(
        ["nonzero", "flatnonzero", "argwhere", "compress", "extract", "trim_zeros"],
        _KEEP_THE_SHAPE + "np.where(mask, x, 0)",
    ),
    "unique": _KEEP_THE_SHAPE + "np.sort and np.diff",
    "bincount": _KEEP_THE_SHAPE + "np.add.at on np.zeros(n, like=x)",
    "histogram": "use np.searchsorted, and np.add.at on np.zeros(n, like=x)",
    **dict.fromkeys(["copyto", "put", "place", "putmask"], "assign with y[index] = x"),
    "apply_along_axis": "use fusewright's vmap",
}


def _references(args: Sequence[Any]) -> int:
    return sys.getrefcount(args[0])


class _Probe:
    def __array_ufunc__(self, _ufunc: Any, _method: str, *args: Any) -> int:
        return _references(args)


# What an array has that only NumPy holds, and that nothing can therefore change later.
_UNOWNED = operator.lt(numpy.float64(0), cast(Any, _Probe()))


def stands_for(*names: str) -> Callable[[Version], Version]:
    def register(version: Version) -> Version:
        VERSIONS.update(dict.fromkeys(names, version))
        return version

    return register


def call_version(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if name not in VERSIONS:
        advice = _ADVICE.get(
            name, "write it with other operations, or call it outside the function"
        )
        fail(f"np.{name} cannot be traced: {advice}")
    given = {key: x for key, x in kwargs.items() if key != "device" or x is not None}
    if given.pop("out", None) is not None:
        fail(
            f"np.{name} cannot write a traced value into `out`, and nor can an operator such as += "
            "write one into a NumPy array; write y = y + x, or make y with np.zeros(n, like=x)"
        )
    try:
        inspect.signature(VERSIONS[name]).bind(*args, **given)
    except TypeError as error:
        fail(
            f"np.{name} cannot be traced with these arguments ({error}); "
            "write what they do with other operations, or call it outside the function"
        )
    return VERSIONS[name](*args, **given)


def call_function(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    package = function.__module__.removeprefix("numpy").removeprefix(".")
    return call_version(f"{package}.{function.__name__}".removeprefix("."), args, kwargs)


def call_ufunc(ufunc: Any, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name = ufunc.__name__
    # NumPy wraps its number in `number < value`. As an array, that would be captured on the CPU.
    if type(args[0]) is numpy.ndarray and args[0].ndim == 0 and _references(args) == _UNOWNED:
        args = (args[0][()], *args[1:])
    if method == "outer":
        first, second = args
        return ufunc(first[(..., *[None] * numpy.ndim(second))], second, **kwargs)
    if method == "__call__":
        return call_version(name, args, kwargs)
    # These work along the first axis unless they are told otherwise.
    along = {"axis": 0} if method in ("reduce", "accumulate") else {}
    return call_version(f"{name}.{method}", args, {**along, **kwargs})


def as_method(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: call_version(name, args, kwargs)
