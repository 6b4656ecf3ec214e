"""The range of the values in an array of integers, by which an index that is too large is found."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

Reach: TypeAlias = Literal["each", "some", "none"]


class Span(NamedTuple):
    """No element is below `low` or above `high`.

    `reach` says which elements get to those bounds: "each" may, as those of `randint` do; "some"
    do, as those of `arange` do; or "none" is known to.
    """

    low: int
    high: int
    reach: Reach
    is_gapless: bool = False
    """Whether each number between the bounds is reached as well as they are."""

    def of_part(self) -> Span:
        """The span of a part of the array that is chosen without a look at the values."""
        return self._replace(reach="none") if self.reach == "some" else self

    def as_bound(self) -> Span:
        return self._replace(reach="none")


def join_spans(a: Span | None, b: Span | None) -> Span | None:
    """The span of an array that is one of two."""
    if a is None or b is None or a[:2] != b[:2]:
        return None
    return a if a == b else a.as_bound()


def span_of_parts(spans: list[Span | None]) -> Span | None:
    """The span of an array that is made of all of these."""
    known = [span for span in spans if span]
    if not known or len(known) < len(spans):
        return None
    low, high = min(span.low for span in known), max(span.high for span in known)
    reaches = {span.reach for span in known if span.high == high}
    if reaches == {"none"}:
        return Span(low, high, "none")
    return Span(low, high, "each" if len(set(known)) == 1 and "each" in reaches else "some")


def span_of_sum(a: Span, b: Span, is_independent: bool) -> Span:
    """A sum reaches its bounds if one term is drawn at random, independently of the other."""
    reaches = {a.reach, b.reach}
    if not is_independent or "each" not in reaches or "none" in reaches:
        return Span(a.low + b.low, a.high + b.high, "none")
    reach: Reach = "some" if "some" in reaches else "each"
    return Span(a.low + b.low, a.high + b.high, reach, a.is_gapless and b.is_gapless)


def span_after(
    span: Span | None, operator: str, number: object, reflected: bool = False
) -> Span | None:
    """The span after an operator with a Python number."""
    if not isinstance(number, int):
        return None
    if operator == "mod" and number > 0 and not reflected:
        if span and 0 <= span.low <= span.high < number:
            return span
        is_wide = span and span.high - span.low + 1 >= number
        if span and is_wide and span.is_gapless:
            return span._replace(low=0, high=number - 1)
        return Span(0, number - 1, "none")
    if span is None:
        return None
    if operator == "sub" and reflected:
        return span._replace(low=number - span.high, high=number - span.low)
    if operator in ("add", "sub"):
        shift = number if operator == "add" else -number
        return span._replace(low=span.low + shift, high=span.high + shift)
    if operator == "mul" and number > 0:
        return Span(span.low * number, span.high * number, span.reach)
    if operator == "floordiv" and number > 0 and not reflected:
        return span._replace(low=span.low // number, high=span.high // number)
    return None
