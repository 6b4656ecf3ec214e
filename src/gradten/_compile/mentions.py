"""The names that a function's code uses, which tell what of an object's state it can read."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {
    *("gradten", "numpy", "scipy", "numba", "cupy", "torch", "jax"),
    *("beartype", "jaxtyping", "tqdm", "pytest", "_pytest", "IPython"),
}
_NAMING = {*dis.hasname, *dis.hasfree}
_UNREAD = ("MAKE_CELL", "LOAD_CLOSURE")


def is_library(module: object) -> bool:
    """Whether this is the name of a module whose code is trusted to keep no state for a model."""
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


class Mention(NamedTuple):
    """A name on a line. The line `tallies` if it has a `+=` or an `append`."""

    name: str
    code: CodeType
    line: int | None
    tallies: bool
    is_variable: bool


@lru_cache(4096)
def mentions(code: CodeType) -> frozenset[Mention]:
    """Those of globals, cells and attributes, and each string, which `getattr` may be given."""
    return frozenset(_mentions(code))


def _mentions(code: CodeType) -> Iterator[Mention]:
    lines: dict[int | None, list[dis.Instruction]] = {}
    for instruction in dis.get_instructions(code):
        if instruction.opname not in _UNREAD:
            line = instruction.positions.lineno if instruction.positions else None
            lines.setdefault(line, []).append(instruction)
    for line, instructions in lines.items():
        tallies = any(each.argrepr == "+=" or each.argval == "append" for each in instructions)
        for each in instructions:
            named = each.opcode in _NAMING or each.opcode in dis.hasconst
            for name in each.argval if isinstance(each.argval, tuple) else (each.argval,):
                if named and isinstance(name, str):
                    is_variable = each.opname.endswith(("_GLOBAL", "_DEREF", "_NAME"))
                    yield Mention(name, code, line, tallies, is_variable)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _mentions(constant)
