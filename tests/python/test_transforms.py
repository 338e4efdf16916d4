import fusewright as fw
import numpy as np
import pytest

RANDOM = np.random.default_rng(0)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected)


def assert_close(actual, expected, tolerance=1e-12):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=tolerance, atol=tolerance)


def test_vmap_maps_nested_arguments_along_any_axis():
    w, x = RANDOM.normal(size=(2, 3, 5)), RANDOM.normal(size=3)

    def layer(p, x, *, scale):
        return {"y": (p["w"] @ x + p["b"][0]) * scale, "same": [x]}

    mapped = fw.vmap(layer, ({"w": -1, "b": None}, None), {"y": 1, "same": None})
    found = mapped({"w": w, "b": (2.0, "text")}, x, scale=np.arange(5.0))
    assert_close(found["y"], (np.einsum("ijn,j->in", w, x) + 2) * np.arange(5))
    assert_equal(found["same"][0], x)


def test_vmap_nests_and_captures_outer_examples():
    a, b = np.arange(3.0), np.arange(4.0)
    assert_equal(fw.vmap(lambda x: fw.vmap(lambda y: x - y)(b))(a), a[:, None] - b)
    assert_equal(fw.vmap(lambda: 2.0, axis_size=3)(), [2, 2, 2])
    assert fw.vmap(fw.sum)(np.zeros((0, 3))).shape == (0,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"p\['w'\], which is f64\[2, 3\], has 2 along axis 0 and x, which is f64\[3\], has 3"),
        ({"in_axes": (1, 1)}, r"axis 1 is out of range for x, which is f64\[3\]"),
        ({"in_axes": (0,)}, "in_axes has 1 items, but there are 2 arguments"),
        ({"in_axes": ({"v": 0}, 0)}, r"for p, which has the items \['w'\]"),
        ({"in_axes": (1, "0")}, "gives '0' for x, where an integer or None is needed"),
        ({"in_axes": None}, "no argument is mapped"),
        ({"in_axes": (1, 0), "out_axes": None}, "result differs between examples"),
        ({"in_axes": (1, 0), "out_axes": 2}, "axis 2 is out of range for result"),
        ({"in_axes": (1, 0), "axis_size": 4}, "axis_size is 4 and p"),
    ],
)
def test_a_mistake_in_vmap_names_the_arguments(options, message):
    with pytest.raises(fw.Error, match=rf"^test_transforms.py:\d+: vmap: .*{message}"):
        fw.vmap(lambda p, x: p["w"] * x, **options)({"w": np.ones((2, 3))}, np.ones(3))


def test_a_mistake_in_a_derivative_is_named():
    x = np.ones(3)
    with pytest.raises(fw.Error, match=r"jvp: b is f64\[3\], but its tangent is f64\[2\]"):
        fw.jvp(lambda a, b: a * b, (x, x), (x, x[:2]))
    with pytest.raises(fw.Error, match="the primals are a, b, but the tangents a"):
        fw.jvp(lambda a, b: a * b, (x, x), (x,))
    with pytest.raises(fw.Error, match=r"jacfwd: cannot differentiate with respect to i64\[3\]"):
        fw.jacfwd(fw.sin)(np.arange(3))
    with pytest.raises(fw.Error, match="with has_aux, the function must return a pair"):
        fw.grad(fw.sum, has_aux=True)(x)


def test_each_example_draws_its_own_numbers_unless_they_share_a_key():
    x = np.ones((4, 64))
    assert len(np.unique(np.asarray(fw.vmap(fw.dropout)(x)), axis=0)) == 4
    assert len(np.unique(np.asarray(fw.vmap(lambda v: fw.dropout(v, key=3))(x)), axis=0)) == 1
    keys = fw.vmap(fw.vmap(lambda _: fw.random_key()))(x)
    assert len(np.unique(np.asarray(keys))) == x.size


def test_auxiliary_results_follow_the_derivative():
    def f(p):
        return fw.sum(p["x"] ** 2), {"twice": 2 * p["x"]}

    p = {"x": np.array([1.0, 3.0])}
    for transform in (fw.grad, fw.jacfwd, fw.jacrev):
        found, aux = transform(f, has_aux=True)(p)
        assert_equal(found["x"], [2, 6])
        assert_equal(aux["twice"], [2, 6])
    assert_equal(fw.hessian(f, has_aux=True)(p)[0]["x"]["x"], 2 * np.eye(2))
    assert fw.value_and_grad(f, has_aux=True)(p)[0][0].item() == 10
    assert [x.item() for x in fw.jvp(f, (p,), (p,), has_aux=True)[:2]] == [10, 20]


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: fw.where(x > 0, fw.sqrt(x), 0),
        lambda x: fw.sqrt(fw.where(x > 0, x, 0)),
        lambda x: fw.where(x > 0, fw.exp(fw.log(x) / 2), 0),
    ],
)
def test_an_untaken_branch_adds_nothing_in_any_mode(f, count):
    x = np.resize([-1.0, 0, 4], count)
    first, second = np.resize([0, 0, 0.25], count), np.resize([0, 0, -1 / 32], count)
    assert_close(fw.jvp(f, (x,), (np.ones(count),))[1], first)
    assert_close(fw.vmap(fw.grad(f))(x), first)
    assert_close(fw.grad(fw.vmap(f))(x), first)
    assert_close(fw.vmap(fw.jacfwd(fw.jacfwd(f)))(x), second)
    for jacobian in (fw.jacfwd, fw.jacrev):
        assert_close(jacobian(f)(x), np.diag(first))
    assert_close(fw.hessian(lambda v: fw.sum(f(v)))(x), np.diag(second))


