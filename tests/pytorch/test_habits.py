"""What PyTorch's users expect around a backend: its options, the profiler and a warm start."""

import os
import subprocess
import sys

import fusewright as fw
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close


@pytest.mark.parametrize(
    ("name", "function", "calls"),
    [
        ("softmax", lambda x: x.softmax(-1), ["_softmax", "_softmax_backward_data"]),
        (torch.ops.aten.gelu, functional.gelu, ["gelu", "gelu_backward"]),
        (
            "aten.max_pool2d",
            lambda x: functional.max_pool2d(x, 2),
            ["max_pool2d_with_indices", "max_pool2d_with_indices_backward"],
        ),
        (
            "layer_norm",
            lambda x: functional.layer_norm(x, [8]),
            ["native_layer_norm", "native_layer_norm_backward"],
        ),
    ],
)
def test_a_named_operator_and_its_gradient_stay_with_pytorch(name, function, calls):
    def model(x):
        return function(x.sin()).square()

    x = torch.randn(2, 3, 8, 8, requires_grad=True)
    options = {"leave_to_pytorch": [name], "strict": True}
    compiled = torch.compile(model, backend="fusewright", options=options)
    assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (compiled, model)))
    assert fw.torch.report().library_calls == [f"aten.{call}.default" for call in calls]


@pytest.mark.parametrize(
    ("name", "message"), [("gleu", "names no operator"), ("conv2d", "PyTorch replaces 'conv2d'")]
)
def test_a_name_that_could_have_no_effect_is_refused(name, message):
    with pytest.raises(Exception, match=message):
        torch.compile(torch.sin, backend="fusewright", options={"leave_to_pytorch": name})(
            torch.ones(2)
        )


def test_a_graph_with_nothing_to_fuse_runs_in_eager_mode():
    y = torch.compile(nn.Conv2d(2, 2, 1), backend="fusewright")(torch.randn(1, 2, 3, 3))
    assert y.grad_fn.name() == "ConvolutionBackward0"


def test_the_profiler_names_each_kernel():
    function = torch.compile(lambda x: x.softmax(0).softmax(1), backend="fusewright")
    x = torch.randn(64, 64, requires_grad=True)
    with torch.profiler.profile() as profile:
        function(x).square().sum().backward()
    shown = [x.name for x in profile.events() if x.name.startswith("fusewright::")]
    assert len(shown) > 2
    assert shown == [f"fusewright::{kernel.name}" for kernel in fw.torch.report().kernels]


TWO_STEPS = """
import fusewright as fw, torch
from torch._dynamo.utils import counters
def function(a, b, w, index):
    a += 10
    return ((a + b) * w).softmax(0)[index]
for dtype in torch.float16, torch.bfloat16:
    with torch.autocast("cpu", dtype):
        square = torch.compile(lambda x: (x @ x).relu(), backend="fusewright")
        assert square(torch.eye(2)).dtype == dtype
memory, w = torch.tensor([1.0, 2, 4]), torch.tensor([0.1, 0.2], requires_grad=True)
compiled, index = torch.compile(function, backend="fusewright"), torch.tensor([1])
for make in (lambda m: (m[:2], m[1:].clone()), lambda m: (m[:2], m[1:])):
    results = [f(*make(memory.clone()), w, index) for f in (compiled, function)]
    for _ in range(2):
        torch.testing.assert_close(*(torch.autograd.grad(y, w, retain_graph=True) for y in results))
try:
    compiled(torch.ones(2), torch.ones(2), w, index + 1)
except fw.OutOfRange as error:
    print(counters["aot_autograd"]["autograd_cache_hit"], str(error).split(": ")[0])
"""


def test_a_second_process_does_not_trace_again(tmp_path):
    script = tmp_path / "steps.py"
    script.write_text(TWO_STEPS)
    folders = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "FUSEWRIGHT_CACHE_DIR": str(tmp_path)}
    environment = os.environ | folders | {"FUSEWRIGHT_CACHE_MIB": "16"}
    printed = [
        subprocess.check_output([sys.executable, script], env=environment, text=True)
        for _ in range(2)
    ]
    assert printed == ["0 steps.py:6\n", "3 steps.py:6\n"]
