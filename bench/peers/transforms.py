"""Workloads with batching, Jacobians and small matrices. `m` is fusewright, or JAX's names."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy

Arguments = Callable[[int], list[Any]]


def bundle(m: Any, cameras: Any, points: Any) -> Any:
    def project(c: Any, x: Any) -> Any:
        angle = m.sqrt(m.sum(c[:3] ** 2))
        axis, x = c[:3] / angle, x - c[3:6]
        x = (
            x * m.cos(angle)
            + m.cross(axis, x) * m.sin(angle)
            + axis * m.sum(axis * x) * (1 - m.cos(angle))
        )
        p = x[:2] / x[2]
        r = m.sum(p * p)
        return c[6] * (1 + c[7] * r + c[8] * r * r) * p

    return m.vmap(m.jacfwd(project, (0, 1)))(cameras, points)


def laplacian(m: Any, a: Any, b: Any, c: Any, xs: Any) -> Any:
    def loss(a: Any, b: Any, c: Any) -> Any:
        def u(x: Any) -> Any:
            return m.tanh(m.tanh(x @ a) @ b) @ c

        return m.mean(m.vmap(lambda x: m.einsum("ii", m.hessian(u)(x)))(xs) ** 2)

    return m.value_and_grad(loss, (0, 1, 2))(a, b, c)


def clipped_gradients(m: Any, a: Any, b: Any, xs: Any, ys: Any) -> Any:
    def loss(a: Any, b: Any, x: Any, y: Any) -> Any:
        return m.sum((m.tanh(x @ a) @ b - y) ** 2)

    da, db = m.vmap(m.grad(loss, (0, 1)), (None, None, 0, 0))(a, b, xs, ys)
    scale = 1 / m.maximum(1, m.sqrt(m.sum(da * da, (1, 2)) + m.sum(db * db, (1, 2))))
    return m.einsum("n,nij->ij", scale, da), m.einsum("n,nij->ij", scale, db)


def small_solves(m: Any, j: Any, r: Any) -> Any:
    def step(j: Any) -> Any:
        normal_matrix = m.einsum("nki,nkj->nij", j, j) + 0.1 * m.eye(6)
        return m.sum(m.linalg.solve(normal_matrix, m.einsum("nki,nk->ni", j, r)[..., None]) ** 2)

    return m.value_and_grad(step)(j)


def elastic(m: Any, f: Any) -> Any:
    def energy(f: Any) -> Any:
        volume = m.log(m.linalg.det(f))
        return 0.5 * (m.sum(f * f) - 3) - volume + 2 * volume * volume

    return m.vmap(m.grad(energy))(f), m.vmap(m.hessian(energy))(f)


def mixture_hvp(m: Any, means: Any, direction: Any, xs: Any) -> Any:
    def loss(c: Any) -> Any:
        return m.mean(m.logsumexp(xs @ c.T - 0.5 * m.sum(c * c, 1), 1))

    return m.jvp(m.grad(loss), (means,), (direction,))


def kalman_update(m: Any, states: Any, spreads: Any, seen: Any) -> Any:
    def observe(x: Any) -> Any:
        return m.stack([m.hypot(x[0], x[1]), m.arctan2(x[1], x[0])])

    def update(x: Any, spread: Any, z: Any) -> Any:
        p, h = spread @ spread.T, m.jacfwd(observe)(x)
        gain = m.linalg.solve(h @ p @ h.T + 0.01 * m.eye(2), h @ p).T
        return x + gain @ (z - observe(x)), (m.eye(4) - gain @ h) @ p

    return m.vmap(update)(states, spreads, seen)


def gaussian_likelihood(m: Any, spreads: Any, xs: Any) -> Any:
    def one(spread: Any, x: Any) -> Any:
        factor = m.linalg.cholesky(spread @ spread.T + m.eye(5))
        white = m.linalg.solve_triangular(factor, x, lower=True)
        return 0.5 * m.sum(white * white) + m.sum(m.log(m.diagonal(factor)))

    return m.vmap(m.value_and_grad(one))(spreads, xs)


def arm_jacobian(m: Any, angles: Any, lengths: Any) -> Any:
    def tip(q: Any) -> Any:
        frame, place = m.eye(3), m.zeros(3)
        for joint in range(7):
            c, s, axis = m.cos(q[joint]), m.sin(q[joint]), m.eye(3)[joint % 3]
            turn = c * m.eye(3) + s * m.cross(m.eye(3), axis) + (1 - c) * m.outer(axis, axis)
            frame = frame @ turn
            place = place + frame[:, (joint + 1) % 3] * lengths[joint]
        return place

    return m.vmap(m.jacrev(tip))(angles)


def pair_forces(m: Any, places: Any) -> Any:
    def energy(a: Any, b: Any) -> Any:
        return 1 / m.sqrt(m.sum((a - b) ** 2) + 0.01)

    return m.sum(m.vmap(m.vmap(m.grad(energy), (None, 0)), (0, None))(places, places), 1)


def normal(*shape: int, dtype: type = numpy.float64) -> Any:
    return numpy.random.default_rng(shape).standard_normal(shape).astype(dtype)


def single(*shape: int) -> Any:
    return normal(*shape, dtype=numpy.float32)


def _cameras(count: int) -> Any:
    return numpy.random.default_rng(0).uniform(0.05, 0.3, (count, 9))


# Each has its usual number of rows, and its arguments for any number.
TRANSFORMS: dict[Callable[..., Any], tuple[int, Arguments]] = {
    bundle: (200000, lambda n: [_cameras(n), normal(n, 3) + numpy.array([0, 0, 10])]),
    laplacian: (8192, lambda n: [single(3, 32), single(32, 32) / 6, single(32), single(n, 3)]),
    clipped_gradients: (
        1024,
        lambda n: [single(128, 128) / 11, single(128, 10), single(n, 128), single(n, 10)],
    ),
    small_solves: (50000, lambda n: [normal(n, 8, 6), normal(n, 8)]),
    elastic: (50000, lambda n: [numpy.eye(3) + 0.1 * normal(n, 3, 3)]),
    mixture_hvp: (
        20000,
        lambda n: [normal(200, 32) / 4, normal(32, 200).T.copy(), normal(n, 32)],
    ),
}

OTHER_TRANSFORMS: dict[Callable[..., Any], tuple[int, Arguments]] = {
    kalman_update: (70001, lambda n: [normal(n, 4) + 5, normal(n, 4, 4), normal(n, 2)]),
    gaussian_likelihood: (30011, lambda n: [normal(n, 5, 5), normal(n, 5)]),
    arm_jacobian: (50021, lambda n: [normal(n, 7), normal(7)]),
    pair_forces: (2003, lambda n: [normal(n, 3)]),
}


def jax_names() -> SimpleNamespace:
    import jax

    transforms = ("vmap", "jvp", "jacfwd", "jacrev", "hessian", "grad", "value_and_grad")
    linalg = vars(jax.numpy.linalg) | {"solve_triangular": jax.scipy.linalg.solve_triangular}
    names = vars(jax.numpy) | {name: getattr(jax, name) for name in transforms}
    names |= {name: getattr(jax.lax, name) for name in ("scan", "fori_loop", "while_loop", "cond")}
    return SimpleNamespace(
        **names
        | {
            "logsumexp": jax.nn.logsumexp,
            "sigmoid": jax.nn.sigmoid,
            "linalg": SimpleNamespace(**linalg),
        }
    )
