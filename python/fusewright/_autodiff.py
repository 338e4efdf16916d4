"""Differentiation from graph to graph. Results can be differentiated again."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy

from fusewright import _core, _tree
from fusewright._core import Node, Tensor
from fusewright._jit import Function, jit, transform
from fusewright._tracing import fail, placing_errors, state, tracing
from fusewright._tree import arranged_as, nodes_in
from fusewright._value import Value, lent

Positions = int | Sequence[int]


def _distinguished(tree: Any) -> Any:
    """Gives each value its own identity, so that one that is passed twice has two gradients."""
    return _tree.unflatten(_tree.flatten(tree)[0], map(lent, _core.distinguish(nodes_in(tree))))


def gradients(outputs: Any, inputs: Any, cotangents: Any = None) -> Any:
    """Inside a trace: the gradients of the sum of `outputs * cotangents`, arranged as `inputs`.

    Each is a value, or a tuple, a list or a dict of them. An input that is not used gets zeros.
    """
    results = nodes_in(outputs)
    seeds = [Node(1)] * len(results) if cotangents is None else nodes_in(cotangents)
    with placing_errors():
        return arranged_as(inputs, _core.gradients(results, nodes_in(inputs), seeds))


def _split_aux(name: str, returned: Any, has_aux: bool) -> tuple[Any, Any]:
    requirement = f"{name}: with has_aux, the function must return a pair"
    return _tree.pair_in(returned, requirement) if has_aux else (returned, None)


def _differentiated(
    name: str,
    function: Callable[..., Any],
    argnums: Positions,
    has_aux: bool,
    finish: Callable[[Any, Any, Any], Any],
) -> Function:
    """`finish` is given the outputs, the chosen arguments and any auxiliary result."""

    def call(*args: Any, **kwargs: Any) -> Any:
        arguments = list(args)
        for position in argnums if isinstance(argnums, Iterable) else [argnums]:
            if not -len(args) <= position < len(args):
                fail(f"{name}: there is no argument at position {position} among {len(args)}")
            arguments[position] = _distinguished(args[position])
        outputs, aux = _split_aux(name, function(*arguments, **kwargs), has_aux)
        if not isinstance(argnums, Iterable):
            return finish(outputs, arguments[argnums], aux)
        return finish(outputs, tuple(arguments[position] for position in argnums), aux)

    return jit(functools.wraps(function, updated=())(call))


@transform
def value_and_grad(
    function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False
) -> Function:
    """A compiled function that returns `function`'s value, and the gradients of its sum.

    With `has_aux`, the value is a pair, of which only the first item is differentiated.
    """

    def finish(outputs: Any, inputs: Any, aux: Any) -> Any:
        return (outputs, aux) if has_aux else outputs, gradients(outputs, inputs)

    return _differentiated("grad", function, argnums, has_aux, finish)


def _derivative(
    name: str,
    function: Callable[..., Any],
    argnums: Positions,
    has_aux: bool,
    derive: Callable[[Any, Any], Any],
) -> Function:
    def finish(outputs: Any, inputs: Any, aux: Any) -> Any:
        return (derive(outputs, inputs), aux) if has_aux else derive(outputs, inputs)

    return _differentiated(name, function, argnums, has_aux, finish)


@transform
def grad(function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A compiled function that returns the gradients of the sum of `function`.

    With `has_aux`, `function` returns a pair, and its second item follows the gradients.
    """
    return _derivative("grad", function, argnums, has_aux, gradients)


def _jacobians(outputs: Any, inputs: Any, forward: bool) -> Any:
    arrangement, results = _tree.flatten(outputs)
    with placing_errors():
        blocks = iter(_core.jacobians(nodes_in(results), nodes_in(inputs), forward))
    return _tree.unflatten(arrangement, [arranged_as(inputs, blocks) for _ in results])


@transform
def jacfwd(function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A compiled function that returns, in place of each result, its derivatives.

    Each has the result's axes, and then the argument's. Forward mode suits few inputs.
    """
    derive = functools.partial(_jacobians, forward=True)
    return _derivative("jacfwd", function, argnums, has_aux, derive)


@transform
def jacrev(function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False) -> Function:
    """`jacfwd` by reverse mode, which suits few outputs."""
    derive = functools.partial(_jacobians, forward=False)
    return _derivative("jacrev", function, argnums, has_aux, derive)


@transform
def hessian(
    function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False
) -> Function:
    """A compiled function that returns the second derivatives."""
    return jacfwd(jacrev(function, argnums, has_aux), argnums, has_aux)


def jvp(
    function: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`function(*primals)`, its derivative along `tangents`, and any auxiliary result.

    Outside a trace, each call compiles anew.
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        fail("jvp: primals and tangents must be tuples, with an item for each argument")
    if state.captured is None:
        results: tuple[Any, ...] = jit(lambda x, t: jvp(function, x, t, has_aux))(primals, tangents)
        return results
    names, of_tangents = (
        [
            name
            for item, parameter in zip(
                given, _tree.argument_names(function, len(given)), strict=True
            )
            for name in _tree.leaf_names(item, parameter)
        ]
        for given in (primals, tangents)
    )
    if names != of_tangents:
        fail(f"jvp: the primals are {', '.join(names)}, but the tangents {', '.join(of_tangents)}")
    arguments = _distinguished(primals)
    outputs, aux = _split_aux("jvp", function(*arguments), has_aux)
    with placing_errors():
        found = _core.push_forward(
            nodes_in(outputs), nodes_in(arguments), nodes_in(tangents), names
        )
    return (outputs, arranged_as(outputs, found), aux)[: 3 if has_aux else 2]


def vjp(function: Callable[..., Any], *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Inside a trace: `function(*args)`, and a function from its cotangents to the gradients.

    With `has_aux`, `function` returns a pair, and its second item follows those.
    """
    arguments = _distinguished(args)
    outputs, aux = _split_aux("vjp", function(*arguments), has_aux)
    return (outputs, functools.partial(gradients, outputs, arguments), aux)[: 3 if has_aux else 2]


def gradcheck(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    *,
    step: float = 1e-6,
    atol: float = 1e-6,
    rtol: float = 1e-4,
) -> bool:
    """Compares gradients with central differences in f64. Raises an `Error` if they disagree."""

    def traced(inputs: Sequence[Node]) -> list[Node]:
        with tracing():
            return nodes_in(function(*map(Value, inputs)))

    tensors = [Tensor(numpy.asarray(x) if numpy.isscalar(x) else x) for x in arguments]
    if disagreement := _core.gradcheck(traced, tensors, step, atol, rtol):
        fail(f"gradcheck: {disagreement}")
    return True
