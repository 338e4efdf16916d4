"""Making programs in Python, and exporting them. tests/export has the rest."""

import ctypes
import gc
import subprocess

import fusewright as fw
import numpy as np
import pytest


def test_a_traced_function_keeps_its_weights_and_its_named_sizes(tmp_path):
    weight = np.arange(6, dtype=np.float32).reshape(3, 2)
    inputs = [fw.TensorSpec("rows", "f32", ("N", 3)), np.zeros(2, np.float32)]
    program = fw.trace(lambda x, bias: (x @ weight + bias, x.sum(1)), inputs, ["y", "totals"])
    assert program.inputs == [("rows", fw.f32, ("N", 3)), ("bias", fw.f32, (2,))]
    program.save(tmp_path / "saved.safetensors")
    x, bias = np.ones((4, 3), np.float32), np.float32([1, 2])
    results = fw.load(tmp_path / "saved.safetensors").run({"rows": x, "bias": bias})
    assert results["y"].tolist() == (x @ weight + bias).tolist()
    assert results["totals"].tolist() == [3] * 4
    with pytest.raises(TypeError, match="as a list"):
        fw.trace(fw.sin, x)


def test_a_traced_function_keeps_its_custom_rules():
    def f(x):
        return fw.custom_vjp(lambda y: y, lambda _, __, cotangent: [cotangent * 7])(x)

    program = fw.trace(f, [np.zeros(1)]).with_options(fuse=False)
    gc.collect()
    assert program.with_gradients("x").run([np.zeros(1)])[1].tolist() == [7]


def test_a_function_becomes_a_plugin(tmp_path):
    x, y = np.arange(5.0), np.zeros(5)
    scale = np.full(5, 2.0)
    program = fw.trace(fw.grad(lambda x: fw.sum(x**3 * scale)), [x])
    header, archive = program.export_library("slopes", tmp_path / "made")
    assert header == tmp_path / "made" / "slopes.h"
    plugin = tmp_path / "plugin.so"
    subprocess.run(["cc", "-shared", "-u", "slopes", archive, "-lm", "-o", plugin], check=True)
    library = ctypes.CDLL(str(plugin))
    workspace = ctypes.create_string_buffer(library.slopes_workspace_bytes(1))
    assert library.slopes(x.ctypes, y.ctypes, workspace, None) == 0
    assert y.tolist() == [0, 6, 24, 54, 96]
    with pytest.raises(fw.Error, match="the target must be"):
        program.export_library("slopes", tmp_path, target="mars")
