"""Comparing what the checker infers of a snippet with what running the snippet gives.

Each file in `rows/` is a table of snippets. A row is a line, with any further lines after `| `,
and ends in an expression. Lines that start with `> ` are put before each row up to the next blank
line, or before all rows if they come first in the file. The checker must know all of the value,
apart from the numbers in floats and arrays, unless a comment says otherwise:

    a[a > 0]  # only: float64[?]      This much is known.
    a.reshape(7)  # refused           The snippet raises, and the checker refuses it.
    a[int(a.sum())]  # missed         The snippet raises, and the checker is silent.
    parser.parse_args().name  # argv: --name x

Whatever the comment, all that the checker infers must be true.
"""

import argparse
import ast
import collections.abc
import enum
import math
import random
import re
import sys
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import gradten as gt
from gradten._checker import classes, containers, integers, paths
from gradten._checker.analysis import analyse
from gradten._checker.functions import Native
from gradten._checker.heap import MISSING
from gradten._checker.libraries.arrays import Array, Scalar
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.project import Project
from gradten._checker.sequences import item_of, length
from gradten._checker.values import Many, OneOf, Opaque, Value
from gradten._spec import sizes
from gradten._spec.spec import Axis

ROWS = Path(__file__).parent / "rows"
_COMMENT = re.compile(r"  # (only|argv|refused|missed):? ?(.*?)(?=  # |$)")
EXACT = "exact"


class Row(NamedTuple):
    name: str
    setup: str
    code: str
    expected: str
    argv: list


def read_rows(path):
    found, header, setup = [], None, []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not line:
            header, setup = setup if header is None else header, []
        elif line.startswith("> "):
            setup.append(line[2:])
        elif line.startswith("| "):
            found[-1][2].append(line[2:])
        elif not line.startswith("#"):
            found.append((f"{path.stem}:{number}", "\n".join(header + setup), [line]))
    for name, setup, lines in found:
        marks = dict(_COMMENT.findall(lines[-1]))
        argv = marks.pop("argv", "").split()
        expected = next((f"{key}: {text}" if text else key for key, text in marks.items()), EXACT)
        yield Row(name, setup, "\n".join(lines), expected, argv)


def write_data(folder):
    """The files that the rows read."""
    np.save(folder / "x.npy", np.arange(12.0).reshape(4, 3))
    np.savez(folder / "x.npz", x=np.arange(6))
    (folder / "x.csv").write_text("1,2,3\n4,5,6\n7,8,9\n")
    (folder / "x.json").write_text('{"width": 5, "rows": [[1, 2], [3, 4]]}')
    (folder / "text.txt").write_text("to be\nor not to be\n")


