"""torch.compile(backend="fusewright"), against eager mode."""

import copy
import inspect
import subprocess
import sys
from pathlib import Path

import fusewright as fw
import pytest
import torch
from fusewright.torch._assembly import assemble
from fusewright.torch._partition import Partition
from fusewright.torch._survey import Survey
from peers.engines import through_jit
from peers.inputs import inputs_for
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_workloads import OTHERS, WORKLOADS

ROOT = Path(__file__).parents[2]


def compiled(function, strict=True, **options):
    return torch.compile(function, backend="fusewright", options={"strict": strict}, **options)


def assert_trains_alike(model, batches, tolerance=1e-4, **options):
    twin = copy.deepcopy(model)
    fused = compiled(twin, **options)
    for x in batches:
        results = []
        for call, owner in [(fused, twin), (model, model)]:
            y = call(x)
            gradients = torch.autograd.grad((y * y).mean(), owner.parameters())
            results.append([y, gradients, list(owner.buffers())])
        assert_close(*results, rtol=tolerance, atol=tolerance)
        assert results[0][0].stride() == results[1][0].stride()


def small_cnn():
    features = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(*features, nn.Conv2d(8, 8, 1), nn.GroupNorm(2, 8), nn.SiLU())


def encoder():
    return nn.TransformerEncoderLayer(16, 2, 32, dropout=0, activation="gelu", batch_first=True)


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_a_workload_compiles_with_no_fallback(workload):
    program = fw.load(ROOT / "bench" / f"{workload.name}.fw")
    draw = {
        fw.f32: lambda shape: torch.rand(shape) * 1.9 + 0.1,
        fw.bool_: lambda shape: torch.randn(shape) > 0,
        fw.i64: lambda shape: torch.randint(1000, shape),
    }
    inputs = [draw[spec.dtype](spec.shape) for spec in program.inputs]
    exact = workload.bind(
        workload.function, [x.double() if x.is_floating_point() else x for x in inputs]
    )()
    actual = workload.bind(compiled(workload.function, fullgraph=True), inputs)()
    for ours in (actual, map(torch.from_dlpack, program.run(inputs))):
        for got, wanted in zip(ours, exact, strict=True):
            assert (got - wanted).norm() <= 1e-4 * wanted.norm() + 1e-30
    report = fw.torch.report()
    assert not report.fallbacks and not report.library_calls
    assert 0 < len(report.kernels) <= 4


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_cnn_trains_and_updates_its_statistics(layout):
    model = small_cnn().to(memory_format=layout)
    assert_trains_alike(model, [torch.randn(4, 3, 9, 9).to(memory_format=layout) for _ in range(2)])
    assert "aten.convolution.default" in fw.torch.report().library_calls
    with torch.inference_mode():
        x = torch.randn(4, 3, 9, 9)
        assert_close(compiled(model.eval())(x), model(x))


@pytest.mark.parametrize("workload", OTHERS, ids=lambda workload: workload.name)
def test_the_other_benchmarks_compute_the_same_through_jit_and_the_backend(workload):
    inputs = inputs_for(workload, 0.05, "cpu")
    exact = workload.bind(workload.function, [x.double() for x in inputs])()
    for call in through_jit(workload, inputs), workload.bind(compiled(workload.function), inputs):
        for got, wanted in zip(call(), exact, strict=True):
            actual = got if isinstance(got, torch.Tensor) else torch.from_dlpack(got)
            assert (actual - wanted).norm() <= 1e-5 * wanted.norm()


@pytest.mark.parametrize("batch", [0, 3])
@pytest.mark.parametrize("channels", [1, 5])
def test_a_convolution_with_odd_channels_has_the_gradients_and_strides_of_eager(batch, channels):
    given = [torch.randn(batch, channels, 9, 8), torch.randn(7, channels, 3, 3)]
    wanted = [x.requires_grad_() for x in given]
    actual, expected = (
        torch.autograd.grad(f(*wanted).sin().sum(), wanted)
        for f in (
            compiled(lambda x, w: 2 * torch.conv2d(x, w), dynamic=True),
            lambda x, w: 2 * torch.conv2d(x, w),
        )
    )
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert all(x.is_contiguous() for x in actual)


