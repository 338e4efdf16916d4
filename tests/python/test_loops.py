"""scan, fori_loop, while_loop, cond, checkpoint and updates, as users meet them."""

import functools
import json
from collections import namedtuple

import fusewright as fw
import numpy as np
import pytest
from peers import loops

RANDOM = np.random.default_rng(0)
on_each_device = pytest.mark.parametrize("device", [str(x) for x in fw.info().devices[:2]])


def run(f, *arguments, device="cpu", **options):
    results = fw.jit(f, **options)(*(fw.Tensor(np.asarray(x)).to(device) for x in arguments))
    if isinstance(results, tuple | list):
        return [np.asarray(x.to("cpu")) for x in results]
    return np.asarray(results.to("cpu"))


def assert_close(actual, expected, tolerance=1e-12):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=tolerance, atol=tolerance)


def forms(f, *arguments):
    return [loop.in_kernel for loop in fw.jit(f).explain(*arguments).loops]


@on_each_device
@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_stacks_each_output_where_its_item_lay(reverse, fuse, device):
    xs = RANDOM.normal(size=(6, 45))

    def totals(xs):
        return fw.scan(lambda total, x: (total + x, total + x), 0, xs, reverse=reverse)

    last, found = run(totals, xs, device=device, fuse=fuse)
    assert_close(last, xs.sum(0))
    assert_close(found, xs[::-1].cumsum(0)[::-1] if reverse else xs.cumsum(0))


def test_state_and_items_may_be_nested_and_loops_run_outside_jit():
    Pair = namedtuple("Pair", "low high")

    def step(state, x):
        low, high = state["range"]
        seen = Pair(fw.minimum(low, x["a"]), fw.maximum(high, x["b"][0]))
        return {"range": seen, "any": state["any"] | (x["a"] < 0), "tag": "t"}, [None, high]

    start = {"any": False, "tag": "t", "range": Pair(np.inf, -np.inf)}
    last, ys = fw.scan(step, start, {"a": np.array([3.0, -1, 2]), "b": [np.array([1.0, 5, 4])]})
    assert (float(last["range"].low), float(last["range"].high), last["tag"]) == (-1, 5, "t")
    assert np.asarray(last["any"]) and ys[0] is None
    assert np.asarray(ys[1]).tolist() == [-np.inf, 1, 5]
    assert int(fw.fori_loop(2, 5, lambda i, x: x * 10 + i, 0)) == 234
    assert int(fw.while_loop(lambda x: x < 100, lambda x: x * 3, 1)) == 243
    assert float(fw.cond(False, lambda x: x, lambda x: -x, 2.0)) == -2


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_numbers_and_arrays_with_no_dtype_take_the_type_that_the_step_gives(dtype):
    def f(x):
        def step(_, state):
            a, b, c, count = state
            return a + x, b + a, c + fw.sum(b), count + 1

        return fw.fori_loop(0, 3, step, (0, fw.zeros(4) + 0.1, 0.0, 0))

    a, b, c, count = run(f, np.ones(4, dtype))
    assert [x.dtype for x in (a, b, c, count)] == [dtype, dtype, dtype, np.int64]
    assert (a.tolist(), count) == ([3] * 4, 3)
    assert_close(b, 3.1, 2 * np.finfo(dtype).eps)