def test_the_zeros_of_a_jacobian_are_not_multiplied_but_a_users_are():
    x = np.array([0.0, 4.0])
    for jacobian in (fw.jacfwd, fw.jacrev):
        assert_equal(jacobian(fw.sqrt)(x), [[np.inf, 0], [0, 0.25]])
    spelt_out = fw.vmap(lambda v: fw.stack([v[1] + 1, v[0] * 2])[::-1] @ fw.eye(2))
    assert_equal(spelt_out(np.tile([np.inf, 1.0], (20, 1))), [[np.inf, np.nan]] * 20)


def test_an_untaken_example_adds_nothing_through_a_rule():
    x = np.array([[1.0, 2.0], [np.nan, 1.0]])

    def loss(x):
        return fw.where(np.array([[True], [False]]), fw.vmap(fw.softmax)(x) ** 2, 0)

    assert_equal(np.asarray(fw.grad(loss)(x))[1], [0, 0])


@fw.custom_jvp
def log1pexp(x):
    return fw.log(1 + fw.exp(x))


@log1pexp.defjvp
def log1pexp_jvp(primals, tangents):
    return log1pexp(*primals), tangents[0] * (1 - 1 / (1 + fw.exp(primals[0])))


def test_a_forward_rule_serves_every_transform():
    x = np.array([0.0, 1000.0])
    assert log1pexp(0.0).item() == pytest.approx(np.log(2))
    for slope in (fw.grad(log1pexp), fw.grad(fw.vmap(log1pexp)), fw.vmap(fw.jacfwd(log1pexp))):
        assert_equal(slope(x), [0.5, 1])
    assert fw.hessian(log1pexp)(0.0).item() == 0.25
    masked = fw.grad(lambda v: fw.where(v == v, fw.vmap(log1pexp)(v), 0))  # noqa: PLR0124
    assert_equal(masked(np.array([0, np.nan])), [0.5, 0])


def test_a_reverse_rule_takes_several_results_residuals_and_fixed_arguments():
    def parts(power, x, w):
        return {"y": x**power * w, "total": fw.cast(fw.sum(x), fw.f32), "place": fw.argmax(x)}

    f = fw.custom_vjp(parts, nondiff_argnums=(0,))
    f.defvjp(
        lambda power, x, w: (f(power, x, w), (10 * x, w)),
        lambda power, kept, g: (kept[0] * g["y"] + power * g["total"], fw.sum(g["y"] * kept[1])),
    )

    def loss(x, w):
        found = f(2, x, w)
        return fw.sum(found["y"]) + 100 * found["total"] + found["place"]

    x = np.arange(6.0).reshape(2, 3)
    dx, dw = fw.grad(fw.vmap(loss, (0, None)), (0, 1))(x, np.float64(5))
    assert_equal(dx, 10 * x + 200)
    assert dw.item() == 30
    assert_equal(fw.jacfwd(loss)(x[0], np.float64(5)), 10 * x[0] + 200)
    assert_equal(f(2, x[1], 1.0)["y"], x[1] ** 2)


def test_a_rule_draws_the_numbers_that_its_function_drew():
    f = fw.custom_vjp(lambda x: x * fw.rand([3], fw.f64))
    f.defvjp(lambda x: (x, fw.rand([3], fw.f64)), lambda noise, g: (noise * g,))
    y, dx = fw.value_and_grad(fw.vmap(f))(np.ones((2, 3)))
    assert_equal(dx, np.asarray(y))


def test_a_wrong_rule_is_named():
    f = fw.custom_jvp(lambda x: x * 2)
    with pytest.raises(fw.Error, match="give it one with defjvp"):
        fw.grad(f)(np.ones(3))
    f.defjvp(lambda x, t: (x[0], t[0][:2]))
    with pytest.raises(fw.Error, match=r"returned f64\[2\] for result 0, which is f64\[3\]"):
        fw.grad(f)(np.ones(3))


def energy(f):
    volume = fw.log(fw.linalg.det(f))
    return 0.5 * fw.sum(f * f) - volume + fw.sum(fw.linalg.solve(f, f[0]))


def test_small_arrays_make_one_kernel_for_any_number_of_examples():
    traces = []

    def derivatives(f):
        traces.append(f.shape[0])
        return fw.vmap(fw.grad(energy))(f), fw.vmap(fw.jacfwd(fw.linalg.inv))(f)

    fused, exact = fw.jit(derivatives), fw.jit(derivatives, reference=True)
    batches = [np.eye(3) + 0.1 * RANDOM.normal(size=(count, 3, 3)) for count in (37, 18, 64, 5)]
    found = list(map(fused, batches))
    assert len(traces) == 2
    for f, results in zip(batches, found, strict=True):
        for actual, expected in zip(results, exact(f), strict=True):
            assert_close(actual, np.asarray(expected))
    assert len(fused.explain(batches[0]).kernels) == 1


