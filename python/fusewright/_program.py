"""Graphs with named inputs and outputs, as files hold them."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

from fusewright import _core, _tree
from fusewright._aliases import Aliases
from fusewright._core import Device, DType, Explanation, Node, Options, Size, Spec, Tensor, Variable
from fusewright._dtypes import dtype_named, to_dtype
from fusewright._jit import emit_named, make_options
from fusewright._tracing import keeping_rules, state, tracing
from fusewright._value import Array, Operand, Value, to_node

_PICKLED = "program.safetensors"


class TensorSpec(NamedTuple):
    """A size that varies is a string, such as "N"."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...]


def _described(spec: Spec) -> TensorSpec:
    shape = tuple(size.value() if size.is_constant else str(size) for size in spec.shape)
    return TensorSpec(spec.name, spec.dtype, shape)


def _in_order(
    arrays: Mapping[str, Array] | Sequence[Array], specs: Callable[[], list[Spec]], role: str
) -> list[Array]:
    if isinstance(arrays, Sequence):
        return list(arrays)
    if not isinstance(arrays, Mapping):
        raise TypeError(f"into takes the {role} as a dict of arrays by name, or a list of them")
    names = [spec.name for spec in specs()]
    if set(arrays) != set(names):
        raise _core.Error(f"into: the {role} are {names}, but {list(arrays)} were given")
    return [arrays[name] for name in names]


class Program:
    """What `load` and `trace` return."""

    def __init__(
        self, program: _core.Program, rules: object = None, options: Options | None = None
    ) -> None:
        self._program = program
        # Its graph refers to its custom rules only weakly.
        self._rules = rules
        self._options = options

    def __reduce__(self) -> tuple[Any, ...]:
        """As the file that `save` writes, so a copy has weights of its own."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, _PICKLED))
            devices = [str(variable.tensor.device) for variable in self.state().values()]
            return _unpickled, (path.read_bytes(), [*devices, "cpu"][0], self._options)

    @property
    def inputs(self) -> list[TensorSpec]:
        return list(map(_described, self._program.inputs()))

    @property
    def outputs(self) -> list[TensorSpec]:
        return list(map(_described, self._program.outputs()))

    def parameters(self) -> dict[str, Variable]:
        return dict(self._program.variables(True))

    def state(self) -> dict[str, Variable]:
        """The parameters and the buffers."""
        return dict(self._program.variables(False))

    @overload
    def run(self, inputs: Mapping[str, Array]) -> dict[str, Tensor]: ...
    @overload
    def run(self, inputs: Sequence[Array]) -> list[Tensor]: ...
    def run(
        self, inputs: Mapping[str, Array] | Sequence[Array]
    ) -> dict[str, Tensor] | list[Tensor]:
        """Maps a dict to a dict, or a list to a list. Thread-safe. It compiles on first use."""
        if isinstance(inputs, Sequence):
            return self._program.run(list(map(Tensor, inputs)))
        if not isinstance(inputs, Mapping):
            raise TypeError("run takes a dict of arrays by name, or a list of them")
        results = self._program.run_named({name: Tensor(array) for name, array in inputs.items()})
        return {spec.name: results[spec.name] for spec in self._program.outputs()}

    def into(
        self,
        outputs: Mapping[str, Array] | Sequence[Array],
        inputs: Mapping[str, Array] | Sequence[Array],
    ) -> None:
        """Writes the results into arrays, which may be strided and may be among the inputs."""
        self._program.into(
            _in_order(outputs, self._program.outputs, "outputs"),
            list(map(Tensor, _in_order(inputs, self._program.inputs, "inputs"))),
        )

    def __call__(self, *inputs: Operand) -> list[Value]:
        """Inside a trace: adds this program's operations to it."""
        return list(map(Value, self._program.inline(list(map(to_node, inputs)))))

    def to(self, target: object) -> Program:
        """Moves the weights to a device, or converts them to a dtype, in place."""
        if (dtype := dtype_named(target)) is not None:
            self._program.to(dtype)
        else:
            self._program.to(Device(str(target)))
        return self

    def compile(self, device: Device | str = "cpu") -> None:
        """Compiles now, for every value of the named sizes."""
        self._program.compile(Device(str(device)))

    def with_options(self, **options: Any) -> Program:
        """Takes the options of `jit`."""
        chosen = make_options(**options)
        return Program(self._program.with_options(chosen), self._rules, chosen)

    def with_sizes(self, **sizes: int) -> Program:
        given = {name: Size(size) for name, size in sizes.items()}
        return Program(self._program.with_sizes(given), self._rules, self._options)

    def with_gradients(self, *names: str) -> Program:
        """Adds an output `grad_NAME` for each input or parameter, of the first output's sum."""
        return Program(self._program.with_gradients(names), self._rules, self._options)

    def explain(self, device: Device | str = "cpu") -> Explanation:
        return self._program.explain(Device(str(device)))

    def dump(self, emit: str, /, *, arch: str = "") -> str:
        return self._program.dump(emit_named(emit), arch)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._program.save(path)

    def export_library(
        self,
        name: str,
        folder: str | os.PathLike[str],
        *,
        device: str = "cpu",
        cpu: str = "",
        target: str = "",
    ) -> list[Path]:
        """Writes a C library that needs no part of fusewright, and returns the files' paths."""
        return self._program.export_library(name, folder, device, cpu, target)


def _unpickled(saved: bytes, device: str, options: Options | None) -> Program:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, _PICKLED)).write_bytes(saved)
        program = _core.load(path, Device(device))
    return Program(program.with_options(options) if options else program, None, options)


def _declared(given: TensorSpec | Array, name: str) -> Spec:
    if not isinstance(given, TensorSpec):
        tensor = Tensor(given)
        given = TensorSpec(name, tensor.dtype, tensor.shape)
    shape = [Size.named(size) if isinstance(size, str) else Size(size) for size in given.shape]
    return Spec(given.name, to_dtype(given.dtype), shape)


def trace(
    function: Callable[..., Any],
    inputs: Sequence[TensorSpec | Array],
    output_names: Sequence[str] = (),
) -> Program:
    """Records a function of arrays as a program. The arrays that it captures are its weights.

    Each input is a `TensorSpec`, whose sizes may be names, or an example.
    """
    if isinstance(inputs, TensorSpec) or not isinstance(inputs, list | tuple):
        raise TypeError("trace takes its inputs as a list, with a TensorSpec or an array for each")
    names = _tree.argument_names(function, len(inputs))
    specs = [_declared(x, name.replace(" ", "")) for x, name in zip(inputs, names, strict=True)]

    def flat(nodes: Sequence[Node]) -> list[Node]:
        with tracing():
            returned = function(*(Value(node, Aliases(is_argument=True)) for node in nodes))
            _tree.check_result(_tree.flatten(returned)[0])
            return _tree.nodes_in(returned)

    listed = [output_names] if isinstance(output_names, str) else list(output_names)
    with keeping_rules():
        return Program(_core.trace(flat, specs, listed), state.rules)


def load(path: str | os.PathLike[str], device: Device | str = "cpu") -> Program:
    """Reads a saved program, a graph file or an ONNX model."""
    return Program(_core.load(path, Device(str(device))))


def parse_graph(text: str, source_name: str = "<graph>") -> Program:
    return Program(_core.parse_graph(text, source_name))


def parse_onnx(serialized: bytes, source_name: str = "<onnx>") -> Program:
    return Program(_core.parse_onnx(serialized, source_name))