def test_a_grid_with_no_dtype_is_not_rounded_on_its_way_to_f64():
    def f(x):
        return fw.scan(lambda total, t: (total + t * x, None), 0.0, fw.linspace(0, 0.7, 8))[0]

    assert_close(run(f, 1.0), 2.8, 1e-15)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s: {**s, "x": s["x"][1:]}, r"state\['x'\] is f32\[3\] before a step but f32\[2\]"),
        (lambda s: {**s, "x": s["x"] > 0}, r"state\['x'\] is f32\[3\] before .* bool\[3\]"),
        (lambda s: {**s, "y": [fw.zeros(4)]}, r"state\['y'\]\[0\] is f32\[3\] .* f32\[4\]"),
        (lambda s: {**s, "y": [1, 2]}, r"state\['y'\] is 1 items before a step but 2 items"),
        (lambda s: s["x"], r"state is a dict of \['x', 'y'\] before a step but one value"),
        (lambda s: fw.assign(np.zeros(1), 1.0), "assign: cannot write inside a loop"),
    ],
)
def test_a_step_that_changes_the_state_is_an_error_that_names_the_item(step, message):
    def f(x):
        return fw.fori_loop(0, 2, lambda _, state: step(state), {"x": x, "y": [fw.zeros(3)]})

    with pytest.raises(fw.Error, match=rf"^test_loops.py:\d+: .*{message}"):
        run(f, np.zeros(3, np.float32))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (
            lambda x: fw.scan(lambda s, x: (s, x), 0, (x, x[1:])),
            r"xs\[0\] is .*xs\[1\] is f64\[2\]",
        ),
        (lambda x: fw.scan(lambda s, x: (s, x), 0, x, length=2), "length is 2 and xs is"),
        (lambda x: fw.scan(lambda s, x: (s, x), 0), "no arrays to scan"),
        (lambda x: fw.scan(lambda s, x: (s, x), 0, length=-1), "must not be negative"),
        (lambda x: fw.scan(lambda s, x: s, 0, x), "must return a pair"),
        (lambda x: fw.fori_loop(0, 2.5, lambda i, s: s, x), "each bound must be one integer"),
        (lambda x: fw.while_loop(lambda s: s > 0, lambda s: s, x), r"not bool\[3\]; reduce it"),
        (lambda x: fw.cond(x[0] > 0, lambda: x, lambda: x[1:]), r"f64\[3\] in the true branch"),
        (lambda x: fw.cond(x[0] > 0, lambda: [x], lambda: x), "1 items in the true branch"),
        (lambda x: fw.fori_loop(0, 2, lambda i, s: s[i : i + 1], x), r"i \+ arange\(n\)"),
        (
            fw.grad(lambda x: fw.while_loop(lambda s: s < 9, lambda s: s + x[0] ** 2, x[1])),
            "give it max_steps",
        ),
    ],
)
def test_a_mistake_says_what_is_wrong(f, message):
    with pytest.raises(fw.Error, match=message):
        run(f, np.ones(3))


@on_each_device
@pytest.mark.parametrize("fuse", [True, False])
def test_zero_steps_keep_the_state_and_check_no_index(fuse, device):
    def f(x, xs, count):
        last, ys = fw.scan(lambda s, item: (s * item, s), x, xs)
        counted = fw.fori_loop(5, count, lambda _, s: s + x[count + 99], x)
        return (
            last,
            ys,
            counted,
            fw.grad(lambda x: fw.sum(fw.fori_loop(3, 1, lambda _, s: -s, x)))(x),
        )

    found = run(f, [1.0, 2], np.zeros((0, 2)), 0, device=device, fuse=fuse)
    assert [x.tolist() for x in found] == [[1, 2], [], [1, 2], [1, 1]]


@pytest.mark.parametrize("width", [3, 200])
def test_named_counts_of_steps_and_rows_compile_nothing_more(width):
    def loss(a, xs):
        return fw.sum(fw.scan(lambda h, x: (fw.tanh(fw.roll(h, 1, 1) * a + x), h), xs[0], xs)[1])

    f, reference = (fw.jit(fw.value_and_grad(loss), reference=x) for x in (False, True))
    compiled = []
    for steps, rows in [(3, 40), (5, 70), (9, 33), (2, 2), (50, 5)]:
        xs = RANDOM.normal(size=(steps, rows, width))
        assert_close(f(0.5, xs), reference(0.5, xs), 1e-6)
        compiled.append(fw.statistics().kernels_compiled + fw.statistics().kernels_read)
    assert compiled[1] == compiled[-1]


def test_the_code_is_the_same_for_ten_steps_and_a_hundred_thousand():
    few, many = (
        fw.jit(functools.partial(loops.one_ode, fw, steps=steps)).dump("llvm", loops.OSCILLATOR)
        for steps in (10, 100_000)
    )
    assert few.count("\n") == many.count("\n")


@pytest.mark.parametrize("sample", [loops.heston, loops.ode_ensemble, loops.kepler])
def test_a_loop_and_its_backward_share_a_kernel_and_need_little_memory(sample):
    rows, arguments = loops.LOOPS[sample]
    plan = fw.jit(functools.partial(sample, fw), threads=8).explain(*arguments(rows))
    assert {(loop.in_kernel, *loop.kernels) for loop in plan.loops} == {
        (True, *plan.loops[0].kernels)
    }
    assert f"each of {rows} rows" in plan.loops[0].reason
    assert plan.temporary_bytes < 16 << 20


