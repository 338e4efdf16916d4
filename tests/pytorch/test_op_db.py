"""PyTorch's own operator samples, compiled and eager, forward and backward.

The quick test takes a seeded sample, and FUSEWRIGHT_TEST_SEED chooses another. `-m long` runs all.
"""

import copy
import os
import random
import re
from collections import Counter

import fusewright.torch
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.bool]
OTHER_DTYPES = [torch.float64, torch.float16, torch.int32, torch.int8, torch.uint8]
# No two runs of these agree, compiled or not. test_backend.py checks the distributions of ours.
UNREPEATABLE = re.compile(
    r"empty|rand|dropout|bernoulli|normal$|uniform|cauchy|exponential|geometric|multinomial|rrelu"
    r"|resize_|fractional_max|_lowrank|scaled_dot_product_attention|multi_head_attention"
)
OPERATORS = [op for op in op_db if not UNREPEATABLE.search(op.name)]
TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def is_plain(x):
    return isinstance(x, torch.Tensor) and x.layout == torch.strided


def copied(x, dtype=None):
    """With the same strides and the same memory around it, which as_strided can read."""
    if not is_plain(x) or x.is_conj() or x.is_neg():
        return x
    memory = x.detach().as_strided([x.untyped_storage().nbytes() // x.element_size()], [1], 0)
    memory = memory.to(dtype if dtype and x.is_floating_point() else x.dtype, copy=True)
    view = memory.as_strided(x.shape, x.stride(), x.storage_offset())
    return view.detach().requires_grad_(x.requires_grad)


def results_of(op, sample, backend=None, dtype=None, dynamic=False):
    """The outputs, the inputs afterwards, and the gradients."""
    leaves, structure = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    positions = [i for i, leaf in enumerate(leaves) if is_plain(leaf)]
    tensors = [copied(leaves[i], dtype) for i in positions]
    function = op.get_op()

    def call(*given):
        filled = list(leaves)
        for position, tensor in zip(positions, given, strict=True):
            filled[position] = tensor
        args, kwargs = pytree.tree_unflatten(filled, structure)
        return function(*args, **kwargs)

    if backend:
        torch.compiler.reset()
        call = torch.compile(call, backend=backend, dynamic=dynamic)
    outputs = pytree.tree_leaves(call(*tensors))
    roots = [y for y in outputs if is_plain(y) and y.requires_grad]
    inputs = [x for x in tensors if x.requires_grad]
    gradients = []
    if roots and inputs:
        generator = torch.Generator().manual_seed(0)
        seeds = [torch.randn(y.shape, generator=generator).bfloat16().to(y.dtype) for y in roots]
        gradients = torch.autograd.grad(roots, inputs, seeds, materialize_grads=True)
    return outputs, [*outputs, *tensors, *gradients]


def significant_strides(x):
    return [stride for stride, size in zip(x.stride(), x.shape, strict=True) if size > 1]


def assert_agrees(op, sample, expected, backend, dynamic):
    outputs, actual = results_of(op, sample, backend, dynamic=dynamic)
    for got, wanted in zip(outputs, expected[0], strict=True):
        if is_plain(wanted) and wanted.numel():
            assert significant_strides(got) == significant_strides(wanted), "strides"
    # An f32 result of half-precision inputs is no more exact than they are.
    tolerance = max((TOLERANCES.get(getattr(x, "dtype", None), 0) for x in actual), default=0)
    for position, (got, wanted) in enumerate(zip(actual, expected[1], strict=True)):
        if not (is_plain(wanted) and (wanted.is_floating_point() or wanted.is_complex())):
            torch.testing.assert_close(got, wanted) if wanted is not None else None
            continue
        try:
            torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
        except AssertionError:
            # Where eager itself has lost digits, being about as near to f64 is agreement.
            exact = results_of(op, sample, dtype=torch.float64)[1][position]
            lost = (wanted - exact).nan_to_num(0, 0, 0).abs().max().item()
            near = torch.isclose(
                got.to(exact.dtype), exact, tolerance, tolerance + 4 * lost, equal_nan=True
            )
            if not (near | (got == wanted) | (got.isnan() & wanted.isnan())).all():
                raise


def check(op, sample, dynamic=False):
    """Raises if we disagree with eager, and otherwise says how the sample ran."""
    try:
        expected = results_of(op, sample)
    except (RuntimeError, TypeError, AssertionError):
        return "refused_by_eager"
    fusewright.torch.report(clear=True)
    try:
        assert_agrees(op, sample, expected, "fusewright", dynamic)
    except Exception as ours:
        try:
            assert_agrees(op, sample, expected, "aot_eager", dynamic)
        except Exception:
            # PyTorch's tracing differs from eager before any backend sees it.
            return "untraceable"
        raise AssertionError(f"{op.full_name}, {sample.summary()}: {ours}") from ours
    report = fusewright.torch.report()
    is_lowered = report.kernels and not report.fallbacks and not report.library_calls
    return "lowered" if is_lowered else "shared_with_pytorch"


def samples_of(op, dtype):
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    return list(
        op.sample_inputs("cpu", dtype, requires_grad=differentiable and dtype.is_floating_point)
    )


def cases(dtypes):
    return [(op, dtype) for op in OPERATORS for dtype in dtypes if op.supports_dtype(dtype, "cpu")]


def test_a_seeded_sample():
    chooser = random.Random(int(os.environ.get("FUSEWRIGHT_TEST_SEED", "0")))
    count = 300
    outcomes = Counter()
    for op, dtype in chooser.sample(cases(DTYPES + OTHER_DTYPES[:3] + [torch.float32] * 4), count):
        if samples := samples_of(op, dtype):
            outcomes[check(op, chooser.choice(samples), dynamic=chooser.randrange(5) == 0)] += 1
    assert outcomes["lowered"] > count / 3
    assert outcomes["untraceable"] < count / 20


@pytest.mark.parametrize(
    "name", "narrow permute select slice view expand unfold squeeze split t".split()
)
def test_a_view_between_two_computations(name):
    """Alone, a view makes no kernel."""
    op = copy.copy(next(op for op in OPERATORS if op.full_name == name))
    view = op.get_op()
    op.op = lambda x, *args, **kwargs: pytree.tree_map(torch.sin, view(x.cos(), *args, **kwargs))
    samples = samples_of(op, torch.float32)
    assert "lowered" in [
        check(op, sample) for sample in random.Random(0).sample(samples, min(5, len(samples)))
    ]


@pytest.mark.long
@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.full_name)
def test_every_sample(op, record_property):
    """All of an operator's f32 samples if we lower it, and a few in each other dtype."""
    chooser = random.Random(op.full_name)
    outcomes = Counter()
    for dtype in DTYPES + OTHER_DTYPES:
        samples = samples_of(op, dtype) if op.supports_dtype(dtype, "cpu") else []
        chooser.shuffle(samples)
        for sample in samples if dtype == torch.float32 else samples[: 2 if dtype in DTYPES else 1]:
            if outcomes["shared_with_pytorch"] >= len(DTYPES) and not outcomes["lowered"]:
                break
            outcomes[check(op, sample, dynamic=outcomes.total() == 1)] += 1
    for outcome, count in outcomes.items():
        record_property(outcome, count)
