"""Converts between nested tuples, lists and dicts, and a flat list of their arrays and numbers."""

import inspect
import numbers
import types
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from enum import Enum
from typing import Any, NamedTuple

import numpy

from fusewright._core import Node, Variable
from fusewright._dim import Dim
from fusewright._tracing import fail
from fusewright._value import Value, to_node


class Static(NamedTuple):
    """Something that is not traced. The spelling tells 1 from 1.0, and 0.0 from -0.0."""

    value: Hashable
    spelling: str


class Identity:
    """Stands for an object that equals only itself, without keeping it alive."""

    __slots__ = ("_hash", "get")

    def __init__(self, value: object) -> None:
        # Python gives an object just one reference that has no callback.
        self.get = weakref.ref(value)
        self._hash = id(value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self.get is other.get


class Scalar(numpy.ndarray[Any, Any]):
    """One of NumPy's numbers, as an array with no axes."""


class Branch(NamedTuple):
    kind: Any
    keys: tuple["str | Static | Branch", ...]
    children: tuple["Arrangement", ...]


# None stands for a leaf.
Arrangement = Static | Branch | None


def static(value: Any) -> Static | Branch:
    """A branch if some of its parts must not be kept alive."""
    try:
        code = hash(value)
    except TypeError:
        raise TypeError(
            f"a {type(value).__name__} is not an array, a number, a tuple, a list or a dict, "
            "and is not hashable, so jit cannot tell when it changes"
        ) from None
    kind: Any = type(value)
    if kind is types.MethodType and type(value.__self__).__weakrefoffset__:
        # Methods are compared by the identity of their objects.
        return Branch(kind, (), (static(value.__func__), Static(Identity(value.__self__), "")))
    if kind.__weakrefoffset__ and (
        kind.__eq__ is object.__eq__ or code in (object.__hash__(value), id(value))
    ):
        return Static(Identity(value), "")
    if kind in (tuple, frozenset) or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        parts = Branch(kind, (), tuple(map(static, value)))
        if any(True for _ in identities_in(parts)):
            return parts
    return Static(value, repr(value) if isinstance(value, tuple | numbers.Number) else "")


def is_leaf_type(kind: type) -> bool:
    numeric = (int, float, Value, Variable, Dim, numpy.number)
    return not issubclass(kind, bool | Enum) and (
        issubclass(kind, numeric) or hasattr(kind, "__dlpack__")
    )


def _in_order(keys: Iterable[Hashable]) -> list[Hashable]:
    """So that two dicts with the same keys, such as results and their cotangents, line up."""
    return sorted(keys, key=repr)


def _flatten(tree: Any, leaves: list[Any]) -> Arrangement:
    if isinstance(tree, Static | Branch):
        return tree
    if isinstance(tree, dict):
        children = {key: _flatten(tree[key], leaves) for key in _in_order(tree)}
        kind = OrderedDict if isinstance(tree, OrderedDict) else dict
        keys = tuple(key if type(key) is str else static(key) for key in tree)
        return Branch(kind, keys, tuple(children.values()))
    if isinstance(tree, tuple | list):
        return Branch(type(tree), (), tuple(_flatten(item, leaves) for item in tree))
    if not is_leaf_type(type(tree)):
        return static(tree)
    if isinstance(tree, numpy.number):
        tree = numpy.asarray(tree).view(Scalar)
    leaves.append(int(tree) if isinstance(tree, int) else tree)
    return None


def flatten(tree: Any) -> tuple[Arrangement, list[Any]]:
    leaves: list[Any] = []
    return _flatten(tree, leaves), leaves


def children_of(tree: Any) -> dict[Any, Any] | None:
    """By key or position, in the order of `flatten`. None unless it is a tuple, list or dict."""
    if isinstance(tree, dict):
        return {key: tree[key] for key in _in_order(tree)}
    return dict(enumerate(tree)) if isinstance(tree, tuple | list) else None


def leaf_names(tree: Any, name: str) -> list[str]:
    """What errors call each leaf, such as `params['w'][0]`."""
    children = children_of(tree)
    if children is None:
        return [name] * is_leaf_type(type(tree))
    return [x for key, child in children.items() for x in leaf_names(child, f"{name}[{key!r}]")]


def argument_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"argument {i}" for i in range(count)]


def pair_in(returned: Any, requirement: str) -> tuple[Any, Any]:
    match returned:
        case (first, second):
            return first, second
    fail(f"{requirement}, not {returned}")


def nodes_in(tree: Any) -> list[Node]:
    return list(map(to_node, flatten(tree)[1]))


def arranged_as(model: Any, nodes: Iterable[Node]) -> Any:
    return unflatten(flatten(model)[0], map(Value, nodes))


def _value_of(given: Static) -> Any:
    return given.value.get() if isinstance(given.value, Identity) else given.value


def identities_in(arrangement: Arrangement) -> Iterator[object]:
    """The objects that it knows by their identity."""
    if isinstance(arrangement, Branch):
        for part in (*arrangement.keys, *arrangement.children):
            if not isinstance(part, str):
                yield from identities_in(part)
    elif arrangement and isinstance(arrangement.value, Identity):
        yield arrangement.value.get()


def _build(arrangement: Arrangement, leaves: Iterator[Any]) -> Any:
    if arrangement is None:
        return next(leaves)
    if isinstance(arrangement, Static):
        return _value_of(arrangement)
    kind, static_keys, children = arrangement
    items = [_build(child, leaves) for child in children]
    if kind in (dict, OrderedDict):
        keys = [key if isinstance(key, str) else _build(key, leaves) for key in static_keys]
        by_key = dict(zip(_in_order(keys), items, strict=True))
        ordered = {key: by_key[key] for key in keys}
        return OrderedDict(ordered) if kind is OrderedDict else ordered
    return kind(*items) if kind is types.MethodType or hasattr(kind, "_fields") else kind(items)


def unflatten(arrangement: Arrangement, leaves: Iterable[Any]) -> Any:
    return _build(arrangement, iter(leaves))


def check_result(arrangement: Arrangement) -> None:
    """An object of any other class could hide values of the trace."""
    if isinstance(arrangement, Branch):
        for child in arrangement.children:
            check_result(child)
    elif arrangement and not isinstance(_value_of(arrangement), bool | str | Enum | None):
        raise TypeError(
            f"a compiled function cannot return a {type(_value_of(arrangement)).__name__}; "
            "return values, or tuples, lists and dicts of them"
        )
