"""Functions whose derivatives users give."""

import functools
import inspect
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, overload

from fusewright import _core, _tree
from fusewright._core import Node
from fusewright._jit import jit
from fusewright._tracing import RuleFreed, fail, placing_errors, state
from fusewright._value import Value, to_node

_Nodes = Sequence[Node]
_Flat = Callable[[_Nodes], _Nodes]


def _held_weakly(rule: Callable[..., Any]) -> Callable[..., Any]:
    if state.rules is None:
        return rule
    state.rules.append(rule)
    reference = weakref.ref(rule)

    def call(*args: Any) -> Any:
        if alive := reference():
            return alive(*args)
        raise RuleFreed("custom_vjp: its rule has been freed, since the trace that used it ended")

    return call


def _derivatives(name: str, found: Any, model: Any) -> list[Node]:
    """One for each leaf of `model`. None stands for zeros, in all the leaves beneath its place."""
    if found is None:
        return [Node()] * len(_tree.flatten(model)[1])
    given, wanted = _tree.children_of(found), _tree.children_of(model)
    if given is None and wanted is None:
        return [to_node(found)] if _tree.is_leaf_type(type(model)) else []
    if given is None or wanted is None or given.keys() != wanted.keys():
        needed = "one value" if wanted is None else f"a {type(model).__name__} like {model}"
        fail(f"{name}: the rule returned {found}, where {needed} is needed")
    return [node for key in wanted for node in _derivatives(name, given[key], wanted[key])]


class _Call:
    """One call, as the library sees it: a function of a plain list."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._function = function
        self.arguments = tuple(arguments)
        self.results: Any = None

    def on(self, inputs: _Nodes) -> Any:
        return _tree.arranged_as(self.arguments, inputs)

    def run(self, with_rule: Callable[[_Flat, _Nodes], _Nodes]) -> Any:
        def expand(inputs: _Nodes) -> _Nodes:
            self.results = self._function(*self.on(inputs))
            return _tree.nodes_in(self.results)

        with placing_errors():
            outputs = with_rule(expand, _tree.nodes_in(self.arguments))
        return _tree.arranged_as(self.results, outputs)


class _WithRule:
    def __init__(self, function: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._fixed = sorted(nondiff_argnums)
        self._compiled = jit(self._traced)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            fail(f"a function with a rule cannot take {', '.join(bound.kwargs)} by keyword")
        arguments = list(bound.args)
        for position in self._fixed:
            if not 0 <= position < len(arguments):
                fail(f"nondiff_argnums: there is no argument at position {position}")
            if state.captured is None and isinstance(arguments[position], int | float):
                arguments[position] = _tree.static(arguments[position])
        return self._compiled(*arguments)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _traced(self, *args: Any) -> Any:
        fixed = [args[position] for position in self._fixed]

        def completed(others: Sequence[Any]) -> list[Any]:
            rest = iter(others)
            return [x if i in self._fixed else next(rest) for i, x in enumerate(args)]

        others = [x for i, x in enumerate(args) if i not in self._fixed]
        return self._apply(
            _Call(lambda *x: self._function(*completed(x)), others), fixed, completed
        )

    def _apply(self, call: _Call, fixed: list[Any], completed: Callable[[Any], list[Any]]) -> Any:
        raise NotImplementedError


class custom_jvp(_WithRule):
    """A function whose derivative, in both modes, is given to `defjvp`."""

    _rule: Callable[..., Any] | None = None

    def defjvp(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """`rule(primals, tangents)` returns the results, and their tangents.

        It must be linear in `tangents`. The arguments at `nondiff_argnums` come first.
        """
        self._rule = rule
        return rule

    def _apply(self, call: _Call, fixed: list[Any], completed: Callable[[Any], list[Any]]) -> Any:
        def linearise(inputs: _Nodes, tangents: _Nodes) -> _Nodes:
            if self._rule is None:
                fail("custom_jvp: the function has no derivative yet; give it one with defjvp")
            returned = self._rule(*fixed, call.on(inputs), call.on(tangents))
            found = _tree.pair_in(returned, "custom_jvp: the rule must return (results, tangents)")[
                1
            ]
            return _derivatives("custom_jvp", found, call.results)

        return call.run(lambda f, inputs: _core.call_with_jvp(f, inputs, _held_weakly(linearise)))


class CustomVjp(_WithRule):
    """A function whose derivative is given to `defvjp`."""

    _rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd` takes the arguments, and returns the results and any residuals.

        `bwd(residuals, cotangents)` returns a tuple with each argument's gradient. The arguments at
        `nondiff_argnums` come first, and get none.
        """
        self._rules = fwd, bwd

    def _apply(self, call: _Call, fixed: list[Any], completed: Callable[[Any], list[Any]]) -> Any:
        def record(inputs: _Nodes, _: _Nodes) -> _Flat:
            if self._rules is None:
                fail("custom_vjp: the function has no derivative yet; give it one with defvjp")
            fwd, bwd = self._rules
            returned = fwd(*completed(call.on(inputs)))
            residuals = _tree.pair_in(returned, "custom_vjp: fwd must return (results, residuals)")[
                1
            ]

            def backward(cotangents: _Nodes) -> _Nodes:
                found = bwd(*fixed, residuals, _tree.arranged_as(call.results, cotangents))
                return _derivatives("custom_vjp", found, call.arguments)

            return backward

        return call.run(
            lambda f, inputs: _core.call_with_vjp(f, inputs, _held_weakly(record), False)
        )


@overload
def custom_vjp(
    forward: Callable[..., Any], *, nondiff_argnums: Sequence[int] = ()
) -> CustomVjp: ...
@overload
def custom_vjp(
    forward: Callable[..., Any],
    backward: Callable[[list[Value], Any, Any], Any],
    *,
    elementwise: bool = False,
) -> Callable[..., Any]: ...
def custom_vjp(
    forward: Callable[..., Any],
    backward: Callable[[list[Value], Any, Any], Any] | None = None,
    *,
    elementwise: bool = False,
    nondiff_argnums: Sequence[int] = (),
) -> Callable[..., Any]:
    """`forward`, whose gradients are `backward(inputs, output, cotangent)` or come from `defvjp`.

    `elementwise` promises that each element of the output depends only on the same element of the
    inputs. An untaken branch of `where` then contributes exactly zero through it.
    """
    if elementwise if backward is None else nondiff_argnums:
        raise TypeError(
            "custom_vjp: elementwise goes with backward, and nondiff_argnums with defvjp"
        )
    if backward is None:
        return CustomVjp(forward, nondiff_argnums)

    @functools.wraps(forward, updated=())
    def traced(*args: Any) -> Any:
        call = _Call(forward, [Value(to_node(x)) for x in args])

        def record(inputs: _Nodes, outputs: _Nodes) -> _Flat:
            def pull_back(cotangents: _Nodes) -> _Nodes:
                output, g = (_tree.arranged_as(call.results, x) for x in (outputs, cotangents))
                found = backward(list(map(Value, inputs)), output, g)
                return [to_node(found)] if isinstance(found, Value) else list(map(to_node, found))

            return pull_back

        return call.run(
            lambda f, inputs: _core.call_with_vjp(f, inputs, _held_weakly(record), elementwise)
        )

    return traced
