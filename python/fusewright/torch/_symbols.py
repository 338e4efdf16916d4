"""PyTorch's symbolic sizes, as numbers at run time and as `Dim`s in a trace."""

import functools
import math
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils._sympy.functions import Identity
from torch.utils._sympy.printers import PythonPrinter

from fusewright._dim import Dim
from fusewright.torch._tensors import Symbolic, described

Expression = Any


def expression_of(number: Any) -> Expression:
    return number.node.expr if isinstance(number, Symbolic) else sympy.Integer(number)


@functools.lru_cache(4096)
def _code_of(expression: Expression) -> CodeType:
    return compile(PythonPrinter().doprint(expression), "<size>", "eval")


def evaluate(expression: Expression, values: Mapping[Expression, Any]) -> Any:
    """As PyTorch evaluates its guards: by printing it as Python."""
    names = {symbol.name: value for symbol, value in values.items()}
    return eval(_code_of(expression), {"math": math, "torch": torch, **names})


def _is_polynomial(expression: Expression) -> bool:
    is_power = expression.is_Pow and expression.exp.is_Integer and expression.exp > 0
    return bool(expression.is_Add or expression.is_Mul or is_power) and all(
        part.is_integer for part in expression.args
    )


def atoms_of(expression: Expression) -> Iterator[Expression]:
    """The parts, such as `s0` or `s1 // 2`, of which it is a polynomial."""
    if _is_polynomial(expression):
        for part in expression.args:
            yield from atoms_of(part)
    elif not expression.is_Integer:
        yield expression


def may_be_negative(size: Any) -> bool:
    """Whether one of its atoms may be, and so could not be the length of an axis."""
    if not isinstance(size, torch.SymInt) or size.node.shape_env is None:
        return False
    bounds = size.node.shape_env.bound_sympy
    return any(bounds(atom).lower < 0 for atom in atoms_of(size.node.expr))


def polynomial_of(size: Any) -> Expression:
    """The length of an axis, with atoms that could be lengths too."""
    return Identity(expression_of(size)) if may_be_negative(size) else expression_of(size)


def to_dim(expression: Expression, atoms: Mapping[Expression, int | Dim]) -> Any:
    if not _is_polynomial(expression):
        return int(expression) if expression.is_Integer else atoms[expression]
    parts = [to_dim(part, atoms) for part in expression.args]
    if expression.is_Pow:
        return math.prod([parts[0]] * parts[1])
    return sum(parts) if expression.is_Add else math.prod(parts)


class Formula:
    """Computes an expression from the values of its symbols."""

    __name__ = "formula"

    def __init__(self, expression: Expression) -> None:
        self.symbols = sorted(expression.free_symbols, key=str)
        self._evaluate = functools.lru_cache(64)(
            lambda *values: evaluate(expression, dict(zip(self.symbols, values, strict=True)))
        )

    def __call__(self, *values: int) -> Any:
        return self._evaluate(*values)


def find_sources(graph: fx.Graph) -> dict[Expression, tuple[fx.Node, int | None]]:
    """For each symbol, an input that is it, or an input and the axis whose size it is."""
    sources: dict[Expression, tuple[fx.Node, int | None]] = {}
    for node in graph.find_nodes(op="placeholder"):
        value = described(node)
        if isinstance(value, torch.SymInt):
            sources[expression_of(value)] = (node, None)
        elif isinstance(value, torch.Tensor) and not value.is_nested:
            for axis, size in enumerate(value.shape):
                sources.setdefault(expression_of(size), (node, axis))
    return {symbol: source for symbol, source in sources.items() if symbol.is_Symbol}