def outcome_of(row):
    """What the row's comment must say. An outcome that starts with "wrong" is never right."""
    tree = ast.parse(f"{row.setup}\n{row.code}")
    tree.body[-1].value = ast.Call(ast.Name("seen"), [tree.body[-1].value], [])
    source, facts, error = ast.unparse(tree), [], None
    random.seed(0)
    np.random.seed(0)
    with mock.patch.object(sys, "argv", ["row", *row.argv]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            exec(source, {"seen": facts.append, "__name__": "__main__"})
        except Exception as raised:
            error = raised
    outcomes = []

    def seen(run, value):
        for fact in facts:
            outcome = Comparison(run).judge(value, fact)
            # A script that reads flags is checked a second time, in which no flag is known.
            if outcome.startswith("wrong") or not run.modes.get("variant"):
                outcomes.append(outcome)

    def prepare(run, scope):
        run.heap.set(scope, "seen", Native("seen", seen, takes_options=True))

    path = str(Path("row.py").resolve())
    project = Project((), {path: source})
    errors = analyse(project, [project.source(path)], prepare=prepare).errors
    if errors and (not error or errors[0].code == "tensor-internal"):
        return f"wrong, a false alarm: {errors[0].message}"
    if error:
        return "refused" if errors else "missed"
    return max(outcomes, default="wrong, as the checker never gets to the value")


class Comparison:
    """Each method says whether the checker's `claim` is true of the real value, the `fact`."""

    def __init__(self, run):
        self.run, self.is_exact, self.variables = run, True, {}

    def judge(self, claim, fact):
        if not self.holds(claim, fact):
            return f"wrong: {self.show(claim)}, but it is {_show_fact(fact)}"
        return EXACT if self.is_exact else f"only: {self.show(claim)}"

    def partly(self, is_true=True):
        self.is_exact = False
        return is_true

    def holds(self, claim, fact):
        claim = paths.narrowed(self.run, claim)
        if isinstance(claim, OneOf):
            return self.partly(any(self.holds(option, fact) for option in claim.options))
        if isinstance(claim, Scalar):
            is_number = claim.number is None or self.holds(claim.number, fact.item())
            return isinstance(fact, np.generic) and fact.dtype.name == claim.dtype and is_number
        if isinstance(claim, Opaque):
            return self._unknown(claim, fact)
        if isinstance(claim, sizes.Poly):
            return isinstance(fact, int | np.integer) and self._size(claim, fact)
        if isinstance(claim, Array):
            return self._array(claim, fact)
        if isinstance(claim, Tensor):
            return isinstance(fact, gt.Tensor) and self._tensor(claim.now(self.run), fact)
        if isinstance(claim, tuple):
            return isinstance(fact, tuple) and self._items(claim, list(fact))
        if isinstance(claim, classes.Instance):
            return self._instance(claim, fact)
        if isinstance(claim, containers.Dict | containers.List):
            return self._container(claim, fact)
        if isinstance(claim, containers.View | containers.Iterator):
            return self._items(claim.items(self.run), list(fact))
        if isinstance(claim, Value):
            return self.partly()
        fact = fact.item() if isinstance(fact, np.bool_) else fact
        is_nan = isinstance(claim, float) and math.isnan(claim)
        return type(claim) is type(fact) and (math.isnan(fact) if is_nan else claim == fact)

    def _unknown(self, claim, fact):
        """A float may stand for an int, and any number for one of NumPy's."""
        number = fact.item() if isinstance(fact, np.generic) else fact
        if claim.kind is float and type(fact) is float:
            return True
        kinds = {None: object, float: int | float}.get(claim.kind, claim.kind)
        is_sized = claim.size is None or not isinstance(number, int) or self._size(claim.size, fact)
        return self.partly(isinstance(number, kinds) and is_sized)

    def _size(self, claim, fact):
        if isinstance(claim, int):
            return claim == fact
        low, high = integers.interval(self.run, claim)
        is_same = claim is None or self.variables.setdefault(claim, fact) == fact
        return self.partly(low <= fact <= high and is_same)

    def _shape(self, claim, fact):
        if not all(isinstance(axis, Axis) for axis in claim):
            return self.partly()
        pairs = zip(claim, fact, strict=False)
        return len(claim) == len(fact) and all(self._size(axis.size, n) for axis, n in pairs)

    def _array(self, claim, fact):
        # An array whose dims are not known may stand for a scalar.
        if not isinstance(fact, np.ndarray if claim.dims is not None else np.ndarray | np.generic):
            return False
        has_dtype = claim.dtype == fact.dtype.name if claim.dtype else self.partly()
        is_within = _is_within(claim.span(self.run), fact)
        return has_dtype and is_within and self._shape(claim.shape, fact.shape)

    def _tensor(self, claim, fact):
        spec = claim.made_spec
        self.is_exact &= len(spec.dtype) == 1
        is_within = not claim.span or _is_within(claim.span, fact.numpy())
        return fact.dtype in spec.dtype and is_within and self._shape(spec.shape, fact.shape)

    def _instance(self, claim, fact):
        if claim.cls.name != type(fact).__name__:
            return False
        attributes = claim.attributes(self.run)
        if isinstance(fact, argparse.Namespace) and not claim.is_open(self.run):
            return self._pairs(attributes, MISSING, vars(fact))
        return all(self.holds(x, getattr(fact, name, MISSING)) for name, x in attributes.items())

    def _container(self, claim, fact):
        if f"{type(fact).__module__}.{type(fact).__name__}" not in claim.type_names[:2]:
            return False
        if isinstance(claim, containers.List):
            return self._items(claim.get(self.run), list(fact))
        pairs = dict.fromkeys(fact, True) if isinstance(fact, collections.abc.Set) else fact
        own, rest = claim.pairs(self.run), claim.rest(self.run)
        is_ordered = isinstance(fact, dict) and rest is MISSING and len(own) == len(fact)
        if is_ordered and list(map(_key, own)) != list(map(_key, fact)):
            return False
        return self._pairs(own, rest, pairs) and self._size(claim.length(self.run), len(fact))

    def _pairs(self, claim, rest, fact):
        claim, fact = ({_key(key): x for key, x in pairs.items()} for pairs in (claim, fact))
        self.is_exact &= rest is MISSING
        return all(self.holds(x, fact.get(key, MISSING)) for key, x in claim.items()) and all(
            self._each(rest, x) for key, x in fact.items() if key not in claim
        )

    def _each(self, claim, fact):
        """A claim that stands for many values ties no variable to one of them."""
        variables = dict(self.variables)
        is_true, self.variables = self.holds(claim, fact), variables
        return is_true

    def _item(self, many, position, fact):
        item = item_of(self.run, many, position)
        # Where one list stands for many, the checker gives their lengths one variable.
        return (
            self._each(item, fact) if isinstance(item, containers.List) else self.holds(item, fact)
        )

    def _items(self, claim, fact):
        return self._size(length(claim), len(fact)) and self._match(claim, fact)

    def _match(self, claim, fact):
        if not claim:
            return not fact
        first, rest = claim[0], claim[1:]
        if not isinstance(first, Many):
            is_first = bool(fact) and self.holds(first, fact[0])
            return is_first and self._match(rest, fact[1:])
        counts = [first.count] if isinstance(first.count, int) else range(len(fact), -1, -1)
        return any(
            all(self._item(first, n, x) for n, x in enumerate(fact[:count]))
            and self._match(rest, fact[count:])
            for count in counts
        )

    def show(self, claim):
        run, claim = self.run, paths.narrowed(self.run, claim)
        if isinstance(claim, OneOf):
            return " | ".join(dict.fromkeys(map(self.show, claim.options)))
        if isinstance(claim, Many):
            count = claim.count if isinstance(claim.count, int) else "?"
            return f"{count} * {self.show(claim.item)}"
        if isinstance(claim, Scalar):
            return claim.dtype
        if isinstance(claim, Opaque | sizes.Poly):
            kind = claim.kind if isinstance(claim, Opaque) else int
            return kind.__name__ if kind else "?"
        if isinstance(claim, tuple):
            return f"({self._show_items(claim)})"
        if isinstance(claim, containers.Set):
            return "set"
        if isinstance(claim, containers.Dict):
            shown = [f"{_key(key)!r}: {self.show(x)}" for key, x in claim.pairs(run).items()]
            rest = [] if claim.rest(run) is MISSING else [f"?: {self.show(claim.rest(run))}"]
            return f"{{{', '.join(shown[:4] + rest)}}}"
        if isinstance(claim, containers.List | containers.View | containers.Iterator):
            return f"[{self._show_items(claim.items(run))}]"
        if isinstance(claim, Value):
            return claim.describe(run).removeprefix("ndarray ")
        return "absent" if claim is MISSING else repr(claim)

    def _show_items(self, items):
        shown = list(map(self.show, items))
        is_alike = len(shown) > 3 and len(set(shown)) == 1
        return f"{len(shown)} * {shown[0]}" if is_alike else ", ".join(shown)


def _key(key):
    if isinstance(key, classes.Instance):
        return key.fields["name"]
    return key.name if isinstance(key, enum.Enum) else key


def _is_within(span, array):
    if not span or not array.size:
        return True
    is_reached = span.reach != "some" or array.max() == span.high
    return span.low <= array.min() and array.max() <= span.high and is_reached


def _show_fact(fact):
    if isinstance(fact, np.ndarray | gt.Tensor):
        return f"{fact.dtype}{list(fact.shape)}"
    return repr(fact)[:200]
