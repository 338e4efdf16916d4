"""Loops and branches from PyTorch: in its ONNX exports, and through torch.compile."""

import fusewright as fw
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from test_backend import assert_trains_alike, compiled
from test_onnx_exports import assert_matches_onnx_runtime, assert_near, exported
from torch import nn
from torch.testing import assert_close


def operators_in(path):
    return {node.op_type for node in onnx.load(path).graph.node}


class Squeezing(nn.Module):
    def forward(self, x):
        return x.squeeze(1) * 2


def test_a_squeeze_of_an_axis_that_varies(tmp_path):
    path = exported(Squeezing(), (torch.ones(2, 1, 4),), tmp_path, ("batch", "width"), dynamo=False)
    assert "If" in operators_in(path)
    program = fw.load(path)
    for shape in [(2, 1), (3, 1), (5, 1), (2, 3), (1, 1)]:
        x = torch.randn(*shape, 4)
        assert_near(program.run([x.numpy()])[0], Squeezing()(x).numpy())


class Outputs(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)[0]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_recurrent_layer_takes_any_length(kind, tmp_path):
    batches = [(torch.randn(*shape, 5),) for shape in [(4, 2), (9, 3), (20_000, 5), (1, 1)]]
    model = Outputs(kind(5, 7, num_layers=2, bidirectional=True))
    path = exported(model, batches[0], tmp_path, ("steps", "batch"), dynamo=False)
    assert_matches_onnx_runtime(path, batches, tmp_path)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16), nn.Embedding(64, 16)
        self.mix, self.head = nn.Linear(16, 48), nn.Linear(16, 50)

    def forward(self, tokens, keys=None, values=None):
        seen = 0 if keys is None else keys.shape[1]
        places = torch.arange(seen, seen + tokens.shape[1])
        x = self.words(tokens) + self.places(places)
        q, k, v = self.mix(x).split(16, -1)
        if keys is not None:
            k, v = torch.cat([keys, k], 1), torch.cat([values, v], 1)
        scores = (q @ k.transpose(1, 2)).masked_fill(
            torch.arange(k.shape[1]) > places[:, None], -torch.inf
        )
        return self.head(x + 3 * scores.softmax(-1) @ v), k, v


def merged_decoder(folder):
    """One branch reads the prompt, and the other one token and the cache."""
    model, branches = Decoder(), {}
    example = {"tokens": torch.ones(2, 3, dtype=torch.int64)}
    cache = {name: torch.ones(2, 4, 16) for name in ("keys", "values")}
    outputs = ["scores", "new_keys", "new_values"]
    for name, given in {"else_branch": example, "then_branch": example | cache}.items():
        axes = {x: {0: "batch", 1: "seen" if x in cache else "length"} for x in given}
        names = {"input_names": list(given), "output_names": [name + x for x in outputs]}
        path = folder / "part.onnx"
        torch.onnx.export(model, (*given.values(),), path, dynamo=False, dynamic_axes=axes, **names)
        part = onnx.load(path)
        inputs = list(part.graph.input)
        part.graph.ClearField("input")
        branches[name] = part.graph
    make = onnx.helper
    graph = make.make_graph(
        [make.make_node("If", ["use_cache"], outputs, **branches)],
        "merged",
        [*inputs, make.make_tensor_value_info("use_cache", onnx.TensorProto.BOOL, [1])],
        [make.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [None] * 3) for x in outputs],
    )
    merged = make.make_model(graph, opset_imports=part.opset_import, ir_version=part.ir_version)
    onnx.save(merged, path)
    return path


def generate(run, after_each=lambda: None):
    empty = np.zeros((2, 0, 16), np.float32)
    tokens, keys, values, made = np.array([[1, 5, 9], [7, 2, 30]]), empty, empty, []
    for step in range(20):
        inputs = {"tokens": tokens, "keys": keys, "values": values}
        scores, keys, values = map(np.asarray, run(inputs | {"use_cache": np.array([step > 0])}))
        tokens = scores[:, -1:].argmax(-1)
        made.append(tokens)
        after_each()
    return np.hstack(made), keys


def test_a_merged_decoder_generates_onnx_runtimes_tokens(tmp_path):
    path = merged_decoder(tmp_path)
    session, program, compiled_so_far = onnxruntime.InferenceSession(path), fw.load(path), []
    tokens, keys = generate(
        lambda inputs: program.run(inputs).values(),
        lambda: compiled_so_far.append(fw.statistics().kernels_compiled),
    )
    expected_tokens, expected_keys = generate(lambda inputs: session.run(None, inputs))
    assert tokens.tolist() == expected_tokens.tolist()
    assert len(np.unique(tokens)) > 5
    assert_near(keys, expected_keys)
    assert compiled_so_far[3] == compiled_so_far[-1]
    unused = {"keys": keys[:, :0], "values": keys, "use_cache": np.array([False])}
    scores = program.run({"tokens": tokens, **unused})["scores"]
    assert_near(scores, session.run(None, {"tokens": tokens, **unused})[0])


class Choosing(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        def otherwise(x):
            return torch.cond(x[0, 0] > 0, lambda y: self.second(y).sin(), lambda y: y * 3, (x,))

        return torch.cond(x.sum() > 0, lambda y: self.first(y).relu(), otherwise, (x.tanh(),)) + 1


def signs():
    return [
        torch.tensor([[a, b, b, b]] * rows)
        for rows, (a, b) in enumerate([(1.0, 2.0), (1.0, -2.0), (-1.0, -2.0)], 2)
    ]


def test_torch_cond_trains_through_the_backend():
    assert_trains_alike(Choosing(), signs(), fullgraph=True)


def test_torch_cond_runs_only_its_branch():
    def f(x, i):
        return torch.cond(i < len(x), lambda: x.gather(0, i[None]), lambda: x[:1] - 1)

    x = torch.arange(3.0)
    for i in map(torch.tensor, (2, 7)):
        assert_close(compiled(f, fullgraph=True)(x, i), f(x, i))


def test_torch_cond_in_an_export(tmp_path):
    batches = [(x,) for x in signs()]
    path = exported(Choosing(), batches[0], tmp_path)
    assert "If" in operators_in(path)
    assert_matches_onnx_runtime(path, batches, tmp_path)
