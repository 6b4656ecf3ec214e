"""Patterns and equations as data. Parsing takes time in proportion to the text."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from gradten._spec.printing import did_you_mean
from gradten.errors import ShapeError

ELLIPSIS = "..."

_TOKEN = re.compile(r"\.\.\.|\w+|\S")
_LENGTH = re.compile(r"[1-9][0-9]{0,17}")
_LETTERS = re.compile(r"[A-Za-z]+")
_LONGEST_QUOTE = 60

Factor: TypeAlias = str | int
"""A word, `ELLIPSIS`, or the length of an axis that has no word."""

Term: TypeAlias = tuple[str, ...]
"""The labels of one operand's dims, and `ELLIPSIS` at most once."""


class Place(NamedTuple):
    """One dim of a pattern, as the axes that it is made of. A bare `...` is `None` instead."""

    factors: tuple[Factor, ...]


class EinopsPattern(NamedTuple):
    left: tuple[Place | None, ...]
    right: tuple[Place | None, ...]


class Equation(NamedTuple):
    inputs: tuple[Term, ...]
    output: Term


def quote(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…")


def _malformed(text: str, reason: str, remedy: str | None = None) -> ShapeError:
    return ShapeError(f"{reason} in {quote(text)}", remedy=remedy)


def factors_of(side: Iterable[Place | None]) -> list[Factor]:
    return [factor for place in side for factor in (place.factors if place else [ELLIPSIS])]


def _repeated(labels: Iterable[Factor]) -> str | None:
    counts = Counter(label for label in labels if isinstance(label, str))
    return next((label for label, times in counts.items() if times > 1), None)


@lru_cache(1024)
def parse_pattern(text: str) -> EinopsPattern:
    """A pattern in einops' grammar. An axis of length 1 leaves no factor."""
    sides = text.split("->")
    if len(sides) != 2:
        raise _malformed(text, "there must be exactly one '->'")
    pattern = EinopsPattern(*(_side(side, text) for side in sides))
    if any(place and ELLIPSIS in place.factors for place in pattern.left):
        raise _malformed(text, "'...' stands in parentheses on the left")
    if None not in pattern.left and ELLIPSIS in factors_of(pattern.right):
        raise _malformed(text, "'...' is on the right only")
    return pattern


def _side(side: str, text: str) -> tuple[Place | None, ...]:
    places: list[Place | None] = []
    group: list[Factor] | None = None
    for token in _TOKEN.findall(side):
        if token == "(":
            if group is not None:
                raise _malformed(text, "parentheses are nested")
            group = []
        elif token == ")":
            if group is None:
                raise _malformed(text, "a ')' closes nothing")
            places.append(Place(tuple(group)))
            group = None
        elif group is not None:
            group += _factors(token, text)
        else:
            places.append(None if token == ELLIPSIS else Place(_factors(token, text)))
    if group is not None:
        raise _malformed(text, "a '(' is never closed")
    if twice := _repeated(factors_of(places)):
        raise _malformed(text, f"{quote(twice)} stands twice on one side")
    return tuple(places)


def _factors(token: str, text: str) -> tuple[Factor, ...]:
    if _LENGTH.fullmatch(token):
        return () if token == "1" else (int(token),)
    if token == ELLIPSIS or _is_word(token):
        return (token,)
    remedy = "separate axes by spaces" if token == "," else None
    raise _malformed(text, f"{quote(token)} is neither a word nor a length", remedy)


def _is_word(token: str) -> bool:
    return token.isidentifier() and token != "_"


@lru_cache(1024)
def parse_equation(text: str) -> Equation:
    """An equation of letters, or of words if there is a space within some term."""
    left, arrow, right = text.partition("->")
    if "->" in right:
        raise _malformed(text, "there is more than one '->'")
    terms = [_TOKEN.findall(term) for term in (*left.split(","), right)]
    tokens = [token for term in terms for token in term if token != ELLIPSIS]
    for token in tokens:
        if not _is_word(token):
            remedy = "gt.rearrange splits and merges dims" if token in "()" else None
            raise _malformed(text, f"{quote(token)} is no label", remedy)
    neighbours = any(ELLIPSIS not in pair for term in terms for pair in pairwise(term))
    if neighbours or not all(map(_LETTERS.fullmatch, tokens)):
        return _equation(terms, bool(arrow), text)
    # In "... feature" the space sets off a word. PyTorch's "... ij -> ... ji" has no such reading.
    spaced = any(len(term.split()) > 1 for term in (*left.split(","), right))
    if spaced and arrow and set(terms[-1]) <= {token for term in terms[:-1] for token in term}:
        return _equation(terms, True, text)
    letters = [
        [label for token in term for label in ([token] if token == ELLIPSIS else token)]
        for term in terms
    ]
    return _equation(letters, bool(arrow), text)


def _equation(terms: list[list[str]], explicit: bool, text: str) -> Equation:
    *inputs, output = terms
    if any(term.count(ELLIPSIS) > 1 for term in terms):
        raise _malformed(text, "'...' stands twice in one term")
    counts = Counter(label for term in inputs for label in term if label != ELLIPSIS)
    if not explicit:
        if any(len(label) > 1 for label in counts):
            raise _malformed(text, "words need a '->' to give the result's order")
        output = [ELLIPSIS, *sorted(label for label, times in counts.items() if times == 1)]
    if twice := _repeated(output):
        raise _malformed(text, f"{quote(twice)} stands twice in the output")
    for label in output:
        if label != ELLIPSIS and label not in counts:
            raise _malformed(text, f"no operand has {quote(label)}", suggest(label, counts))
    return Equation(tuple(map(tuple, inputs)), tuple(output))


def suggest(word: str, choices: Iterable[Factor]) -> str | None:
    """A remedy for a misspelt word. Comparing long texts takes quadratic time."""
    if len(word) > _LONGEST_QUOTE:
        return None
    return did_you_mean(word, [c for c in choices if isinstance(c, str) and c != ELLIPSIS])
