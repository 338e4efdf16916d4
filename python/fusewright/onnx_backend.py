"""The interface of `onnx.backend`. This module is the backend: `prepare(model).run(inputs)`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import onnx
from onnx import helper
from onnx.backend import base

from fusewright._core import Device, Error, Tensor
from fusewright._dtypes import bf16
from fusewright._program import Program, parse_onnx

_BFLOAT16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)


def _to_tensor(given: Any, device: Device) -> Tensor:
    array = numpy.asarray(given)
    # NumPy cannot share the bf16 that ONNX adds to it.
    tensor = (
        Tensor(array.astype(numpy.float32)).to(bf16) if array.dtype == _BFLOAT16 else Tensor(array)
    )
    return tensor.to(device)


def _to_array(tensor: Tensor) -> Any:
    on_host = tensor.to("cpu")
    return on_host.to("f32").numpy().astype(_BFLOAT16) if tensor.dtype == bf16 else on_host.numpy()


class PreparedModel(base.BackendRep):
    def __init__(self, program: Program, device: Device) -> None:
        self.program = program.to(device)
        self._device = device
        self._results = base.namedtupledict("Outputs", [spec.name for spec in program.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list of arrays, a dict of them, or one. The results go by position or by name."""
        if isinstance(inputs, Mapping):
            named = {name: _to_tensor(array, self._device) for name, array in inputs.items()}
            results = list(self.program.run(named).values())
        else:
            listed = inputs if isinstance(inputs, Sequence) else [inputs]
            results = self.program.run([_to_tensor(array, self._device) for array in listed])
        return self._results(*map(_to_array, results))


def supports_device(device: str) -> bool:
    try:
        Device(device.lower())
    except Error:
        return False
    return True


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    return PreparedModel(parse_onnx(model.SerializeToString()), Device(device.lower()))


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    try:
        prepare(model, device)
    except Error:
        return False
    return True


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: Any = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """`opset_version=` chooses an opset other than the newest."""
    arrays = dict(zip(filter(None, node.input), map(numpy.asarray, inputs), strict=True))
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
    model = helper.make_model(
        helper.make_graph([node], "node", declared, outputs), opset_imports=[opset]
    )
    return run_model(model, arrays, device)
