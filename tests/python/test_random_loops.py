"""Random graphs with loops and branches agree with their unrolled form, under every transform."""

import functools
import random

import fusewright as fw
import numpy as np
import pytest


class Unrolled:
    """The same names, as straight code."""

    @staticmethod
    def scan(f, state, xs, reverse):
        ys = {}
        for i in sorted(range(len(xs)), reverse=reverse):
            state, ys[i] = f(state, xs[i])
        return state, fw.stack([ys[i] for i in sorted(ys)])

    @staticmethod
    def fori_loop(lower, upper, f, state):
        for i in range(lower, upper):
            state = f(fw.cast(i, fw.i64), state)
        return state

    @staticmethod
    def while_loop(test, f, state, max_steps):
        goes_on = True
        for _ in range(max_steps):
            goes_on = test(state) & goes_on
            state = [fw.where(goes_on, new, old) for new, old in zip(f(state), state, strict=True)]
        return state

    @staticmethod
    def cond(condition, if_true, if_false, *operands):
        pairs = zip(if_true(*operands), if_false(*operands), strict=True)
        return [fw.where(condition, a, b) for a, b in pairs]

    @staticmethod
    def checkpoint(f):
        return f


def fit(x, shape):
    """Keeps the axes that the shape has too, and joins or repeats the others."""
    x = fw.mean(x, [axis for axis, size in enumerate(x.shape) if size not in shape])
    x = fw.transpose(x, [x.shape.index(size) for size in shape if size in x.shape])
    return fw.broadcast_to(x.reshape([size if size in x.shape else 1 for size in shape]), shape)


def position(x, size):
    return fw.cast(fw.floor(fw.sum(x) * 1.7), fw.i32) % size


FORMS = [
    lambda a, b: fw.sin(a + b),
    lambda a, b: fw.tanh(a) * fw.cos(b),
    lambda a, b: 0.5 * a - 0.3 * b,
    lambda a, b: a / (2 + b * b),
    lambda a, b: fw.maximum(a, 0.1) * 0.7 + 0.2 * b,
    lambda a, b: fw.where(a > 0.05, fw.sqrt(a), fw.sin(b)),
    lambda a, b: a,
]
ARRAY_FORMS = [
    lambda a, b: fw.roll(a, 1, -1) * 0.6 + 0.3 * b,
    lambda a, b: fw.flip(a, 0) * fw.cos(b),
    lambda a, b: fw.softmax(a) + 0.5 * b,
    lambda a, b: fw.sin(fw.cumsum(a, -1) / a.shape[-1] + b),
    lambda a, b: a.at[position(b, len(a))].set(fw.sin(b[0])),
    lambda a, b: a.at[..., 1].add(0.1 * b[..., 0]) * 0.8,
    lambda a, b: 0.5 * a + 0.4 * b[position(a, len(a))],
    lambda a, b: fw.tanh(a @ fw.sin(fit(b, a.shape[-1:])[:, None] + fw.arange(a.shape[-1])) / 9),
]


