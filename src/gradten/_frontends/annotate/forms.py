"""The form of an annotation: where it has tensors, and which recorded tensors stand there."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from gradten._checker.provenance import Snapshot
from gradten._spec.spec import Spec

Samples: TypeAlias = list[tuple[int, Snapshot]]
"""The values that one place has had, each with the number of its call."""

RESULT = "return"

_SCALARS = ("bool", "int", "float", "str")
_MAX_PARTS = 12
# For each type that the run time is sure to test, the kinds of value that pass.
_PASSING = {
    "bool": {"bool"},
    "int": {"int", "bool"},
    "Size": {"int", "bool"},
    "float": {"float", "int", "bool"},
    "str": {"str"},
    "None": {"NoneType"},
    "Tensor": {"Tensor"},
    "ndarray": {"ndarray"},
    "list": {"list", "object"},
    "tuple": {"tuple", "object"},
    "dict": {"dict", "object"},
}


@dataclass(eq=False)
class Slot:
    """A bare `Tensor` within the annotation of `parameter`, and what is to take its place."""

    parameter: str
    node: ast.expr
    specs: list[tuple[int, Spec]]
    is_nested: bool
    needs_none: bool
    """Whether the place also gets `None`, although its annotation does not say so."""
    dtype: str = "Shaped"
    dims: list[str] = field(default_factory=list)


def write_annotation(samples: Samples) -> str | None:
    """An annotation with bare tensors that covers the values, if there is one."""
    kinds = list(dict.fromkeys(sample.kind for _, sample in samples))
    members = [_write_member(kind, _of_kind(samples, kind)) for kind in kinds]
    ordered = sorted(filter(None, members), key=lambda member: member == "None")
    return " | ".join(ordered) if members and None not in members else None


def _write_member(kind: str, samples: Samples) -> str | None:
    if kind in ("Tensor", "NoneType", *_SCALARS):
        return kind.removesuffix("Type")
    if kind not in ("tuple", "list", "dict"):
        return None
    lengths = {len(sample.parts) for _, sample in samples}
    is_exact = all(sample.is_exact for _, sample in samples)
    if kind == "tuple" and is_exact and len(lengths) == 1 and 0 < min(lengths) <= _MAX_PARTS:
        parts = [write_annotation(_items(samples, place)) for place in range(min(lengths))]
        return None if None in parts else f"tuple[{', '.join(map(str, parts))}]"
    item = write_annotation(_items(samples))
    if item is None or (kind == "dict" and not is_exact):
        return None
    return {"tuple": "tuple[{}, ...]", "list": "list[{}]", "dict": "dict[str, {}]"}[kind].format(
        item
    )


def _of_kind(samples: Samples, *kinds: str) -> Samples:
    return [(call, sample) for call, sample in samples if sample.kind in kinds]


def _items(samples: Samples, place: int | None = None) -> Samples:
    chosen = slice(None) if place is None else slice(place, place + 1)
    return [(call, x) for call, sample in samples for part in sample.parts[chosen] for x in part]


def _name_of(node: ast.expr) -> str:
    """The type's own name, with `List` and the like in their modern spelling."""
    if isinstance(node, ast.Subscript):
        return _name_of(node.value)
    if isinstance(node, ast.Constant):
        return "None" if node.value is None else ""
    name: str = getattr(node, "id", None) or getattr(node, "attr", "")
    return name.lower() if name in ("List", "Tuple", "Dict") else name


def _arguments(node: ast.expr) -> Sequence[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return ()
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _members(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return _members(node.left) + _members(node.right)
    if _name_of(node) not in ("Optional", "Union"):
        return [node]
    members = [member for argument in _arguments(node) for member in _members(argument)]
    return members + [ast.Constant(None)] * (_name_of(node) == "Optional")


def _inner_places(member: ast.expr, samples: Samples) -> Iterator[tuple[ast.expr, Samples]]:
    """The annotations within that of a container, each with its values."""
    name, arguments = _name_of(member), _arguments(member)
    if not arguments:
        return
    if name == "tuple" and getattr(arguments[-1], "value", None) is not ...:
        for place, argument in enumerate(arguments):
            yield argument, _items(_of_kind(samples, "tuple"), place)
    elif name in ("tuple", "list", "Sequence", "Iterable"):
        yield arguments[0], _items(_of_kind(samples, "tuple", "list"))
    elif name in ("dict", "Mapping"):
        yield arguments[-1], _items(_of_kind(samples, "dict"))


def find_slots(
    parameter: str, node: ast.expr, samples: Samples, is_nested: bool = False
) -> Iterator[Slot]:
    """The bare tensors in an annotation, for which every call has given a known value."""
    if _of_kind(samples, "unknown"):
        return
    members = _members(node)
    for member in members:
        if _name_of(member) == "Tensor" and not isinstance(member, ast.Subscript):
            specs = [(call, sample.spec) for call, sample in samples if sample.spec]
            needs_none = len(members) == 1 and bool(_of_kind(samples, "NoneType"))
            if specs:
                yield Slot(parameter, member, specs, is_nested, needs_none)
        for inner, values in _inner_places(member, samples):
            yield from find_slots(parameter, inner, values, is_nested=True)


def passes(node: ast.expr, samples: Samples, slots: list[Slot]) -> bool:
    """Whether the run time would accept the values, as far as their kinds tell."""
    members = _members(node)
    names = [_name_of(member) for member in members]
    names += ["None" for slot in slots if slot.node is node and slot.needs_none]
    if all(name in _PASSING for name in names):
        allowed = {"unknown"}.union(*(_PASSING[name] for name in names))
        if any(sample.kind not in allowed for _, sample in samples):
            return False
    elif _of_kind(samples, "NoneType") and not {"None", "Any", "object", ""} & set(names):
        return False
    places = (place for member in members for place in _inner_places(member, samples))
    return all(passes(inner, values, slots) for inner, values in places)
