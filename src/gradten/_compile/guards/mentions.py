"""Reading bytecode to list the globals, closure variables, attributes and imports on each line."""

from __future__ import annotations

import dis
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, Literal, NamedTuple

_RAISE = dis.opmap["RAISE_VARARGS"]
_SKIPPED = ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOP")
_PAIRS = {
    f"{first}_{second}": (first, second)
    for first in ("LOAD_FAST", "STORE_FAST")
    for second in ("LOAD_FAST", "STORE_FAST")
}
"""The instructions of Python 3.13 that each stand for two older ones."""

_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")
_VARIABLE_READS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")


class Use(NamedTuple):
    """What the next instructions do with a value, where that needs less than the whole value.

    "store" replaces the value without reading it. "limited" says that the value is `getattr` or the
    like, in a call where the attribute's name or the object is known.
    """

    kind: Literal["attribute", "item", "length", "call", "store", "limited"]
    key: object = None


Uses = tuple[Use, ...]


class NameMention(NamedTuple):
    """A name on a line, and the chain of `uses` that follows it, as in `self.options["rate"]`.

    The kind "pattern" is a `match` on a class, which reads attributes that the line does not name.
    "lookup" is the first argument of `getattr` or the like; its `uses` are the attributes in it.
    """

    kind: Literal["global", "cell", "attribute", "import", "pattern", "lookup"]
    name: str
    uses: Uses = ()


class _Instruction(NamedTuple):
    operation: str
    argument: Any
    line: int | None
    is_target: bool
    """Whether a jump leads here, so that the previous instruction need not have run."""

    effect: int
    """How much the stack grows by this instruction and by the skipped ones just before it."""

    offset: int
    jumps: bool
    has_name: bool
    is_method: bool


def _instructions(code: CodeType) -> list[_Instruction]:
    found, is_target, effect = [], False, 0
    for each in dis.get_instructions(code):
        is_target |= each.is_jump_target
        effect += dis.stack_effect(each.opcode, each.arg, jump=False)
        if each.opname in _SKIPPED:
            continue
        line = each.positions.lineno if each.positions else None
        named = each.opcode in dis.hasname or each.opname.endswith("_DEREF")
        # From Python 3.12 on, the lowest bit of the argument tells a method.
        flagged = sys.version_info >= (3, 12) and each.opname == "LOAD_ATTR" and each.arg
        is_method = each.opname == "LOAD_METHOD" or bool((flagged or 0) & 1)
        rest = each.offset, each.opcode in dis.hasjrel, named, is_method
        operation, argument = each.opname, each.argval
        if pair := _PAIRS.get(operation):
            last = 1 if pair[1] == "LOAD_FAST" else -1
            found.append(_Instruction(pair[0], argument[0], line, is_target, effect - last, *rest))
            operation, argument, is_target, effect = pair[1], argument[1], False, last
        found.append(_Instruction(operation, argument, line, is_target, effect, *rest))
        is_target, effect = False, 0
    return found


class Lines(NamedTuple):
    """The mentions of a code object by line, without those of the functions that it defines.

    In `assert x, message`, the message is on a line that runs, but it is built only for an error.
    Its mentions are left out, and `unwatched` has the offsets of such instructions.
    """

    mentions: Mapping[int | None, Sequence[NameMention]]
    unwatched: Collection[int]


@lru_cache(4096)
def lines_of(code: CodeType) -> Lines:
    instructions = _instructions(code)
    raising = _offsets_before_raise(instructions) if _RAISE in code.co_code else set()
    shared = {each.line for each in instructions if each.offset not in raising}
    unwatched = {
        each.offset for each in instructions if each.offset in raising and each.line in shared
    }
    lines: dict[int | None, list[NameMention]] = {}
    for index, each in enumerate(instructions):
        if each.offset not in unwatched and (found := list(_mentions(code, instructions, index))):
            lines.setdefault(each.line, []).extend(found)
    return Lines(lines, unwatched)


def _offsets_before_raise(instructions: list[_Instruction]) -> set[int]:
    """The offsets of the instructions from which every path leads to a `raise`."""
    raising: set[int] = set()
    next_raises = False
    for each in reversed(instructions):
        if each.operation.startswith(("RAISE_VARARGS", "RETURN", "RERAISE", "YIELD")):
            next_raises = each.operation == "RAISE_VARARGS"
        elif each.jumps:
            is_always = each.operation.startswith(("JUMP_FORWARD", "JUMP_BACKWARD"))
            # A jump may lead to a skipped instruction. The next listed one stands for it.
            target = next(x.offset for x in instructions if x.offset >= each.argument)
            next_raises = target in raising and (is_always or next_raises)
        if next_raises:
            raising.add(each.offset)
    return raising


