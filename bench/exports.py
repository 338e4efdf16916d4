"""Times exported C libraries on one thread, beside `jit` and ONNX Runtime."""

import ctypes
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import fusewright as fw
import numpy
import torch
from interleaving import interleaved
from models import lenet
from onnx_models import export_resnet, minilm_file
from peers import engines
from peers.inputs import inputs_for
from torch.utils.dlpack import from_dlpack
from torch_workloads import WORKLOADS

LENET_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include "lenet.h"
int main(void) {
  static float image[28 * 28], scores[10];
  int status = lenet(image, scores, 1, malloc(lenet_workspace_bytes(1, 1)), NULL);
  printf("%.9g", scores[0]);
  return status;
}
"""


def exported_call(
    program: fw.Program, inputs: Sequence[Any], folder: Path
) -> tuple[Callable[[], object], list[Any]]:
    """A call through ctypes, and the arrays that it writes."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    _, archive = program.export_library("model", folder)
    plugin = folder / "model.so"
    whole = ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]
    subprocess.run(["cc", "-shared", *whole, "-lm", "-o", plugin], check=True)
    library = ctypes.CDLL(str(plugin))
    named = {
        str(size): ctypes.c_int64(value)
        for spec, x in zip(program.inputs, inputs, strict=True)
        for size, value in zip(spec.shape, x.shape, strict=True)
        if not isinstance(size, int)
    }
    outputs = [from_dlpack(x).zero_() for x in program.run(inputs)]
    library.model_workspace_bytes.restype = ctypes.c_size_t
    room = torch.empty(library.model_workspace_bytes(*named.values(), 1), dtype=torch.uint8)
    *arrays, workspace = (ctypes.c_void_p(x.data_ptr()) for x in [*inputs, *outputs, room])
    call = functools.partial(library.model, *arrays, *named.values(), workspace, None)
    call.__dict__["memory"] = inputs, room
    assert call() == 0
    return call, outputs


def compare_workloads(folder: Path) -> None:
    print("| | exported, ms | jit, ms | ratio | same bits |")
    ratios = []
    for workload in WORKLOADS:
        inputs = inputs_for(workload, 1, "cpu", torch.float32)
        through_jit: Any = engines.through_jit(workload, inputs)
        program = fw.parse_graph(through_jit.func.dump("graph", *inputs))
        call, outputs = exported_call(program, inputs, folder)
        expected = list(through_jit())
        same = all(map(torch.equal, outputs, map(from_dlpack, expected)))
        ours, theirs = interleaved(call, through_jit)
        ratios.append(ours / theirs)
        times = f"{1e3 * ours:.3g} | {1e3 * theirs:.3g} | {ratios[-1]:.2f}"
        print(f"| {workload.name} | {times} | {same} |")
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} | |\n")


def compare_model(title: str, path: str | Path, inputs: Sequence[Any], folder: Path) -> None:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session, program = runtime.InferenceSession(path, options), fw.load(path)
    named = {spec.name: x.numpy() for spec, x in zip(program.inputs, inputs, strict=True)}
    call, outputs = exported_call(program, inputs, folder)
    expected = session.run(None, named)[0]
    assert numpy.linalg.norm(outputs[0].numpy() - expected) <= 1e-4 * numpy.linalg.norm(expected)
    ours, theirs = interleaved(call, functools.partial(session.run, None, named))
    print(f"| {title} | {1e3 * ours:.3g} | {1e3 * theirs:.3g} | {ours / theirs:.2f} |", flush=True)


def compare_models(folder: Path) -> None:
    resnet, mlp = folder / "resnet.onnx", folder / "mlp.onnx"
    export_resnet(resnet)
    layers = [x for _ in range(3) for x in (torch.nn.Linear(64, 64), torch.nn.ReLU())]
    row = torch.randn(1, 64)
    torch.onnx.export(torch.nn.Sequential(*layers[:-1]).eval(), (row,), mlp, verbose=False)
    tokens = torch.randint(1000, 20000, (8, 128))
    print("| | exported, ms | ONNX Runtime, ms | ratio |")
    compare_model("MiniLM, 8 x 128", minilm_file(), [tokens, tokens * 0 + 1, tokens * 0], folder)
    for batch in (1, 4):
        compare_model(
            f"ResNet-18, batch {batch}", resnet, [torch.randn(batch, 3, 224, 224)], folder
        )
    compare_model("MLP, one row", mlp, [row], folder)


def measure_lenet(folder: Path) -> None:
    net, path, binary = lenet().eval(), folder / "lenet.onnx", folder / "lenet"
    images = torch.zeros(2, 1, 28, 28)
    torch.onnx.export(net, (images,), path, dynamic_shapes=[{0: "batch"}], verbose=False)
    _, archive = fw.load(path).export_library("lenet", folder)
    (folder / "main.c").write_text(LENET_PROGRAM)
    subprocess.run(["cc", folder / "main.c", archive, "-lm", "-o", binary], check=True)
    run = functools.partial(subprocess.check_output, [binary])
    numpy.testing.assert_allclose(float(run()), net(images)[0, 0].item(), atol=1e-5)
    code = binary.stat().st_size - sum(x.nbytes for x in net.parameters())
    print(f"\nA C program with LeNet has {code / 1e3:.0f} kB beyond its weights.")
    print(f"It starts, gives a result and ends in {1e3 * interleaved(run)[0]:.2f} ms.")


def main() -> None:
    os.environ["FUSEWRIGHT_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    parts = {"workloads": compare_workloads, "models": compare_models, "lenet": measure_lenet}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
