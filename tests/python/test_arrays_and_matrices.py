"""Contractions, rearrangements, special functions and `linalg`, beside NumPy and `math`."""

import math

import fusewright as fw
import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 3, 4, 5))


@pytest.fixture(params=["cpu", "cuda:0"])
def run(request):
    if request.param not in map(str, fw.info().devices):
        pytest.skip("there is no GPU")

    def call(function, *arrays):
        results = fw.jit(function)(*(fw.Tensor(x).to(request.param) for x in arrays))
        return [np.asarray(x.to("cpu")) for x in results]

    return call


def assert_like(actual, expected, tolerance=1e-12):
    np.testing.assert_allclose(
        np.asarray(actual), expected, rtol=tolerance, atol=tolerance, strict=True
    )


EINSUMS = [
    "ijk,ijk",
    "ijk,ijl->kl",
    "ijk,ljk",
    "...k,...k->...",
    "i...,j...->...ji",
    "ijk,ijk->",
    "aBc,aBd",
]
FORMULAS = [
    *(lambda m, x, y, text=text: m.einsum(text, x, y) for text in EINSUMS),
    lambda m, x, y: m.einsum("iij -> ji", x[:, :3]),
    lambda m, x, y: m.einsum("iii", x[:, :3, :3]),
    lambda m, x, y: m.einsum("ij,jk,kl,l,->i", x[0], y[0].T, x[1], y[0, 0], 2.0),
    lambda m, x, y: m.einsum("...j,...j", x[:, :1], y[0]),
    lambda m, x, y: m.einsum("ij,ij,ij->j", x[0, :1], y[0], x[1]),
    lambda m, x, y: m.tensordot(x, y[0]),
    lambda m, x, y: m.tensordot(x, y, ([-1, 0], [2, 0])),
    lambda m, x, y: m.tensordot(x[0], y[0, 0], 0),
    lambda m, x, y: m.outer(x[0], y[0, 0]),
    lambda m, x, y: m.cross(x[..., :3], y[0, 0, :3]),
    lambda m, x, y: m.cross(x, y, axis=0),
    lambda m, x, y: m.diagonal(x, 1, 2, 0),
    lambda m, x, y: m.diagonal(x, -9),
    lambda m, x, y: m.diag(x[0], -1),
    lambda m, x, y: m.diag(x[0, 0], -2) + m.diag(y[0, 0], 2),
    lambda m, x, y: m.tril(x, -1) + 2 * m.triu(y, 2) + m.eye(4, 5, 1),
    lambda m, x, y: m.roll(x, -7) + m.roll(y, (1, 13), (0, -1)),
    lambda m, x, y: m.tile(x, 2),
    lambda m, x, y: m.tile(x[0], (2, 0, 3)),
    lambda m, x, y: m.repeat(x, 2),
    lambda m, x, y: m.repeat(x, [2, 0, 1], 0),
    lambda m, x, y: m.moveaxis(x, (0, 1), (-1, 0)),
    lambda m, x, y: m.linspace(0.1, 0.7, 5) * x + m.linspace(0, 1, 5, False) + m.linspace(3, 9, 1),
    lambda m, x, y: m.linspace(x[0], y[0, 0], 3),
    lambda m, x, y: m.diff(x, 2, 1),
    lambda m, x, y: m.diff(x > 0),
    lambda m, x, y: m.searchsorted(m.sort(m.round(x[0, 0])), m.round(y), "right"),
    lambda m, x, y: m.searchsorted(m.sort(m.round(x.reshape(-1))), m.round(y)),
    lambda m, x, y: m.interp(x, m.sort(y[0, 0]), y[1, 1], right=7.0),
    lambda m, x, y: m.interp(x, y[0, 0, :1], y[1, 1, :1]),
    lambda m, x, y: m.hypot(x * 1e300, y * 1e300) / 1e300 + m.hypot(x * 1e-300, 0) * 1e300,
    lambda m, x, y: m.zeros((4, 5)) + m.ones(5) / 3 * x,
    lambda m, x, y: m.linalg.trace(x, offset=1),
]


