"""Speaks up where a write would have changed another array in NumPy.

`x += y` only rebinds `x`, and warns. `x[i] = y` changes `x` alone, and is an error otherwise.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from fusewright._core import Node, Size
from fusewright._tracing import current_label, fail, state

# Overlap is found by marking a byte for each element, so beyond this it is not looked for.
_MOST_MARKS = 1 << 28


def _slice(array: Any, axis: int, start: Any, stop: Any, step: int) -> Any:
    # The library also takes a bound in a list.
    start, stop = (next(iter(x), None) if isinstance(x, tuple) else x for x in (start, stop))
    return array[(slice(None),) * (axis % array.ndim) + (slice(start, stop, step),)]


def _integers(given: Any) -> Any:
    if isinstance(given, list):
        return tuple(map(_integers, given))
    return given.value() if isinstance(given, Size) else given


def _is_fixed(given: Any) -> bool:
    if isinstance(given, list):
        return all(map(_is_fixed, given))
    return not isinstance(given, Size) or given.is_constant


# The operations whose results share their operand's memory in NumPy. Each is given an array, the
# result's shape, and its own attributes.
_VIEWS: dict[str, Callable[..., Any]] = {
    "broadcast_to": lambda array, result, **_: numpy.broadcast_to(array, result),
    "flip": lambda array, _, axis: numpy.flip(array, axis),
    "moveaxis": lambda array, _, source, destination: numpy.moveaxis(array, source, destination),
    "slice": lambda array, _, **attributes: _slice(array, **attributes),
    "swapaxes": lambda array, _, axis1, axis2: array.swapaxes(axis1, axis2),
    "transpose": lambda array, _, axes=None: array.transpose(axes),
    **dict.fromkeys(
        ["expand_dims", "reshape", "squeeze"], lambda array, result, **_: array.reshape(result)
    ),
}


class _Step(NamedTuple):
    """How a view was made."""

    parent: Aliases
    name: str
    attributes: Mapping[str, Any]
    source: Node
    result: Node


class Aliases:
    """What NumPy would know of the memory behind a value."""

    __slots__ = (
        "_assigned_at", "_base", "_is_written_whole", "_marks", "_scope", "_seen", "_step",
        "_written_at", "is_argument", "is_lent", "replaces",
    )  # fmt: skip

    def __init__(self, step: _Step | None = None, *, is_argument: bool = False) -> None:
        self._step = step
        # The array that owns the memory, however many views lie between.
        self._base: Aliases | None = (step.parent._base or step.parent) if step else None
        self.is_argument = is_argument
        # It stands for an argument of a transformed function.
        self.is_lent = False
        self._written_at: str | None = None
        # If not, it was written through a view, which its other views may not overlap.
        self._is_written_whole = False
        # Which elements were written through views.
        self._marks: Any = None
        self._scope = state.scope
        # The line of each assignment to its items. A view is stale if its base has had more.
        self._assigned_at: list[str] = []
        self._seen = len(self._base._assigned_at) if self._base else 0
        # What `+=` would have written in its place.
        self.replaces: Aliases | None = None

    def of_results(
        self, name: str, attributes: Mapping[str, Any], source: Node, results: Sequence[Node]
    ) -> list[Aliases]:
        if name == "split":
            axis, start, pieces = _integers(attributes["axis"]), Size(0), []
            for piece in results:
                stop = start.add(piece.shape[axis])
                bounds = {"axis": axis, "start": start, "stop": stop, "step": 1}
                pieces += self.of_results("slice", bounds, source, [piece])
                start = stop
            return pieces
        return [
            Aliases(_Step(self, name, attributes, source, result) if name in _VIEWS else None)
            for result in results
        ]

    def of_any_view(self, source: Node, result: Node) -> Aliases:
        return Aliases(_Step(self, "", {}, source, result))

    def _chain(self) -> tuple[Aliases, ...]:
        return (self, self._base) if self._base else (self,)

    def _own_marks(self, base: Aliases) -> Any:
        """The same view of the base's marks. None if that would fix a size that varies."""
        steps: list[_Step] = []
        step = self._step
        while step:
            sizes = [step.source.shape, step.result.shape, *step.attributes.values()]
            if step.name not in _VIEWS or not _is_fixed(sizes):
                return None
            steps.append(step)
            step = step.parent._step
        if base._marks is None:
            shape = _integers(steps[-1].source.shape)
            if math.prod(shape) > _MOST_MARKS:
                return None
            base._marks = numpy.zeros(shape, bool)
        marks = base._marks
        for _, name, attributes, _, result in reversed(steps):
            plain = {key: _integers(given) for key, given in attributes.items()}
            marks = _VIEWS[name](marks, _integers(result.shape), **plain)
        return marks

    def _overlaps_a_write(self, base: Aliases) -> bool:
        marks = None if base._marks is None else self._own_marks(base)
        return marks is not None and bool(marks.any())

    def note_write(self) -> None:
        self._is_written_whole = True
        marks = self._own_marks(self._base) if self._base else None
        if marks is not None and marks.flags.writeable:
            marks[...] = True
        for link in self._chain():
            link._written_at = current_label()
            if link.is_argument:
                _warn(
                    link._written_at,
                    "the caller's array; write `x = x + y`, return x, and store it with `into`",
                )

    def prepare_assignment(self, source: Aliases | None) -> None:
        if any(link.is_argument or link.is_lent for link in self._chain()):
            fail("an argument cannot be assigned into; write x = x.copy() first, and return x")
        if self._base:
            fail("a view cannot be assigned into; write a[i, j] for a[i][j], or else copy it first")
        if self._scope is not state.scope:
            fail("a step or a branch cannot assign into an array from outside it; pass that in")
        # This completes `x[i] += y`.
        if source and source.replaces and source.replaces._base is self:
            self._written_at = self._marks = None

    def note_assignment(self) -> None:
        self._assigned_at.append(current_label())

    def note_read(self) -> None:
        if self._base and len(self._base._assigned_at) > self._seen:
            fail(
                f"this is a view of an array that has changed at {self._base._assigned_at[-1]}; "
                "take the view again, or copy it before that line"
            )
        for link in self._chain():
            if link._written_at and (
                link is self or link._is_written_whole or self._overlaps_a_write(link)
            ):
                _warn(
                    link._written_at,
                    f"the value that is used at {current_label()}; write `x = x + y`, and build "
                    "that value anew with where, scatter or concat",
                )
                link._written_at = link._marks = None


def _warn(label: str, unchanged: str) -> None:
    warnings.warn(
        f"{label}: in a trace, an assignment such as `x += y` does not change {unchanged}",
        stacklevel=2,
    )