@pytest.mark.parametrize("sample", [*loops.LOOPS, *loops.OTHER_LOOPS])
def test_a_small_benchmark_matches_the_reference(sample):
    arguments = (loops.LOOPS | loops.OTHER_LOOPS)[sample][1](3)
    settings = {"steps": 50} if sample is loops.one_ode else {}
    found, expected = (
        fw._tree.flatten(
            fw.jit(functools.partial(sample, fw, **settings), reference=x)(*arguments)
        )[1]
        for x in (False, True)
    )
    for actual, wanted in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        assert np.linalg.norm(actual - wanted) <= 1e3 * np.finfo(wanted.dtype).eps * np.linalg.norm(
            wanted
        )


def test_explain_says_why_a_loop_runs_around_kernels():
    def spread(u):
        return fw.fori_loop(0, 9, lambda _, u: u - fw.roll(u, 1), u)

    plan = fw.jit(spread).explain(np.ones(500))
    (loop,) = json.loads(plan.json())["loops"]
    assert (loop["steps"], loop["in_kernel"], loop["kernels"]) == ("9", False, [0])
    assert "around kernels 0, since a step reads the state of other rows" in str(plan)
    assert "loop0_" in fw.jit(spread).dump("cuda", np.ones(500))


def test_a_loss_over_all_rows_runs_the_forward_loop_again_and_stores_no_tape():
    def loss(rate, x):
        return (fw.mean(fw.fori_loop(0, 300, lambda _, x: fw.sin(x * rate), x)) - 1) ** 2

    arguments = np.array(1.1), RANDOM.normal(size=50_000)
    assert forms(fw.grad(loss), *arguments) == [True] * 3
    assert fw.jit(fw.grad(loss), threads=2).explain(*arguments).temporary_bytes < 4 << 20


def test_a_tangent_shares_the_loop_of_its_value():
    def f(x):
        return fw.jvp(lambda x: fw.while_loop(lambda y: y < 100, lambda y: y * x, x), (x,), (1.0,))

    assert run(f, 3.0) == [243, 5 * 81]
    assert forms(f, np.array(3.0)) == [True]


@on_each_device
@pytest.mark.parametrize("fuse", [True, False])
def test_examples_stop_at_their_own_steps_and_read_nothing_beyond(fuse, device):
    def first_negative(row):
        return fw.while_loop(
            lambda i: (row[i] >= 0), lambda i: i + 1 + 0 * row[i + 1].astype(int), 0
        )

    rows = np.ones((5, 40))
    rows[range(5), [39, 0, 7, 39, 3]] = -1
    assert run(fw.vmap(first_negative), rows, device=device, fuse=fuse).tolist() == [
        39,
        0,
        7,
        39,
        3,
    ]
    with pytest.raises(fw.OutOfRange):
        run(
            lambda row: fw.while_loop(lambda i: row[i] != 5, lambda i: i + 1, 0),
            rows[0],
            device=device,
            fuse=fuse,
        )


BRANCHES = [
    lambda a, b: (a + b, a),
    lambda a, b: (a, b),
    lambda a, b: (b, a),
    lambda a, b: (a + 1, b),
    lambda a, b: (b, b * a),
    lambda a, b: (a, a),
]


@pytest.mark.parametrize("if_true", BRANCHES)
@pytest.mark.parametrize("if_false", BRANCHES)
def test_a_branch_may_pass_an_operand_on_in_any_place(if_true, if_false):
    a, b = np.array([1.0, 2]), np.array([30.0, 40])
    chosen = fw.jit(lambda sign, a, b: fw.cond(sign > 0, if_true, if_false, a, b), reference=True)
    assert_close([chosen(1, a, b), chosen(-1, a, b)], [if_true(a, b), if_false(a, b)])


@pytest.mark.parametrize(("start", "dtype"), [(2**31, np.int32), (-1, np.uint8)])
def test_a_first_state_that_would_wrap_is_an_error(start, dtype):
    with pytest.raises(fw.Error, match=f"state starts at {start}, which does not fit the"):
        fw.scan(lambda low, x: (fw.minimum(low, x), None), start, np.ones(3, dtype))


