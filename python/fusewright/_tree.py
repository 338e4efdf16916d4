"""Converts between nested tuples, lists and dicts, and a flat list of their arrays and numbers."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy

from fusewright._core import Variable
from fusewright._dim import Dim
from fusewright._value import Value


class Static(NamedTuple):
    """Something that is not traced. The type tells 1 from 1.0 and True."""

    kind: type
    value: Hashable


class Branch(NamedTuple):
    kind: type
    keys: tuple[Hashable, ...]
    children: tuple["Arrangement", ...]


# None stands for a leaf.
Arrangement = Static | Branch | None


def static(value: Any) -> Static:
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"a {type(value).__name__} is not an array, a number, a tuple, a list or a dict, "
            "and is not hashable, so jit cannot tell when it changes"
        ) from None
    return Static(type(value), value)


def is_leaf_type(kind: type) -> bool:
    numeric = (int, float, Value, Variable, Dim, numpy.number)
    return kind is not bool and (issubclass(kind, numeric) or hasattr(kind, "__dlpack__"))


def _flatten(tree: Any, leaves: list[Any]) -> Arrangement:
    if isinstance(tree, Static):
        return tree
    if isinstance(tree, dict):
        return Branch(dict, tuple(tree), tuple(_flatten(item, leaves) for item in tree.values()))
    if isinstance(tree, tuple | list):
        return Branch(type(tree), (), tuple(_flatten(item, leaves) for item in tree))
    if not is_leaf_type(type(tree)):
        return static(tree)
    if isinstance(tree, numpy.number):
        tree = tree.item()
    leaves.append(int(tree) if isinstance(tree, int) else tree)
    return None


def flatten(tree: Any) -> tuple[Arrangement, list[Any]]:
    leaves: list[Any] = []
    return _flatten(tree, leaves), leaves


def _build(arrangement: Arrangement, leaves: Iterator[Any]) -> Any:
    if arrangement is None:
        return next(leaves)
    if isinstance(arrangement, Static):
        return arrangement.value
    kind, keys, children = arrangement
    items = [_build(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def unflatten(arrangement: Arrangement, leaves: Iterable[Any]) -> Any:
    return _build(arrangement, iter(leaves))
