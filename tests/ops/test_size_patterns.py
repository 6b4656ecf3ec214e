"""A rule that is declared to only compare sizes gives, by its patterns, what it gives when run."""

import inspect
import random
from itertools import product

import pytest

import gradten as gt
from gradten._core.size_patterns import infer, spec_or_self
from gradten._core.storage import meta_of
from gradten._rules.common.table import Rule, comparing_sizes, load_rules
from gradten._rules.pointwise.activations import glu
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.spec import Axis, SlicedName, Spec
from gradten.errors import ShapeError, TensorError

assert gt.relu  # Loading the operations declares the rules of formulas.
DECLARED = {rule.name: rule for rule in load_rules().values() if rule.only_compares_sizes}
TENSORS = {"input", "other", "weight", "bias", "source", "index", "mask", "exponent"}
DTYPES = {"index": dtypes.int64, "mask": dtypes.bool}


def outcome(function):
    try:
        return function()
    except TensorError as error:
        return str(error)


def disagreements(rule):
    """Calls whose sizes are drawn anew for each of a few sets of ranks, names and options."""
    rng = random.Random(0)
    parameters = inspect.signature(rule.function).parameters
    for _ in range(8):
        forms = {}
        for name, parameter in parameters.items():
            if name in TENSORS or parameter.annotation is Spec:
                rank = 1 if name in ("index", "bias") else rng.choice([1, 2, 2, 2, 3])
                forms[name] = rng.choices([None, None, None, "a", SlicedName("b")], k=rank)
            elif parameter.default is parameter.empty:
                forms[name] = rng.choice([0, -1])
            else:
                forms[name] = parameter.default
        for _ in range(12):
            sizes, arguments = rng.sample(range(8), 2), []
            for name, form in forms.items():
                if isinstance(form, list):
                    shape = tuple(Axis(each, rng.choice(sizes)) for each in form)
                    dtype = dtypes.only(DTYPES.get(name, dtypes.float32))
                    form = meta_of(Spec(False, Dense, CPU(), dtype, shape))
                arguments.append(form)
            found = outcome(lambda: infer(rule, arguments))  # noqa: B023
            if found != outcome(lambda: meta_of(rule(*map(spec_or_self, arguments)))):  # noqa: B023
                yield arguments


def test_patterns_agree_with_each_declared_rule():
    assert {"matmul", "linear", "add", "relu", "sum", "index_add"} <= DECLARED.keys()
    assert [name for name, rule in DECLARED.items() if any(disagreements(rule))] == []


def test_a_rule_that_does_more_than_compare_is_noticed():
    def even(input: Spec):
        glu(input, -1)
        return input

    assert any(disagreements(comparing_sizes(Rule("even", even))))


def test_new_sizes_give_the_right_values_and_errors():
    for rows, inner in product([0, 1, 2, 3, 200], [1, 2, 3, 100]):
        x = gt.ones(row=rows, inner=inner)
        y = (x + 2 * x) @ gt.ones(inner=inner, column=3)
        assert (y.names, y.tolist()) == (("row", "column"), [[3.0 * inner] * 3] * rows)
        with pytest.raises(ShapeError, match=f"inner={inner} and inner={inner + 1}"):
            x @ gt.ones(inner=inner + 1, column=3)


@pytest.mark.parametrize("picks", [0, 1, 3, 4, 5])
def test_index_tensors_of_new_sizes(picks):
    x, index = gt.arange(12).reshape(row=3, column=4), gt.arange(picks).named("pick") % 3
    rows = [i % 3 for i in range(picks)]
    assert x[index, index, None].tolist() == [[5 * i] for i in rows]
    assert x[:, index].tolist() == [[4 * row + i for i in rows] for row in range(3)]
    assert x[..., index].names == ("row", "pick")
    with pytest.raises(ShapeError, match=r"key\[1\]"):
        x[gt.zeros(picks + 2, dtype=gt.int64), gt.zeros(picks + 3, dtype=gt.int64)]
