"""Checks of the numbers and flags that configure training."""

import math

from gradten._core.arguments import as_float, number
from gradten.errors import ArgumentError


def as_real(
    name: str, value: object, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """Require a number from `low` to `high`. `ends` tells which are included, as in "[)"."""
    given = number(value)
    if type(given) not in (int, float):
        raise ArgumentError(f"{name} must be a number, got {given!r}")
    x = as_float(given)
    if not (low < x < high or (x == low and ends[0] == "[") or (x == high and ends[1] == "]")):
        raise ArgumentError(f"{name} must be in {ends[0]}{low}, {high}{ends[1]}, got {given}")
    return x


def as_whole(name: str, value: object, least: int = 0) -> int:
    given = number(value)
    if type(given) is not int or given < least:
        raise ArgumentError(f"{name} must be an int of at least {least}, got {given!r}")
    return given
