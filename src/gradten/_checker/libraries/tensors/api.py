"""gradten's public signatures, from their snapshot. Importing the real ones would load NumPy."""

from __future__ import annotations

import ast
import os
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

from gradten._checker import functions
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords

_SNAPSHOT = os.path.join(os.path.dirname(__file__), "..", "..", "..", "_exports", "signatures.txt")

Wanted: TypeAlias = Literal["tensor", "optional tensor", "operand", "int", "float", "sizes", ""]
"""What a parameter takes, as far as that decides how an unknown argument is read."""


@dataclass(frozen=True)
class Signature:
    declared: ast.arguments
    defaults: dict[str, ast.expr]
    wanted: dict[str, Wanted]
    annotations: dict[str, str]
    result: str
    positional: tuple[str, ...]


@cache
def _lines() -> dict[str, list[str]]:
    """What follows each dotted name in the snapshot, a line for each overload."""
    found: dict[str, list[str]] = {}
    with open(_SNAPSHOT, encoding="utf-8") as file:
        for line in file:
            if line.startswith("gradten."):
                name = line.partition("(")[0].partition(" ")[0].rstrip()
                found.setdefault(name, []).append(line[len(name) :].rstrip())
    return found


def exists(name: str) -> bool:
    return name in _lines()


@cache
def _members() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in _lines():
        owner, _, member = name.rpartition(".")
        found.setdefault(owner, []).append(member)
    return found


def members(owner: str) -> list[str]:
    """The names in a module or a class, without those that the class inherits."""
    return _members().get(owner, [])


def is_module(name: str) -> bool:
    """A package, such as `gradten.utils`, may hold nothing but other modules."""
    return not exists(name) and any(f"{owner}.".startswith(f"{name}.") for owner in _members())


def is_property(name: str) -> bool:
    return any(line.endswith("property") for line in _lines().get(name, ()))


def bases(name: str) -> list[str] | None:
    """The dotted names of a class's bases, nearest first, or `None` for what is no class."""
    line = next(iter(_lines().get(name, ())), "")
    if not line.startswith(" is a class"):
        return None
    listed = line.partition(" derives from ")[2].replace(",", "").split()
    return [f"{name.rpartition('.')[0]}.{base}" for base in listed]


def original(name: str) -> str:
    """The top-level name of a function that a submodule exports again, or else `name`."""
    line = next(iter(_lines().get(name, ())), "")
    return line.removeprefix(" is ") if line.startswith(" is gradten.") else name


@cache
def signatures(name: str) -> list[Signature]:
    return [_parse(line) for line in _lines().get(original(name), ()) if line.startswith("(")]


@cache
def _named_tuples() -> dict[str, str]:
    """The dotted name of each public named tuple, by the name that annotations use."""
    found = [name for name, lines in _lines().items() if lines[0].endswith(" derives from tuple")]
    return {name.rpartition(".")[2]: name for name in reversed(found)}


@cache
def result_tuple(name: str, length: int) -> str | None:
    """The dotted name of the named tuple of this length that a function is declared to return."""
    for signature in signatures(name):
        found = _named_tuples().get(signature.result.partition("[")[0])
        if found and len(signatures(found)[0].positional) == length:
            return found
    return None


def _parse(line: str) -> Signature:
    node = ast.parse(f"def f{line}: ...").body[0]
    assert isinstance(node, ast.FunctionDef)
    text = f"def f{line}".encode()

    def source(part: ast.expr | None) -> str:
        return text[part.col_offset : part.end_col_offset].decode() if part else ""

    annotations = {each.arg: source(each.annotation) for each in functions.parameters_of(node.args)}
    wanted = {name: _wanted(annotation) for name, annotation in annotations.items()}
    if node.args.vararg and wanted[node.args.vararg.arg] == "tensor":
        wanted[node.args.vararg.arg] = ""  # The rule gets a tuple of them.
    return Signature(
        node.args,
        functions.default_nodes(node.args),
        wanted,
        annotations,
        source(node.returns),
        tuple(each.arg for each in (*node.args.posonlyargs, *node.args.args)),
    )


def _wanted(annotation: str) -> Wanted:
    options = set(annotation.split(" | ")) - {"None", "PackedSequence"}
    if options and options <= {"Tensor", "TensorT"}:
        return "optional tensor" if annotation.endswith("None") else "tensor"
    options = {"float" if option == "complex" else option for option in options}
    if options in ({"Tensor", "float"}, {"Tensor", "int"}):
        return "operand"
    if options in ({"int"}, {"Size"}, {"float"}):
        return "float" if "float" in options else "int"
    return "sizes" if options & {"SizesLike", "Ints", "PerDim", "Sequence[int]"} else ""


def bind(
    run: Run, name: str, arguments: Items, keywords: Keywords, shown: str = ""
) -> tuple[Signature, functions.Bound] | None:
    """The first overload that takes the arguments, or `None` once a refusal has been reported."""
    fitting, errors = [], []
    for signature in signatures(name):
        try:
            bound = functions.bind(run, signature.declared, signature.defaults, arguments, keywords)
        except functions.BindingError as error:
            errors.append(str(error))
        else:
            fitting.append((signature, bound))
    if len(fitting) > 1:
        fitting.sort(key=lambda pair: _misfits(*pair))
    if fitting:
        return fitting[0]
    owner, _, short = name.removeprefix("gradten.").rpartition(".")
    shown = shown or f'"{short}"' + (
        f' of "{owner.rpartition(".")[2]}"' if bases(f"gradten.{owner}") is not None else ""
    )
    run.refuse("call-arg", errors[-1].format(shown), raises=("TypeError",))
    return None


def _misfits(signature: Signature, bound: functions.Bound) -> int:
    """How many arguments are tensors where none is wanted, or the reverse."""
    misfits = 0
    for name, value in bound.items():
        is_tensor = "gradten.Tensor" in getattr(value, "type_names", ())
        if is_tensor:
            misfits += "Tensor" not in signature.annotations[name]
        else:
            misfits += signature.wanted[name] == "tensor"
    return misfits


def default_values(signature: Signature) -> dict[str, object]:
    """The defaults that are literals."""
    values = {}
    for name, node in signature.defaults.items():
        if not isinstance(node, ast.Name | ast.Attribute | ast.Call):
            values[name] = ast.literal_eval(node)
    return values
