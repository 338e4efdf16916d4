"""NumPy's own functions and habits, on traced values and on results."""

import copy
import math
import pickle

import fusewright as fw
import numpy as np
import pytest
from fusewright._dispatch import VERSIONS

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "a": RANDOM.normal(size=(3, 4)),
    "b": RANDOM.uniform(0.1, 0.9, (3, 4)),
    "m": RANDOM.normal(size=(4, 4)),
    "t": RANDOM.normal(size=(2, 4, 3)),
    "v": RANDOM.normal(size=4),
    "s": RANDOM.normal(size=5).astype(np.float32),
    "i": np.array([3, 0, 2, 2]),
    "n": np.array([[1, np.nan, -np.inf], [np.nan, np.nan, np.nan], [np.inf, 2, 0]]),
    "k": np.int8([-128, -7, 0, 5, 127]),
}
EXPRESSIONS = """
np.sum(a, axis=0, keepdims=True); np.sum(s, dtype=np.float64); a.sum(1, dtype="float32"); np.prod(k)
np.mean(i); np.amax(a, 1); np.min(a, axis=(0, 1)); np.ptp(a, axis=0); np.argmax(a, axis=1)
np.argmin(a); np.var(a, 0, ddof=1); np.std(a); np.any(a > 1); np.all(a > -9, 0); np.count_nonzero(i)
np.add.reduce(a); np.maximum.reduce(a, axis=1); np.logaddexp.reduce(a); np.add.accumulate(a)
np.subtract.outer(v, a); np.nansum(n[1]); np.nanmean(n, 1); np.nanmax(n, 1); np.nanmin(n, 0)
np.nanprod(n[1]); np.nan_to_num(n); np.cumsum(a); a.cumprod(axis=1); np.sort(a, axis=None)
a.argsort(0); np.argsort(v, kind="stable"); np.median(a); np.median(a, 0, keepdims=True)
np.median(n, 1); np.percentile(a, [10, 55], axis=1); np.quantile(i, 0.3)
np.average(a, 0, weights=[1, 2, 3]); np.average(a, weights=b); np.average(a); np.where(a > 0, a, 0)
np.select([a > 1, a > 0], [a, b], 7); np.clip(a, 0, None); a.clip(min=0, max=0.5); np.round(a, 2)
np.round(k, -1); a.round(); np.isclose(n, n); np.isclose(n, n, equal_nan=True)
np.allclose(a, a + 1e-12); np.sinc(i); np.polyval([1, 2, 3], a); np.polyval(v, 0.5); np.real(a)
np.imag(a); np.diff(a, axis=0); np.interp(b, [0, 0.5, 1], [1, 5, 2]); np.searchsorted(np.sort(v), a)
np.trace(t); np.gradient(a, 0.5); np.gradient(i); np.gradient(a, 2, 3); np.convolve(v, s)
np.convolve(s, v, "same"); np.convolve(s, [1, 0.5, 1], mode="valid"); np.dot(a, v); np.dot(a, t)
np.dot(2, a); a.dot(m); np.inner(a, m); np.dot(a > 0, m > 0); np.vdot(a, b); np.outer(v, s)
np.kron(a, v); np.cross(t, t[0]); np.tensordot(a, m, 1); np.einsum("ij,jk->ki", a, m, optimize=True)
np.linalg.solve(m, v); np.linalg.inv(m); np.linalg.det(m); tuple(np.linalg.slogdet(m))
np.linalg.cholesky(m @ m.T); np.linalg.norm(a); np.linalg.norm(a, 1, axis=1)
np.linalg.norm(v, np.inf); np.linalg.norm(t, axis=(1, 2), keepdims=True); np.ones(4) @ m
np.ones(4) - a; k << 1; k >> 2; k >> 9; 1 << i; i << i; 1000 >> i; divmod(k, 3)
np.add(s, s, dtype=np.float64); a + [1, 2, 3, 4]; s * [0.1]; [v[0], 1.5] * v[:2]; np.float32(2) * s
v * list(range(400))[::100]; np.zeros_like(i); np.ones_like(a, dtype=bool); np.full_like(i, 2.5)
np.full_like(s, 1, shape=(2, 2)); np.zeros(3, like=a); np.ones((2, 2), s.dtype, like=a)
np.full(2, 1.5, like=a); np.eye(3, like=a); np.arange(0, 1, 0.25, like=a)
np.array([v[0], v[1]], like=a); np.asarray(s, np.float64, like=a); np.linspace(v[0], v[1], 4)
a * np.finfo(s.dtype).eps; a.astype(np.result_type(s, 1.0)); a * np.size(a, 1)
np.reshape(a, (2, -1)); a.ravel(); a.flatten(); np.transpose(t, (1, 0, 2)); t.swapaxes(0, 1)
a.copy(); np.moveaxis(t, 0, -1); np.expand_dims(v, (0, 2)); a[:1].squeeze()
np.broadcast_to(v, (2, 4)); np.flip(t); np.fliplr(a); np.flipud(a); np.roll(a, (1, 2), (0, 1))
np.tile(v, (2, 2)); v.repeat(2); np.pad(a, 1, "edge"); np.atleast_2d(v); np.atleast_1d(v[0], v)
np.concatenate([a, b], axis=None); np.stack((a, b), axis=-1); np.hstack([v, 1, s])
np.hstack([a, b]); np.vstack([v, a]); np.dstack([a, b]); np.dstack([v, v]); np.column_stack([v, m])
np.append(v, [1, 2]); np.split(a, 2, axis=1); np.array_split(s, 3); np.diag(v)
np.array_split(s, [1, 9]); np.meshgrid(v, s); np.meshgrid(v, s, i, indexing="ij", sparse=True)
a.diagonal(1); np.broadcast_arrays(v, a); np.tril(m, -1); np.triu(m); np.take(a, i, axis=1)
v.take([1, 0]); m.trace(); np.take_along_axis(a, a.argsort(1), 1)
np.lib.stride_tricks.sliding_window_view(a, (2, 3)); t.mT
"""


