"""Derives the polynomials of the inlined maths, and prints src/codegen/coefficients.h.

For float32, each is a weighted minimax fit, found by Lawson's iteration. Its coefficients are
rounded to float32 one at a time, and the rest are fitted again to make up for each rounding. For
float64, each is fitted at Chebyshev's nodes, in higher precision.
"""

import math
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[[Array], Array]

TANH_SWITCH = 0.625
ERF_SWITCH = 0.875
ERF_SATURATION = 4.0
WIDE_ERF_SATURATION = 6.0
mp.mp.dps = 60

erf = np.vectorize(math.erf)
erfc = np.vectorize(math.erfc)


def minimax(basis: Array, target: Array) -> Array:
    emphasis = np.ones(len(target))
    for _ in range(300):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        emphasis *= np.abs(basis @ solution - target) + 1e-30
        emphasis /= emphasis.sum()
    return np.asarray(solution, dtype=np.float64)


def fit(function: Function, weight: Function, low: float, high: float, terms: int) -> list[float]:
    """Minimises the largest |weight * (polynomial - function)| between low and high."""
    x = low + (high - low) * (1 - np.cos(np.pi * (np.arange(1000) + 0.5) / 1000)) / 2
    basis = np.vander(x, terms, increasing=True) * weight(x)[:, None]
    target = function(x) * weight(x)
    coefficients: list[float] = []
    for term in range(terms):
        coefficients.append(float(np.float32(minimax(basis[:, term:], target)[0])))
        target = target - basis[:, term] * coefficients[-1]
    return coefficients


def fit_odd(function: Function, high: float, terms: int) -> list[float]:
    """Fits p in function(x) = x + x^3 p(x^2), for the least relative error."""
    return fit(
        lambda z: (function(np.sqrt(z)) / np.sqrt(z) - 1) / z,
        lambda z: z * np.sqrt(z) / function(np.sqrt(z)),
        1e-6,
        high**2,
        terms,
    )


def pieces(number: Any, count: int, kind: type) -> list[float]:
    """Floats of that kind whose sum is the number."""
    found: list[float] = []
    for _ in range(count):
        found.append(float(kind(float(number - mp.fsum(found)))))
    return found


def interpolate(function: Callable[[Any], Any], low: float, high: float, terms: int) -> list[Any]:
    return list(reversed(mp.chebyfit(function, [low, high], terms)))


def interpolate_odd(function: Callable[[Any], Any], high: float, terms: int) -> list[Any]:
    return interpolate(lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z, 0, high**2, terms)


def fit_wide_log2_erfc(terms: int) -> list[Any]:
    """By least squares, with errors weighed by how much they change erf."""
    width = WIDE_ERF_SATURATION - ERF_SWITCH
    points = [width * (1 - mp.cos(mp.pi * (i + 0.5) / 200)) / 2 for i in range(200)]
    rests = [mp.erfc(t + ERF_SWITCH) for t in points]
    basis = [[rest * t**k for k in range(terms)] for t, rest in zip(points, rests, strict=True)]
    target = [rest * mp.log(rest, 2) for rest in rests]
    return list(mp.qr_solve(mp.matrix(basis), mp.matrix(target))[0])


def flattened_erfc(u: Any) -> Any:
    x = 4 * (1 + u) / (1 - u)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


def wide_tables() -> list[tuple[str, str, list[float]]]:
    half_ln2 = math.log(2) / 2 + 1e-4
    largest_s = (math.sqrt(2) - 1) / (math.sqrt(2) + 1) + 1e-5
    eighth_turn = math.pi / 4 + 1e-5
    log2 = [2 / mp.ln(2) * term for term in interpolate_odd(mp.atanh, largest_s, 9)]
    polynomials = {
        "exp": interpolate(lambda r: (mp.expm1(r) - r) / r**2, -half_ln2, half_ln2, 10),
        "exp2": interpolate(lambda r: mp.expm1(r * mp.ln(2)) / r, -0.501, 0.5011, 11),
        "log2": log2,
        "sin": interpolate_odd(mp.sin, eighth_turn, 6),
        "cos": interpolate(lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, 0, eighth_turn**2, 7),
        "tanh": interpolate_odd(mp.tanh, TANH_SWITCH, 12),
        "erf": interpolate(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, ERF_SWITCH**2, 12),
        "log2_erfc": fit_wide_log2_erfc(18),
    }
    sums = {
        "half_pi": ("pi / 2", mp.pi / 2, 3),
        "ln2": ("ln(2)", mp.ln(2), 2),
        "log2e": ("1 / ln(2)", 1 / mp.ln(2), 2),
        "log10_2": ("log10(2)", mp.log10(2), 2),
        "log2_cubic": ("the first of wide_log2_coefficients", log2[0], 2),
    }
    return (
        [
            (
                f"wide_{name}_coefficients",
                f"As {name}_coefficients, for f64",
                list(map(float, terms)),
            )
            for name, terms in polynomials.items()
        ]
        + [
            (
                "wide_erfc_coefficients",
                "erfc(x) = exp(-x^2) p((x - 4) / (x + 4)) / (1 + 2 x), for x from 0 to 28",
                list(map(float, interpolate(flattened_erfc, -1, 0.75, 23))),
            )
        ]
        + [
            (f"wide_{name}_pieces", f"Their sum is {meaning}", pieces(number, count, float))
            for name, (meaning, number, count) in sums.items()
        ]
    )


