"""The operation table: one row per call, which every driver then checks in its own way.

An operation's rows are in `cases/`, at the path that the operation has in `_ops/`. Each module
there holds a list `CASES`::

    from tests.ops.table import NAN, Case, exact, floats, ints

    CASES = [
        Case("gt.softmax(x, 'feature')", "F.softmax(x, 1)", x=floats("batch=2 feature=5")),
        Case("gt.log(x)", "torch.log(x)", x=floats("2 3", 0.1, 4)),
        Case("gt.embedding(w, i)", "F.embedding(i, w)", w=floats("5 3"), i=ints("seq=4", 0, 5)),
        Case("gt.relu(x)", "F.relu(x)", x=exact([0.0, NAN])),
    ]

The drivers:

- `tests/conformance/test_table.py`: shapes, dtypes, values and gradients against PyTorch, in
  float32 and float64, on contiguous and strided operands, on the NumPy and Numba paths.
- `test_values.py`: gradients against differences; strided against contiguous operands; Numba
  against NumPy; 16-bit floats against float32; CUDA against the CPU; operands stay unchanged.
- `test_rules.py`: the rule gives the result's exact spec, and copes with less known operands.
- `test_coverage.py`: every public operation has a rule and a row.
- `test_layout.py`: they are at the operation's path, and the operation is exported.

A test's id is `<path>:<call>`, so `pytest tests/ops tests/conformance -k "softmax"` selects
by either. The rows of `cases/reduce/sorting.py` alone are `-k "reduce/sorting:"`.
"""

import ast
import math
import pkgutil
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib import import_module

import numpy as np

from gradten._rules.common.table import load_rules

NAN, INF = math.nan, math.inf


@dataclass(frozen=True)
class Operand:
    """A tensor that a row's call uses. A `dtype` of `None` is each float dtype in turn."""

    shape: tuple[int, ...]
    names: tuple[str | None, ...]
    dtype: str | None
    grad: bool = False
    sparse: bool = False
    low: float = 0
    high: float = 0
    values: np.ndarray | None = None

    def array(self, seed):
        """The values. Floats come as float64, but float32 holds the drawn ones exactly."""
        if self.values is not None:
            return self.values
        rng = np.random.default_rng(seed)
        if self.dtype is not None and "float" not in self.dtype:
            return np.asarray(rng.integers(self.low, self.high, self.shape)).astype(self.dtype)
        # One value in each of equal strips, so that no two tie.
        count = math.prod(self.shape)
        spread = (rng.permutation(count) + rng.uniform(0.1, 0.9, count)) / max(count, 1)
        drawn = self.low + (self.high - self.low) * spread
        if self.sparse:
            drawn *= rng.permutation(count) % 2
        return drawn.astype(np.float32).astype(np.float64).reshape(self.shape)


def _dims(text):
    items = [item.rpartition("=") for item in text.split()]
    return tuple(int(size) for _, _, size in items), tuple(name or None for name, _, _ in items)


def floats(dims, low=-2.0, high=2.0, *, grad=True, dtype=None, sparse=False):
    """Distinct floats between `low` and `high`; with `sparse`, half of them are absent.

    `dims` is like "batch=2 3", and "" is 0-d. Name a `dtype` only if the call needs that one.
    """
    return Operand(*_dims(dims), dtype, grad, sparse, low, high)


def ints(dims, low=-9, high=10, *, dtype="int64"):
    """Integers from `low` up to, but without, `high`."""
    return Operand(*_dims(dims), dtype, low=low, high=high)


def bools(dims):
    return Operand(*_dims(dims), "bool", high=2)


def exact(values, names=None, *, grad=None, dtype=None, sparse=False):
    """These very values, from nested lists or an array: kinks, ties, NaN, particular indices.

    Floats have a gradient unless `grad=False`. Such a row is not checked against differences.
    """
    array = np.array(values)
    is_float = array.dtype.kind == "f"
    return Operand(
        array.shape,
        tuple(names or (None,) * array.ndim),
        dtype or (None if is_float else array.dtype.name),
        is_float if grad is None else grad,
        sparse,
        values=array,
    )


def name_of(attribute):
    """The name of an attribute's node, with its submodule if its rule has one: "linalg.inv"."""
    dotted = ast.unparse(attribute).removeprefix("gt.")
    return dotted if dotted in load_rules() else attribute.attr


class Case:
    """One call, as source text, with its operands by keyword.

    `call` is an expression on `gt` and the operands. `reference` is its equivalent on `torch`, `F`
    (`torch.nn.functional`), `np` and the same operands without names. Both may use `nan` and `inf`.
    The result is a tensor, a Python value, or a tuple, list or iterator of those.

    - `reference=None`: PyTorch has no equivalent, so test the values elsewhere.
    - `random=True`: only the types of the results are compared.
    - `smooth=False`: differences cannot check the gradient, as at a kink. This is the default
      if an operand with a gradient is `exact`.
    - `half=False`: not run in 16-bit floats.
    - `slack`: a factor on every tolerance, for an ill-conditioned call.
    """

    def __init__(
        self, call, reference, /, *, random=False, smooth=None, half=True, slack=1, **operands
    ):
        strangers = [name for name, value in operands.items() if not isinstance(value, Operand)]
        if strangers:
            raise TypeError(f"{call}: {strangers} are neither options nor operands")
        if smooth is None:
            smooth = not any(x.grad and x.values is not None for x in operands.values())
        self.call, self.reference, self.operands = call, reference, operands
        self.random, self.smooth, self.half, self.slack = random, smooth, half, slack
        self.path = ""
        self.id = call

    def __repr__(self):
        return self.id

    @property
    def is_sparse(self):
        return any(x.sparse for x in self.operands.values())

    @property
    def mentions(self):
        """The names of the functions, methods and operators in the call. See `name_of`."""
        names = set()
        for node in ast.walk(ast.parse(self.call)):
            if isinstance(node, ast.Attribute):
                names.add(name_of(node))
            elif isinstance(node, ast.operator | ast.unaryop | ast.cmpop | ast.Subscript):
                names.add(type(node).__name__)
        return names

    def arrays(self):
        """The operands' values by name, the same on every run."""
        return {
            name: operand.array(zlib.crc32(f"{self.call} {name}".encode()))
            for name, operand in self.operands.items()
        }


def same(call, **operands):
    """A row whose call PyTorch spells in the same way, with `torch` for `gt`."""
    return Case(call, call.replace("gt.", "torch."), **operands)


def alike(call, **operands):
    """A row that calls a function which `gt` and `torch.nn.functional` both have."""
    return Case(f"gt.{call}", f"F.{call}", **operands)


@cache
def all_cases():
    """The rows of every module in `cases/`."""
    prefix = "tests.ops.cases."
    found, seen = [], Counter()
    for module in pkgutil.walk_packages(import_module("tests.ops.cases").__path__, prefix):
        for case in () if module.ispkg else import_module(module.name).CASES:
            case.path = module.name.removeprefix(prefix).replace(".", "/")
            label = f"{case.path}:{case.call}"
            seen[label] += 1
            case.id = label if seen[label] == 1 else f"{label}#{seen[label]}"
            found.append(case)
    return found
