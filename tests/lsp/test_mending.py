"""Wherever the typing of a line stops, the other statements of the file are kept."""

import ast

import pytest

from gradten._frontends.lsp.mending import mend

TEXT = '''\
import gradten as gt
from os import (path,
    sep)
@decorated(1)
class Net(Base):
    """A docstring's text."""
    def forward(self, x: Float[Tensor, "b t"], k={"a": 1}) -> Tensor:
        before = 1
        y, z = f(x[0], 'a(', [i for i in x])  # A comment's (text.
        if y > 0 and g(z):
            inner = 2
        elif z:
            y += lambda q: q
        else:
            self.w = h(
                f"{x!r}",
                key=2,
            )
        for i in range(3):
            with a as b:
                continue
        try:
            raise Error("no")
        except (A, B) as error:
            assert y, 3
        after = 3
        return y @ z
last = 4
'''
PROGRAM = TEXT.split("\n")


def _names(tree):
    return {(own.id, own.lineno) for own in ast.walk(tree) if isinstance(own, ast.Name)}


@pytest.mark.parametrize("number", range(len(PROGRAM) - 1))
def test_a_line_that_is_cut_anywhere(number):
    line = PROGRAM[number]
    kept = {
        (name, at)
        for name, at in _names(ast.parse("\n".join(PROGRAM)))
        if name in ("before", "after", "last") and at != number + 1
    }
    if line.lstrip().startswith(("def", "class")):  # Its body may go with it.
        kept = {own for own in kept if own[0] == "last"}
    for column in range(len(line) - len(line.lstrip()), len(line)):
        lines = [*PROGRAM[:number], line[:column], *PROGRAM[number + 1 :]]
        mended = mend(lines, ast.parse)
        assert len(mended.lines) == len(lines)
        assert kept <= _names(mended.parsed), line[:column]


def test_several_half_typed_lines():
    mended = mend(["a = f(", "b = 1", "c = 'x", "d = 2", "if", "e = 3)", "g = 4"], ast.parse)
    assert mended.changed == {0, 2, 4, 5}
    assert {("b", 2), ("d", 4), ("g", 7)} <= _names(mended.parsed)


@pytest.mark.parametrize("text", ["(" * 500, "1+" * 100_000, "$\n" * 100, "\\", "\t1\n  2\n 3"])
def test_a_text_that_is_no_python_at_all(text):
    mended = mend(text.split("\n"), ast.parse)
    assert ast.dump(ast.parse("\n".join(mended.lines))) == ast.dump(mended.parsed)
    assert 0 in mended.changed