def test_a_bias_and_an_activation_share_the_kernel_of_their_product():
    model = nn.Sequential(nn.Linear(64, 64), nn.Tanh())
    assert_trains_alike(model, [torch.randn(50, 64)])
    report = fw.torch.report()
    assert not report.library_calls
    assert report.kernels[0].ops == ["matmul", "add", "tanh"]


def test_dynamic_sizes_compile_once():
    model = encoder()
    fused = compiled(model, dynamic=True)
    counts = []
    for batch, length in [(3, 5), (4, 9), (7, 7), (2, 40)]:
        x = torch.randn(batch, length, 16, requires_grad=True)
        results = [
            (y, torch.autograd.grad(y.sin().sum(), [x, *model.parameters()]))
            for y in (fused(x), model(x))
        ]
        assert_close(*results, rtol=1e-4, atol=1e-4)
        counts.append(fw.statistics().kernels_compiled)
    assert len(set(counts)) == 1


def test_images_of_changing_sizes():
    assert_trains_alike(small_cnn(), [torch.randn(n, 3, n + 7, 2 * n + 5) for n in (2, 3, 4, 1)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x[:, : x.shape[1] // 2].exp() / x.shape[0] ** 0.5,
        lambda x, n: torch.cat([x[1:], x[-1:]]).reshape(-1)[::3] * n,
        lambda x, n: x[:n].sum(0) + torch.arange(x.shape[1]) - x[-2],
        lambda x, n: functional.pad(x, (1, -1, 0, 2)).repeat(2, 1).roll(1, 0) + (n > 0),
        lambda x, n: (x + 1).view(-1) @ (x * 2).flatten()[:, None].expand(-1, x.shape[0]),
        lambda x, n: torch.ones(x.shape[0], x.shape[0]).tril() * x.mean(),
        lambda x, n: x[: int(x.shape[0] * 0.8)] * 2,
        lambda x, n: functional.interpolate(x[None, None], scale_factor=1.5),
        lambda x, n: x.var(0, correction=n),
    ],
)
def test_arithmetic_on_sizes(function):
    fused = compiled(function, dynamic=True)
    for rows, columns, n in [(5, 8, 3), (6, 6, 4), (9, 3, -2), (4, 2, 20)]:
        x = torch.randn(rows, columns, requires_grad=True)
        results = [(y, torch.autograd.grad(y.sum(), x)) for y in (fused(x, n), function(x, n))]
        assert_close(*results, rtol=1e-4, atol=1e-4, equal_nan=True)


def swap(a, b):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)
    return a + 1


def product_then_write(a, b):
    y = (a * 2) @ a.t()
    a.mul_(3)
    return y.exp() @ b


@pytest.mark.parametrize(
    "function",
    [
        swap,
        product_then_write,
        lambda a, b: (a.add_(b.t()), b * 2),
        lambda a, b: a[1:].mul_(2).sum() + b.sum(),
        lambda a, b: (a.relu_().t() + 1, b.sub_(b.mean(0))),
        lambda a, b: a.copy_(a.flip(0) + a.cumsum(1)),
    ],
)
@pytest.mark.parametrize(
    "split",
    [
        lambda m: (m[0], m[1]),
        lambda m: (m[0].t(), m[1]),
        lambda m: (m.view(4, 8)[:, ::2], m.view(4, 8)[:, 1::2]),
    ],
)
def test_mutated_inputs(function, split):
    memories = [torch.randn(2, 4, 4) / 4]
    memories.append(memories[0].clone())
    actual = compiled(function, strict=False)(*split(memories[0]))
    expected = function(*split(memories[1]))
    assert_close(*memories)
    assert_close(actual, expected)