def assert_as_in_numpy(function, arrays=ARRAYS):
    with np.errstate(all="ignore"):
        expected = function({name: x.copy() for name, x in arrays.items()})
    found = fw.jit(function, reference=True, default_float=fw.f64)(arrays)
    is_list = isinstance(expected, tuple | list)
    for actual, wanted in zip(
        *([found, expected] if is_list else [[found], [expected]]), strict=True
    ):
        tolerance = 1e-5 if np.asarray(wanted).dtype == np.float32 else 1e-11
        np.testing.assert_allclose(np.asarray(actual), wanted, tolerance, tolerance, strict=True)


@pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty")
@pytest.mark.parametrize("text", EXPRESSIONS.strip().replace("\n", "; ").split("; "))
def test_an_expression(text):
    assert_as_in_numpy(lambda arrays: eval(text, {"np": np, **arrays}))


@pytest.mark.parametrize(
    "name", [x for x in VERSIONS if isinstance(getattr(np, x, None), np.ufunc)]
)
def test_a_ufunc(name):
    ufunc = getattr(np, name)
    first, second = (
        ("m", "m") if "dd->" in "".join(ufunc.types) or "d->" in "".join(ufunc.types) else "ii"
    )
    assert_as_in_numpy(lambda x: ufunc(*[x[first], x[second][::-1]][: ufunc.nin]))


def stencil(x):
    u = x["a"].copy()
    for _ in range(3):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        u[:, 0] += u[:, 1]
        u[0] = 0
    return u


def masks_and_other_names(x):
    y = np.zeros((3, 4), like=x["a"])
    same = y
    y[x["a"] > 0] = 5
    y[[0, 2], x["i"][:2]] *= -2
    np.add.at(y[0].copy(), x["i"], 1)
    return same


def swaps_and_methods(x):
    v, m, counts = x["v"] * 1, x["m"] * 1, np.ones_like(x["i"])
    v[0], v[3] = v[3], v[0]
    v[1] += v[0]
    counts.fill(2)
    np.add.at(counts, x["i"], 1)
    np.fill_diagonal(m, v)
    m.sort()
    return v, m, counts


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function", [stencil, masks_and_other_names, swaps_and_methods])
def test_items_are_assigned(function):
    assert_as_in_numpy(function)


def test_a_step_may_assign_into_its_state():
    def step(i, x):
        x[i] = x[i - 1] * 2
        return x

    assert fw.jit(lambda x: fw.fori_loop(1, 4, step, x))(np.ones(4)).tolist() == [1, 2, 4, 8]