def test_the_zeros_of_a_jacobian_take_no_arithmetic():
    def f(x):
        return fw.concat([fw.sin(x[3:]), fw.sin(x[:3])])[::-1]

    text = fw.vmap(fw.jacfwd(f)).dump("kernel", np.ones((100, 6)))
    assert [text.count(f"= {name} ") for name in ("cos", "mul", "add", "where")] == [6, 0, 0, 0]


def test_per_example_outer_products_are_never_stored():
    w, x = RANDOM.normal(size=(64, 64)) / 8, RANDOM.normal(size=(300, 64))

    @fw.jit
    def statistics(w, x):
        each = fw.vmap(fw.grad(lambda w, v: fw.sum(fw.tanh(v @ w))), (None, 0))(w, x)
        return fw.sum(each, 0), fw.sum(each * each, (1, 2))

    each = x[:, :, None] / np.cosh(x @ w)[:, None] ** 2
    for actual, expected in zip(
        statistics(w, x), [each.sum(0), (each**2).sum((1, 2))], strict=True
    ):
        assert_close(actual, expected, 1e-10)
    assert statistics.explain(w, x).temporary_bytes < each.nbytes / 8


def test_a_mapped_graph_can_be_saved_and_read():
    def f(a, x):
        return fw.softmax(fw.linalg.solve(a, x)) * fw.linalg.slogdet(a)[1] + fw.einsum("ii", a)

    a, x = RANDOM.normal(size=(2, 9, 9)), RANDOM.normal(size=(2, 9))
    mapped = fw.vmap(fw.jacfwd(f, 1))
    program = fw.parse_graph(mapped.dump("graph", a, x))
    assert_close(program.run([a, x])[0], np.asarray(mapped(a, x)))


def test_a_forward_rule_may_call_its_function_on_a_tangent():
    solve = fw.custom_jvp(fw.linalg.solve)

    @solve.defjvp
    def rule(primals, tangents):
        x = solve(*primals)
        return x, solve(primals[0], tangents[1] - tangents[0] @ x)

    a, b = RANDOM.normal(size=(3, 3)), RANDOM.normal(size=3)
    for transform in (fw.jacfwd, fw.jacrev, fw.hessian):
        assert_close(transform(solve)(a, b), np.asarray(transform(fw.linalg.solve)(a, b)), 1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_derivative_at_an_array_with_no_dtype_has_the_dtype_that_it_meets(dtype):
    def derivatives(v):
        def f(d):
            return fw.sin(v + fw.concat([d[1:], d[:1]])[::-1] * 0.1)

        at = fw.zeros(3)
        found = [
            fw.jacfwd(f)(at).sum(1),
            fw.jacrev(f)(at).sum(1),
            fw.grad(f)(at)[np.array([0, 2, 1])],
        ]
        return [*found, fw.jvp(f, (at,), (v,))[1] / v[np.array([0, 2, 1])]]

    v = np.array([0.1, 0.2, 0.3], dtype)
    for found in fw.jit(derivatives)(v):
        assert found.dtype == dtype
        assert_close(found, 0.1 * np.cos(v), 2 * np.finfo(dtype).eps)
    assert [x.dtype for x in fw.jit(lambda: fw.value_and_grad(fw.sin)(fw.ones(2)))()] == [
        fw.f32
    ] * 2
    with pytest.raises(fw.Error, match="pass a NumPy array"):
        fw.grad(fw.sin)(fw.ones(2))


def test_a_masked_gradient_keeps_a_shared_matrix_in_one_product():
    w, x = RANDOM.normal(size=(2, 64, 64))
    for f, given in [
        (fw.jacrev(lambda v, w: fw.tanh(v @ w)), x[0]),
        (fw.vmap(fw.grad(lambda v, w: fw.relu(v @ w)), (0, None)), x),
    ]:
        assert "[64, 64, 64]" not in f.dump("dot", given, w).replace("1, ", "")
    w[:, 5] = np.nan
    masked = fw.vmap(fw.grad(lambda v: fw.where(v @ w > 0, v @ w, 0)))
    assert_close(masked(x), (x @ w > 0) @ np.nan_to_num(w).T)


def test_the_tangents_of_many_examples_share_their_blocks():
    def loss(a, b, xs):
        curvature = fw.vmap(fw.hessian(lambda x: fw.sum(fw.tanh(fw.tanh(x @ a) @ b))))(xs)
        return fw.mean(fw.linalg.trace(curvature) ** 2)

    given = [RANDOM.normal(size=shape) / 3 for shape in [(3, 32), (32, 32), (4096, 3)]]
    fused = fw.grad(loss, (0, 1))
    assert len(fused.explain(*given).regions) == 1
    for actual, expected in zip(fused(*given), fw.jit(fused, fuse=False)(*given), strict=True):
        assert_close(actual, np.asarray(expected), 1e-10)
