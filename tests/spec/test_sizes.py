"""The algebra of sizes, against Python's integers."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from gradten._spec import sizes
from gradten._spec.sizes import Var, agree, show_size, substitute, variable

WORDS = "abc"
OPERATORS = {
    "+": (operator.add, sizes.add),
    "-": (operator.sub, sizes.subtract),
    "*": (operator.mul, sizes.multiply),
    "//": (operator.floordiv, sizes.floor_divide),
    "min": (min, sizes.minimum),
    "max": (max, sizes.maximum),
}
ARITHMETIC = ("+", "-", "*", "//")

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=150)
values = st.fixed_dictionaries({word: st.integers(0, 12) for word in WORDS})


def trees(operators=tuple(OPERATORS), leaves=8):
    return st.recursive(
        st.sampled_from([*WORDS, *WORDS, 0, 1, 2, 2, 3, 4, 6]),
        lambda inner: st.tuples(st.sampled_from(operators), inner, inner),
        max_leaves=leaves,
    )


def size_of(tree):
    if isinstance(tree, tuple):
        return OPERATORS[tree[0]][1](size_of(tree[1]), size_of(tree[2]))
    return variable(Var(tree)) if isinstance(tree, str) else tree


def number_of(tree, bound):
    """`None` where Python divides by zero."""
    if not isinstance(tree, tuple):
        return bound.get(tree, tree)
    left, right = number_of(tree[1], bound), number_of(tree[2], bound)
    if None in (left, right) or (tree[0], right) == ("//", 0):
        return None
    return OPERATORS[tree[0]][0](left, right)


def at(size, bound):
    return substitute(size, lambda var: bound[var.name])


@repeatable
@given(trees(), values)
def test_the_normal_form_and_its_text_have_the_value_of_the_expression(tree, bound):
    size, number = size_of(tree), number_of(tree, bound)
    if number is not None:
        assert at(size, bound) == number
        assert eval(show_size(size), dict(bound)) == number


@repeatable
@given(trees(leaves=4), trees(leaves=3), values)
def test_substituting_an_expression_is_substituting_its_value(tree, inner, bound):
    value = number_of(inner, bound)
    if value is not None and (number := number_of(tree, bound | {"a": value})) is not None:
        replaced = substitute(
            size_of(tree), lambda var: size_of(inner if var.name == "a" else var.name)
        )
        assert at(replaced, bound) == number


@repeatable
@given(*[trees(leaves=3).map(size_of).filter(lambda size: size is not None)] * 3)
def test_equal_polynomials_have_one_form(a, b, c):
    add, multiply = sizes.add, sizes.multiply
    assert (add(a, b), multiply(a, b)) == (add(b, a), multiply(b, a))
    assert add(add(a, b), c) == add(a, add(b, c))
    assert multiply(a, add(b, c)) == add(multiply(a, b), multiply(a, c))
    assert sizes.subtract(add(a, b), b) == a


@repeatable
@given(trees(ARITHMETIC, 5), trees(ARITHMETIC, 5))
def test_sizes_that_agree_are_equal_where_each_division_is_exact(left, right):
    a, b = size_of(left), size_of(right)
    assert agree(a, b) == agree(b, a)
    if None not in (a, b) and agree(a, b):
        # Each is a multiple of every literal's powers. Which variable divides which is left open.
        bound = {"a": 5 * 12**4, "b": 7 * 12**4, "c": 11 * 12**4}
        if "//" not in show_size(a) + show_size(b):
            assert a == b
        elif all(isinstance(q.denominator, int) for q in _quotients(a) + _quotients(b)):
            assert at(a, bound) == at(b, bound)


def _quotients(size):
    return [atom for atom in sizes._atoms(size) if isinstance(atom, sizes.Quotient)]


@repeatable
@given(trees(("+", "*"), 3), st.sampled_from([2, 3, 8, "a", "b"]))
def test_dividing_and_multiplying_back_agrees_only_without_an_offset(tree, divisor):
    whole = ("*", tree, "c")
    back = size_of(("*", ("//", whole, divisor), divisor))
    assert agree(back, size_of(whole))
    assert not agree(sizes.add(back, 1), size_of(whole))


@repeatable
@given(trees(leaves=3).map(size_of), st.sampled_from(list(OPERATORS)))
def test_an_unchecked_size_spreads_and_agrees(size, symbol):
    function = OPERATORS[symbol][1]
    expected = 0 if (symbol, size) == ("*", 0) else None
    assert (function(size, None), function(None, size)) == (expected, expected)
    assert agree(size, None)


@repeatable
@given(trees(leaves=4), trees(leaves=4), values)
def test_a_size_that_is_certainly_at_most_another_is_so_for_all_values(left, right, bound):
    numbers = number_of(left, bound), number_of(right, bound)
    if None not in numbers and sizes.at_most(size_of(left), size_of(right)):
        assert numbers[0] <= numbers[1]


def test_an_extremum_drops_the_operands_that_cannot_win():
    a, b = map(size_of, "ab")
    least = sizes.minimum(b, a)
    assert show_size(least) == "min(a,b)"
    assert sizes.minimum(a, sizes.add(a, 1), sizes.add(a, b)) == sizes.maximum(a, 0) == a
    assert sizes.minimum(least, a) == sizes.maximum(least, 0) == least
    assert sizes.maximum(least, a) == a
    assert show_size(sizes.maximum(sizes.subtract(a, 1), 0)) == "max(0,a-1)"


def test_an_extremum_agrees_with_each_of_its_operands_and_nothing_else():
    least = size_of(("min", "a", 8))
    assert agree(least, size_of("a"))
    assert agree(sizes.multiply(2, least), 16)
    assert not agree(least, size_of("b"))
    assert not agree(least, 9)
    assert not agree(least, sizes.add(least, 1))


def test_what_grows_without_bound_becomes_unchecked():
    n = variable(Var("n"))
    steps = [
        lambda size: sizes.multiply(size, size),
        lambda size: sizes.multiply(size, sizes.add(n, 1)),
        lambda size: sizes.floor_divide(sizes.add(size, n), sizes.add(size, 1)),
        lambda size: sizes.multiply(size, 1000),
        lambda size: sizes.minimum(sizes.add(size, n), sizes.subtract(99, size)),
    ]
    for step in steps:
        size = sizes.add(n, 2)
        for _ in range(40):
            size = step(size)
        assert size is None
