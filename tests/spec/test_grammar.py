"""The parser of shape strings, on any text and beside jaxtyping's."""

import time

import jaxtyping
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradten._spec.grammar import parse_shape
from gradten._spec.sizes import substitute
from gradten._spec.spec import Axis, Group
from gradten.errors import ShapeError

PIECES = [
    *"abn_0129+-*#=() ,.?/\t\n{}[]'\\\0é²٣",
    *("//", "**", "...", "batch", "_x", " ", " ", "1_0", "07"),
]
BOUND = {"a": 7, "b": 3, "n": 12}

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=200)
soup = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
arithmetic = st.recursive(
    st.sampled_from([*BOUND, "1", "2", "30"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["{}+{}", "{}-{}", "{}*{}", "{}//{}", "({}+{})", "({}-{})"]),
        inner,
        inner,
    ),
    max_leaves=6,
)
items = st.builds(
    str.format,
    st.sampled_from(
        ["{}", "{}", "{}", "#{}", "row={}", "#row={}", "row=#{}", "*{}", "*#{}", "_{}"]
    ),
    arithmetic,
) | st.sampled_from(["_", "...", "*_", "row=_"])


def _parsed(text):
    try:
        return parse_shape(text)
    except ShapeError:
        return None


@repeatable
@given(soup | st.text(max_size=12))
def test_any_text_is_parsed_or_refused_by_name(text):
    try:
        dims = parse_shape(text)
    except ShapeError as error:
        dims = str(error)
    if isinstance(dims, str):
        assert dims.startswith(f"malformed shape string {text!r}")
    else:
        assert len(dims) == len(text.split())
        assert sum(isinstance(item, Group) for item in dims) <= 1


@repeatable
@given(st.lists(items, max_size=3).map(" ".join) | soup)
def test_what_both_parsers_take_means_the_same(text):
    try:
        theirs = jaxtyping.Float[np.ndarray, text].dims
    except ValueError:
        return
    for own, dim in zip(_parsed(text) or (), theirs, strict=False):
        kind = type(dim).__name__
        assert isinstance(own, Group) == ("Variadic" in kind)
        if "Anonymous" in kind:
            assert (own.var if isinstance(own, Group) else own.size) is None
        elif isinstance(own, Group):
            assert (own.var and own.var.name) == (None if dim.broadcastable else dim.name)
        else:
            assert own.or_one == dim.broadcastable
            spelt = getattr(dim, {"_FixedDim": "size", "_NamedDim": "name"}.get(kind, "elem"))
            _assert_same_size(own, str(spelt))


def _assert_same_size(axis, expression):
    class Values(dict):
        def __missing__(self, word):
            return 5 + len(word)

    bound = Values(BOUND)
    try:
        expected = bound[expression] if expression.isidentifier() else eval(expression, {}, bound)
    except (ZeroDivisionError, SyntaxError):  # Python has no `07`.
        return
    assert substitute(axis.size, lambda var: bound[var.name]) == expected


@pytest.mark.parametrize(
    "text",
    ["open(*['made']+['w'])", "__import__('os').mkdir('made')", "{print(1)}", "a.b", "9**9**9"],
)
def test_code_is_refused_and_not_run(text, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ShapeError, match="malformed"):
        parse_shape(text)
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "text",
    [
        "(" * 5000 + "n" + ")" * 5000,
        "+".join(f"n{index}" for index in range(20_000)),
        "*".join(f"({word}+1)" for word in "abcdefghijklmnopqrstuvwxyz"),
        "9" * 100_000,
    ],
    ids=["nested", "long", "expanding", "many digits"],
)
def test_a_size_that_is_too_large_is_unchecked(text):
    start = time.process_time()
    dims = parse_shape(text)
    assert time.process_time() - start < 1
    assert dims == (Axis(None, None),)


def test_the_deepest_nesting_that_is_read():
    assert parse_shape("(" * 99 + "7" + ")" * 99) == (Axis(None, 7),)
