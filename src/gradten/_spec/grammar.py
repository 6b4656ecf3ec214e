"""Shape strings, in jaxtyping's grammar. They are parsed, and never evaluated."""

import re
from functools import lru_cache

from gradten._spec import sizes
from gradten._spec.sizes import Size, Var
from gradten._spec.spec import ANY_AXIS, Axis, Dims, Group, Item, Loose
from gradten.errors import ShapeError

_TOKEN = re.compile(r"[0-9]+|[^\W\d]\w*|//|.")
_MAX_ITEM_LENGTH = 200
_ITEMS = "an item is a word, a size, name=size, *group, #word, _ or ..."


class _Malformed(Exception):
    pass


@lru_cache(maxsize=4096)
def parse_shape(text: str) -> Dims:
    """The dims that `text` describes, with free variables.

    A word is a variable that is `Loose`ly called by that word; a size has no name.
    """
    try:
        items = tuple(map(_item, text.split()))
        _check_groups(items)
    except _Malformed as problem:
        raise ShapeError(f"malformed shape string {text!r}: {problem}", remedy=_ITEMS) from None
    return items


def too_large(text: str) -> str | None:
    """The start of an item in a well-formed shape string whose size had to be left unchecked."""
    for item, parsed in zip(text.split(), parse_shape(text), strict=True):
        if isinstance(parsed, Axis) and parsed.size is None and not _is_wildcard(_dissect(item)[2]):
            return item if len(item) <= 40 else f"{item[:40]}..."
    return None


def _is_wildcard(body: str) -> bool:
    return body.startswith("_") and body.isidentifier()


def _check_groups(items: Dims) -> None:
    groups = [item for item in items if isinstance(item, Group)]
    if len(groups) > 1:
        raise _Malformed("only one group or '...' is allowed")
    for item in items:
        if isinstance(item, Axis) and groups and groups[0].var in sizes.variables(item.size):
            raise _Malformed("one word stands for both a group and a dim")


def _item(text: str) -> Item:
    if text == "...":
        return Group()
    if "," in text:
        raise _Malformed("dims are separated by spaces, not commas")
    marks, name, body = _dissect(text)
    if _is_wildcard(body):
        return Group() if "*" in marks else Axis(name, None) if name else ANY_AXIS
    if "*" in marks:
        if not body.isidentifier():
            raise _Malformed(f"a word must follow '*' in {text!r}")
        # The dims of a group that may be stretched need not agree with anything.
        return Group() if "#" in marks else Group(Var(body), nameless=True)
    size = _Arithmetic(body).parse()
    if isinstance(size, int) and size < 0:
        raise _Malformed(f"the size {body} is negative")
    return Axis(name or (Loose(body) if body.isidentifier() else None), size, "#" in marks)


def _dissect(text: str) -> tuple[str, str | None, str]:
    """An item's marks, name and body. As in jaxtyping, marks may precede the name or follow it."""
    head, equals, tail = text.rpartition("=")
    name, body = head.lstrip("*#"), tail.lstrip("*#")
    marks = head[: len(head) - len(name)] + tail[: len(tail) - len(body)]
    if len(set(marks)) != len(marks):
        raise _Malformed(f"{text!r} repeats a mark")
    if equals and not name.isidentifier():
        raise _Malformed(f"a name must precede '=' in {text!r}")
    if not body:
        raise _Malformed(f"{text!r} lacks a word or a size")
    return marks, name or None, body


class _Arithmetic:
    """Recursive descent over `+`, `-`, `*`, `//` and parentheses."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = ["", *reversed(_TOKEN.findall(text))]

    def parse(self) -> Size:
        if len(self._text) > _MAX_ITEM_LENGTH and not self._text.isidentifier():
            return None
        size = self._sum()
        self._expect("")
        return size

    def _expect(self, wanted: str) -> None:
        if (token := self._tokens.pop()) != wanted:
            raise self._unexpected(token)

    def _unexpected(self, token: str) -> _Malformed:
        if not token:
            return _Malformed(f"{self._text!r} ends too soon")
        return _Malformed(f"unexpected {token!r} in {self._text!r}")

    def _sum(self) -> Size:
        size = self._product()
        while self._tokens[-1] in ("+", "-"):
            combine = sizes.add if self._tokens.pop() == "+" else sizes.subtract
            size = combine(size, self._product())
        return size

    def _product(self) -> Size:
        size = self._factor()
        while self._tokens[-1] in ("*", "//"):
            operator, other = self._tokens.pop(), self._factor()
            if operator == "//" and other == 0:
                raise _Malformed(f"{self._text!r} divides by zero")
            size = (sizes.multiply if operator == "*" else sizes.floor_divide)(size, other)
        return size

    def _factor(self) -> Size:
        token = self._tokens.pop()
        if token == "(":
            size = self._sum()
            self._expect(")")
            return size
        if token.isascii() and token.isdigit():
            return int(token)
        if token.isidentifier():
            return sizes.variable(Var(token))
        raise self._unexpected(token)
