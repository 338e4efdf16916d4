"""fusewright.jit, the operations and the gradient functions, against NumPy."""

import gc
import inspect
import operator
import signal
import subprocess
import sys
import threading
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import fusewright as fw
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file

X = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)
INDEX = np.array([[2, -1], [0, 1]])


def counted(function):
    def traced(*args, **kwargs):
        result.traces += 1
        return function(*args, **kwargs)

    result = fw.jit(traced)
    result.traces = 0
    return result


def test_every_operation_of_the_table_is_a_function():
    for operation in fw._core.operations():
        parameters = inspect.signature(operator.attrgetter(operation.name)(fw)).parameters
        assert list(parameters) == [parameter.name for parameter in operation.parameters]


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, x: (2 - x) * (1 / (abs(x) + 1)) ** 2 + x // 0.5 - -x % 3,
        lambda m, x: ((x > 0) & ~(x >= 1) | (x == 0)) ^ (x > 0.5),
        lambda m, x: X * x + x @ x[0].T[:, :1] * np.float32(2),
        lambda m, x: m.where(x > 0, m.sqrt(m.abs(x)), 0).astype(np.float64),
        lambda m, x: x.sum(axis=(0, 2)) + x.mean() + m.var(x, (0, -1), ddof=1),
        lambda m, x: m.concatenate(m.split(x, 2, axis=1)[::-1], 1).reshape(-1, 5).argmax(1),
        lambda m, x: m.pad(x.transpose(2, 0, 1), ((0, 0), (1, 2), (0, 1)), mode="edge"),
        lambda m, x: m.stack(list(x), -1) / x.shape[0] * len(x) + m.arange(3, dtype="float32"),
        lambda m, x: x[1:, None, ::-2, -1],
        lambda m, x: x[..., INDEX],
        lambda m, x: x[INDEX, :, INDEX[0]],
        lambda m, x: x[:, INDEX, [0, 1]],
        lambda m, x: x[0, :, INDEX],
        lambda m, x: x[:, (0, 1)][..., []],
        lambda m, x: x * np.float64(1 / 3),
    ],
)
def test_formulas_mean_what_they_do_in_numpy(formula):
    assert_allclose(fw.jit(lambda x: formula(fw, x))(X), formula(np, X), 1e-5, 1e-6, strict=True)


def test_arguments_and_results_keep_their_arrangement():
    Pair = namedtuple("Pair", "a b")
    function = fw.jit(lambda p, *, scale: {"sum": [p["x"].a + p["x"].b * scale], "none": None})
    result = function({"x": Pair(X, 1)}, scale=np.float32(2))
    assert result["none"] is None
    assert_array_equal(result["sum"][0], X + 2)


def test_dicts_line_up_by_key():
    function, x = fw.jit(lambda x: {"b": x * 10, "a": x * 1}), np.ones(1)
    assert list(function(x)) == ["b", "a"]
    assert function.vjp(x)[1]({"a": x, "b": 0 * x})[0].item() == 1
    outputs = {"a": np.zeros(1), "b": np.zeros(1)}
    function.into(outputs, x)
    assert outputs == {"a": 1, "b": 10}


def test_static_values_that_are_equal_but_differ():
    function = fw.jit(lambda x, s: x * s[0], static="s")
    assert [function(INDEX, s).dtype for s in [(1,), (1.0,)]] == [fw.i64, fw.f32]
    assert [np.signbit(function(1.0, s).item()) for s in [(0.0,), (-0.0,)]] == [False, True]
    assert fw.jit(lambda x, how: x if how is signal.SIGINT else -x)(1, signal.SIGINT).item() == 1