class Maker:
    """Each method makes a function of `m`, which has the loops, and of the values in scope."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rows = self.random.choice([2, 9, 37, 70])
        self.steps = self.random.choice([1, 4, 5, 11])
        rows = self.rows
        shapes = [[(rows,)], [(rows,), ()], [(rows, 3), (rows,), (3,)], [(3, rows), (rows,), ()]]
        self.shapes = self.random.choice([*shapes, [(3,), ()], [(rows, 3), (3,), (), (rows,)]])
        self.mixes = self.random.random() < 0.5

    def pick(self):
        return functools.partial(lambda k, scope: scope[-1 - k % len(scope)], self.below(6))

    def below(self, limit):
        return self.random.randrange(limit)

    def value(self, shape):
        form = self.random.choice(FORMS + (ARRAY_FORMS if shape and self.mixes else []))
        a, b = self.pick(), self.pick()
        return lambda scope: form(fit(a(scope), shape), fit(b(scope), shape))

    def block(self, shapes, depth):
        """Gives values of these shapes."""
        lines = [self.line(depth) for _ in range(self.below(3))]
        results = [self.value(shape) for shape in shapes]

        def run(m, scope):
            for line in lines:
                scope = [*scope, *line(m, scope)]
            return [result(scope) for result in results]

        return run

    def line(self, depth, is_loop=False):
        shapes = self.random.choices(self.shapes, k=1 + self.below(2))
        starts = [self.value(shape) for shape in shapes]
        if not is_loop and (depth == 0 or self.below(3)):
            return lambda m, scope: [start(scope) for start in starts]
        kind = self.random.choice([self.scan, self.scan, self.fori, self.until, self.branch])
        run = kind(shapes, depth - 1)
        return lambda m, scope: run(m, scope, [start(scope) for start in starts])

    def wrapper(self):
        is_checkpoint = self.below(5) == 0
        return lambda m, f: m.checkpoint(f) if is_checkpoint else f

    def scan(self, shapes, depth):
        item_shape, output_shape = self.random.choices(self.shapes, k=2)
        body, item = self.block([*shapes, output_shape], depth), self.value(item_shape)
        reverse, wrap = self.below(3) == 0, self.wrapper()
        steps = self.steps if depth else min(self.steps, 4)

        def run(m, scope, start):
            def step(state, x):
                *following, y = body(m, [*scope, x, *state])
                return following, y

            times = fw.arange(steps, dtype=fw.f64).reshape(-1, *[1] * len(item_shape))
            state, ys = m.scan(wrap(m, step), start, fw.sin(item(scope) + times), reverse=reverse)
            return [fw.mean(ys * ys, 0) - ys[-1], *state]

        return run

    def fori(self, shapes, depth):
        body, lower, count, wrap = (
            self.block(shapes, depth),
            self.below(3),
            self.below(4),
            self.wrapper(),
        )

        def run(m, scope, start):
            def step(i, state):
                return body(m, [*scope, fw.sin(fw.cast(i, fw.f64)), *state])

            return m.fori_loop(lower, lower + count, wrap(m, step), start)

        return run

    def until(self, shapes, depth):
        body, test = self.block(shapes, depth), self.value(())

        def run(m, scope, start):
            return m.while_loop(
                lambda state: fw.sin(9 * test([*scope, *state]) + 0.2) > -0.6,
                lambda state: body(m, [*scope, *state]),
                start,
                max_steps=3,
            )

        return run

    def branch(self, shapes, depth):
        sides = [self.block(shapes, depth) for _ in range(2)]
        if self.below(3) == 0:
            sides[self.below(2)] = lambda m, scope: scope[-len(shapes) :]
        test = self.value(())

        def run(m, scope, start):
            first, second = (lambda *x, side=side: side(m, [*scope, *x]) for side in sides)
            return m.cond(fw.sin(9 * test(scope) + 0.2) > 0, first, second, *start)

        return run


def total(f):
    return lambda *x: sum(fw.sum(fw.sin(y)) for y in f(*x))


def gradient(f):
    return lambda *x: fw.grad(total(f), (0, 1, 2))(*x)


def tangent(f):
    return lambda *x: fw.jvp(f, x, tuple(map(fw.cos, x)))[1]


def mapped(f):
    def many(a, b, c):
        shifts = fw.arange(13, dtype=fw.f64) / 7
        return fw.vmap(lambda shift: f(a + shift, b, c * shift))(shifts)

    return many


TRANSFORMS = [[], [gradient], [tangent], [mapped], [mapped, gradient], [gradient, mapped]]
TRANSFORMS += [[gradient, gradient], [gradient, tangent], [tangent, mapped], [tangent, gradient]]


def check(seed, device):
    maker = Maker(seed)
    lines = [maker.line(2, is_loop=True), maker.line(1)]
    shapes = maker.random.choices(maker.shapes, k=3)
    inputs = [np.random.default_rng([seed, i]).normal(size=x) for i, x in enumerate(shapes)]
    given = [fw.Tensor(x).to(device) for x in inputs]

    chosen = TRANSFORMS[seed % len(TRANSFORMS)]

    def program(m, transforms=chosen):
        def f(*scope):
            for line in lines:
                scope = [*scope, *line(m, scope)]
            return scope[3:]

        return functools.reduce(lambda f, transform: transform(f), transforms, f)

    def assert_agree(found, expected):
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(np.asarray(actual.to("cpu")), wanted, rtol=1e-8, atol=1e-9)

    expected = fw.jit(program(Unrolled), reference=True)(*inputs)
    assert all(np.isfinite(x).all() for x in expected)
    looped = fw.jit(program(fw), fuse=seed % 7 != 0)
    assert_agree(looped(*given), expected)
    saved = fw.parse_graph(looped.dump("graph", *inputs)).with_options(reference=True)
    assert_agree(saved.run(inputs), expected)
    if seed % len(TRANSFORMS) == 0:
        found, backward = looped.vjp(*given)
        assert_agree(found, expected)
        cotangents = [fw.Tensor(np.cos(x)).to(device) for x in expected]
        gradients = fw.jit(program(Unrolled, [gradient]), reference=True)(*inputs)
        assert_agree(backward(cotangents), gradients)


@pytest.mark.parametrize("seed", range(60))
def test_on_the_cpu(seed):
    check(seed, "cpu")


@pytest.mark.parametrize("seed", range(100, 110))
@pytest.mark.parametrize("device", [str(x) for x in fw.info().devices[1:2]])
def test_on_cuda(seed, device):
    check(seed, device)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(1000, 3000))
def test_many_on_the_cpu(seed):
    check(seed, "cpu")
