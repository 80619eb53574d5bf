"""Derives the constants of `math`. Needs mpmath.

python3 coefficients.py | rustfmt --edition 2024 > coefficients.rs
"""

import struct
import sys
from collections.abc import Callable
from itertools import groupby

from mpmath import (
    atan,
    cos,
    erf,
    erfc,
    expm1,
    log,
    log1p,
    lu_solve,
    mp,
    mpf,
    pi,
    polyval,
    sin,
    sqrt,
)

mp.prec = 256

Function = Callable[[mpf], mpf]


def remez(function: Function, weight: Function, low: mpf, high: mpf, terms: int) -> list[mpf]:
    """The polynomial whose largest weighted error is least, highest power first."""
    size = 60 * terms
    grid = [(low + high + (low - high) * cos(pi * (i + 0.5) / size)) / 2 for i in range(size)]
    points = [(x, function(x), weight(x)) for x in grid]
    nodes = [points[i * (size - 1) // terms] for i in range(terms + 1)]
    for _ in range(40):
        rows = [
            [x**k for k in reversed(range(terms))] + [(-1) ** i / w]
            for i, (x, _, w) in enumerate(nodes)
        ]
        *polynomial, level = lu_solve(rows, [y for _, y, _ in nodes])
        errors = [((polyval(polynomial, x) - y) * w, (x, y, w)) for x, y, w in points]
        peaks = [
            max((abs(e), p) for e, p in run) for _, run in groupby(errors, lambda it: it[0] > 0)
        ]
        if max(peaks)[0] < 1.01 * abs(level):
            print(
                f"{terms} terms: relative error 2^{float(log(abs(level), 2)):.1f}", file=sys.stderr
            )
            return list(polynomial)
        while len(peaks) > terms + 1:
            peaks.pop(0 if peaks[0] < peaks[-1] else -1)
        nodes = [point for _, point in peaks]
    raise ArithmeticError("the exchange did not settle")


def polynomials(erf_limit: int) -> dict[str, tuple[Function, Function, mpf, mpf]]:
    """Each field's function, the weight that makes its error relative in the result, and its domain."""
    half_ln_2, eighth_turn = log(2) / 2 + 0.001, pi / 4 + 0.005
    return {
        "exp": (
            lambda r: (expm1(r) - r) / r**2,
            lambda r: r**2 / abs(expm1(r)),
            -half_ln_2,
            half_ln_2,
        ),
        "log": (
            lambda f: (log1p(f) - f) / f**2,
            lambda f: f**2 / abs(log1p(f)),
            sqrt(0.5) - 1,
            sqrt(2) - 1,
        ),
        "sin": (
            lambda s: (sin(sqrt(s)) / sqrt(s) - 1) / s,
            lambda s: s * sqrt(s) / sin(sqrt(s)),
            0,
            eighth_turn**2,
        ),
        "cos": (lambda s: (cos(sqrt(s)) - 1) / s, lambda s: s / cos(sqrt(s)), 0, eighth_turn**2),
        "atan": (
            lambda s: (atan(sqrt(s)) / sqrt(s) - 1) / s,
            lambda s: s * sqrt(s) / atan(sqrt(s)),
            0,
            mpf(1),
        ),
        "erf": (lambda x: -log(erfc(x)) / x - 1, lambda x: x * erfc(x) / erf(x), 0, mpf(erf_limit)),
    }


def nearest(value: mpf, code: str) -> float:
    return float(struct.unpack(code, struct.pack(code, float(value)))[0])


def literal(value: mpf, code: str) -> str:
    """The shortest decimal that reads back as the nearest float."""
    texts = (f"{nearest(value, code):.{digits}e}" for digits in range(17))
    return repr(
        float(next(it for it in texts if nearest(it, code) == nearest(value, code)))
    ).replace("e-0", "e-")


def array(values: list[mpf], code: str) -> str:
    return f"[{', '.join(literal(value, code) for value in values)}]"


def split(value: mpf, parts: int, code: str) -> list[mpf]:
    """Floats that add up to `value`, largest first."""
    return [value] + split(value - nearest(value, code), parts - 1, code) if parts else []


print("//! Written by `coefficients.py`, which fits each polynomial by the Remez exchange.")
print('#![allow(clippy::approx_constant, reason = "the first part of a split constant is one")]')
print("\nuse super::constants::Constants;")
for name, code, exp_limit, erf_limit, steps, terms in [
    ("f32", "f", 104, 4, 1, {"exp": 5, "log": 9, "sin": 3, "cos": 4, "atan": 9, "erf": 9}),
    ("f64", "d", 746, 6, 3, {"exp": 11, "log": 21, "sin": 6, "cos": 7, "atan": 20, "erf": 26}),
]:
    print(f"\npub(super) const {name.upper()}: Constants<{name}> = Constants {{")
    print(f"exp_limit: {exp_limit}.0, erf_limit: {erf_limit}.0, reciprocal_steps: {steps},")
    print(f"ln_2: {array(split(log(2), 2, code), code)},")
    print(f"half_pi: {array(split(pi / 2, 3, code), code)},")
    for field, problem in polynomials(erf_limit).items():
        print(f"{field}: &{array(remez(*problem, terms[field]), code)},")
    print("};")

mp.prec = 1400
words = [int(2 / pi * 2 ** (64 * i)) % 2**64 for i in range(20)]
print("\n/// 2/π in base 2⁶⁴, from its integer part on.")
print(
    f"pub(super) const TWO_OVER_PI: [u64; 20] = [{', '.join(f'0x{word:016X}' for word in words)}];"
)