def test_formulas_match_numpy(run):
    found = run(lambda x, y: [formula(fw, x, y) for formula in FORMULAS], X, Y)
    for actual, formula in zip(found, FORMULAS, strict=True):
        assert_like(actual, formula(np, X, Y))


def test_they_keep_named_sizes():
    def formula(m, x):
        n = x.shape[0]
        square = m.einsum("ik,jk", x, x) + m.eye(n)
        parts = [m.diagonal(square), m.roll(x[:, 0], 1), m.linspace(0, 1, n), m.diag(square, 0)]
        picks = m.searchsorted(m.sort(x[:, 0]), x[:, 1])
        return (
            m.linalg.solve(square, sum(parts) + picks)
            + m.tril(square).sum(0)
            + m.linalg.det(square)
        )

    traces = []
    function = fw.jit(lambda x: traces.append(x) or formula(fw, x))
    for count in (4, 6, 11, 3):
        x = RANDOM.normal(size=(count, 2))
        assert_like(function(x), formula(np, x), 1e-10)
    assert len(traces) == 2


def test_einsum_contracts_in_a_cheap_order():
    a, v = np.ones((300, 300)), np.ones(300)
    chain = fw.jit(lambda a, v: fw.einsum("ij,jk,kl,l->i", a, a, a, v))
    assert chain.explain(a, v).temporary_bytes < a.nbytes / 4


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_array_with_no_dtype_takes_the_one_that_it_meets(dtype):
    def f(x):
        return (
            x + 0.1 * fw.eye(3)[1:].T[:, 0] + fw.concat([fw.ones(1), x[1:]]),
            fw.eye(2),
            x + fw.ones(3, fw.f32),
        )

    met, alone, named = fw.jit(f)(np.zeros(3, dtype))
    assert_like(met, np.array([1, 0.1, 0], dtype), 0)
    assert alone.dtype == fw.f32
    assert named.dtype == np.promote_types(dtype, np.float32)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: fw.einsum("ij,ij", x, x.T), "'i' has size 2 in operand 0, but 3 in operand 1"),
        (lambda x: fw.einsum("ii", x), "'i' has size 2 in operand 0, but 3 in operand 0"),
        (
            lambda x: fw.einsum("ijk", x),
            r"'ijk' does not name the axes of operand 0, which is f64\[2, 3\]",
        ),
        (lambda x: fw.einsum("ij,j", x), "describes 2 operands, but 1 were given"),
        (lambda x: fw.einsum("ij->k", x), "names 'k' but no operand does"),
        (lambda x: fw.einsum("i1", x), "may have only letters"),
        (lambda x: fw.tensordot(x, x, 1), "axis 1 of f64.2, 3. does not match axis 0"),
        (lambda x: fw.cross(x, x, 0), "must have 3 elements"),
        (lambda x: fw.repeat(x, -1), "must not be negative"),
        (fw.linalg.inv, "linalg.inv: the last two axes of f64.2, 3. must be a square matrix"),
        (lambda x: fw.linalg.solve(fw.eye(3), x), "for a stack of vectors, add a last axis"),
    ],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(fw.Error, match=message):
        fw.jit(formula)(np.ones((2, 3)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-7), (np.float64, 1e-14)])
def test_special_functions(run, dtype, tolerance):
    x = np.concatenate([np.linspace(-9.7, 30, 200), 10.0 ** np.arange(-30, 30, 3)]).astype(dtype)
    y = np.concatenate(
        [np.linspace(-0.99, 0.99, 41), 1 - 2.0 ** -np.arange(1, 24), [1e-30]]
    ).astype(dtype)
    logs, inverse = run(lambda x, y: [fw.lgamma(x), fw.erfinv(y)], x, y)
    assert_like(logs, np.vectorize(math.lgamma)(x).astype(dtype), tolerance)
    for found, given in zip(inverse.tolist(), y.tolist(), strict=True):
        miss = math.erf(found) - given if given < 0.5 else 1 - given - math.erfc(found)
        assert abs(miss) * math.exp(found**2) <= tolerance * abs(found)
    halves = np.array([0.5, 1, 10, -0.5], dtype)
    slopes, second = run(lambda v: [fw.digamma(v), fw.grad(fw.digamma)(v)], halves)
    shifts = [-2 * math.log(2), 0, sum(1 / k for k in range(1, 10)), 2 - 2 * math.log(2)]
    assert_like(slopes, (np.array(shifts) - np.euler_gamma).astype(dtype), tolerance)
    assert_like(second[:2], np.array([np.pi**2 / 2, np.pi**2 / 6], dtype), tolerance)


