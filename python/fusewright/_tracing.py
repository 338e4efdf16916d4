"""What this thread knows of the trace that it is making."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from fusewright._core import Tensor

_PACKAGE = os.path.dirname(__file__) + os.sep


class _State(threading.local):
    # By identity, so that an array is one input however often it is used. None outside a trace.
    captured: dict[int, tuple[object, Tensor]] | None = None
    label: str | None = None


state = _State()


@contextmanager
def tracing() -> Iterator[None]:
    outer, state.captured = state.captured, {}
    try:
        yield
    finally:
        state.captured = outer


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
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def capture(array: object) -> Tensor:
    if state.captured is None:
        return Tensor(array)
    if id(array) not in state.captured:
        state.captured[id(array)] = (array, Tensor(array))
    return state.captured[id(array)][1]
