"""Every transform, on every operation in the table."""

import itertools
import operator

import fusewright as fw
import numpy as np
import pytest

SQUARE = "x[:, :4] + 3 * eye(4)"
LARGE = "tile(x[:3, :3], [3, 3]) * outer(y[:3, :3], y[1:, :3]) + 3 * eye(9)"
INDEX = "cast(y * 4, i64)"
# In the syntax of graph files, where x, y and z are f64[4, 6] between 0.1 and 0.9.
ARGUMENTS = {
    "acosh": ["1 + x"],
    "arccosh": ["1 + x"],
    "adaptive_avg_pool1d": ["x, 4"],
    "adaptive_avg_pool2d": ["x[None], 3"],
    "adaptive_avg_pool3d": ["x[None, None], [1, 3, 4]"],
    "arange": ["6"],
    "batch_norm": ["x, y[0], z[0]"],
    "batch_norm_inference": ["x, y[0], y[1], z[0], z[1]"],
    "bitwise_not": [INDEX],
    "invert": [INDEX],
    "broadcast_to": ["x[:, None], [2, 4, 3, 6]"],
    "cast": ["x * 9, i32", "x, f64"],
    "conv": ["reshape(x, [2, 4, 3]), reshape(y, [6, 2, 2]), z[0], groups=2"],
    "conv1d": ["x[None], y[:, None, :2], z[0, :4], 2, 1, groups=4"],
    "conv2d": ["x[None, None], reshape(y, [6, 1, 2, 2]), z[0]"],
    "conv3d": ["x[None, None, None], y[None, None, None, :1, :2]"],
    "conv_input_gradient": ["y[None, None, 0, :2], x[:, None], [4, 1, 7]"],
    "conv_weight_gradient": ["x[:, None], y[:, None, :5], [1, 1, 2]"],
    "conv_transpose": ["reshape(x, [2, 4, 3]), reshape(y, [4, 3, 2]), z[0], groups=2"],
    "conv_transpose1d": ["x[:, None], y[None, None, 0, :3], z[0, :1], 2"],
    "conv_transpose2d": ["x[None, None], y[None, None, :2, :2]"],
    "conv_transpose3d": ["x[None, None, None], y[None, None, None, :1, :2]"],
    "cross": ["x[:, :3], y[0, 3:]"],
    "cross_entropy": ["x, y", f"x, {INDEX}[:, 0]"],
    "diag": ["x", "x[0], 1"],
    "dropout": [f"x, key={INDEX}[0, 0]"],
    "einsum": ["'ij,kj,k->ik', [x, y, z[:, 0]]"],
    "embedding": [f"{INDEX}, x"],
    "expand_dims": ["x, 1"],
    "eye": ["3"],
    "full": ["[2, 6], x[0]"],
    "group_norm": ["x, 2, y[0], z[0]"],
    "interp": ["x, sort(y[0]), z[0]"],
    "iota": ["[2, 3], 1"],
    "layer_norm": ["x, y[0], z[0]"],
    "linalg.cholesky": [SQUARE, LARGE],
    "linalg.det": ["x[:3, :3]", SQUARE, LARGE],
    "linalg.inv": [SQUARE, LARGE],
    "linalg.slogdet": [SQUARE, LARGE],
    "linalg.solve": [
        f"{SQUARE}, y",
        f"{SQUARE}, reshape(y, [3, 4, 2])",
        f"{LARGE}, flatten(z)[:9]",
    ],
    "linalg.solve_triangular": [
        f"{SQUARE}, y, unit_diagonal=True",
        f"{LARGE}, flatten(z)[:9], True",
    ],
    "linear": ["x, y, z[0, :4]"],
    "linspace": ["x[0], y[0], 4"],
    "matmul": [
        "x, transpose(y)",
        "x, y[0]",
        "x[0], transpose(y)",
        "reshape(x, [2, 4, 3]), reshape(y, [2, 3, 4])",
        "x[:, None], y[..., None]",
    ],
    "moveaxis": ["x[None], 0, -1"],
    "nll_loss": [f"x, {INDEX}[:, 0]"],
    "one_hot": [f"{INDEX}, 5"],
    "pad": ["x, 1, 'reflect'", "x, [1, 2], constant_values=y[0, 0]"],
    "random_bits": [f"{INDEX}, cast(x * 99, i64)"],
    "repeat": ["x, 2, 1"],
    "reshape": ["x, [3, 8]"],
    "rms_norm": ["x, y[0]"],
    "roll": ["x, 2, 1"],
    "scaled_dot_product_attention": ["x, y, z, y[:, :4] > 0.3"],
    "searchsorted": ["sort(x[0]), y"],
    "slice": ["x, 1, 5, 0, -2"],
    "sliding_windows": ["x, 1, 3, 2"],
    "split": ["x, 2, 1"],
    "swapaxes": ["x, 0, 1"],
    "take": [f"x, {INDEX}, 1"],
    "tile": ["x, [2, 1, 2]"],
    "topk": ["x, 2"],
    "unslice": ["x, 1, 14, 1, 2"],
    "where": ["x > 0.5, sqrt(y * (x - 0.5)), z"],
    "wrap_index": [f"-{INDEX}, 5"],
    **{name: ["[x, y], 1"] for name in ("concat", "concatenate", "stack")},
    **{name: [f"x, {INDEX}"] for name in ("gather", "take_along_axis")},
    **{name: [f"x, {INDEX}, z"] for name in ("scatter", "scatter_add")},
    **{name: [f"[2, 3], f64, {INDEX}[0, 0]"] for name in ("rand", "randn")},
    **{name: ["[2, 3]"] for name in ("zeros", "ones")},
    **{f"bitwise_{name}": [f"{INDEX}, x > 0.5"] for name in ("and", "or", "xor")},
    **{
        f"{kind}_pool{rank}d": [f"reshape(x, {shape}), 2, 1"]
        for kind in ("max", "avg")
        for rank, shape in enumerate(([4, 6], [2, 3, 4], [1, 2, 3, 4]), 1)
    },
}