def test_special_functions_at_their_edges():
    x = np.array([0, -1, 1, 2, np.inf, np.nan])
    found = fw.jit(lambda x: [fw.lgamma(x), fw.erfinv(x), fw.hypot(x, np.nan), fw.digamma(x)[:2]])(
        x
    )
    inf, nan = np.inf, np.nan
    expected = [
        [inf, inf, 0, 0, inf, nan],
        [0, -inf, inf, nan, nan, nan],
        [nan] * 4 + [inf, nan],
        [-inf, nan],
    ]
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(actual), wanted)


@pytest.mark.parametrize(
    ("side", "dtype"), [(0, "f8"), (1, "f8"), (3, "f4"), (6, "f8"), (9, "f4"), (21, "f8")]
)
def test_linalg_matches_numpy(run, side, dtype):
    order = RANDOM.permutation(side)
    a = (RANDOM.normal(size=(2, 1, side, side)) / 4 + 2 * np.eye(side))[..., order, :].astype(dtype)
    b = RANDOM.normal(size=(3, side, 2)).astype(dtype)
    definite = a @ a.swapaxes(-1, -2)

    def formulas(m, a, b, definite):
        return [
            m.linalg.solve(a, b),
            m.linalg.solve(m.swapaxes(a, -1, -2), b[0, :, 0]),
            m.linalg.det(a),
            *m.linalg.slogdet(a),
            m.linalg.inv(a[0, 0]),
            m.linalg.cholesky(definite, upper=True),
        ]

    def triangles(a, b):
        solve = fw.linalg.solve_triangular
        return [solve(a, b), solve(a, b, trans="T", lower=True, unit_diagonal=True)]

    tolerance = 2e-5 if dtype == "f4" else 1e-11
    found = run(lambda *x: formulas(fw, *x), a, b, definite)
    for actual, expected in zip(found, formulas(np, a, b, definite), strict=True):
        assert_like(actual, expected, tolerance)
    unit = np.tril(definite, -1).swapaxes(-1, -2) + np.eye(side, dtype=dtype)
    for actual, triangle in zip(
        run(triangles, definite, b), [np.triu(definite), unit], strict=True
    ):
        assert_like(actual, np.linalg.solve(triangle, b), tolerance)


@pytest.mark.parametrize("side", [2, 5, 10])
def test_a_singular_matrix_spoils_only_itself(run, side):
    a = np.stack([np.ones((side, side)), 2 * np.eye(side), np.full((side, side), np.nan)])

    def formulas(a):
        x = fw.linalg.solve(a, fw.ones(side))
        kept = fw.where(fw.all(fw.isfinite(x), -1, keepdims=True), x, 0)
        return [
            x,
            fw.linalg.cholesky(a),
            fw.linalg.det(a),
            *fw.linalg.slogdet(a),
            fw.gradients(kept, a),
        ]

    x, factor, determinant, sign, logarithm, gradient = run(formulas, a)
    assert [np.isfinite(one).all() for one in (*x, *factor)] == [False, True, False] * 2
    assert_like(x[1], np.full(side, 0.5))
    assert_like(determinant, np.array([0, 2.0**side, np.nan]))
    assert (sign[0], logarithm[0]) == (0, -np.inf)
    assert_like(gradient, np.array([0, -0.25, 0])[:, None, None] * np.ones_like(a))


def test_small_matrices_fuse_and_large_ones_go_to_a_library():
    f = fw.jit(lambda a, b: fw.tanh(fw.linalg.solve(a * 2, b)))
    small = f.explain(np.ones((100, 8, 8)), np.ones((100, 8, 1)))
    assert (len(small.kernels), small.library_calls) == (1, [])
    large = f.explain(np.ones((9, 9)), np.ones((100, 9, 1)))
    assert [call.partition(":")[0] for call in large.library_calls] == [
        "lu",
        "substitute",
        "substitute",
    ]
