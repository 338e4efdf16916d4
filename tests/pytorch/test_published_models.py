"""Published models, compiled with no fallback, against eager mode. They are downloaded."""

import copy
from importlib import import_module

import fusewright as fw
import pytest
import torch

pytestmark = pytest.mark.long


def language_model(name, loader):
    transformers = import_module("transformers")
    model = getattr(transformers, loader).from_pretrained(name)
    batches = []
    for batch, length in [(2, 24), (3, 17)]:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[0, -5:] = 0
        batches.append(
            {"input_ids": torch.randint(1000, 20000, mask.shape), "attention_mask": mask}
        )
    return model, batches


def distilgpt2():
    model, batches = language_model("distilbert/distilgpt2", "AutoModelForCausalLM")
    return model, [{**batch, "labels": batch["input_ids"], "use_cache": False} for batch in batches]


def minilm():
    return language_model("sentence-transformers/all-MiniLM-L6-v2", "AutoModel")


def resnet18():
    model = import_module("timm").create_model("resnet18.a1_in1k", pretrained=True)
    return model.eval(), [{"x": torch.randn(n, 3, 224, 224)} for n in (2, 3)]


def resnet18_in_training():
    model, batches = resnet18()
    return model.train(), batches


def outputs_and_gradients(call, model, batch):
    dtype = next(model.parameters()).dtype
    result = call(**{name: x.to(dtype) if name == "x" else x for name, x in batch.items()})
    outputs = [result] if isinstance(result, torch.Tensor) else list(result.values())
    torch.manual_seed(1)
    seeds = [torch.randn(y.shape).to(y.dtype) for y in outputs]
    gradients = torch.autograd.grad(outputs, list(model.parameters()), seeds)
    statistics = [x for x in model.buffers() if x.is_floating_point()]
    return [*outputs, *statistics, torch.cat([g.flatten() for g in gradients])]


@pytest.mark.parametrize(
    ("load", "dtype", "tolerance", "gradient_tolerance"),
    [
        (distilgpt2, torch.float32, 1e-4, 1e-4),
        (minilm, torch.float32, 1e-4, 1e-4),
        # In f32 a few of the millions of ReLUs round to the other side of zero, and each changes
        # the gradient by a step. Eager differs from f64 in the same way, so f64 is the exact check.
        (resnet18, torch.float32, 1e-4, 1e-2),
        (resnet18_in_training, torch.float32, 1e-4, 1e-2),
        (resnet18, torch.float64, 1e-10, 1e-10),
        (resnet18_in_training, torch.float64, 1e-10, 1e-10),
    ],
)
def test_outputs_and_gradients_match(load, dtype, tolerance, gradient_tolerance):
    model, batches = load()
    model.to(dtype)
    twin = copy.deepcopy(model)
    fused = torch.compile(twin, backend="fusewright", options={"strict": True})
    for batch in batches:
        ours, eager = (
            outputs_and_gradients(fused, twin, batch),
            outputs_and_gradients(model, model, batch),
        )
        *errors, gradient_error = [
            ((a - b).norm() / b.norm()).item() for a, b in zip(ours, eager, strict=True)
        ]
        print(f"{load.__name__}, {dtype}: relative errors {max(errors):.1e}, {gradient_error:.1e}")
        assert max(errors) < tolerance and gradient_error < gradient_tolerance
    report = fw.torch.report()
    print(len(report.kernels), "kernels; library calls:", sorted(set(report.library_calls)))
    assert report.kernels and not report.fallbacks
