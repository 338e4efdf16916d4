"""The values that a traced function computes with."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeAlias

import numpy

from fusewright import _core
from fusewright._aliases import Aliases
from fusewright._core import DType, Node, Size, Variable
from fusewright._dim import Dim, from_size, to_i64, to_size
from fusewright._dispatch import as_method, call_function, call_ufunc, call_version
from fusewright._dtypes import bool_, i8, i16, i32, in_numpy, to_dtype, u8
from fusewright._indexing import gathering_order, read_subscript
from fusewright._tracing import capture, current_label, fail, placing_errors

_MOST_CONSTANTS = 64


class Array(Protocol):
    """Anything that supports DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def _operators(
    name: str,
) -> tuple[Callable[[Value, Operand], Value], Callable[[Value, Operand], Value]]:
    """The method for an operator, and the one for its reflection."""
    return lambda a, b: apply(name, a, b), lambda a, b: apply(name, b, a)


def _in_place(name: str) -> Callable[[Value, Operand], Value]:
    def method(target: Value, other: Operand) -> Value:
        result = apply(name, target, other)
        # NumPy's scalars and Python's numbers are not changed in place either.
        if target.ndim > 0 or target._aliases.is_argument:
            target._aliases.note_write()
            result._aliases.replaces = target._aliases
        return result

    return method


def _reduction(name: str) -> Callable[..., Value]:
    return lambda x, axis=None, keepdims=False, **more: apply(
        name, x, axis=axis, keepdims=keepdims, **more
    )


def _extreme(name: str) -> Callable[..., Value]:
    return lambda x, axis=None, keepdims=False, **more: call_version(
        name, [x, axis], {"keepdims": keepdims, **more}
    )


def _total(name: str) -> Callable[..., Value]:
    """NumPy's keyword `dtype` too, but our order of positions."""
    return lambda x, axis=None, keepdims=False, *, dtype=None, **more: call_version(
        name, [x, axis, dtype], {"keepdims": keepdims, **more}
    )


