"""Shape strings, in jaxtyping's grammar. Parsing one runs no code."""

import ast
from contextlib import suppress
from functools import lru_cache

from gradten._spec import expressions, sizes
from gradten._spec.expressions import Malformed
from gradten._spec.sizes import Size, Var
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    Axis,
    Computed,
    Dims,
    Group,
    Item,
    Loose,
    Stretchy,
)
from gradten.errors import ShapeError

_ITEMS = "an item is a word, a size, name=size, *group, #word, _ or ..."


@lru_cache(maxsize=4096)
def parse_shape(text: str) -> Dims:
    """The dims that `text` describes, with free variables.

    A word gives a variable and the unchecked dim name `Loose(word)`. A number gives no dim name.
    """
    try:
        if "*" in text.split()[1:-1]:
            raise Malformed("a lone '*' between dims is unclear: write a*b, or name the group")
        items = tuple(map(_item, text.split()))
        if sum(isinstance(item, Group) for item in items) > 1:
            raise Malformed("only one group or '...' is allowed")
    except Malformed as problem:
        raise ShapeError(f"malformed shape string {text!r}: {problem}", remedy=_ITEMS) from None
    return items


def too_large(text: str) -> str | None:
    """The start of the first item whose size is too large or too long to be checked, if any."""
    for item, parsed in zip(text.split(), parse_shape(text), strict=True):
        if type(parsed) is Axis and parsed.size is None and "_" not in _dissect(item)[0]:
            return item if len(item) <= 40 else f"{item[:40]}..."
    return None


def _item(text: str) -> Item:
    if text == "...":
        return Group()
    if "," in text and "(" not in text:
        raise Malformed("dims are separated by spaces, not commas")
    marks, name, body = _dissect(text)
    if "_" in marks:
        if not f"_{body}".isidentifier():
            raise Malformed(f"only a word may follow '_' in {text!r}")
        return Group() if "*" in marks else Axis(name, None) if name else ANY_AXIS
    if not body and ("*" not in marks or text.endswith(("#", "="))):
        raise Malformed(f"{text!r} lacks a word or a size")
    if body and not body.isidentifier() and (mark := next((m for m in "*?" if m in marks), None)):
        raise Malformed(f"a word must follow {mark!r} in {text!r}")
    # "?n" is another variable than "n". In jaxtyping's PyTree it has a value for each leaf.
    var, or_one = Var(f"?{body}" if "?" in marks else body), "#" in marks
    if "*" in marks:
        return Stretchy(target=var) if or_one else Group(var, nameless=True)
    if body.isidentifier():
        return Axis(
            name or (ANY_NAME if "?" in marks else Loose(body)), sizes.variable(var), or_one
        )
    if "{" in body:
        _check_template(body)
        return Computed(name, None, or_one, body)
    size, is_polynomial = _size(body)
    if isinstance(size, int) and size < 0:
        raise Malformed(f"the size {body} is negative")
    return Axis(name, size, or_one) if is_polynomial else Computed(name, None, or_one, body)


def _size(body: str) -> tuple[Size, bool]:
    if len(body) <= expressions.MAX_LENGTH:
        with suppress(ValueError):
            return int(body), True  # `int` also takes the digits of other scripts.
    return expressions.polynomial(body)


def _check_template(body: str) -> None:
    """Braces hold Python, as in an f-string, which a checked call evaluates on its arguments."""
    if len(body) > expressions.MAX_LENGTH or "'" in body or "\\" in body:
        raise Malformed(f"{body[:40]!r} is too long, or holds a single quote or a backslash")
    try:
        ast.parse(f"f'{body}'", mode="eval")
    except (SyntaxError, ValueError):
        raise Malformed(f"the braces in {body!r} hold no expression") from None


def _dissect(text: str) -> tuple[str, str | None, str]:
    """An item's marks, name and body. As in jaxtyping, marks may precede the name or follow it."""
    head, _, tail = text.rpartition("=") if text.count("=") == 1 else ("", "", text)
    (front, label), (back, body) = _without_marks(head), _without_marks(tail)
    if "_" in front and body and not body.isidentifier():
        front, label = front.replace("_", ""), head.lstrip("*#?")
    marks = front + back
    if any(marks.count(mark) > 1 for mark in "*#?"):
        raise Malformed(f"{text!r} repeats a mark")
    # For jaxtyping a label is only a comment, so it may be any text. Only a word names the dim.
    return marks, label if label.isidentifier() and "_" not in front else None, body


def _without_marks(text: str) -> tuple[str, str]:
    rest = text.lstrip("*#?_")
    return text[: len(text) - len(rest)], rest
