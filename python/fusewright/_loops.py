"""Loops and branches. Their functions are traced for one step, however many steps there are."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from fusewright import _core, _tree
from fusewright._core import Node
from fusewright._dim import Dim, to_size
from fusewright._jit import Function, jit
from fusewright._tracing import current_label, fail, inner_scope, placing_errors, state
from fusewright._value import Operand, Value, to_node


def _with_truths_traced(tree: Any) -> Any:
    """Elsewhere True and False are static, but a step or a branch may change them."""
    if isinstance(tree, bool | numpy.bool_):
        return Value(Node(bool(tree)))
    if isinstance(tree, dict):
        changed = tree.copy()
        changed.update({key: _with_truths_traced(item) for key, item in tree.items()})
        return changed
    if not isinstance(tree, tuple | list):
        return tree
    items = [_with_truths_traced(item) for item in tree]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def _checked(returned: Any) -> Any:
    tree = _with_truths_traced(returned)
    _tree.check_result(_tree.flatten(tree)[0])
    return tree


def _difference(first: Any, second: Any, name: str) -> tuple[str, str, str] | None:
    """The first item that is arranged otherwise, and what it is in each."""

    def described(tree: Any) -> str:
        if (children := _tree.children_of(tree)) is None:
            return "one value" if _tree.is_leaf_type(type(tree)) else repr(tree)
        return f"a dict of {list(children)}" if isinstance(tree, dict) else f"{len(children)} items"

    if described(first) != described(second):
        return name, described(first), described(second)
    others = _tree.children_of(second) or {}
    for key, child in (_tree.children_of(first) or {}).items():
        if found := _difference(child, others[key], f"{name}[{key!r}]"):
            return found
    return None


class _Tree:
    """What a loop is given, as a model for what each of its steps is."""

    def __init__(self, operation: str, tree: Any, name: str) -> None:
        self._operation, self._name = operation, name
        self._model = _with_truths_traced(tree)
        self.nodes = _core.NamedNodes(
            _tree.nodes_in(self._model), _tree.leaf_names(self._model, name)
        )

    def of(self, nodes: Sequence[Node]) -> Any:
        return _tree.arranged_as(self._model, nodes)

    def nodes_after_step(self, returned: Any) -> list[Node]:
        tree = _checked(returned)
        if found := _difference(self._model, tree, self._name):
            fail("{}: {} is {} before a step but {} after it".format(self._operation, *found))
        return _tree.nodes_in(tree)


def _size_or_none(size: int | Dim | None) -> _core.Size | None:
    return None if size is None else to_size(size)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | Dim | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Calls `f(state, x)` at each position along the first axis of `xs`.

    `f` returns the next state and an output. The result is the last state, and the outputs stacked.
    """
    if state.captured is None:
        return tuple(jit(lambda xs: scan(f, init, xs, length, reverse))(xs))
    start, arrays = _Tree("scan", init, "state"), _Tree("scan", xs, "xs")
    output: Any = None

    def step(current: Sequence[Node], items: Sequence[Node]) -> tuple[list[Node], list[Node]]:
        nonlocal output
        following, output = _tree.pair_in(
            f(start.of(current), arrays.of(items)),
            "scan: the step must return a pair of the next state and an output, which may be None",
        )
        output = _checked(output)
        return start.nodes_after_step(following), _tree.nodes_in(output)

    with placing_errors(), inner_scope():
        last, stacks = _core.scan(
            step, start.nodes, arrays.nodes, _size_or_none(length), reverse, current_label()
        )
    return start.of(last), _tree.arranged_as(output, stacks)


def fori_loop(
    lower: Operand,
    upper: Operand,
    body_fun: Callable[[Value, Any], Any],
    init_val: Any,
    *,
    max_steps: int | Dim | None = None,
) -> Any:
    """The state after `body_fun(i, state)`, for each `i` from `lower` up to `upper`.

    With bounds that are computed, it is a `while_loop`.
    """
    if state.captured is None:
        return jit(lambda: fori_loop(lower, upper, body_fun, init_val, max_steps=max_steps))()
    start = _Tree("fori_loop", init_val, "state")
    bounds = (to_node(int(x) if isinstance(x, numpy.integer) else x) for x in (lower, upper))
    with placing_errors(), inner_scope():
        last = _core.fori_loop(
            next(bounds),
            next(bounds),
            lambda i, current: start.nodes_after_step(body_fun(Value(i), start.of(current))),
            start.nodes,
            _size_or_none(max_steps),
            current_label(),
        )
    return start.of(last)


def _truth(operation: str, condition: Any) -> Node:
    if not isinstance(condition, bool | numpy.bool_) and not _tree.is_leaf_type(type(condition)):
        fail(f"{operation}: the condition must be one value, not {condition!r}")
    return to_node(_with_truths_traced(condition))


def while_loop(
    cond_fun: Callable[[Any], Operand],
    body_fun: Callable[[Any], Any],
    init_val: Any,
    *,
    max_steps: int | Dim | None = None,
) -> Any:
    """Applies `body_fun` to the state while `cond_fun` holds, but at most `max_steps` times.

    Reverse mode needs that limit.
    """
    if state.captured is None:
        return jit(lambda: while_loop(cond_fun, body_fun, init_val, max_steps=max_steps))()
    start = _Tree("while_loop", init_val, "state")
    with placing_errors(), inner_scope():
        last = _core.while_loop(
            lambda current: _truth("while_loop", cond_fun(start.of(current))),
            lambda current: start.nodes_after_step(body_fun(start.of(current))),
            start.nodes,
            _size_or_none(max_steps),
            current_label(),
        )
    return start.of(last)


def cond(
    pred: Operand, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands)` or `false_fun(*operands)`. Only the one that is chosen runs."""
    if state.captured is None:
        return jit(lambda pred, *given: cond(pred, true_fun, false_fun, *given))(pred, *operands)
    nodes = _tree.nodes_in(operands)
    returned: list[Any] = []

    def trace(branch: Callable[..., Any]) -> tuple[list[Node], list[str]]:
        returned.append(_checked(branch(*_tree.arranged_as(operands, nodes))))
        if found := _difference(returned[0], returned[-1], "result"):
            fail("cond: {} is {} in the true branch but {} in the false one".format(*found))
        return _tree.nodes_in(returned[-1]), _tree.leaf_names(returned[-1], "result")

    with placing_errors(), inner_scope():
        results = _core.cond(
            _truth("cond", pred), lambda: trace(true_fun), lambda: trace(false_fun), current_label()
        )
    return _tree.arranged_as(returned[0], results)


def checkpoint(fun: Callable[..., Any]) -> Function:
    """`fun`, whose gradient computes it again and saves nothing from inside it.

    As the step of a loop, it also has the loop save only about the square root of its states.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        returned: Any = None

        def trace() -> list[Node]:
            nonlocal returned
            returned = fun(*args, **kwargs)
            _tree.check_result(_tree.flatten(returned)[0])
            return _tree.nodes_in(returned)

        with placing_errors():
            results = _core.checkpoint(trace, current_label())
        return _tree.arranged_as(returned, results)

    return jit(functools.wraps(fun, updated=())(call))
