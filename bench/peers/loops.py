"""Workloads with loops. `m` is fusewright, or JAX's names."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from peers.transforms import Arguments, normal, single

OSCILLATOR_STEPS = 20000
LARGEST_MISS, LARGEST_SQUARED_RESIDUAL = 1e-12, 1e-20
ESCAPED_SQUARE, MOST_ORBIT_STEPS = 4, 100


def _rk4(f: Callable[..., Sequence[Any]], y: Sequence[Any], dt: float) -> tuple[Any, ...]:
    def step(k: Sequence[Any], h: float) -> tuple[Any, ...]:
        return tuple(a + h * b for a, b in zip(y, k, strict=True))

    k1 = f(*y)
    k2 = f(*step(k1, dt / 2))
    k3 = f(*step(k2, dt / 2))
    k4 = f(*step(k3, dt))
    return step([a + 2 * b + 2 * c + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)], dt / 6)


def heston(m: Any, p: Any, noise: Any) -> Any:
    def price(p: Any) -> Any:
        def step(state: Any, z: Any) -> Any:
            s, v = state
            root = m.sqrt(m.maximum(v, 1e-6) / 252)
            s = s * m.exp(root * z[0] - v / 504)
            return (s, v + p[1] * (p[2] - v) / 252 + p[3] * root * (p[4] * z[0] + 0.7 * z[1])), None

        ones = m.ones_like(noise[0, 0])
        (s, _), _ = m.scan(step, (100 * ones, p[0] * ones), noise)
        return m.mean(m.maximum(s - 100, 0))

    return m.value_and_grad(price)(p)


def ode_ensemble(m: Any, rates: Any, start: Any) -> Any:
    def miss(r: Any, y: Any) -> Any:
        def field(a: Any, b: Any) -> Any:
            return r[0] * a - r[1] * a * b, r[2] * a * b - r[3] * b

        a, b = m.fori_loop(0, 500, lambda _, y: _rk4(field, y, 0.01), (y[0], y[1]))
        return (a - 1) ** 2 + (b - 1) ** 2

    return m.vmap(m.value_and_grad(miss))(rates, start)


def oscillator_end(m: Any, p: Any, steps: int = OSCILLATOR_STEPS) -> Any:
    def field(x: Any, v: Any) -> Any:
        return v, -p[0] * v - p[1] * x - p[2] * x * x * x

    return m.fori_loop(0, steps, lambda _, y: _rk4(field, y, 1e-3), (p[3], p[4]))[0]


def one_ode(m: Any, p: Any, steps: int = OSCILLATOR_STEPS) -> Any:
    return m.value_and_grad(lambda p: oscillator_end(m, p, steps))(p)


def kepler(m: Any, anomaly: Any, eccentricity: Any) -> Any:
    def solve(a: Any, e: Any) -> Any:
        def miss(x: Any) -> Any:
            return x - e * m.sin(x) - a

        return m.while_loop(
            lambda x: m.abs(miss(x)) > LARGEST_MISS, lambda x: x - miss(x) / (1 - e * m.cos(x)), a
        )

    return m.vmap(solve)(anomaly, eccentricity)


def gru(m: Any, w: Any, u: Any, xs: Any) -> Any:
    def loss(w: Any, u: Any) -> Any:
        def step(h: Any, x: Any) -> Any:
            a, b, n = x @ w, h @ u, h.shape[1]
            r, z = m.sigmoid(a[:, :n] + b[:, :n]), m.sigmoid(a[:, n : 2 * n] + b[:, n : 2 * n])
            h = z * h + (1 - z) * m.tanh(a[:, 2 * n :] + r * b[:, 2 * n :])
            return h, h

        return m.mean(m.scan(step, m.zeros_like(xs[0]), xs)[1] ** 2)

    return m.value_and_grad(loss, (0, 1))(w, u)


def wave(m: Any, speed: Any, start: Any) -> Any:
    def energy(speed: Any) -> Any:
        def step(_: Any, state: Any) -> Any:
            u, old = state
            curve = m.roll(u, 1, 0) + m.roll(u, -1, 0) + m.roll(u, 1, 1) + m.roll(u, -1, 1) - 4 * u
            return 2 * u - old + speed * speed * curve, u

        return m.mean(m.fori_loop(0, 200, step, (start, start))[0] ** 2)

    return m.value_and_grad(energy)(speed)


def garch(m: Any, p: Any, returns: Any) -> Any:
    def likelihood(p: Any, series: Any) -> Any:
        def step(variance: Any, r: Any) -> Any:
            return p[0] + p[1] * r * r + p[2] * variance, m.log(variance) + r * r / variance

        return m.sum(m.scan(step, m.mean(series * series), series)[1])

    return m.value_and_grad(lambda p: m.mean(m.vmap(likelihood, (None, 0))(p, returns)))(p)


def kalman_filter(m: Any, motion: Any, seen: Any) -> Any:
    def track(zs: Any) -> Any:
        def step(state: Any, z: Any) -> Any:
            x, p = motion @ state[0], motion @ state[1] @ motion.T + 0.01 * m.eye(4)
            gain = m.linalg.solve(p[:2, :2] + 0.1 * m.eye(2), p[:2]).T
            x = x + gain @ (z - x[:2])
            return (x, p - gain @ p[:2]), x

        spread = m.eye(4) * (1 + zs[0, 0] ** 2)
        return m.scan(step, (m.zeros_like(motion[0]), spread), zs)[1]

    return m.vmap(track)(seen)


def lorenz_spread(m: Any, p: Any, starts: Any) -> Any:
    def end(start: Any) -> Any:
        def step(_: Any, y: Any) -> Any:
            slope = [p[0] * (y[1] - y[0]), y[0] * (p[1] - y[2]) - y[1], y[0] * y[1] - p[2] * y[2]]
            return y + 0.002 * m.stack(slope)

        return m.fori_loop(0, 300, step, start)

    return m.vmap(m.jacfwd(end))(starts)


def mandelbrot(m: Any, real: Any, imaginary: Any) -> Any:
    def escape(a: Any, b: Any) -> Any:
        def goes_on(state: Any) -> Any:
            x, y, count = state
            return (x * x + y * y < ESCAPED_SQUARE) & (count < MOST_ORBIT_STEPS)

        def step(state: Any) -> Any:
            x, y, count = state
            return x * x - y * y + a, 2 * x * y + b, count + 1

        return m.while_loop(goes_on, step, (a, b, m.zeros_like(a)))[2]

    return m.vmap(m.vmap(escape, (0, None)), (None, 0))(real, imaginary)


def tridiagonal(m: Any, diagonal: Any, right: Any) -> Any:
    n = diagonal.shape[0]

    def eliminate(i: Any, state: Any) -> Any:
        d, x = state
        return d.at[i].add(-1 / d[i - 1]), x.at[i].add(-x[i - 1] / d[i - 1])

    d, x = m.fori_loop(1, n, eliminate, (diagonal, right))
    x = x.at[n - 1].set(x[n - 1] / d[n - 1])
    return m.fori_loop(
        2, n + 1, lambda k, x: x.at[n - k].set((x[n - k] - x[n - k + 1]) / d[n - k]), x
    )


def conjugate_gradients(m: Any, right: Any) -> Any:
    def times(u: Any) -> Any:
        return 4.1 * u - m.roll(u, 1, 0) - m.roll(u, -1, 0) - m.roll(u, 1, 1) - m.roll(u, -1, 1)

    def step(state: Any) -> Any:
        x, r, p, size = state
        q = times(p)
        stride = size / m.sum(p * q)
        r = r - stride * q
        return x + stride * p, r, r + m.sum(r * r) / size * p, m.sum(r * r)

    start = m.zeros_like(right), right, right, m.sum(right * right)
    return m.while_loop(lambda state: state[3] > LARGEST_SQUARED_RESIDUAL, step, start)[0]


def _uniform(low: float, high: float, *shape: int, dtype: type = numpy.float64) -> Any:
    return numpy.random.default_rng(shape).uniform(low, high, shape).astype(dtype)


OSCILLATOR = numpy.array([0.1, 1, 0.5, 1, 0])

# Each has its usual number of rows, and its arguments for any number.
LOOPS: dict[Callable[..., Any], tuple[int, Arguments]] = {
    heston: (20000, lambda n: [numpy.array([0.04, 2, 0.04, 0.1, -0.7], "f"), single(252, 2, n)]),
    ode_ensemble: (4096, lambda n: [_uniform(0.5, 1.5, n, 4), _uniform(0.5, 1.5, n, 2)]),
    one_ode: (1, lambda _: [OSCILLATOR]),
    kepler: (500000, lambda n: [_uniform(0, 6.28, n), _uniform(0, 0.7, 1, n)[0]]),
    gru: (500, lambda n: [single(64, 192) / 8, single(1, 64, 192)[0] / 8, single(n, 16, 64)]),
    wave: (256, lambda n: [_uniform(0.3, 0.5, n, 256, dtype=numpy.float32), single(n, 256)]),
}

OTHER_LOOPS: dict[Callable[..., Any], tuple[int, Arguments]] = {
    garch: (2003, lambda n: [numpy.array([0.1, 0.1, 0.8]), normal(n, 1000)]),
    kalman_filter: (3001, lambda n: [numpy.eye(4) + 0.1 * numpy.eye(4, k=2), normal(n, 200, 2)]),
    lorenz_spread: (5003, lambda n: [numpy.array([10, 28, 8 / 3]), normal(n, 3)]),
    mandelbrot: (701, lambda n: [numpy.linspace(-2, 1, n), numpy.linspace(-1.2, 1.2, 600)]),
    tridiagonal: (100003, lambda n: [4 + _uniform(0, 1, n), normal(n)]),
    conjugate_gradients: (301, lambda n: [normal(n, 300)]),
}
