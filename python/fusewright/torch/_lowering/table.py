"""The table of lowerings, and how one is applied to a node."""

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from numpy.typing import NDArray
from torch import fx
from torch._ops import OpOverload

from fusewright import ops
from fusewright._core import DType
from fusewright._dim import Dim
from fusewright._dtypes import bf16, f16, f32, f64, i64, to_dtype, u8
from fusewright._tracing import labelled
from fusewright._value import Operand, Value, to_value
from fusewright.torch._report import location_of
from fusewright.torch._tensors import described, example, memory_order, tensors_of

Size = int | Dim
Listed = int | Sequence[int]
_Function = TypeVar("_Function", bound=Callable[..., Any])
# The result's fake tensor says all that these do.
_RESULT_OPTIONS = {
    "dtype",
    "layout",
    "device",
    "pin_memory",
    "memory_format",
    "non_blocking",
    "requires_grad",
}


_RESULT_SIZES = {"size", "end", "length"}


class Unsupported(Exception):
    """The node is left to PyTorch, for this reason."""


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    is_random: bool
    # The first argument only says what the result is like, and is not passed on.
    skips_first: bool


@dataclass(frozen=True)
class Call:
    """What a lowering knows beyond its arguments. Its result is converted to `dtype`."""

    node: fx.Node
    dtype: DType
    shape: tuple[Size, ...]
    key: Value | None
    # What an index check is called in errors.
    check_name: str
    # The lowering is only being tried, outside any trace.
    is_trial: bool

    def example(self, position: int) -> Any:
        """An argument in the call that was traced. PyTorch guards on whatever decides a shape."""
        given = self.node.args[position]
        return example(described(given)) if isinstance(given, fx.Node) else given

    def table(self, array: NDArray[Any]) -> Value:
        """An array that the region keeps, on the CPU."""
        return ops.full(array.shape, 0, array.dtype) if self.is_trial else to_value(array)

    @property
    def is_cpu(self) -> bool:
        return bool(tensors_of(self.node)[0].is_cpu)

    def memory_order(self) -> list[int]:
        """The result's axes, from the longest stride on. Temporaries are row-major, so a lowering
        that needs some does best to work with the axes in this order."""
        return memory_order(tensors_of(self.node)[0]) or list(range(len(self.shape)))

    def from_memory_order(self, x: Value) -> Value:
        order = self.memory_order()
        return ops.transpose(x, sorted(range(len(order)), key=order.__getitem__))


_table: dict[str, Lowering] = {}


def lowers(
    names: str, *, is_random: bool = False, skips_first: bool = False
) -> Callable[[_Function], _Function]:
    """A name is one overload, as in `max.dim`, or all that write no argument, as in `add`."""

    def register(function: _Function) -> _Function:
        _table.update(dict.fromkeys(names.split(), Lowering(function, is_random, skips_first)))
        return function

    return register


def find_lowering(target: Any) -> Lowering | None:
    if not isinstance(target, OpOverload):
        return None
    overload = str(target).removeprefix("aten.")
    if overload in _table or target._schema.is_mutable:
        return _table.get(overload)
    return _table.get(overload.rpartition(".")[0])


def _given_nodes(node: fx.Node) -> Iterator[tuple[fx.Node, bool]]:
    """Each node among the arguments, and whether it stands for a size."""
    lowering = find_lowering(node.target)
    assert lowering is not None and isinstance(node.target, OpOverload)
    for position, parameter in enumerate(node.target._schema.arguments):
        given = (
            node.args[position] if position < len(node.args) else node.kwargs.get(parameter.name)
        )
        is_size = "int" in str(parameter.type).lower()
        if is_size and parameter.name in _RESULT_SIZES:
            continue
        for item in given if isinstance(given, list | tuple) else [given]:
            if isinstance(item, fx.Node) and not (position == 0 and lowering.skips_first):
                yield item, is_size


def operands_of(node: fx.Node) -> list[fx.Node]:
    """The tensors and the numbers that a lowered node computes with."""
    if node.target is operator.getitem:
        return node.all_input_nodes
    return [given for given, is_size in _given_nodes(node) if not is_size]


def sizes_in(node: fx.Node) -> list[Any]:
    """Those that a lowered node is given, and those of its results."""
    sizes: list[Any] = [size for result in tensors_of(node) for size in result.shape]
    if node.target is operator.getitem:
        return sizes
    return sizes + [described(given) for given, is_size in _given_nodes(node) if is_size]


def lower(
    node: fx.Node,
    value_of: Callable[[fx.Node], Any],
    size_of: Callable[[Any], Size],
    key: Value | None,
    check_name: str | None = None,
) -> Any:
    """Without a `check_name`, it is a trial."""
    lowering = find_lowering(node.target)
    assert lowering is not None
    given_as: dict[fx.Node, Any] = {
        given: size_of(described(given)) if is_size else value_of(given)
        # A size that is also an operand serves as both.
        for given, is_size in sorted(_given_nodes(node), key=operator.itemgetter(1))
    }
    options = {name: given for name, given in node.kwargs.items() if name not in _RESULT_OPTIONS}
    args, kwargs = fx.node.map_arg((node.args[lowering.skips_first :], options), given_as.get)
    if any(isinstance(given, complex) for given in (*args, *kwargs.values())):
        raise Unsupported("fusewright has no complex numbers")
    expected = [(to_dtype(x.dtype), tuple(map(size_of, x.shape))) for x in tensors_of(node)]
    call = Call(node, *expected[0], key, check_name or "index", is_trial=check_name is None)
    try:
        inspect.signature(lowering.function).bind(call, *args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"this form is not supported: {error}") from None
    with labelled(location_of(node)):
        found = lowering.function(call, *args, **kwargs)
        results = found if isinstance(found, tuple | list) else [found]
        fitted = [_fitted(x, *wanted) for x, wanted in zip(results, expected, strict=True)]
    return fitted[0] if isinstance(described(node), torch.Tensor) else fitted


def _fitted(x: Operand, dtype: DType, shape: tuple[Size, ...]) -> Value:
    result = converted(x, dtype)
    return result if result.shape == shape else ops.broadcast_to(result, shape)


def is_floating(dtype: DType) -> bool:
    return dtype in (f16, bf16, f32, f64)


def converted(x: Operand, dtype: DType) -> Value:
    """PyTorch wraps a negative float into uint8, where `cast` would give 0."""
    if dtype == u8 and isinstance(x, Value) and is_floating(x.dtype):
        x = ops.cast(x, i64)
    return ops.cast(x, dtype)


def widened(x: Operand, dtype: DType) -> Value:
    """`x` as a `dtype`, in the precision in which PyTorch computes with that."""
    return ops.cast(converted(x, dtype), f32) if dtype in (f16, bf16) else converted(x, dtype)


def resolved(axis: int, x: Value) -> int:
    """PyTorch lets 0 and -1 name an axis of a scalar."""
    return axis % max(x.ndim, 1)


def at_least_1d(x: Value) -> Value:
    return x if x.ndim else x[None]


def with_defaults(given: Sequence[Any], defaults: list[Any]) -> list[Any]:
    return [*given, *defaults[len(given) :]]


def per_axis(given: Listed, rank: int) -> list[int]:
    return [given] * rank if isinstance(given, int) else list(given) * (rank // len(given))
