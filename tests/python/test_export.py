"""Exporting from Python. tests/export has the rest."""

import ctypes
import subprocess

import fusewright as fw
import numpy as np
import pytest


def test_a_function_becomes_a_plugin(tmp_path):
    x, y = np.arange(5.0), np.zeros(5)
    program = fw.parse_graph(fw.grad(lambda x: fw.sum(x**3)).dump("graph", x))
    header, archive = program.export_library("slopes", tmp_path / "made")
    assert header == tmp_path / "made" / "slopes.h"
    plugin = tmp_path / "plugin.so"
    subprocess.run(["cc", "-shared", "-u", "slopes", archive, "-lm", "-o", plugin], check=True)
    library = ctypes.CDLL(str(plugin))
    workspace = ctypes.create_string_buffer(library.slopes_workspace_bytes(1))
    assert library.slopes(x.ctypes, y.ctypes, workspace, None) == 0
    assert y.tolist() == [0, 3, 12, 27, 48]
    with pytest.raises(fw.Error, match="the target must be"):
        program.export_library("slopes", tmp_path, target="mars")
