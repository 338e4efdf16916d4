"""Maps a function of one example over many."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from fusewright import _core, _tree
from fusewright._core import Node
from fusewright._dim import Dim, to_size
from fusewright._jit import Function, jit, transform
from fusewright._tracing import fail, placing_errors
from fusewright._value import lent, to_node

# For each leaf, its axis and its name.
_Axes = list[tuple[int | None, str]]


def _axes_for(option: str, given: Any, tree: Any, name: str) -> _Axes:
    """An axis, or None, stands for all the leaves beneath its place."""
    if given is None or (isinstance(given, numbers.Integral) and not isinstance(given, bool)):
        if given is not None and not -(2**31) <= int(given) < 2**31:
            fail(f"vmap: axis {given} is out of range for {name}")
        return [(None if given is None else int(given), x) for x in _tree.leaf_names(tree, name)]
    axes, children = _tree.children_of(given), _tree.children_of(tree)
    if axes is None:
        fail(f"vmap: {option} gives {given!r} for {name}, where an integer or None is needed")
    if children is None or axes.keys() != children.keys():
        has = "is one value" if children is None else f"has the items {list(children)}"
        fail(f"vmap: {option} gives {given!r} for {name}, which {has}")
    return [
        x
        for key in children
        for x in _axes_for(option, axes[key], children[key], f"{name}[{key!r}]")
    ]


@transform
def vmap(
    function: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_size: int | Dim | None = None,
) -> Function:
    """A compiled function that applies `function` at each position along an axis of its arguments.

    `in_axes` is one axis for all arguments, or a tuple with an item for each. An item is an axis,
    None for an argument that all examples share, or a tuple, a list or a dict of those. Keyword
    arguments are mapped along axis 0. `out_axes` places the new axis in the results likewise.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        by_argument = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
        if len(by_argument) != len(args):
            fail(f"vmap: in_axes has {len(by_argument)} items, but there are {len(args)} arguments")
        names = _tree.argument_names(function, len(args))
        named = [*zip(by_argument, args, names, strict=True)]
        named += [(0, x, name) for name, x in (_tree.children_of(kwargs) or {}).items()]
        axes = [axis for item in named for axis in _axes_for("in_axes", *item)]
        arrangement, leaves = _tree.flatten((args, kwargs))
        # The others reach the function as they are, so a static number can still be a size.
        mapped = [i for i, (axis, _) in enumerate(axes) if axis is not None]
        returned: Any = None

        def trace(examples: Sequence[Node]) -> list[Node]:
            nonlocal returned
            for i, example in zip(mapped, examples, strict=True):
                leaves[i] = lent(example)
            positional, keywords = _tree.unflatten(arrangement, leaves)
            returned = function(*positional, **keywords)
            _tree.check_result(_tree.flatten(returned)[0])
            return _tree.nodes_in(returned)

        with placing_errors():
            results = _core.map_over(
                trace,
                [to_node(leaves[i]) for i in mapped],
                [axes[i] for i in mapped],
                lambda: _axes_for("out_axes", out_axes, returned, "result"),
                None if axis_size is None else to_size(axis_size),
            )
        return _tree.arranged_as(returned, results)

    return jit(functools.wraps(function, updated=())(call))
