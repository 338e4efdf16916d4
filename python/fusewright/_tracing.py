"""What this thread knows of the trace that it is making."""

import contextlib
import mmap
import os
import re
import sys
import threading
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple, NoReturn

import numpy

from fusewright._core import Device, DType, Error, Tensor, contents_of

_NOT_THE_USERS = (
    *(os.path.dirname(file) + os.sep for file in (__file__, numpy.__file__)),
    contextlib.__file__,
)
# A larger array is read at its first use and at the end, so that a loop does not multiply the cost.
_MOST_BYTES_READ_AT_EACH_USE = 1 << 16


def _checksum(contents: Any) -> int:
    checksum = 0
    pieces = numpy.nditer(
        contents,
        ["external_loop", "buffered", "growinner", "zerosize_ok"],
        ["readonly", "contig"],  # type: ignore[list-item]
    )
    for piece in pieces:
        checksum = zlib.crc32(numpy.asarray(piece).data, checksum)
    return checksum


def _is_read_only_file(array: object) -> bool:
    """Any other read-only array may be a view of one that is written."""
    while (base := getattr(array, "base", None)) is not None:
        array = base
    return isinstance(array, mmap.mmap) and memoryview(array).readonly


class _Watch(NamedTuple):
    contents: Any
    checksum: int
    first_use: str

    def check_unchanged(self, until: str) -> None:
        if _checksum(self.contents) != self.checksum:
            raise Error(
                f"{self.first_use}: an array that is used here was written before {until}, and "
                "the compiled function would see only its last contents; use a copy of it here"
            )


class _Captures:
    def __init__(self) -> None:
        # By identity, so that an array is one input however often it is used.
        self._known: dict[int, tuple[object, Tensor, _Watch | None]] = {}
        # By memory, since an expression such as `w.T` makes a new array each time.
        self.watches: dict[Hashable, _Watch] = {}

    def use(self, array: object) -> Tensor:
        if id(array) not in self._known:
            tensor = Tensor(array)
            self._known[id(array)] = array, tensor, self._watch(array, tensor)
        _, tensor, watch = self._known[id(array)]
        if watch and watch.contents.nbytes <= _MOST_BYTES_READ_AT_EACH_USE:
            watch.check_unchanged(f"its use at {current_label()}")
        return tensor

    def _watch(self, array: object, tensor: Tensor) -> _Watch | None:
        if (
            tensor.device != Device("cpu")
            or tensor.dtype is DType.bf16
            or _is_read_only_file(array)
        ):
            return None
        view = contents_of(tensor)
        # An axis that is broadcast repeats the same memory.
        view = view[(..., *(slice(None if stride else 1) for stride in view.strides))]
        memory = view.ctypes.data, view.shape, view.strides, view.itemsize
        if memory not in self.watches:
            self.watches[memory] = _Watch(view, _checksum(view), current_label())
        return self.watches[memory]


class _State(threading.local):
    # None outside a trace.
    captured: _Captures | None = None
    label: str | None = None
    rules: list[object] | None = None
    # Stands for the step or the branch that is being traced.
    scope: object = None


state = _State()


@contextmanager
def tracing() -> Iterator[None]:
    captured = _Captures()
    outer, state.captured = state.captured, captured
    try:
        yield
        for watch in captured.watches.values():
            watch.check_unchanged("the function returned")
    finally:
        state.captured = outer


class RuleFreed(Error):
    """A trace is differentiated after one of its custom rules has been freed."""


@contextmanager
def keeping_rules() -> Iterator[None]:
    """Keeps custom rules alive, so that graphs need only refer to them weakly.

    A rule often refers to the object that owns the graph, and Python cannot see that cycle.
    """
    outer = state.rules
    state.rules = [] if outer is None else outer
    try:
        yield
    finally:
        state.rules = outer


@contextmanager
def inner_scope() -> Iterator[None]:
    outer, state.scope = state.scope, object()
    try:
        yield
    finally:
        state.scope = outer


@contextmanager
def labelled(label: str) -> Iterator[None]:
    outer, state.label = state.label, label
    try:
        yield
    finally:
        state.label = outer


def current_label() -> str:
    """The line of the user's code that is running."""
    if state.label is not None:
        return state.label
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def capture(array: object) -> Tensor:
    return Tensor(array) if state.captured is None else state.captured.use(array)


@contextmanager
def placing_errors() -> Iterator[None]:
    """Starts the library's messages with the user's line, unless they have a line already."""
    try:
        yield
    except Error as error:
        if type(error) is Error and not re.match(r"\S+:\d+: ", str(error)):
            error.args = (f"{current_label()}: {error}",)
        raise


def fail(message: str) -> NoReturn:
    raise Error(f"{current_label()}: {message}")
