"""Shows what any function or program compiles to."""

from collections.abc import Callable
from typing import Any

from fusewright._core import Explanation
from fusewright._jit import Function, jit
from fusewright._program import Program


def _compiled(subject: Callable[..., Any]) -> Function | Program:
    return subject if isinstance(subject, Function | Program) else jit(subject)


def explain(subject: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """The kernels of a program, or of a function for these arguments."""
    return _compiled(subject).explain(*args, **kwargs)


def dump(subject: Callable[..., Any], emit: str, /, *args: Any, **kwargs: Any) -> str:
    """`emit` is graph, dot, kernel, cuda, ptx, llvm or asm. `arch=` names a GPU or a CPU."""
    return _compiled(subject).dump(emit, *args, **kwargs)