def test_a_value_cannot_leave_its_step_by_a_side_door():
    def f(x):
        seen = []
        fw.fori_loop(0, 2, lambda _, x: seen.append(x) or x, x)
        return seen[0]

    with pytest.raises(fw.Error, match="exists only in a step; return it from the step"):
        run(f, 1.0)


@on_each_device
def test_an_untaken_branch_neither_runs_nor_spoils_the_gradient(device):
    def root(scale, x):
        def slowly(x):
            return fw.while_loop(
                lambda y: fw.abs(y * y - x) > 1e-13, lambda y: (y + x / y) / 2, x, max_steps=50
            )

        return fw.cond(x > 0, lambda x: slowly(x) * fw.sqrt(scale * x), lambda x: x, x)

    def endless_unless_positive(x):
        return fw.cond(x > 0, lambda: fw.while_loop(lambda y: y < 8, lambda y: y * 2, x), lambda: x)

    x = np.array([4.0, -1, 0])
    mapped = fw.vmap(root, (None, 0))
    by_scale, by_x = run(fw.grad(lambda *a: fw.sum(mapped(*a)), (0, 1)), 1.0, x, device=device)
    assert_close([by_scale, *by_x], [2, 1, 1, 1], 1e-9)
    assert_close(run(fw.vmap(fw.grad(root, 1), (None, 0)), 1.0, x, device=device), 1, 1e-9)
    assert run(fw.vmap(endless_unless_positive), x, device=device).tolist() == [8, -1, 0]
    assert run(endless_unless_positive, -1.0, device=device) == -1


@on_each_device
@pytest.mark.parametrize("fuse", [True, False])
def test_each_step_draws_new_numbers_and_its_backward_the_same(fuse, device):
    def f(x):
        def product(x):
            def step(state, _):
                drawn = 1 + fw.rand(x.shape, fw.f64)
                return state * drawn, drawn

            last, drawn = fw.scan(step, x, length=4)
            return fw.sum(last), drawn

        return fw.grad(product, has_aux=True)(x)

    gradient, drawn = run(f, np.ones(50), device=device, fuse=fuse)
    assert len(np.unique(drawn)) == drawn.size
    assert_close(gradient, drawn.prod(0))
    assert len(np.unique(run(fw.vmap(f), np.ones((3, 5)), device=device)[1])) == 60


@pytest.mark.parametrize("steps", [400, 397])
def test_a_checkpointed_step_saves_about_the_square_root_of_the_states(steps):
    def gradient(wrap):
        def step(u, t):
            return fw.sin(u + fw.roll(u, 1) * t), fw.sum(u)

        def loss(u, ts):
            last, totals = fw.scan(wrap(step), u, ts, reverse=True)
            return fw.sum(last) + fw.sum(totals * ts)

        return fw.jit(fw.grad(loss, (0, 1)))

    arguments = RANDOM.normal(size=2000), RANDOM.normal(size=steps) / 9
    plain, lean = gradient(lambda f: f), gradient(fw.checkpoint)
    for pair in zip(lean(*arguments), plain(*arguments), strict=True):
        assert_close(*pair, 1e-10)
    state = arguments[0].nbytes
    assert plain.explain(*arguments).temporary_bytes > steps * state
    assert lean.explain(*arguments).temporary_bytes < 5 * steps**0.5 * state


def test_a_checkpointed_function_saves_only_its_arguments():
    def block(x, w):
        return fw.tanh(fw.tanh(x @ w) @ w.T)

    arguments = RANDOM.normal(size=(20, 8)), RANDOM.normal(size=(8, 300))
    saved = [
        x["name"] for x in json.loads(fw.checkpoint(block).explain(*arguments).json())["saved"]
    ]
    assert len(saved) == 2
    found, expected = (
        fw.grad(lambda x, w, f=f: fw.sum(f(f(x, w), w)), 1)(*arguments)
        for f in (fw.checkpoint(block), block)
    )
    assert_close(found, expected, 1e-10)


def test_custom_derivatives_work_inside_a_step():
    @fw.custom_vjp
    def scaled(x, w):
        return x * (w * 2)

    scaled.defvjp(lambda x, w: (x * w * 2, (x, w)), lambda r, g: (g * r[1] * 2, g * 100))
    assert (
        run(fw.grad(lambda w: fw.fori_loop(0, 2, lambda _, x: scaled(x, w), w * 0 + 1)), 3.0) == 700
    )