def test_inputs_that_alias_each_other():
    def function(a, b):
        a.add_(1)
        return a * b

    x, y = torch.arange(8.0), torch.arange(8.0)
    assert_close(compiled(function, strict=False)(x[:6], x[2:]), function(y[:6], y[2:]))
    assert_close(x, y)


def test_outputs_alias_as_they_do_in_eager_mode():
    def function(x):
        y = x.t() * 2
        return x[1:], y, y.t()[0], y.clone()

    x = torch.randn(3, 4)
    of_input, y, of_output, separate = compiled(function)(x)
    assert (y.stride(), separate.stride()) == ((1, 4), (1, 4))
    y.zero_()
    assert of_input.data_ptr() == x[1:].data_ptr() and not of_output.any() and separate.all()


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimiser_updates_in_place(foreach):
    models = [encoder()]
    models.append(copy.deepcopy(models[0]))
    optimisers = [torch.optim.AdamW(model.parameters(), foreach=foreach) for model in models]
    steps = [compiled(optimisers[0].step), optimisers[1].step]
    for _ in range(3):
        for a, b in zip(*(model.parameters() for model in models), strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for step in steps:
            step()
    assert_close(*(model.state_dict() for model in models))
    assert fw.torch.report().kernels


def test_autocast():
    model, x = encoder(), torch.randn(2, 5, 16)
    results = []
    for call in (compiled(model), model):
        with torch.autocast("cpu", torch.bfloat16):
            y = call(x) @ x.mT
        results.append([y, *torch.autograd.grad(y.float().sin().sum(), model.parameters())])
    for got, wanted in zip(*results, strict=True):
        assert got.dtype == wanted.dtype
        assert (got - wanted).norm() <= 0.03 * wanted.norm()


def test_pytorch_semantics_win():
    def function(x, scalar):
        return (
            torch.where(x > 1, x.sqrt(), 3 * x),
            x.half() * scalar,
            x.half() % 0.1,
            x.to(torch.uint8),
        )

    x = torch.tensor([-1.0, 0.0, 4.0], requires_grad=True)
    scalar = torch.tensor(2.0, dtype=torch.float64)
    results = [
        (ys, torch.autograd.grad(ys[0].sum(), x))
        for ys in (compiled(function)(x, scalar), function(x, scalar))
    ]
    assert_close(*results, equal_nan=True)
    assert results[0][1][0].isnan().tolist() == [True, True, False]


@pytest.mark.parametrize(
    "wrap", [lambda f, x: f(x), lambda f, x: checkpoint(f, x, use_reentrant=False)]
)
def test_the_seed_controls_dropout(wrap):
    def dropped(x):
        return functional.dropout(x, 0.25) * x

    fused = compiled(lambda x: (wrap(dropped, x), dropped(x)), strict=False)
    x = torch.ones(100_000, requires_grad=True)
    torch.manual_seed(7)
    (first, sibling), (second, _) = fused(x), fused(x)
    torch.manual_seed(7)
    assert torch.equal(fused(x)[0], first)
    for other in (second, sibling):
        assert ((first == 0) & (other == 0)).float().mean() == pytest.approx(1 / 16, abs=0.005)
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    assert_close(torch.autograd.grad(first.sum(), x)[0], 2 * first)


def test_random_numbers_have_their_distributions():
    def draw(x):
        return (
            torch.rand_like(x),
            torch.randn(x.shape),
            torch.bernoulli(x),
            x.clone().bernoulli_(0.1),
        )

    drawn = torch.stack(compiled(draw)(torch.full([200_000], 0.3)))
    assert drawn.mean(1).tolist() == pytest.approx([0.5, 0, 0.3, 0.1], abs=0.01)
    assert drawn.var(1).tolist() == pytest.approx([1 / 12, 1, 0.21, 0.09], abs=0.01)
    assert_close(drawn.corrcoef(), torch.eye(4), rtol=0, atol=0.01)


def test_fallbacks_are_reported_or_refused():
    def function(x):
        return torch.lgamma(x.exp().sort().values) + torch.fft.fft(x).abs()

    x = torch.rand(3, 3)
    assert_close(compiled(function, strict=False)(x), function(x))
    report = fw.torch.report(clear=True)
    line = function.__code__.co_firstlineno + 1
    assert (
        str(report.fallbacks[0])
        == f"test_backend.py:{line}: aten.lgamma.default: fusewright has no such operator"
    )
    assert report.fallbacks[-1].reason == "fusewright has no torch.complex64"
    assert report.library_calls == ["aten.sort.default"]
    assert [kernel.name for kernel in report.kernels] == ["exp_kernel", "add_kernel"]
    assert not fw.torch.report().kernels
    with pytest.raises(RuntimeError, match="strict is set.*\n.*lgamma"):
        compiled(function)(x)
    with pytest.raises(RuntimeError, match="unknown option 'stirct'"):
        torch.compile(function, backend="fusewright", options={"stirct": True})(x)


def test_sizes_that_depend_on_data():
    def function(x):
        return (x.exp()[x > 0] * x.max().item()).sum() + 1

    x = torch.randn(20)
    assert_close(compiled(function, strict=False, fullgraph=True)(x), function(x))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, i: functional.embedding(i + 9, x), IndexError, "embedding.*index 9 "),
        (lambda x, i: x.gather(1, i[None] - 1), RuntimeError, "gather.*index -1 "),
        (lambda x, i: functional.cross_entropy(x, i + 5), IndexError, "index 5 "),
        (lambda x, i: 7 // i, RuntimeError, "ZeroDivisionError"),
    ],
)
def test_a_kernels_error_names_the_users_line(function, error, message):
    line = inspect.getsourcelines(function)[1]
    with pytest.raises(error, match=f"test_backend.py:{line}: .*{message}"):
        compiled(function)(torch.ones(3, 3), torch.zeros(3, dtype=torch.int64))


