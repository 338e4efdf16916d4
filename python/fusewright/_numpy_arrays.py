"""NumPy's functions that make and rearrange arrays, with its names for their arguments."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy

from fusewright import ops
from fusewright._dispatch import VERSIONS, stands_for
from fusewright._dtypes import f64, in_numpy
from fusewright._tracing import fail
from fusewright._value import Value, as_view_of, to_value


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | numpy.ndarray) else [given]


@stands_for("asarray", "asanyarray", "ascontiguousarray")
def as_array(a: Any, dtype: Any = None, *, copy: bool | None = None) -> Value:
    x = to_value(a)
    if dtype is not None and x.dtype != dtype:
        return ops.cast(x, dtype)
    return +x if copy else x


def _filled(fill: Any) -> Callable[..., Value]:
    return lambda shape, dtype=None, order="C": ops.full(_as_list(shape), fill, dtype or f64)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Value:
    model = to_value(a)
    sizes = model.shape if shape is None else _as_list(shape)
    return +ops.broadcast_to(ops.cast(fill_value, dtype or model.dtype), sizes)


def _filled_like(fill: Any) -> Callable[..., Value]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, fill, dtype, shape=shape)


def _with_axes(x: Any, rank: int) -> Value:
    own = to_value(x)
    return own.reshape(*[1] * (rank - own.ndim), *own.shape)


def _at_least(rank: int) -> Callable[..., Any]:
    return (
        lambda *xs: tuple(_with_axes(x, rank) for x in xs)
        if len(xs) > 1
        else _with_axes(xs[0], rank)
    )


def _deep(x: Any) -> Value:
    own = _with_axes(x, 2)
    return own if own.shape[2:] else own[..., None]


def _columns(x: Any) -> Value:
    own = _with_axes(x, 1)
    return own if own.ndim > 1 else own[:, None]


@stands_for("concatenate", "concat")
def _concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Value:
    pieces = [ops.flatten(x) if axis is None else x for x in arrays]
    return as_array(ops.concat(pieces, axis or 0), dtype, copy=True)


@stands_for("hstack")
def _hstack(tup: Any) -> Value:
    pieces = [_with_axes(x, 1) for x in tup]
    return _concatenate(pieces, min(pieces[0].ndim - 1, 1))


@stands_for("array_split")
def _array_split(ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    if numpy.ndim(indices_or_sections) == 0:
        each, longer = divmod(int(ary.shape[axis]), indices_or_sections)
        indices_or_sections = [i * each + min(i, longer) for i in range(1, indices_or_sections)]
    bounds = itertools.pairwise([0, *indices_or_sections, None])
    return [ops.slice(ary, axis, start, stop) for start, stop in bounds]


@stands_for("meshgrid")
def _meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Value, ...]:
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        to_value(x).reshape([-1 if other == axis else 1 for other in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(+x for x in (lines if sparse else _broadcast_arrays(*lines)))


@stands_for("broadcast_arrays")
def _broadcast_arrays(*args: Any) -> tuple[Value, ...]:
    shape = sum((ops.zeros_like(x) for x in args), to_value(0)).shape
    return tuple(ops.broadcast_to(x, shape) for x in args)


@stands_for("kron")
def _kron(a: Any, b: Any) -> Value:
    x, y = (_with_axes(own, max(numpy.ndim(a), numpy.ndim(b))) for own in (a, b))
    spread = x[(slice(None), None) * x.ndim] * y[(None, slice(None)) * x.ndim]
    return spread.reshape([m * n for m, n in zip(x.shape, y.shape, strict=True)])


@stands_for("lib.stride_tricks.sliding_window_view")
def _sliding_window_view(x: Value, window_shape: Any, axis: Any = None) -> Value:
    axes = [own % x.ndim for own in (range(x.ndim) if axis is None else _as_list(axis))]
    for own, size in zip(axes, _as_list(window_shape), strict=True):
        x = ops.moveaxis(as_view_of(x, ops.sliding_windows(x, own, size)), own + 1, -1)
    return x


@stands_for("add.at")
def _add_at(a: Any, indices: Any, b: Any) -> None:
    if not isinstance(a, Value):
        fail("np.add.at cannot write traced values into a NumPy array; use np.zeros(n, like=x)")
    a[...] = a.at[indices].add(b)


@stands_for("fill_diagonal")
def _fill_diagonal(a: Value, val: Any) -> None:
    a[(ops.arange(min(a.shape)),) * a.ndim] = val


@stands_for("arange")
def _arange(*bounds: Any, dtype: Any = None) -> Value:
    values = numpy.arange(*bounds, dtype=dtype)
    return to_value(values.tolist()).astype(values.dtype)


@stands_for("reshape")
def _reshape(
    a: Value, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: Any = None
) -> Value:
    x = as_array(a, copy=copy)
    return x.reshape(_as_list(newshape if shape is None else shape), order=order)


VERSIONS.update(
    {
        "array": lambda object, dtype=None, *, copy=True: as_array(object, dtype, copy=copy),
        "copy": lambda a, order="K": +a,
        "astype": lambda x, dtype, *, copy=True: as_array(x, dtype, copy=copy),
        **dict.fromkeys(["zeros", "empty"], _filled(0)),
        "ones": _filled(1),
        "full": lambda shape, fill_value, dtype=None, order="C": _full_like(
            [fill_value], fill_value, dtype, shape=shape
        ),
        "eye": lambda N, M=None, k=0, dtype=None, order="C": ops.eye(N, M, k, dtype or f64),
        **dict.fromkeys(["zeros_like", "empty_like"], _filled_like(0)),
        "ones_like": _filled_like(1),
        "full_like": _full_like,
        "linspace": lambda start, stop, num=50, endpoint=True, *, dtype=None: ops.linspace(
            start, stop, num, endpoint, dtype
        ),
        "shape": lambda a: a.shape,
        "ndim": lambda a: a.ndim,
        "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
        "result_type": lambda *xs: numpy.result_type(
            *(in_numpy(x.dtype) if isinstance(x, Value) else x for x in xs)
        ),
        "iscomplexobj": lambda x: False,
        "ravel": lambda a, order="C": _reshape(a, -1, order),
        **dict.fromkeys(["transpose", "permute_dims"], lambda a, axes=None: ops.transpose(a, axes)),
        "matrix_transpose": lambda x: ops.swapaxes(x, -1, -2),
        "swapaxes": lambda a, axis1, axis2: ops.swapaxes(a, axis1, axis2),
        "moveaxis": lambda a, source, destination: ops.moveaxis(a, source, destination),
        "squeeze": lambda a, axis=None: ops.squeeze(a, axis),
        "expand_dims": lambda a, axis: ops.expand_dims(a, axis),
        "broadcast_to": lambda array, shape: ops.broadcast_to(array, _as_list(shape)),
        "atleast_1d": _at_least(1),
        "atleast_2d": _at_least(2),
        "flip": lambda m, axis=None: ops.flip(m, axis),
        "flipud": lambda m: ops.flip(m, 0),
        "fliplr": lambda m: ops.flip(m, 1),
        "roll": lambda a, shift, axis=None: ops.roll(a, shift, axis),
        "tile": lambda A, reps: ops.tile(A, reps),
        "repeat": lambda a, repeats, axis=None: ops.repeat(a, repeats, axis),
        "pad": lambda array, pad_width, mode="constant", *, constant_values=0: ops.pad(
            array, pad_width, mode, constant_values
        ),
        "stack": lambda arrays, axis=0, *, dtype=None: as_array(
            ops.stack(list(arrays), axis), dtype
        ),
        "unstack": lambda x, *, axis=0: tuple(ops.moveaxis(x, axis, 0)),
        "vstack": lambda tup: _concatenate([_with_axes(x, 2) for x in tup]),
        "dstack": lambda tup: _concatenate(map(_deep, tup), 2),
        "column_stack": lambda tup: _concatenate(map(_columns, tup), 1),
        "append": lambda arr, values, axis=None: _concatenate([arr, values], axis),
        "split": lambda ary, indices_or_sections, axis=0: ops.split(ary, indices_or_sections, axis),
        "diag": lambda v, k=0: as_view_of(v, ops.diag(v, k)) if v.ndim > 1 else ops.diag(v, k),
        "diagonal": lambda a, offset=0, axis1=0, axis2=1: as_view_of(
            a, ops.diagonal(a, offset, axis1, axis2)
        ),
        "tril": lambda m, k=0: ops.tril(m, k),
        "triu": lambda m, k=0: ops.triu(m, k),
        "take": lambda a, indices, axis=None: ops.take(a, indices, axis),
        "take_along_axis": lambda arr, indices, axis=-1: ops.take_along_axis(arr, indices, axis),
    }
)