@pytest.mark.parametrize("transform", [fw.grad, fw.vmap, fw.jacfwd, fw.checkpoint])
def test_a_transformed_function_cannot_assign_into_its_argument_either(transform):
    with pytest.raises(fw.Error, match="an argument cannot be assigned into"):
        transform(lambda x: x.fill(0) or x.sum())(ARRAYS["a"])


@pytest.mark.parametrize("device", [str(x) for x in fw.info().devices[:2]])
def test_numpys_numbers_and_short_lists_suit_any_device(device):
    f = fw.jit(lambda x: (np.float64(2) < x) * (np.float32(2) - x) + [1, 2])
    assert f(fw.Tensor(np.float64([1, 5])).to(device)).tolist() == [1, -1]


def test_a_captured_array_with_no_axes_is_read_at_each_call():
    limit = np.array(0.0)
    f = fw.jit(lambda x: limit < x)
    assert f(1.0)
    limit[...] = 2
    assert not f(1.0)


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        ("a[0] = 1", r"x = x.copy\(\)"),
        ("y = a * 1; y[0][1] = 1", r"write a\[i, j\]"),
        ("y = a @ a.T; np.einsum('ii->i', y)[:] = 1", "a view cannot be assigned into"),
        ("y = a * 1; y.ravel()[0] = 1", "a view cannot be assigned into"),
        (
            "y = a * 1; row = y[0]; y[0, 0] = 1; row + 1",
            "changed at <string>:1; take the view again",
        ),
        ("y = a * 1; fw.cond(a[0, 0] > 0, lambda: y.fill(0), lambda: None)", "from outside it"),
        ("y = np.zeros((3, 4)); y += a", "y = y \\+ x"),
        ("y = np.zeros((3, 4)); y[:] = a", "like=x"),
        ("np.array([a, a])", "np.stack"),
        ("a[a > 0]", "np.where"),
        ("np.where(a > 0)", "needs x and y"),
        ("np.unique(a)", "depends on data"),
        ("np.fft.fft(a)", "np.fft.fft cannot be traced"),
        ("np.sum(a, where=a > 0)", "'where'"),
        ("np.reshape(a, 12, order='F')", "transpose"),
        ("math.sqrt(a[0, 0])", "np.sqrt"),
        ("a.sum().item()", "return it"),
        ("a << 1", "needs integers"),
    ],
)
def test_what_cannot_be_traced_says_what_to_write(lines, advice):
    with pytest.raises(fw.Error, match=f"^<string>:1: .*{advice}"):
        fw.jit(lambda a: exec(lines, {"np": np, "fw": fw, "math": math, "a": a}))(ARRAYS["a"])


@pytest.mark.parametrize("device", [str(x) for x in fw.info().devices[:2]])
def test_a_result_acts_as_an_array(device):
    x = np.arange(6.0).reshape(2, 3)
    y = fw.Tensor(x).to(device)
    for text in [
        "y + y",
        "2 - y",
        "-y @ y.T",
        "y[1, ::-1]",
        "y[y > 2]",
        "y.sum(0)",
        "len(y)",
        "list(y)",
    ]:
        np.testing.assert_array_equal(eval(text), eval(text, {"y": x}), strict=True)
    assert f"{fw.jit(fw.sum)(y):.2f}" == "15.00"
    doubled = fw.jit(lambda z: y[0] * 2 + z)(y)
    assert (doubled.tolist(), str(doubled.device)) == ((x[0] * 2 + x).tolist(), device)


@fw.jit(static="power", fuse=False)
def decorated(x, power):
    return x**power


def plain(x):
    return x + 1


@pytest.mark.parametrize("again", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_tensors_functions_and_programs_are_copied(again):
    x = np.arange(3.0)
    for dtype in (fw.bf16, fw.i8, fw.f64):
        twin = again(fw.Tensor(x).to(dtype))
        assert (twin.dtype, twin.tolist()) == (dtype, [0, 1, 2])
        np.asarray(twin.to(fw.f64))[:] = 9
    assert x.tolist() == [0, 1, 2]
    assert again(decorated)(x, 2).tolist() == [0, 1, 4]
    assert again(fw.jit(plain, default_float=fw.f64))(1.0).dtype == fw.f64
    program = again(fw.trace(lambda y: fw.sin(y * x), [x]).with_options(fuse=False))
    x[:] = 0
    np.testing.assert_allclose(program.run([np.ones(3)])[0], np.sin([0, 1, 2]))
    assert len(program.explain().kernels) == 2
