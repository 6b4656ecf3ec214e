"""The rule of `einops.einsum`."""

import re
from functools import lru_cache
from string import ascii_letters

from gradten._rules.common.table import rule_in
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown
from gradten._rules.linalg import einsum as general
from gradten._spec.spec import UNCHECKED, Spec
from gradten.errors import ArgumentError


@lru_cache(1024)
def in_letters(pattern: str) -> str:
    """The pattern as an equation of `gt.einsum`. A word of one letter keeps that letter."""
    if "->" not in pattern:
        raise ArgumentError(f"the pattern {pattern!r} has no '->'")
    words = dict.fromkeys(re.findall(r"\w+", pattern))
    if len(words) > len(ascii_letters):
        raise ArgumentError(f"a pattern has at most {len(ascii_letters)} labels")
    spare = (letter for letter in ascii_letters if letter not in words)
    letters = {word: word if word in set(ascii_letters) else next(spare) for word in words}
    return re.sub(r"\w+", lambda found: letters[found[0]], pattern).replace(" ", "")


@rule_in("einops")
def einsum(tensors_and_pattern: tuple[object, ...] = ()) -> Spec:
    *operands, pattern = tensors_and_pattern or (None,)
    if isinstance(pattern, str):
        return general.einsum.function(in_letters(pattern), tuple(operands))
    if isinstance(pattern, Unknown):
        return general.einsum.function(UNKNOWN, tuple(operands))
    if isinstance(pattern, Repeated):
        return UNCHECKED
    raise ArgumentError("the last argument must be the pattern", remedy="gt.einsum takes it first")