def test_jit_shares_pytorchs_memory():
    double, x = fw.jit(lambda x: x * 2), torch.arange(6.0).bfloat16().view(2, 3).t()
    assert_close(torch.from_dlpack(double(x)), x * 2)
    with pytest.raises(TypeError, match="resolve_neg"):
        double(torch.tensor([1 + 2j]).conj().imag)


def test_regions_keep_to_one_device():
    """Fake tensors need no GPU."""

    def function(x, step):
        return (x * (step + 1).sqrt() * torch.full((), 2.0)).sum(0).to("cpu") * 2

    with FakeTensorMode():
        module = make_fx(function)(torch.empty(4, 4, device="cuda"), torch.empty(()))
    survey = Survey(module)
    regions = [step for step in Partition(survey).steps() if isinstance(step, list)]
    devices = [{node.meta["val"].device.type for node in region} for region in regions]
    assert devices == [{"cpu"}, {"cuda"}, {"cpu"}]
    assert callable(assemble(module, survey))
    assert (survey.fallbacks, survey.library_calls) == ([], ["aten._to_copy.default"])


@pytest.mark.parametrize("function", [functional.normalize, functional.softshrink])
def test_what_older_pytorch_does_not_decompose_still_fuses(function):
    x = torch.randn(4, 5, requires_grad=True)
    results = [(y := f(x), torch.autograd.grad(y, x, x)) for f in (compiled(function), function)]
    assert_close(*results)


def test_two_processes_reach_the_weights_of_one(tmp_path):
    example = [ROOT / "examples/train_distributed.py", "--steps=20", "--save"]
    torchrun = [
        "-m",
        "torch.distributed.run",
        # --standalone needs the name localhost, which a bare Debian root does not know.
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run(
        ["env", "GLOO_SOCKET_IFNAME=lo", sys.executable, *torchrun, *example, tmp_path / "two"],
        check=True,
    )
    subprocess.run([sys.executable, *example, tmp_path / "one", "--backend=eager"], check=True)
    assert_close(torch.load(tmp_path / "two"), torch.load(tmp_path / "one"), rtol=1e-4, atol=1e-5)