def test_the_interpreter_can_end_during_a_call():
    script = """
import fusewright as fw, numpy, threading, time
f, x = fw.jit(fw.sin), numpy.ones(1000)
f(x)
threading.Thread(target=lambda: [f(x) is None for _ in iter(int, 1)], daemon=True).start()
time.sleep(0.05)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_numbers_never_retrace_and_sizes_do_once():
    function = counted(lambda x, scale: x.reshape(x.shape[0] * 2, -1) * scale / x.shape[0])
    for rows in range(2, 9):
        assert_allclose(function(np.ones((rows, 12)), rows * 2.0), np.full((rows * 2, 6), 2))
    assert function.traces == 2


def test_a_size_that_decides_something_is_compiled_for_each_value():
    function = fw.jit(lambda x: x[: len(x) // 2] * (x.shape[0] ** 0.5 if x.shape[0] > 4 else -1))
    for n in (2, 4, 9, 16):
        assert_allclose(function(np.ones(n)), [n**0.5 if n > 4 else -1] * (n // 2))


def test_static_arguments():
    @fw.jit(static="axis")
    def reduce(x, axis=0, how="sum", keep=False):
        return getattr(fw, how)(x, axis, keep)

    assert_allclose(reduce(X, 1), X.sum(1), atol=1e-6)
    assert_allclose(reduce(X, axis=(0, 2), how="max", keep=True), X.max((0, 2), keepdims=True))
    with pytest.raises(fw.Error, match="static"):
        fw.jit(fw.sum)(X, 1)


def test_captured_arrays_are_read_at_each_call_and_can_be_trained():
    weight = np.zeros(2, np.float32)

    @fw.jit
    def step(target):
        fw.assign(weight, weight - 0.25 * fw.gradients((weight - target) ** 2, weight))

    step(np.float32([4, 8]))
    assert_array_equal(weight, [2, 4])
    weight[:] = 0
    step(np.float32([2, 2]))
    assert_array_equal(weight, [1, 1])


def test_compiled_functions_nest_and_can_be_methods():
    class Scaler:
        weight = X

        @fw.jit
        def apply(self, x):
            return fw.jit(fw.relu)(x) * self.weight

    assert_array_equal(Scaler().apply(X), np.maximum(X, 0) * X)


def test_gradient_functions():
    def f(p, x):
        return fw.sum(p["w"] * x**3)

    x = np.float32([1, 2])
    value, (dp, dx) = fw.value_and_grad(f, (0, 1))({"w": x}, x)
    assert (value.item(), dp["w"].tolist(), dx.tolist()) == (17, [1, 8], [3, 24])
    assert fw.grad(fw.grad(lambda x: x**3))(2.0).item() == 12
    assert fw.jit(lambda x: fw.vjp(fw.multiply, x, x)[1](x))(x)[1].tolist() == [1, 4]
    assert fw.gradcheck(fw.layer_norm, [X])


def test_a_custom_derivative_is_used_and_can_be_checked():
    passed_through = fw.custom_vjp(fw.round, lambda inputs, output, g: [g], elementwise=True)
    assert_array_equal(fw.grad(lambda x: 3 * passed_through(x))(X), np.full_like(X, 3))
    with pytest.raises(fw.Error, match="gradcheck"):
        fw.gradcheck(passed_through, [X])


def test_a_later_backward_keeps_its_arguments_alive():
    result, backward = fw.jit(lambda x, k: x * x * k).vjp(np.full(100_000, 3.0), 2.0)
    np.full(100_000, 7.0)
    assert np.unique(result).tolist() == [18]
    assert np.unique(backward(np.ones(100_000))[0]).tolist() == [12]


def test_explain_and_dump():
    def function(x):
        return fw.softmax(x * 2)

    (kernel,) = fw.explain(function, X).kernels
    assert kernel.labels == [f"test_jit.py:{function.__code__.co_firstlineno + 1}"]
    assert kernel.bytes_read == X.nbytes
    assert len(fw.jit(function, fuse=False).explain(X).kernels) > 3
    assert "__global__" in fw.dump(function, "cuda", X)
    reread = fw.parse_graph(fw.dump(function, "graph", X))
    assert_array_equal(reread.run([X])[0], fw.jit(function)(X))
    with pytest.raises(ValueError, match="use one of graph"):
        fw.dump(function, "c", X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + x[:, 0, 0], r"add: cannot broadcast f32\[3, 4, 5\] with f32\[3\]"),
        (lambda x: fw.sum(x, axis=7), "sum: "),
        (lambda x: x if x.sum() > 0 else -x, "use where"),
        (lambda x: x[x > 0], "mask"),
        (lambda x: np.asarray(x), "NumPy cannot read"),
        (lambda x: fw.gradients(x, x, x[:, 0, 0]), "cotangent|broadcast"),
    ],
)
def test_an_error_points_to_the_users_line(function, message):
    line = function.__code__.co_firstlineno
    with pytest.raises(fw.Error, match=f"^test_jit.py:{line}: .*({message})") as caught:
        fw.jit(function)(X)
    assert line - 1 in [
        entry.lineno for entry in caught.traceback if entry.path.name == "test_jit.py"
    ]


def test_other_errors_keep_their_types():
    with pytest.raises(ZeroDivisionError):
        fw.jit(lambda x: 1 / 0)(X)
    with pytest.raises(IndexError, match="index 60 "):
        fw.jit(fw.take)(X, np.array([60]))
    with pytest.raises(OverflowError):
        fw.jit(fw.add)(X, 2**70)
    with pytest.raises(TypeError, match="not hashable"):
        fw.jit(fw.add)(X, {1})
    with pytest.raises(TypeError, match="cannot return a ValueError"):
        fw.jit(lambda x: ValueError(x))(X)
    with pytest.raises(fw.Error, match="jit"):
        fw.exp(X)


def test_a_call_releases_the_gil():
    function, x = fw.jit(lambda x: fw.sum(fw.sin(x)), threads=1), np.ones(1 << 22)
    function(x)
    started, ran = threading.Lock(), []
    started.acquire()
    other = threading.Thread(target=lambda: ran.append(started.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So that the other thread runs only if this one lets it.
    try:
        other.start()
        started.release()
        any(function(x) is None or ran for _ in range(1000))
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_trace_and_call_at_once():
    function = fw.jit(lambda x: x * len(x))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: function(np.ones(n % 10 + 1)).tolist(), range(200))
    assert list(results) == [[n % 10 + 1] * (n % 10 + 1) for n in range(200)]


def test_a_dropped_function_lets_go_of_what_it_captured():
    def make():
        weight = np.ones(3)
        function = fw.jit(lambda x: x * weight)
        function(weight)
        return weakref.ref(weight)

    reference = make()
    gc.collect()
    assert reference() is None


def test_a_tied_weight_is_one_parameter(tmp_path):
    graph = 'input x: f32[2]\nparam w: f32[2] as "embed", "head"\ny = x * w\noutput y'
    weights = {name: np.float32([1, 2]) for name in ("embed", "head")}
    save_file(
        weights,
        tmp_path / "tied.safetensors",
        {"fusewright.version": "1", "fusewright.graph": graph},
    )
    program = fw.load(tmp_path / "tied.safetensors")
    assert (list(program.parameters()), list(program.state())) == (["embed"], ["embed", "head"])


def test_f64_as_the_default_float():
    assert float(fw.jit(lambda a: a + 1, default_float=fw.f64)(0.1)) == 1.1
    since = fw.jit(lambda t: t / 1 - 1700000000, default_float=np.float64)
    time = np.array([1700000003])
    assert_array_equal(since(time), np.array([3.0]), strict=True)
    assert_array_equal(fw.jit(since)(time), np.array([3.0]), strict=True)
    with pytest.raises(ValueError, match="f32 or f64"):
        fw.jit(fw.sum, default_float=fw.f16)


def test_a_program_writes_into_arrays():
    program = fw.parse_graph("input x: f32[N]; y = 2 * x; output y")
    x, wide = np.array([1, 2], np.float32), np.zeros(4, np.float32)
    program.into({"y": wide[::2]}, {"x": x})
    program.into([x], [x])
    assert_array_equal(wide, [2, 0, 4, 0])
    assert_array_equal(x, [2, 4])
    with pytest.raises(fw.Error, match="the outputs are"):
        program.into({"z": x}, [x])
    with pytest.raises(TypeError, match="not a writable array"):
        program.into([[0.0, 0.0]], [x])
