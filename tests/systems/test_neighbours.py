"""The wheel in one process with other compilers. `bare.sh` puts it on the path."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long
USES = {
    "fusewright": """
import fusewright as fw
f = fw.jit(lambda x, w: np.tan(fw.conv2d(x, w) * 0).sum() + 1)
assert float(f(np.ones((4, 8, 99, 99), "f"), np.ones((8, 8, 3, 3), "f"))) == 1
""",
    "torch": """
import torch
assert torch.conv2d(torch.ones(4, 8, 99, 99), torch.ones(8, 8, 3, 3)).mean() == 72
""",
    "jax": """
import jax
assert jax.jit(lambda x: (x * x).sum())(np.arange(3.0)) == 5
""",
    "numba": """
import numba
assert numba.njit(parallel=True)(lambda x: (x * x).sum())(np.arange(3.0)) == 5
""",
    "onnxruntime": """
import onnx.parser, onnxruntime
text = '<ir_version: 8, opset_import: ["": 17]> g (double[1] x) => (double[1] y) { y = Neg(x) }'
model = onnx.parser.parse_model(text).SerializeToString()
assert onnxruntime.InferenceSession(model).run(None, {"x": np.ones(1)}) == [-1]
""",
}
LAST = """
assert torch.compile(lambda x: x * x + 1, backend="fusewright")(torch.tensor(2.0)) == 5
assert fw.parse_onnx(model).run([np.ones(1)])[0].tolist() == [-1]
print(open("/proc/self/maps").read())
"""


@pytest.mark.parametrize("first", range(len(USES)))
@pytest.mark.parametrize("step", [1, -1])
def test_any_order_of_import_adds_no_pool_of_threads(first, step):
    names = list(USES)[::step]
    names = names[first:] + names[:first]
    script = "import numpy as np" + "".join(map(USES.get, names)) + LAST
    maps = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "libfusewright_dnnl" in maps
    pools = set(re.findall(r"/\S*/lib[gi]?omp[^/\s]*$", maps, re.M))
    # If PyTorch comes first, it and Numba have one each, with or without us.
    is_pytorch_first = min("torch", "numba", "fusewright", key=names.index) == "torch"
    assert len(pools) == 1 + is_pytorch_first
    assert not any("fusewright/lib" in pool for pool in pools)


def test_no_symbol_could_meet_another_librarys():
    import fusewright

    for library in Path(fusewright.__file__).parent.glob("lib/**/libfusewright*"):
        listed = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
        names = [x.split(maxsplit=2)[2] for x in listed.splitlines() if " A " not in x]
        assert [x for x in names if "fusewright" not in x and "std::" not in x] == []