def _mentions(
    code: CodeType, instructions: list[_Instruction], index: int
) -> Iterator[NameMention]:
    operation, name, *_, has_name, is_method = instructions[index]
    if operation == "MATCH_CLASS":
        yield NameMention("pattern", "")
    if not has_name:
        return
    uses = _uses(instructions, index) if operation.startswith("LOAD") else ()
    if operation.startswith(("STORE", "DELETE")):
        uses = (Use("store"),)
    elif (attribute := _literal_name(instructions, index)) is not None:
        uses = (Use("limited"),)
        yield NameMention("attribute", attribute)
    elif (owner := _first_argument(instructions, index)) is not None:
        uses = (Use("limited"),)
        yield owner
    elif is_method:
        uses = (Use("call"),)
    if operation == "IMPORT_NAME":
        yield NameMention("import", name, (Use("item", instructions[index - 2].argument),))
    elif operation.endswith(("_GLOBAL", "_NAME", "_GLOBALS")):
        yield NameMention("global", name, uses)
    elif not operation.endswith("_DEREF"):
        yield NameMention("attribute", name, uses)
    elif name in code.co_freevars:
        yield NameMention("cell", name, uses)


def _straight_run_after(instructions: list[_Instruction], index: int) -> Iterator[_Instruction]:
    """The instructions after `index`, up to the next one that a jump leads to."""
    for later in range(index + 1, len(instructions)):
        if instructions[later].is_target:
            return
        yield instructions[later]


def _uses(instructions: list[_Instruction], index: int) -> Uses:
    uses, rest = [], _straight_run_after(instructions, index)
    for each in rest:
        if each.operation in _ATTRIBUTE_READS:
            uses.append(Use("attribute", each.argument))
            continue
        if each.operation == "LOAD_CONST" and type(each.argument) in (int, str):
            if (after := next(rest, None)) and after.operation == "BINARY_SUBSCR":
                uses.append(Use("item", each.argument))
                continue
        elif each[:2] == ("CALL", 1) and _follows_len(instructions, index):
            uses.append(Use("length"))
        break
    return tuple(uses)


def _follows_len(instructions: list[_Instruction], index: int) -> bool:
    """Whether the instruction loads part of `a.b.c` in `len(a.b.c)`."""
    while instructions[index].operation == "LOAD_ATTR" and not instructions[index].is_target:
        index -= 1
    first = instructions[index]
    is_variable = first.operation in _VARIABLE_READS and not first.is_target
    return is_variable and instructions[index - 1][:2] == ("LOAD_GLOBAL", "len")


def _literal_name(instructions: list[_Instruction], index: int) -> str | None:
    """The text in `getattr(a.b, "text")` or a like call, if the instruction loads `getattr`."""
    if instructions[index].argument not in ("getattr", "hasattr", "setattr", "__setattr__"):
        return None
    arguments: list[object] = []
    for each in _straight_run_after(instructions, index):
        if each.operation in _VARIABLE_READS or each.operation == "LOAD_CONST":
            arguments.append(each.argument if each.operation == "LOAD_CONST" else None)
        elif each.operation == "LOAD_ATTR" and arguments:
            arguments[-1] = None
        else:
            is_whole_call = each[:2] == ("CALL", len(arguments)) and len(arguments) > 1
            return arguments[1] if is_whole_call and isinstance(arguments[1], str) else None
    return None


def _first_argument(instructions: list[_Instruction], index: int) -> NameMention | None:
    """The `a.b` in `getattr(a.b, ...)`, if the instruction loads `getattr` or the like.

    It is `None` if the call holds a branch, or the line assigns to a name in `a.b`.
    """
    start = instructions[index]
    if start.operation != "LOAD_GLOBAL" or start.argument not in ("getattr", "hasattr", "vars"):
        return None
    path: list[str] = []
    depth, is_whole = 0, False
    for each in _straight_run_after(instructions, index):
        depth += each.effect
        if each.jumps or each.line != start.line:
            return None
        reads = ("LOAD_ATTR",) if path else _VARIABLE_READS
        if depth == 1 and not is_whole and each.operation in reads:
            path.append(each.argument)
        elif depth > 1 and path:
            is_whole = True
        else:
            stores = (x for x in instructions if x.line == start.line and "STORE" in x.operation)
            is_call = depth == -1 and each.operation == "CALL"
            if not (is_call and path) or any(x.argument in path for x in stores):
                return None
            return NameMention("lookup", path[0], tuple(Use("attribute", key) for key in path[1:]))
    return None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and the functions, classes and comprehensions that are defined within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@lru_cache(1024)
def handlers(code: CodeType) -> Sequence[tuple[range, bool]]:
    """The offsets that each `try` or `with` statement covers, and whether it is a `try`."""
    bytecode: Any = dis.Bytecode(code)
    operations = {each.offset: each.opname for each in bytecode}
    entries = [(range(each.start, each.end), each.target) for each in bytecode.exception_entries]

    def kinds(target: int, depth: int = 0) -> Iterator[bool]:
        if operations[target] == "PUSH_EXC_INFO":
            yield operations[target + 2] != "WITH_EXCEPT_START"
        # An error that a handler lets through goes to the statement around that handler.
        for offsets, outer in entries if depth < len(entries) else ():
            if target in offsets:
                yield from kinds(outer, depth + 1)

    return [(offsets, is_try) for offsets, target in entries for is_try in set(kinds(target))]
