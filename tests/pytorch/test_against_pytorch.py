"""Compares results, gradients and files with PyTorch's. BIN names the folder of built programs."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

BIN = Path(os.environ.get("BIN", "build/bin")).resolve()


def run(program, *arguments, on_gpu=False):
    prefix = [Path(__file__).parent.parent / "with_gpu.sh", BIN.parent] if on_gpu else []
    subprocess.run(
        [*prefix, BIN / program, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )


def assert_near(actual, expected, tolerance, name=""):
    assert actual.shape == expected.shape, name
    assert (actual - expected).norm() <= tolerance * expected.norm(), name


def run_graph(graph, inputs, folder, *flags):
    for name, tensor in inputs.items():
        np.save(folder / name, tensor.detach().numpy())
    given = [f"--input={name}={folder / name}.npy" for name in inputs]
    run("fusewright", "run", graph, *given, "--device=cpu", "--out", folder / "out", *flags)
    return {path.stem: torch.from_numpy(np.load(path)) for path in (folder / "out").iterdir()}


@pytest.mark.parametrize(("device", "batch"), [("cpu", 64), ("cuda", 2)])
def test_lenet_with_pow(tmp_path, device, batch):
    if device == "cuda" and not (BIN.parent / "sim").exists():
        pytest.skip("there is no CUDA Toolkit")
    run("lenet_with_pow", device, batch, tmp_path / "all.safetensors", on_gpu=device == "cuda")
    ours = load_file(tmp_path / "all.safetensors")
    names = [name.removeprefix("grad.") for name in ours if name.startswith("grad.")]
    leaf = {name: ours[name].clone().requires_grad_() for name in names}

    def layer(function, x, name):
        return function(x, leaf[f"{name}.weight"], leaf[f"{name}.bias"])

    x = leaf["image"]
    for name in ["conv1", "conv2"]:
        x = functional.max_pool2d(layer(functional.conv2d, x, name).relu(), 2)
    x = layer(
        functional.linear, layer(functional.linear, x.reshape(batch, 800), "fc1").relu(), "fc2"
    )
    output = x.pow(1.1).log_softmax(-1)
    output.backward(ours["cotangent"])
    assert set(ours) - set(names) - {f"grad.{name}" for name in names} == {"output", "cotangent"}
    assert_near(ours["output"], output, 1e-4)
    for name in names:
        assert_near(ours[f"grad.{name}"], leaf[name].grad, 1e-4, name)


# Each expression means the same in a graph file and in torch.nn.functional.
OPERATIONS = [
    ("matmul(x, w)", [3, 1, 20, 30], [4, 30, 17]),
    ("matmul(x, w)", [30], [4, 30, 17]),
    ("linear(x, w, w[:, 0])", [4, 20, 30], [17, 30]),
    ("conv1d(x, w, w[:, 0, 0], 2, 3, 2)", [3, 4, 21], [5, 4, 3]),
    ("conv2d(x, w, None, (2, 1), (0, 2), (1, 2), 2)", [2, 6, 9, 8], [4, 3, 3, 2]),
    ("conv2d(x, w, None, 1, 1, 1, 16)", [2, 16, 7, 7], [16, 1, 3, 3]),
    ("conv3d(x, w, None, 2, 1)", [2, 3, 5, 6, 7], [4, 3, 2, 3, 3]),
    ("conv_transpose1d(x, w, w[0, :, 0], 3, 1, 2)", [2, 4, 6], [4, 5, 4]),
    ("conv_transpose1d(x, w, None, 1, 1, 2, 1, 3)", [2, 4, 6], [4, 5, 2]),
    ("conv_transpose2d(x, w, None, 2, 1, 1, 2, 2)", [2, 4, 5, 6], [4, 3, 3, 2]),
    ("conv_transpose3d(x, w, None, 2)", [1, 2, 3, 3, 4], [2, 3, 2, 2, 3]),
    ("max_pool1d(x * w, 20, 3)", [2, 3, 41], []),
    ("max_pool2d(relu(x * w), 3, 2, 1, 1, True)", [2, 3, 8, 9], []),
    ("max_pool3d(x * w, 2, 1, 0, 2)", [1, 2, 4, 5, 6], []),
    ("avg_pool1d(x * w, 3, 2, 1, True)", [2, 3, 10], []),
    ("avg_pool2d(x * w, (3, 2), 2, 1, True, False)", [2, 3, 8, 9], []),
    ("avg_pool3d(x * w, 2)", [1, 2, 4, 5, 6], []),
    ("adaptive_avg_pool2d(x * w, (3, 4))", [2, 3, 7, 8], []),
    ("scaled_dot_product_attention(x, w, w, is_causal=True)", [2, 3, 9, 8], [2, 3, 9, 8]),
    ("scaled_dot_product_attention(x, w, w, x[..., :7] > 0.5)", [2, 3, 9, 8], [2, 3, 7, 8]),
    ("binary_cross_entropy(sigmoid(x), sigmoid(w))", [9], [9]),
    ("group_norm(x, 2, w, w)", [3, 4, 5], [4]),
]


@pytest.mark.parametrize(("expression", "x_shape", "w_shape"), OPERATIONS)
def test_operation(tmp_path, expression, x_shape, w_shape):
    torch.manual_seed(0)
    x, w = (torch.randn(shape, requires_grad=True) for shape in (x_shape, w_shape))
    y = eval(expression, {**vars(torch), **vars(functional), "x": x, "w": w})
    y.sin().sum().backward()
    graph = tmp_path / "graph.fw"
    graph.write_text(
        f"input x: f32{x_shape}; input w: f32{w_shape}; y = {expression}; s = sin(y); output s, y"
    )
    ours = run_graph(graph, {"x": x, "w": w}, tmp_path, "--grad=x,w")
    for name, expected in {"y": y, "grad_x": x.grad, "grad_w": w.grad}.items():
        assert_near(ours[name], expected, 2e-5, name)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.norms = nn.Sequential(nn.LayerNorm(8), nn.Tanh(), nn.RMSNorm([6, 8], 1e-6))
        self.convs = nn.Sequential(
            nn.Conv1d(6, 4, 3, stride=2, padding=1, groups=2, bias=False),
            nn.BatchNorm1d(4),
            nn.SiLU(),
            nn.ConvTranspose1d(4, 6, 3, stride=2, output_padding=1),
            nn.GroupNorm(2, 6),
        )
        self.head = nn.Linear(10, 3)

    def forward(self, tokens):
        x = self.embed(tokens)
        is_future = torch.ones(6, 6, dtype=torch.bool).triu(1)
        own, _ = self.attention(x, x, x, attn_mask=is_future)
        crossed, _ = self.attention(x, x.sin(), x.cos(), attn_mask=is_future)
        return self.head(self.convs(self.norms(x + own + crossed)))


OPTIMISERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, 0.1, 0.9, weight_decay=0.01),
    "nesterov": lambda weights: torch.optim.SGD(weights, 0.1, 0.9, nesterov=True),
    "adam": lambda weights: torch.optim.Adam(weights, 0.01, weight_decay=0.1),
    "adamw": lambda weights: torch.optim.AdamW(weights, 0.01),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_training_every_layer_through_each_others_files(tmp_path, name):
    torch.manual_seed(0)
    net, tokens = Net().double(), torch.randint(11, (5, 6))
    # The keys' bias has no gradient, so from zero Adam would only magnify rounding errors.
    nn.init.normal_(net.attention.in_proj_bias)
    save_file(net.state_dict(), tmp_path / "before.safetensors")
    save_file({"tokens": tokens}, tmp_path / "data.safetensors")
    run("train_layers", name, tmp_path)

    optimiser = OPTIMISERS[name](net.parameters())
    for _ in range(3):
        optimiser.zero_grad()
        (net(tokens) - 1).square().mean().backward()
        optimiser.step()
    expected = {f"net.{key}": value for key, value in net.state_dict().items()}
    expected["optimiser.param_groups.0.lr"] = torch.tensor(
        optimiser.param_groups[0]["lr"], dtype=torch.float64
    )
    for position, state in optimiser.state_dict()["state"].items():
        expected |= {f"optimiser.state.{position}.{key}": value for key, value in state.items()}
    ours = load_file(tmp_path / "after.safetensors")
    assert ours.keys() == expected.keys()
    for key, value in expected.items():
        torch.testing.assert_close(
            ours[key].double(), value.double(), rtol=1e-6, atol=1e-8, msg=key
        )
    output = run_graph(tmp_path / "program.safetensors", {"tokens": tokens[:2]}, tmp_path)["out"]
    assert_near(output, net.eval()(tokens[:2]), 1e-6)