def tables() -> list[tuple[str, str, list[float]]]:
    half_ln2 = math.log(2) / 2 + 1e-4
    largest_s = (math.sqrt(2) - 1) / (math.sqrt(2) + 1)
    eighth_turn = math.pi / 4 + 0.005
    slope = 2 / math.log(2)
    exp = fit(
        lambda r: (np.expm1(r) - r) / r**2, lambda r: r**2 / np.exp(r), -half_ln2, half_ln2, 5
    )
    exp2 = fit(lambda r: np.expm1(r * math.log(2)) / r, lambda r: r / np.exp2(r), -0.501, 0.501, 6)
    expm1 = fit(
        lambda r: (np.expm1(r) - r - r**2 / 2) / r**3,
        lambda r: r**3 / np.expm1(r),
        -half_ln2,
        half_ln2,
        5,
    )
    log1p = fit(
        lambda f: (np.log1p(f) - f + f**2 / 2) / f**3, lambda f: f**3 / np.log1p(f), -0.25, 0.5, 9
    )
    log2 = fit(
        lambda z: slope * (np.arctanh(z**0.5) / z**0.5 - 1) / z, lambda z: z, 1e-6, largest_s**2, 4
    )
    cos = fit(
        lambda z: (np.cos(z**0.5) - 1) / z, lambda z: z / np.cos(z**0.5), 1e-6, eighth_turn**2, 4
    )
    small_erf = fit(lambda z: erf(z**0.5) / z**0.5 - 1, np.ones_like, 1e-9, ERF_SWITCH**2, 6)
    log2_erfc = fit(
        lambda t: np.log2(erfc(t + ERF_SWITCH)),
        lambda t: erfc(t + ERF_SWITCH) + 1e-7,
        0,
        ERF_SATURATION - ERF_SWITCH,
        7,
    )
    return [
        ("exp_coefficients", "exp(r) = 1 + r + r^2 p(r)", exp),
        ("exp2_coefficients", "2^r = 1 + r p(r)", exp2),
        ("expm1_coefficients", "exp(r) - 1 = r + r^2 / 2 + r^3 p(r)", expm1),
        ("log1p_coefficients", "log(1 + f) = f - f^2 / 2 + f^3 p(f)", log1p),
        ("log2_coefficients", "log2((1 + s) / (1 - s)) = 2 s / ln(2) + s^3 p(s^2)", log2),
        ("sin_coefficients", "sin(r) = r + r^3 p(r^2)", fit_odd(np.sin, eighth_turn, 3)),
        ("cos_coefficients", "cos(r) = 1 + r^2 p(r^2)", cos),
        ("half_pi_pieces", "Their sum is pi / 2", pieces(mp.pi / 2, 3, np.float32)),
        ("tanh_coefficients", "tanh(x) = x + x^3 p(x^2)", fit_odd(np.tanh, TANH_SWITCH, 5)),
        ("erf_coefficients", "erf(x) = x + x p(x^2)", small_erf),
        ("log2_erfc_coefficients", "log2(1 - erf(x)) = p(x - erf_switch)", log2_erfc),
    ]


def literal(value: float, suffix: str) -> str:
    mantissa, exponent = value.hex().split("p")
    return f"{mantissa.rstrip('0')}p{exponent}{suffix}"


def main() -> None:
    print("#pragma once\n")
    print("// Written by scripts/coefficients.py. Each polynomial starts with its constant term.\n")
    print("#include <array>\n\nnamespace fusewright::detail {\n")
    print("// The series hold below the switches.")
    limits = {
        "tanh_switch": TANH_SWITCH,
        "erf_switch": ERF_SWITCH,
        "erf_saturation": ERF_SATURATION,
        "wide_erf_saturation": WIDE_ERF_SATURATION,
    }
    for name, limit in limits.items():
        print(f"inline constexpr double {name} = {limit};")
    for suffix, listed in (("F", tables()), ("", wide_tables())):
        for name, meaning, values in listed:
            numbers = ", ".join(literal(value, suffix) for value in values)
            print(f"\n/// {meaning}.\ninline constexpr std::array {name}{{{numbers}}};")
    print("\n}  // namespace fusewright::detail")


if __name__ == "__main__":
    main()
