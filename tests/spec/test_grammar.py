"""The parser of shape strings, on any text."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradten._spec.grammar import parse_shape
from gradten._spec.spec import Axis, Group
from gradten.errors import ShapeError

PIECES = [
    *"abn_0129+-*#=() ,.?/\t\n{}[]'\\\0é²٣",
    *("//", "**", "...", "batch", "_x", " ", " ", "1_0", "07", "min(", "%", "<", "if", "1e9"),
]

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=200)
soup = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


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


@pytest.mark.parametrize(
    "text",
    ["open(*['made']+['w'])", "__import__('os').mkdir('made')", "a.b", "9**9**9", "1<<9**99"],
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


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("batch * d", "a lone '*'"),
        ("a + b", "no complete expression"),
        ("rows= 3", "lacks a word or a size"),
        ("-1", "negative"),
        ("5/2", "no whole number"),
        ("n%0", "divides by zero"),
        ("min(a, b)", "no complete expression"),
        ("min(a)", "single size"),
        ("(a,b)", "not commas"),
        ("sqrt(n)", "calls a function other than"),
        ("{n", "hold no expression"),
    ],
)
def test_a_slip_is_named(text, reason):
    with pytest.raises(ShapeError) as refusal:
        parse_shape(text)
    assert reason in str(refusal.value)


def test_parsing_does_not_run_what_is_in_braces(capsys):
    assert parse_shape("{print(1)}")[0].size is None
    assert capsys.readouterr() == ("", "")
