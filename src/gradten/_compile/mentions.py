"""The names that a function's code uses, which tell what of an object's state it can read."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Literal, NamedTuple

_LIBRARIES = sys.stdlib_module_names - {"__main__"} | {
    *("gradten", "numpy", "scipy", "numba", "cupy", "torch", "jax"),
    *("beartype", "jaxtyping", "tqdm", "pytest", "_pytest", "IPython"),
}
_NAMING = {*dis.hasname, *dis.hasfree}
_UNREAD = ("MAKE_CELL", "LOAD_CLOSURE", "EXTENDED_ARG")

_Kind = Literal["global", "cell", "import", "attribute", "method", "text"]


def is_library(module: object) -> bool:
    """Whether this is the name of a module whose code is trusted to keep no state for a model."""
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


class Mention(NamedTuple):
    """A name on a line, which `tallies` if it only adds to what the name holds."""

    name: str
    code: CodeType
    line: int | None
    tallies: bool
    kind: _Kind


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
        for each in instructions:
            if each.opname == "MATCH_CLASS":
                # A pattern reads attributes that only its class names.
                yield Mention("__dict__", code, line, False, "attribute")
            named = each.opcode in _NAMING or each.opcode in dis.hasconst
            for name in each.argval if isinstance(each.argval, tuple) else (each.argval,):
                if named and isinstance(name, str):
                    yield Mention(name, code, line, _tallies(name, instructions), _kind(each))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _mentions(constant)


def _kind(instruction: dis.Instruction) -> _Kind:
    if instruction.opname == "IMPORT_NAME":
        return "import"
    if instruction.opname.endswith(("_GLOBAL", "_NAME")):
        return "global"
    if instruction.opname.endswith("_DEREF"):
        return "cell"
    # From Python 3.12 on, the argument's lowest bit tells a call.
    flagged = sys.version_info >= (3, 12) and (instruction.arg or 0) & 1
    if instruction.opname == "LOAD_METHOD" or (instruction.opname == "LOAD_ATTR" and flagged):
        return "method"
    return "text" if instruction.opcode in dis.hasconst else "attribute"


def _tallies(name: str, line: list[dis.Instruction]) -> bool:
    """Whether its one read is in `name += n`, `name[i] += n`, `d["name"] += n` or `name.append`."""
    uses = [i for i, each in enumerate(line) if each.argval == name]
    reads = [i for i in uses if not line[i].opname.startswith("STORE")]
    if len(reads) != 1:
        return False
    after = line[reads[0] + 1 :]
    if after and after[0].argval == "append":
        return True
    # To update an item, Python first copies the container and the key.
    updated = len(uses) > 1 or any(each.opname == "COPY" for each in after[:2])
    return updated and any(each.argrepr == "+=" for each in after)
