"""Compiled functions."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import itertools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, overload

import numpy

from fusewright import _tree
from fusewright._aliases import Aliases
from fusewright._core import Compiled, DType, Emit, Explanation, Node, Options, Tensor, Variable
from fusewright._dtypes import dtype_named
from fusewright._tracing import RuleFreed, fail, keeping_rules, state, tracing
from fusewright._value import Value, to_node

# The number of the arrangement that is just positional leaves.
_FLAT = 0
# Types whose objects go to the library as they are.
_PLAIN_TYPES: set[type] = {int, float, Tensor, numpy.ndarray}

_Settings = ParamSpec("_Settings")


def emit_named(name: str) -> Emit:
    if name not in Emit.__members__:
        raise ValueError(f"cannot emit {name!r}; use one of {', '.join(Emit.__members__)}")
    return Emit[name]


def _is_changed_in_place(leaf: Any) -> bool:
    """Whether `leaf += 1` would write it. A result with no axes is like one of NumPy's numbers."""
    if isinstance(leaf, Tensor):
        return leaf.ndim > 0
    return not isinstance(leaf, int | float | _tree.Scalar)


class Function:
    """What `jit` returns. Calls are thread-safe, and release the GIL while kernels run."""

    def __init__(
        self, function: Callable[..., Any], options: Options, static: Sequence[str]
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._origin: Callable[[], Function] | None = None
        self._options = options
        self._compiled = Compiled(options, [], [])
        # By arrangement, what was compiled for objects such as `self`, and goes with them.
        self._for_objects: dict[int, tuple[Compiled, list[weakref.ref[object]]]] = {}
        # By arrangement, a second trace for `vjp`, if the rules of the first have been freed.
        self._for_vjp: dict[int, Compiled] = {}
        # By arrangement, the keys in the results that the arguments do not keep alive.
        self._result_keys: dict[int, dict[int, object]] = {}
        self._static = tuple(static)
        for name in static:
            if name not in inspect.signature(function).parameters:
                raise ValueError(f"jit: static names {name!r}, which is not a parameter")
        # The library knows an arrangement by its number.
        self._counter = itertools.count(_FLAT + 1)
        self._numbers: dict[_tree.Arrangement, int] = {}
        self._arrangements: dict[int, _tree.Arrangement] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.captured is not None:
            return self._options.apply_to(lambda: self._function(*args, **kwargs))
        if kwargs or self._static or not _PLAIN_TYPES.issuperset(map(type, args)):
            number, leaves = self._flatten(args, kwargs)
            number, results = self._compiled_for(number).call(self._trace, number, leaves)
        else:
            number, results = self._compiled.call(self._trace, _FLAT, args)
        arrangement = self._arrangements[number]
        return results[0] if arrangement is None else _tree.unflatten(arrangement, results)

    def into(self, outputs: Any, /, *args: Any, **kwargs: Any) -> None:
        """Writes the results into arrays, which may be strided and may be among the arguments."""
        number, leaves = self._flatten(args, kwargs)
        self._compiled_for(number).call_into(self._trace, number, leaves, _tree.flatten(outputs)[1])

    def vjp(self, /, *args: Any) -> tuple[Any, Callable[[Any], Any]]:
        """Runs forward now. The function that comes with the results maps cotangents, arranged as
        they are, to the arguments' gradients. The arguments must not be written until then."""
        number, leaves = self._flatten(args, {})
        kept = tuple(leaf if isinstance(leaf, int | float) else Tensor(leaf) for leaf in leaves)
        compiled = self._for_vjp.get(number) or self._compiled_for(number)
        with keeping_rules():
            try:
                result_number, results, flat_backward = compiled.vjp(self._trace, number, kept)
            except RuleFreed:
                compiled = self._for_vjp[number] = Compiled(self._options, [], [])
                result_number, results, flat_backward = compiled.vjp(self._trace, number, kept)

        def backward(cotangents: Any) -> Any:
            found = flat_backward(list(map(Tensor, _tree.flatten(cotangents)[1])))
            return self._unflatten(number, found)[0][: len(args)]

        return _tree.unflatten(self._arrangements[result_number], results), backward

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """The kernels of a first call with these arguments."""
        number, leaves = self._flatten(args, kwargs)
        with keeping_rules():
            try:
                return self._compiled_for(number).explain(self._trace, number, leaves)
            except RuleFreed:
                return Compiled(self._options, [], []).explain(self._trace, number, leaves)

    def dump(self, emit: str, /, *args: Any, arch: str = "", **kwargs: Any) -> str:
        """`emit` is graph, dot, kernel, cuda, ptx, llvm or asm. It needs no GPU."""
        number, leaves = self._flatten(args, kwargs)
        return self._compiled_for(number).dump(self._trace, number, leaves, emit_named(emit), arch)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By its name if it has taken its function's, and otherwise as what made it."""
        name = getattr(self, "__qualname__", "")
        with contextlib.suppress(KeyError, AttributeError):
            if operator.attrgetter(name)(sys.modules[self.__module__]) is self:
                return name
        if self._origin:
            return self._origin, ()
        return Function, (self._function, self._options, self._static)

    def __copy__(self) -> Function:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        """The function may be a method, whose object is then copied too."""
        copied = copy.deepcopy(self._function, memo)
        return self if copied is self._function else Function(copied, self._options, self._static)

    def _number_of(self, arrangement: _tree.Arrangement) -> int:
        if arrangement not in self._numbers:
            number = next(self._counter)
            self._arrangements[number] = arrangement
            forget = functools.partial(self._forget, weakref.ref(self), number)
            if watchers := [weakref.ref(x, forget) for x in _tree.identities_in(arrangement)]:
                self._for_objects[number] = (Compiled(self._options, [], []), watchers)
            self._numbers.setdefault(arrangement, number)
        return self._numbers[arrangement]

    @staticmethod
    def _forget(function: weakref.ref[Function], number: int, _: object) -> None:
        self = function()
        if self and self._for_objects.pop(number, None):
            self._numbers.pop(self._arrangements.pop(number), None)
            self._for_vjp.pop(number, None)
            self._result_keys.pop(number, None)

    def _compiled_for(self, number: int) -> Compiled:
        return self._for_objects[number][0] if number in self._for_objects else self._compiled

    def _flatten(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[int, tuple[Any, ...]]:
        if self._static:
            bound = inspect.signature(self._function).bind(*args, **kwargs)
            for name in bound.arguments.keys() & self._static:
                bound.arguments[name] = _tree.static(bound.arguments[name])
            args, kwargs = bound.args, bound.kwargs
        elif not kwargs and _PLAIN_TYPES.issuperset(map(type, args)):
            return _FLAT, args
        arrangement, leaves = _tree.flatten((args, kwargs))
        if state.captured is None and any(isinstance(leaf, Value) for leaf in leaves):
            fail(
                "a Value, such as fw.ones(3), has no contents to pass to a compiled function; "
                "pass a NumPy array, or make the Value inside a function that is given to jit"
            )
        _PLAIN_TYPES.update(type(leaf) for leaf in leaves if hasattr(leaf, "__dlpack__"))
        is_flat = not kwargs and all(_tree.is_leaf_type(type(arg)) for arg in args)
        given = tuple(leaf.tensor if isinstance(leaf, Variable) else leaf for leaf in leaves)
        return _FLAT if is_flat else self._number_of(arrangement), given

    def _unflatten(self, number: int, leaves: Sequence[Any]) -> Any:
        if number == _FLAT:
            return tuple(leaves), {}
        return _tree.unflatten(self._arrangements[number], leaves)

    def _trace(
        self, number: int, inputs: Sequence[Node], leaves: Sequence[Any]
    ) -> tuple[int, list[Node]]:
        given = [
            Value(node, Aliases(is_argument=_is_changed_in_place(leaf)))
            for node, leaf in zip(inputs, leaves, strict=True)
        ]
        args, kwargs = self._unflatten(number, given)
        with tracing(), keeping_rules():
            returned = self._function(*args, **kwargs)
            arrangement, results = _tree.flatten(returned)
            _tree.check_result(arrangement)
            watched = set(map(id, _tree.identities_in(self._arrangements.get(number))))
            if keys := {id(x): x for x in _tree.identities_in(arrangement) if id(x) not in watched}:
                self._result_keys.setdefault(number, {}).update(keys)
            return self._number_of(arrangement), list(map(to_node, results))


@overload
def jit(
    function: Callable[..., Any], /, *, static: str | Sequence[str] = (), **options: Any
) -> Function: ...
@overload
def jit(
    *, static: str | Sequence[str] = (), **options: Any
) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static: str | Sequence[str] = (),
    **options: Any,
) -> Any:
    """Compiles a function of arrays and numbers, or of tuples, lists and dicts of them.

    It is traced again for each value of any other argument, such as a bool or a string, and of the
    parameters that `static` names. The options are fuse, threads, cpu, reference, stop_at_nan,
    tf32, cuda_graph and default_float.
    """
    names = [static] if isinstance(static, str) else static
    decorate = functools.partial(Function, options=make_options(**options), static=names)
    return decorate if function is None else decorate(function)


def make_options(  # noqa: PLR0913 (one for each option)
    *,
    fuse: bool = True,
    threads: int = 0,
    cpu: str = "",
    reference: bool = False,
    stop_at_nan: bool = False,
    tf32: bool = False,
    cuda_graph: bool = False,
    default_float: object = DType.f32,
) -> Options:
    dtype = dtype_named(default_float)
    if dtype is None or dtype not in (DType.f32, DType.f64):
        raise ValueError(f"default_float must be f32 or f64, not {default_float!r}")
    return Options(fuse, threads, cpu, reference, stop_at_nan, tf32, cuda_graph, dtype)


def transform(make: Callable[_Settings, Function]) -> Callable[_Settings, Function]:
    """What a transform returns wraps a local function, so it pickles as a call of the transform."""

    @functools.wraps(make)
    def remembering(*args: _Settings.args, **kwargs: _Settings.kwargs) -> Function:
        function = make(*args, **kwargs)
        function._origin = functools.partial(remembering, *args, **kwargs)
        return function

    return remembering
