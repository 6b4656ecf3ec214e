"""Finding a way to put a kernel on a tape, and testing that the tape gives the kernel's bits.

A tape that calls NumPy's loops could still add a sum in another order than NumPy does. A compiled
kernel is considered only if all its operations are correctly rounded, so it too can differ only in
the order of sums, and in its choice among zeros. Neither depends on the size of the numbers, so a
trial on made-up operands shows whether the two agree.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from gradten._backend.cpu import compiler, numba_matmul, numba_pointwise
from gradten._backend.cpu.quiet import silence
from gradten._backend.cpu.tapes.following import follow
from gradten._backend.cpu.tapes.tape import NativeTape, Player, duplicate
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import Call, walk
from gradten._formulas.formula import Formula

Writer = Callable[[NativeTape, Sequence[Array]], Any]
"""Puts one kernel on a tape, given the tape's arrays for its operands, and gives its result."""

_CORRECTLY_ROUNDED = frozenset(
    {"add", "subtract", "multiply", "divide", "sqrt", "negative", "absolute", "maximum", "minimum"}
    | {"less", "less_equal", "equal", "logical_and", "logical_or", "logical_not", "where"}
)
_ODD_VALUES = (0.0, -0.0, 0.0, -0.0, 1.0, -1.0, 1e-42, 3e38, math.inf, -math.inf, math.nan)
# Below so many multiplications, or so many elements, a compiled kernel would gain too little.
_FEWEST_PRODUCTS, _FEWEST_ELEMENTS = 1 << 17, 1 << 12
# A tape is compared on about so many elements, but in a number of rounds between these two.
_COMPARED, _FEWEST_ROUNDS, _MOST_ROUNDS = 1 << 14, 4, 48
_TIMINGS = 20


def compiled_formula(
    formula: Formula, compute: str, operands: Sequence[ArrayType | None], result: ArrayType
) -> Kernel | None:
    """A compiled kernel that may give the bits of NumPy's."""
    functions = {node.function for node in walk(formula.body) if isinstance(node, Call)}
    dtypes = {x.dtype for x in (*operands, result) if x}
    # Without a choice among elements, NumPy's loops are about as quick on a few of them.
    pays = "where" in functions or math.prod(result.shape) >= _FEWEST_ELEMENTS
    is_exact = functions <= _CORRECTLY_ROUNDED and compute in ("float32", "float64")
    if not (pays and is_exact and dtypes <= {compute, "bool"}):
        return None
    return numba_pointwise.pointwise(formula, operands, compute, result)


def compiled_product(
    linear: bool, operands: Sequence[ArrayType], result: ArrayType
) -> Kernel | None:
    """As `compiled_formula`, for `a @ b`, or if `linear`, for `a @ b.T + bias`."""
    a, b, *bias = operands
    if (
        {x.dtype for x in (*operands, result)} not in ({"float32"}, {"float64"})
        or min(len(a.shape), len(b.shape)) < 2
        or any(x.shape != result.shape[-1:] for x in bias)
        or math.prod(result.shape) * a.shape[-1] < _FEWEST_PRODUCTS
        or "+fma" not in compiler.processor().features.split(",")
    ):
        return None
    multiply = numba_matmul.matmul(a, b._replace(shape=b.shape[::-1]) if linear else b, result)
    return (lambda x, weight, bias=None: multiply(x, weight.T, bias)) if linear else multiply


def choose_writer(
    kernel: Kernel, compiled: Kernel | None, samples: Sequence[Array], varies: Sequence[bool]
) -> Writer | None:
    """The quickest way to get the bits of `kernel` from a tape, for operands like the samples."""
    writers: list[Writer] = [lambda tape, arrays: follow(tape, kernel, arrays, varies)]
    if compiled is not None:
        writers.append(lambda tape, arrays: tape.launch(compiled, arrays))
    inputs = [x for x, each in zip(samples, varies, strict=True) if each]

    def usual(*given: Array) -> list[Array]:
        changing = iter(given)
        pairs = zip(samples, varies, strict=True)
        return _as_list(kernel(*[next(changing) if each else x for x, each in pairs]))

    times: dict[Writer, float] = {}
    for writer in writers:
        tape = NativeTape()
        arrays = [tape.take(x) if each else x for x, each in zip(samples, varies, strict=True)]
        try:
            player = tape.finish(_as_list(writer(tape, arrays)))
            if silence().run(_agrees, player, usual, inputs):
                times[writer] = min(_time(partial(player, *inputs)) for _ in range(_TIMINGS))
        except Exception:
            # A kernel may raise any error at a stand-in, or at made-up values that the tape took.
            continue
    return min(times, key=times.__getitem__, default=None)


def _as_list(result: Any) -> list[Array]:
    return list(result) if isinstance(result, tuple) else [result]


def _time(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _agrees(player: Player, usual: Callable[..., list[Array]], samples: Sequence[Array]) -> bool:
    """Whether the tape gives the usual results if it gives any, and mostly does on plain values."""
    elements = min(x.size for x in usual(*samples))
    rounds, played = min(max(_COMPARED // elements, _FEWEST_ROUNDS), _MOST_ROUNDS), 0
    for is_plain, arrays in _made_up(samples, rounds):
        if (results := player(*arrays)) is not None:
            played += is_plain
            if not all(
                _have_same_bits(*pair) for pair in zip(results, usual(*arrays), strict=True)
            ):
                return False
    return 2 * played >= rounds


def _made_up(samples: Sequence[Array], rounds: int) -> Iterator[tuple[bool, list[Array]]]:
    """Sets of operands, each with whether its values are plain ones."""
    random = np.random.default_rng(0)

    def plain(x: Array, positive: bool) -> Array:
        if x.dtype.kind == "i":
            return duplicate(x, random.integers(x.min(), x.max(), x.shape, endpoint=True))
        values = random.standard_normal(x.shape)
        return duplicate(x, values > 0 if x.dtype == bool else abs(values) if positive else values)

    def odd(x: Array) -> Array:
        if x.dtype.kind == "i":
            return duplicate(x, random.integers(x.min() - 2, x.max() + 3, x.shape))
        return duplicate(x, random.choice(_ODD_VALUES, x.shape))

    for number in range(rounds):
        yield True, [plain(x, number % 2 > 0) for x in samples]
    for _ in range(_FEWEST_ROUNDS):
        yield False, list(map(odd, samples))
        for chosen in samples:
            yield False, [odd(x) if x is chosen else plain(x, False) for x in samples]
    # A sum of such products is -0.0 only if it does not start from 0.0.
    yield False, [duplicate(x, 1 if i == 1 else -0.0) for i, x in enumerate(samples)]


def _have_same_bits(a: Array, b: Array) -> bool:
    """Whether the arrays lie alike in memory, and differ at most in the kind of their NaNs."""
    layouts = [[step for step, n in zip(x.strides, x.shape, strict=True) if n > 1] for x in (a, b)]
    if (a.shape, a.dtype, layouts[0]) != (b.shape, b.dtype, layouts[1]):
        return False
    bits = f"u{a.itemsize}"
    return bool(((a.view(bits) == b.view(bits)) | (np.isnan(a) & np.isnan(b))).all())