SUBSCRIPTS = [1, -1, (1, 2), (slice(None), 3), (..., 0), slice(1, -1), (slice(None, None, -2), 1)]
SUBSCRIPTS += [(2, slice(1, 4), slice(None, None, 2)), (None, 1), ..., slice(3, 3), [2, 0, 2]]
SUBSCRIPTS += [([0, 1], [[2], [3]]), ([0, 3], slice(None), [1, 2]), (slice(1, 3), [4, 0], slice(2))]
SUBSCRIPTS += [(0, slice(None), [1, 2]), (slice(None), [1], None, [2]), (..., [5, -1])]


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("subscript", SUBSCRIPTS, ids=str)
def test_an_update_is_numpys(subscript, is_computed):
    x = RANDOM.normal(size=(4, 5, 6))
    update = RANDOM.normal(size=x[subscript].shape)
    written, added = x.copy(), x.copy()
    written[subscript] = update
    np.add.at(added, subscript, update)

    def f(x, update, zero):
        items = subscript if isinstance(subscript, tuple) else (subscript,)
        items = tuple(i + zero if is_computed and isinstance(i, int) else i for i in items)
        return x.at[items].set(update), x.at[items].add(update)

    assert_close(run(f, x, update, 0), [written, added])


def test_an_update_keeps_the_dtype_and_refuses_what_does_not_fit():
    x = np.arange(4, dtype=np.float32)
    found = run(lambda x: x.at[x > 1].set(np.float64(7)).at[0].add(1), x)
    assert (found.dtype, found.tolist()) == (np.float32, [1, 1, 7, 7])
    with pytest.raises(fw.Error, match=r"cannot write f32\[4\] into f32\[2\] of f32\[4\]"):
        run(lambda x: x.at[:2].set(x), x)
    with pytest.raises(fw.Error, match="cast it first"):
        run(lambda x: x.at[0].set(0.5), x.astype(int))
    with pytest.raises(fw.OutOfRange):
        run(lambda x, i: x.at[i].set(0), x, 4)


def swap(i, x):
    return x.at[i].set(x[i + 1]).at[i + 1].set(x[i])


UPDATES = {
    "row": lambda i, x: x.at[i].set(fw.sin(x[i - 1])),
    "element": lambda i, x: x.at[i, i].add(x[i - 1, 2]),
    "column": lambda i, x: x.at[:, i].set(1.0),
    "pointer": lambda i, x: x.at[x[0, i].astype(int) % 5].add(1.0),
    "two": lambda i, x: x.at[i, 0].add(1.0).at[i + 1].add(2.0),
    "swap": swap,
    "branch": lambda i, x: fw.cond(x[i, 0] > 0, lambda x: x.at[i].add(1.0), lambda x: x, x),
    "inner loop": lambda i, x: fw.fori_loop(0, 3, lambda j, x: x.at[i, j].add(x[j, i]), x),
}


@pytest.mark.parametrize("step", UPDATES.values(), ids=UPDATES)
def test_an_update_of_a_carried_array_makes_no_copy(step):
    def f(x):
        return fw.fori_loop(1, 9, step, x)

    x = RANDOM.normal(size=(300, 200))
    assert_close(run(f, x), run(f, x, reference=True))
    plan = fw.jit(f).explain(x)
    assert plan.temporary_bytes < x.nbytes / 10
    assert sum(kernel.bytes_written for kernel in plan.kernels) < x.nbytes / 10


def test_the_gradient_of_reading_one_item_at_each_step_touches_only_that():
    def f(x):
        return fw.fori_loop(0, len(x), lambda i, total: fw.sin(total) + x[i] * x[i - 1], 0.0)

    x = RANDOM.normal(size=3000)
    plan = fw.jit(fw.grad(f)).explain(x)
    each_step = [plan.kernels[k] for loop in plan.loops if not loop.in_kernel for k in loop.kernels]
    assert sum(kernel.bytes_written for kernel in each_step) < 1000
    assert_close(run(fw.grad(f), x[:50]), run(fw.grad(f), x[:50], reference=True))
