"""Sizes with braces, such as `{self.width}+1`, which the arguments of a call fill in."""

import inspect
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias

from gradten._annotations.checked.nestings import Found, Leaf
from gradten._spec.spec import Computed
from gradten.errors import ArgumentError

Filled: TypeAlias = tuple[tuple[str, str], ...]
"""Each size as it is written, and with its braces filled in."""


def sizes_in(leaf: Leaf) -> list[str]:
    shape = leaf.pattern.spec.shape
    return [item.text for item in shape if isinstance(item, Computed) and "{" in item.text]


def bind_call(
    signature: inspect.Signature, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, object] | None:
    """A call's values by parameter, or `None` if they do not fit, which the call will report."""
    try:
        call = signature.bind(*arguments, **keywords)
    except TypeError:
        return None
    call.apply_defaults()
    return call.arguments


def fill_in(found: Found, arguments: dict[str, object] | None) -> Filled:
    """Fill in the braces of the tensors in `found`. As in jaxtyping, each size is an f-string."""
    if arguments is None:
        return ()
    texts = dict.fromkeys(text for leaf, _, x in found if x is not None for text in sizes_in(leaf))
    return tuple((text, _fill(text, arguments)) for text in texts)


def _fill(text: str, arguments: dict[str, object]) -> str:
    try:
        return str(eval(_compile_size(text), dict(arguments))).replace(" ", "")
    except Exception as error:
        raise ArgumentError(
            f"the size {text} cannot be filled in: {error}",
            remedy="braces in a shape string hold an expression of the function's parameters",
        ) from error


@lru_cache(1024)
def _compile_size(text: str) -> CodeType:
    return compile(f"f'{text}'", "<shape string>", "eval")