class Value:
    """One result in a graph. It has a dtype and a shape, but no contents and no device."""

    __slots__ = ("_aliases", "_node")

    def __init__(self, node: Node, aliases: Aliases | None = None) -> None:
        self._node = node
        self._aliases = aliases or Aliases()

    @property
    def dtype(self) -> DType:
        return self._node.dtype

    @property
    def shape(self) -> tuple[int | Dim, ...]:
        return tuple(map(from_size, self._node.shape))

    @property
    def ndim(self) -> int:
        return len(self._node.shape)

    @property
    def size(self) -> int | Dim:
        count = Size(1)
        for size in self._node.shape:
            count = count.multiply(size)
        return from_size(count)

    @property
    def T(self) -> Value:
        return apply("transpose", self)

    @property
    def at(self) -> _Indexer:
        """`x.at[i].set(v)` and `x.at[i].add(v)` are `x` with those elements changed."""
        return _Indexer(self)

    @property
    def mT(self) -> Value:
        return apply("swapaxes", self, axis1=-1, axis2=-2)

    @property
    def real(self) -> Value:
        return self

    @property
    def device(self) -> None:
        """A graph has none. The array API standard asks for this, and for `to_device`."""

    def to_device(self, device: None, /, *, stream: None = None) -> Value:
        if device is not None:
            fail("a traced value has no device; move the function's arguments instead")
        return self

    def astype(self, dtype: Attribute, *, copy: bool = True) -> Value:
        return self if not copy and self.dtype == dtype else apply("cast", self, dtype=dtype)

    def flatten(self) -> Value:
        return apply("flatten", self)

    def fill(self, value: Operand) -> None:
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        self[...] = apply("sort", self, axis=axis)

    def reshape(self, *shape: Attribute, order: str = "C") -> Value:
        if order != "C":
            fail("only order='C' can be traced; transpose the array for another")
        return apply("reshape", self, shape=shape)

    def transpose(self, *axes: Attribute) -> Value:
        return apply("transpose", self, axes=axes or None)

    sum, mean, prod = _total("sum"), _total("mean"), _total("prod")
    max, min, var, std = _extreme("max"), _extreme("min"), _reduction("var"), _reduction("std")
    any, all = _reduction("any"), _reduction("all")
    argmax, argmin = _reduction("argmax"), _reduction("argmin")
    argsort, clip, copy, cumprod = map(as_method, ["argsort", "clip", "copy", "cumprod"])
    cumsum, diagonal, dot, ravel = map(as_method, ["cumsum", "diagonal", "dot", "ravel"])
    repeat, round, squeeze, take = map(as_method, ["repeat", "round", "squeeze", "take"])
    searchsorted, swapaxes, trace = map(as_method, ["searchsorted", "swapaxes", "trace"])
    conj = conjugate = as_method("conjugate")

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __ifloordiv__ = _in_place("divide"), _in_place("floor_divide")
    __imod__, __ipow__, __imatmul__ = _in_place("remainder"), _in_place("pow"), _in_place("matmul")
    __iand__, __ior__ = _in_place("bitwise_and"), _in_place("bitwise_or")
    __ixor__ = _in_place("bitwise_xor")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return NotImplemented if other is None else apply("equal", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return NotImplemented if other is None else apply("not_equal", self, other)

    def __lshift__(self, other: Operand) -> Any:
        return call_version("left_shift", [self, other], {})

    def __rlshift__(self, other: Operand) -> Any:
        return call_version("left_shift", [other, self], {})

    def __rshift__(self, other: Operand) -> Any:
        return call_version("right_shift", [self, other], {})

    def __rrshift__(self, other: Operand) -> Any:
        return call_version("right_shift", [other, self], {})

    def __divmod__(self, other: Operand) -> tuple[Value, Value]:
        return self // other, self % other

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    def __hash__(self) -> int:
        return id(self)

    def __neg__(self) -> Value:
        return apply("negative", self)

    def __pos__(self) -> Value:
        return Value(to_node(self))

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __invert__(self) -> Value:
        return apply("bitwise_not", self)

    def __getitem__(self, index: Any) -> Value:
        items = index if isinstance(index, tuple) else (index,)
        views, arrays, is_apart = read_subscript(items, self.ndim, self)
        x = self
        for axis, item in views:
            if item is None:
                x = apply("expand_dims", x, axis=axis)
            elif isinstance(item, slice):
                _refuse_computed_bounds(item)
                step = 1 if item.step is None else item.step
                x = apply("slice", x, axis=axis, start=item.start, stop=item.stop, step=step)
            else:
                x = select(x, axis, item)
        indices = {axis: _to_index(item) for axis, item in arrays.items()}
        if indices:
            picked = pick(x, indices, "index", is_apart)
            # What NumPy would hold as an integer makes a view there.
            is_view = picked.ndim > 0 and all(index.ndim == 0 for index in indices.values())
            return as_view_of(self, picked) if is_view else picked
        # One element is a copy, as in NumPy.
        return +x if x.ndim == 0 and not any(item is Ellipsis for item in items) else x

    def __setitem__(self, index: Any, value: Any) -> None:
        self._aliases.prepare_assignment(value._aliases if isinstance(value, Value) else None)
        if isinstance(value, int) and self.dtype in (u8, i8, i16, i32):
            limits = numpy.iinfo(in_numpy(self.dtype))
            if not limits.min <= value <= limits.max:
                fail(f"{value} does not fit {self}; use astype for a wider dtype")
        self._node = to_node(self.at[index].set(value))
        self._aliases.note_assignment()

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a value with no axes has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Value]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        fail(
            f"{self} has no contents while it is traced; "
            "use where in place of if, and & in place of and, or else cond and while_loop"
        )

    def __index__(self) -> NoReturn:  # noqa: PLE0305
        fail(
            f"{self} has no contents while it is traced; "
            "if it is an argument, list it in jit's static. "
            "Otherwise use np.sqrt and its like in place of math's, and astype in place of float"
        )

    def item(self) -> NoReturn:
        fail(f"{self} has no contents while it is traced; return it, and read the result")

    tolist = item

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        fail(
            f"NumPy cannot read {self} while it is traced. In place of np.array, use np.stack; "
            "to index a NumPy array, use fw.take(array, index); "
            "and to assign into one, make it with np.zeros(n, like=x)"
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            is_numpys = not name.startswith("_") and hasattr(numpy.ndarray, name)
            advice = "; use NumPy's functions, such as np.ravel, or read it from the result"
            raise AttributeError(f"a traced value has no attribute {name!r}{advice * is_numpys}")

    def __repr__(self) -> str:
        return f"Value({self._node})"


Operand: TypeAlias = (
    Value | Array | Variable | Dim | float | numpy.generic | list[Any] | tuple[Any, ...]
)
Attribute: TypeAlias = float | str | type | DType | numpy.dtype[Any] | Dim | Sequence[Any] | None


def _is_traced(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return any(map(_is_traced, item))
    return not isinstance(item, numbers.Real | numpy.generic | numpy.ndarray)


def _from_numbers(items: numpy.generic | Sequence[Any]) -> Value:
    """Plain numbers get NumPy's dtype for them. A few become constants, which suit any device."""
    if isinstance(items, numpy.generic):
        return apply("cast", items.item(), dtype=items.dtype)
    if _is_traced(items):
        return apply("stack", *items)
    array = numpy.array(items)
    if array.size == 0 or array.size > _MOST_CONSTANTS:
        return to_value(array)
    return apply("stack", *array.flat).reshape(array.shape)


def to_node(operand: Operand | None) -> Node:
    if isinstance(operand, Value):
        operand._aliases.note_read()
        return operand._node
    if operand is None:
        return Node()
    if isinstance(operand, numpy.generic | list | tuple):
        return _from_numbers(operand)._node
    if isinstance(operand, bool | float | Variable):
        return Node(operand)
    if isinstance(operand, int):
        return Node(to_i64(operand))
    return Node(to_size(operand)) if isinstance(operand, Dim) else Node(capture(operand))


def to_value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else Value(to_node(operand))


def lent(node: Node) -> Value:
    """What a transform gives its function in place of an argument."""
    value = Value(node)
    value._aliases.is_lent = True
    return value


def as_view_of(source: Value, result: Value) -> Value:
    """For a result that shares its source's memory only in NumPy's version of a function."""
    return Value(result._node, source._aliases.of_any_view(source._node, result._node))


def _sizes_in(items: Iterable[Any]) -> Iterator[Size]:
    """Nested lists, such as pairs of widths, are read as one."""
    for item in items:
        if isinstance(item, list | tuple | numpy.ndarray):
            yield from _sizes_in(item)
        else:
            yield to_size(item)


def _to_attribute(name: str, given: Any) -> Any:
    if given is not None and name == "dtype":
        return to_dtype(given)
    if given is None or isinstance(given, bool | str):
        return given
    if isinstance(given, Dim | Value):
        return to_size(given)
    if isinstance(given, numbers.Real):
        return to_i64(given) if isinstance(given, numbers.Integral) else float(given)
    if name in ("axis", "axes") and isinstance(given, list | tuple):
        # The library refuses a bool, but would be told only of its integer.
        return True if any(isinstance(x, bool) for x in given) else list(_sizes_in(given))
    return list(_sizes_in(given))


def apply_all(
    name: str, operands: Sequence[Operand | None], /, **attributes: Attribute
) -> list[Value]:
    converted = {key: _to_attribute(key, given) for key, given in attributes.items()}
    nodes = _core.apply(name, list(map(to_node, operands)), converted, current_label())
    if not operands or not isinstance(first := operands[0], Value):
        return list(map(Value, nodes))
    return list(map(Value, nodes, first._aliases.of_results(name, converted, first._node, nodes)))


def apply(name: str, /, *operands: Operand, **attributes: Attribute) -> Value:
    return apply_all(name, operands, **attributes)[0]


def select(x: Value, axis: int, index: int | Dim) -> Value:
    picked = apply(
        "slice", x, axis=axis, start=index, stop=None if index == -1 else index + 1, step=1
    )
    if picked.shape[axis] != 1:
        fail(f"index {index} is out of range for axis {axis} of {x}")
    return apply("squeeze", picked, axis=axis)


def joined_index(x: Value, indices: dict[int, Value], operation: str) -> Value:
    """Row-major positions among the axes that are indexed."""
    position: Value | None = None
    for axis, index in indices.items():
        wrapped = apply("wrap_index", index, size=x.shape[axis], operation=operation)
        position = wrapped if position is None else position * x.shape[axis] + wrapped
    assert position is not None
    return position


def pick(x: Value, indices: dict[int, Value], operation: str, is_apart: bool = False) -> Value:
    """Pairs the index arrays, which are by axis, element by element."""
    axes = list(indices)
    order = gathering_order(x.ndim, axes, is_apart)
    first = order.index(axes[0])
    ordered = apply("transpose", x, axes=order)
    merged = apply("flatten", ordered, start_axis=first, end_axis=first + len(axes) - 1)
    return apply("take", merged, joined_index(x, indices, operation), axis=first)


def _to_index(item: Any) -> Value:
    if isinstance(item, list | tuple):
        return apply("stack", *map(_to_index, item)) if item else apply("arange", start=0)
    index = to_value(item)
    if index.dtype == bool_:
        fail(
            "a mask cannot index, since the result's shape would depend on data; "
            "use where, as in np.where(mask, x * 2, x)"
        )
    return index


class Selection:
    """Some elements of an array. An update must broadcast to their shape."""

    def __init__(self, array: Value, items: tuple[Any, ...]) -> None:
        self._array, self._items = array, items

    def set(self, values: Operand) -> Value:
        """Where a position is repeated, the last update wins."""
        return self._updated(values, False)

    def add(self, values: Operand) -> Value:
        """Where a position is repeated, all its updates are added."""
        return self._updated(values, True)

    def get(self) -> Value:
        return self._array[self._items]

    def _masked(self, place: int, mask: Value, values: Operand, adds: bool) -> Value:
        """Updates the whole of the mask's axes, and keeps that where the mask is true."""
        before, after = self._items[:place], self._items[place + 1 :]
        if to_value(values).ndim > 0 or any(numpy.ndim(item) > 0 for item in before + after):
            fail("beside other indices, a mask can only take one number; use np.where for more")
        items = (*before, *[slice(None)] * mask.ndim, *after)
        updated = Selection(self._array, items)._updated(values, adds)
        if any(item is Ellipsis for item in before):
            trailing = sum(item is not None for item in after)
        else:
            trailing = self._array.ndim - mask.ndim - sum(item is not None for item in before)
        return apply("where", mask.reshape(mask.shape, (1,) * trailing), updated, self._array)

    def _updated(self, values: Operand, adds: bool) -> Value:
        for place, item in enumerate(self._items if len(self._items) > 1 else ()):
            if isinstance(item, Value | numpy.ndarray) and item.ndim and item.dtype == bool:
                return self._masked(place, to_value(item), values, adds)
        items = list(map(_to_item, self._items))
        with placing_errors():
            array, update = to_node(self._array), to_node(values)
            return Value(_core.update(array, items, update, adds, current_label()))


class _Indexer:
    def __init__(self, array: Value) -> None:
        self._array = array

    def __getitem__(self, index: Any) -> Selection:
        return Selection(self._array, index if isinstance(index, tuple) else (index,))


def _to_item(item: Any) -> bool | Size | Node | tuple[Size | None, Size | None, int]:
    if item is None or item is Ellipsis:
        return item is Ellipsis
    if isinstance(item, slice):
        _refuse_computed_bounds(item)
        start, stop = (None if x is None else to_size(x) for x in (item.start, item.stop))
        return start, stop, 1 if item.step is None else to_i64(item.step)
    if isinstance(item, Dim | numbers.Integral) and not isinstance(item, bool):
        return to_size(item if isinstance(item, Dim) else int(item))
    return to_node(_to_index(item) if isinstance(item, list | tuple) else item)


def _refuse_computed_bounds(item: slice) -> None:
    if any(isinstance(bound, Value) for bound in (item.start, item.stop)):
        fail(
            "a slice's bounds must be known while it is traced, so that its length is; "
            "for n elements from i, index with i + arange(n), or list i in jit's static"
        )


def assign(target: Array | Variable, value: Operand) -> None:
    """Inside a trace: each call writes `value` into a captured array, after every read of it."""
    if isinstance(target, Value):
        fail(
            "assign: the target must be an array that the function captures; "
            "to write an argument, use into"
        )
    if isinstance(target, Variable):
        _core.assign(target, to_node(value))
    else:
        _core.assign(capture(target), to_node(value))
