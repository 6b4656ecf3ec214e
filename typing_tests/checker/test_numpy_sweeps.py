"""NumPy's table on generated expressions, with NumPy as the oracle."""

import random
from collections import Counter

import pytest

from typing_tests.checker import oracle

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
]
OPERANDS = [
    *(f"np.ones(2, '{dtype}')" for dtype in DTYPES),
    *(f"np.{dtype}(1)" for dtype in DTYPES[:-1]),
    *("True", "2", "0.5", "1j", "[1, 2]", "[0.5, 1]", "np.array(2.0)"),
]
BINARY = [
    *(f"a {sign} b" for sign in ("+", "-", "*", "/", "//", "%", "**", "&", "<<", "<", "@")),
    *(f"a {sign}= b; a" for sign in ("+", "-", "*", "/", "//", "|")),
    *(f"np.{name}(a, b)" for name in ("maximum", "dot", "append", "arctan2", "outer", "power")),
    *(f"np.{name}([a, b])" for name in ("array", "stack", "hstack", "concatenate")),
    *("np.where(True, a, b)", "np.clip(a, b, b)", "np.r_[a, b]", "np.full_like(a, b)"),
    *("np.linspace(a, b, 3)", "np.arange(a, b)", "np.average(a, weights=b)"),
]
UNARY = [
    "sqrt",
    "abs",
    "floor",
    "sign",
    "square",
    "round",
    "sinc",
    "negative",
    "invert",
    "sum",
    "prod",
    "mean",
    "std",
    "max",
    "median",
    "cumsum",
    "any",
    "diff",
    "argmax",
    "sort",
    "unique",
    "nan_to_num",
    "real",
    "copy",
    "tril",
    "ptp",
    "linalg.norm",
    "fft.fft",
    "fft.rfft",
]
KEYS = [
    *("0", "-1", "2", "3", ":", ":", "1:", "::2", "::-1", "-2:9", "None", "..."),
    *("[0, 1]", "[[0], [1]]", "[1, 1, 0]", "np.arange(3)", "np.ones(3, bool)", "np.int64(1)"),
]
SHAPES = [(), (1,), (3,), (4,), (0, 3), (3, 1), (3, 4), (4, 3), (2, 3, 4), (3, 3, 3)]
ON_SHAPES = [
    *("a + b", "a @ b", "np.dot(a, b)", "a += b; a", "a[...] = b; a", "a[0] = b; a"),
    *(f"np.{name}([a, b], axis=N)" for name in ("stack", "concatenate")),
    *(f"np.{name}([a, b])" for name in ("array", "vstack", "hstack", "dstack", "column_stack")),
    *(f"np.{name}(a, axis=N)" for name in ("sum", "argmin", "cumsum", "squeeze", "expand_dims")),
    *(f"np.{name}(a, axis=N)" for name in ("flip", "sort", "diff", "linalg.norm", "median")),
    *(f"np.{name}(a, 2, axis=N)" for name in ("repeat", "split", "array_split", "roll", "delete")),
    *(f"np.{name}(a, b.shape)" for name in ("reshape", "broadcast_to", "tile", "resize")),
    *("np.c_[a, b]", "np.r_[a, b]", "np.append(a, b, N)", "np.moveaxis(a, N, 0)", "np.diag(a)"),
    *("a.reshape(-1, 2)", "np.pad(a, (1, 2))", "np.kron(a, b)", "np.hsplit(a, 2)", "np.trace(a)"),
    *("np.inner(a, b)", "np.tensordot(a, b, 1)", "a.diagonal()", "np.insert(a, 0, 1, N)"),
    *("np.random.normal(a, 1, b.shape)", "np.take(a, [0], N)", "np.cov(a)", "np.rot90(a)"),
]


def _promotion(draw):
    a, b = draw(OPERANDS), draw(OPERANDS)
    return f"a = {a}; b = {b}; {draw(BINARY)}"


def _unary(draw):
    return f"np.{draw(UNARY)}({draw(OPERANDS)})"


def _indexing(draw):
    key = ", ".join(draw(KEYS) for _ in range(draw([1, 2, 2, 3, 4])))
    return f"np.ones({draw(SHAPES[-5:])})[{key}]"


def _shapes(draw):
    call = draw(ON_SHAPES).replace("=N", f"={draw([0, 1, -1, 2])}").replace(" N", " -1")
    return f"a = np.ones({draw(SHAPES)}); b = np.ones({draw(SHAPES)}); {call}"


def outcomes_of(generate, count, seed=0):
    draw = random.Random(seed).choice
    rows = [oracle.Row("", "import numpy as np", generate(draw), "", []) for _ in range(count)]
    return [(row.code, oracle.outcome_of(row)) for row in rows]


@pytest.mark.parametrize("generate", [_promotion, _unary, _indexing, _shapes])
def test_the_table_is_never_wrong_and_mostly_exact(generate):
    outcomes = outcomes_of(generate, 300)
    assert not [pair for pair in outcomes if pair[1].startswith("wrong")]
    counts = Counter(outcome.partition(":")[0] for _, outcome in outcomes)
    assert counts[oracle.EXACT] > 3 * counts["only"]