def calls():
    for operation in fw._core.operations():
        # Its own test is in test_transforms.py, since no two calls agree.
        if operation.name == "random_key":
            continue
        required = sum(p.is_value and p.is_required for p in operation.parameters)
        for arguments in ARGUMENTS.get(operation.name, [", ".join("xyz"[:required])]):
            for item in ["[0]", "[1]"] if operation.returns_list else [""]:
                yield f"{operation.name}({arguments}){item}"


def function_for(call):
    inputs = "".join(f"input {name}: f64[4, 6]\n" for name in "xyz")
    program = fw.parse_graph(f"{inputs}r = cast({call}, f64)\noutput r")
    return lambda *arrays: program(*arrays)[0]


def evaluated(function, *arrays, **options):
    return [np.asarray(x) for x in fw.jit(function, **options)(*arrays)]


def assert_pairs_agree(results):
    for actual, expected in zip(results[::2], results[1::2], strict=True):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-10, strict=True)


BATCHES = list(np.random.default_rng(0).uniform(0.1, 0.9, (3, 2, 4, 6)))
EXAMPLE = [x[0] for x in BATCHES]


@pytest.mark.parametrize("call", list(calls()))
def test_vmap_and_its_gradients_match_a_loop(call):
    f = function_for(call)

    def pairs(*batches):
        for axes in list(itertools.product([0, None], repeat=3))[:-1]:
            if any(axis is None and name not in call for axis, name in zip(axes[1:], "yz")):
                continue
            given = [x if axis == 0 else x[0] for x, axis in zip(batches, axes)]
            loop = [f(*(x[i] if axis == 0 else x for x, axis in zip(given, axes))) for i in (0, 1)]
            both = fw.vmap(f, axes)(*given), fw.stack(loop)
            yield from both
            for pair in zip(*(fw.gradients(fw.sin(y), given) for y in both)):
                yield from pair

    assert_pairs_agree(evaluated(lambda *x: list(pairs(*x)), *BATCHES, reference=True))


@pytest.mark.parametrize("call", list(calls()))
def test_forward_mode_matches_reverse_mode(call):
    f = function_for(call)

    def pairs(*x):
        tangents = [fw.cos(9 * v) for v in x]
        y, pushed = fw.jvp(f, x, tangents)
        u = fw.sin(7 * y + 1)
        pulled = fw.vjp(f, *x)[1](u)
        yield from (fw.sum(u * pushed), sum(map(fw.sum, map(operator.mul, pulled, tangents))))

        def along(t):
            steps = (t[i] * fw.stop_gradient(d) for i, d in enumerate(tangents))
            return f(*map(operator.add, x, steps))

        def score(t):
            return fw.sum(fw.sin(along(t)))

        start = fw.zeros(3, fw.f64)
        yield from (fw.jacfwd(along)(start).sum(-1), pushed)
        yield from (fw.jacrev(score)(start), fw.jacfwd(score)(start))
        yield from (fw.hessian(score)(start), fw.jacrev(fw.jacrev(score))(start))

    assert_pairs_agree(evaluated(lambda *x: list(pairs(*x)), *EXAMPLE, reference=True))
