"""Shows kernels by name in `torch.profiler`."""

import contextlib
from collections.abc import Callable

from torch._C._profiler import _RecordFunctionFast

from fusewright._core import watch_steps


def run_profiled(work: Callable[[], None]) -> None:
    with contextlib.ExitStack() as open_event:

        def begin(name: str) -> None:
            open_event.close()
            open_event.enter_context(_RecordFunctionFast(f"fusewright::{name}"))

        watch_steps(begin, work)
