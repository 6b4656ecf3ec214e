"""Recipes: the kernel calls of an operation, recorded once and then run without its Python code.

On small tensors, a composed operation spends most of its time between its kernels. But the kernels
that it calls depend only on the types of its tensors, and on its other arguments. So an operation
under `@pure` that keeps getting the same such arguments is run once on tensors without values:

- `book` counts the calls, and finds the recipe that fits a call.
- `forward` runs the operation under a `recorder`, which lists the kernel calls.
- `program` writes the calls as one Python function.
- `folding` makes one node of the graph that the operation builds, and records its backward pass.

A recipe gives the same bits as the operation's own code. That code still runs wherever a recipe
cannot stand in for it: if it reads values, writes, or gives a view, and whenever a kernel fails.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

from gradten._core.boundary import public, set_shortcut

_Function = TypeVar("_Function", bound=Callable[..., Any])

REPEATS = 6
"""The calls with the same types after which a recipe is recorded. That costs about a dozen."""


def pure(function: _Function) -> _Function:
    """`public`, for an operation that depends on nothing but its arguments.

    The function may draw random numbers. It must not read any setting, warn, or ask whether two
    arguments are the same tensor, since a recipe would not do so again.
    """
    wrapper, calls = public(function), count(1)

    def wait(*values: object) -> object:
        if next(calls) == 1:
            return None
        # The import is delayed so that `import gradten` and a single call stay quick.
        from gradten._ops.recipes.book import finder

        set_shortcut(wrapper, find := finder(function))
        return find(*values)

    set_shortcut(wrapper, wait)
    return wrapper
