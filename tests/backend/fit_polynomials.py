"""Write `kernels/polynomials.py`, the tables behind the CPU's special functions. It needs mpmath.

    python -m tests.backend.fit_polynomials

Each table is a Chebyshev series, cut off where the rest is below the dtype's rounding error.
"""

import textwrap
from pathlib import Path

import mpmath as mp

from gradten._backend.cpu import kernels

mp.mp.dps = 50
NODES = 64
HEADER = '''"""Polynomials for the special functions, each with its constant term first.

`python -m tests.backend.fit_polynomials` writes this file.
"""

from .target import SINGLE

# fmt: off
'''


def ratio(t, centre):
    """The `x` for which `t` is `(x - centre) / (x + centre)`."""
    return centre * (1 + t) / (1 - t)


def erfcx(x):
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 9 else mp.erfc(x) * mp.exp(x * x)


def erfinv_over_x(w):
    """For the `x` with `w = -log(1 - x**2)`."""
    x = mp.sqrt(-mp.expm1(-w))
    if w < 10:
        return mp.erfinv(x) / x
    return mp.findroot(lambda y: mp.log(mp.erfc(y) * (1 + x)) + w, mp.sqrt(w)) / x


def odd(function):
    """`(function(x) - x) / x**3`, as a function of `x**2`."""
    return lambda s: (function(mp.sqrt(s)) / mp.sqrt(s) - 1) / s


def bessel(order):
    def scaled(t):
        x = ratio(t, 6)
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x + 6) * ((x + 1) / x) ** order

    return scaled


def over(function, *roots):
    return lambda t: function(x := ratio(t, 3)) / mp.fprod(x - root for root in roots)


ROOT = mp.findroot(mp.digamma, 1.5)
# The name, the meaning, the function, and the ends of its range.
TABLES = [
    ("ATAN", "(atan(x) - x) / x**3 in x**2, up to x = tan(pi / 8)", odd(mp.atan), 0, 0.172),
    ("ASIN", "(asin(x) - x) / x**3 in x**2, up to x = 1/2", odd(mp.asin), 0, 0.25),
    ("SINE_OF_TURNS", "(sin(pi x) / pi - x) / x**3 in x**2, up to x = 1/2",
     odd(lambda x: mp.sinpi(x) / mp.pi), 0, 0.25),
    ("ERFCX", "erfcx(x) (x + 3) in (x - 3) / (x + 3), for x >= 0",
     lambda t: erfcx(ratio(t, 3)) * (ratio(t, 3) + 3), -1, 1),
    ("ERFINV", "erfinv(x) / x in w - 3, for w = -log(1 - x**2) up to 6.25",
     lambda v: erfinv_over_x(v + 3), -3, 3.25),
    ("ERFINV_TAIL", "The same in log(w) - 2.75, for w up to 40",
     lambda v: erfinv_over_x(mp.exp(v + 2.75)), -0.92, 0.94),
    ("ERFINV_FAR", "The same over sqrt(w) in log(w) - 5, for w up to 750",
     lambda v: erfinv_over_x(mp.exp(v + 5)) / mp.exp((v + 5) / 2), -1.32, 1.63),
    ("LOG_GAMMA", "log(gamma(x)) / (x - 1) / (x - 2) in (x - 3) / (x + 3), from x = 1 to 9",
     over(mp.loggamma, 1, 2), -0.5, 0.5),
    ("DIGAMMA", "digamma(x) / (x - its root) in the same", over(mp.digamma, ROOT), -0.5, 0.5),
    ("BESSEL_0", "i0e(x) sqrt(x + 6) in (x - 6) / (x + 6), for x >= 0", bessel(0), -1, 1),
    ("BESSEL_1", "i1e(x) sqrt(x + 6) (x + 1) / x in the same", bessel(1), -1, 1),
]  # fmt: skip


def fit(function, low, high):
    """The terms for float32 and for float64."""
    middle, radius = (mp.mpf(high) + low) / 2, (mp.mpf(high) - low) / 2
    angles = [(j + mp.mpf(0.5)) / NODES for j in range(NODES)]
    values = [function(middle + radius * mp.cospi(angle)) for angle in angles]
    series = [
        mp.fdot(values, [mp.cospi(k * angle) for angle in angles]) * (2 if k else 1) / NODES
        for k in range(NODES)
    ]
    # Chebyshev's polynomials of (v - middle) / radius, as terms in v.
    bases = [[mp.mpf(1)], [-middle / radius, 1 / radius]]
    while len(bases) < NODES:
        terms = zip([0, *bases[-1]], [*bases[-1], 0], [*bases[-2], 0, 0], strict=True)
        bases.append([2 * (a - middle * b) / radius - c for a, b, c in terms])
    for error in 2.0**-24, 2.0**-53:
        allowed = error * min(map(abs, values))
        count = next(n for n in range(NODES) if mp.fsum(series[n:], absolute=True) < allowed)
        yield [
            float(mp.fsum(series[k] * bases[k][i] for k in range(i, count))) for i in range(count)
        ]


def listed(terms):
    return textwrap.indent(textwrap.fill(" ".join(f"{term!r}," for term in terms), 96), "    ")


if __name__ == "__main__":
    text = HEADER
    for name, meaning, *problem in TABLES:
        single, double = map(listed, fit(*problem))
        text += f"# {meaning}.\n{name} = [\n{single}\n] if SINGLE else [\n{double}\n]\n"
    text += f"# fmt: on\n\nDIGAMMA_ROOT = {float(ROOT)!r}\n"
    text += f"DIGAMMA_ROOT_REST = {float(ROOT - float(ROOT))!r}\n"
    Path(kernels.__file__).with_name("polynomials.py").write_text(text, "utf-8")
