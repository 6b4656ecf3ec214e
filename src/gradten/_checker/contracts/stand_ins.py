"""Making up a value from an annotation, where the real value is not known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from gradten._checker import classes, containers, integers, joining, sequences
from gradten._checker.contracts import conformance, hints, proofs
from gradten._checker.contracts.claims import MAPPINGS, SEQUENCES, STREAMS
from gradten._checker.contracts.hints import Hint, TensorHint, TypeVariable
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Opaque
from gradten._spec.matching import narrow_kinds
from gradten._spec.patterns import Scoping, declared_size
from gradten._spec.sizes import Size, Var, size_or_one, variables
from gradten._spec.spec import UNCHECKED, Axis, Group, Item, Spec

if TYPE_CHECKING:
    from gradten._checker.contracts.signatures import Entry

_SCALARS = {
    "builtins.int": int,
    "builtins.float": float,
    "builtins.bool": bool,
    "builtins.str": str,
}

SpecOf = Callable[[TensorHint], Spec]


def words_in(hint: object) -> list[str]:
    """The variables that stand for single dims in an annotation."""
    axes = (item for x in hints.tensors_in(hint) for item in x.pattern.spec.shape)
    used = (var for axis in axes if isinstance(axis, Axis) for var in variables(axis.size))
    return list(dict.fromkeys(var.name for var in used))


def inside(hint: TensorHint, entry: Entry) -> Spec:
    """A parameter as the function's body sees it."""
    pattern, bindings = hint.pattern, entry.bindings
    if pattern.scoping is not Scoping.TYPED:
        pattern = replace(pattern, scoping=entry.contract.scoping)

    def value_of(var: Var) -> Size:
        return bindings.sizes.get(var)

    def dims(item: Item) -> tuple[Item, ...]:
        if isinstance(item, Group):
            nameless = item.nameless and pattern.scoping is not Scoping.PLAIN
            known = bindings.groups.get(item.var, (Group(),)) if item.var else (Group(),)
            return tuple(
                replace(i, nameless=nameless) if isinstance(i, Group) else i for i in known
            )
        size = declared_size(item, value_of)
        return (Axis(pattern.local_name(item.name), size_or_one(size) if item.or_one else size),)

    spec = pattern.spec.shaped(dim for item in pattern.spec.shape for dim in dims(item))
    for _, var in pattern.links:
        spec = narrow_kinds(spec, bindings.kinds.get(var, UNCHECKED))
    return spec


def refine(run: Run, hint: object, unknown: Opaque, spec_of: SpecOf) -> object:
    """What is known of an unknown value from its annotation alone."""
    is_about_tensors = any(hints.tensors_in(hint))
    if (
        unknown.kind
        or unknown.is_refused
        or not (is_about_tensors or hints.origin_of(run, hint) in _SCALARS)
    ):
        return unknown
    made = make_up(run, hint, spec_of, unknown.label, unknown.why)
    if isinstance(made, Opaque):
        made.size, made.hushes = unknown.size, unknown.hushes
        if made.kind is int:
            made.size = integers.as_size(run, unknown)
    return made


def make_up(
    run: Run, hint: object, spec_of: SpecOf, label: str, why: str | None = "", depth: int = 0
) -> object:
    """A value that stands for every value of a type."""

    def part(inner: object) -> object:
        return make_up(run, inner, spec_of, label, why, depth + 1)

    origin = hints.origin_of(run, hint)
    arguments = hint.arguments if isinstance(hint, Hint) else ()
    if isinstance(hint, TensorHint):
        tensor = Tensor(spec_of(hint), None if hint.text else why or _BARE)
        tensor.label, tensor.why = label, tensor.why if why is not None else None
        return tensor
    if hint is None:
        return None
    if isinstance(hint, TypeVariable) and hint.bound:
        return part(hint.bound)
    if origin == hints.UNION:
        return joining.join_all(run, [part(member) for member in hints.alternatives(hint)])
    if origin in _SCALARS or origin == hints.SIZE:
        return Opaque(_SCALARS.get(origin, int), label)
    if origin == "typing.Literal" and arguments:
        return joining.join_all(run, arguments)
    if origin == "builtins.tuple" and arguments and arguments[-1] is not ...:
        return tuple(map(part, arguments))
    if origin in SEQUENCES | STREAMS and arguments:
        items = sequences.unknown_items(run, part(arguments[0]))
        if origin == "builtins.tuple":
            return items
        if origin.endswith(("Iterator", "Generator")):
            return containers.Iterator(run, items)
        return (
            containers.List(run, items) if origin == "builtins.list" else containers.View("", items)
        )
    if origin in MAPPINGS and arguments:
        return containers.Dict(run, {}, part(arguments[-1]))
    if origin == "collections.abc.Callable" and len(arguments) == 2:
        return conformance.DeclaredFunction(label, arguments[0], arguments[1])
    if isinstance(hint, classes.Class) and run.proof and depth < 3:
        return proofs.make_instance(run, hint, is_rigid=False, spec_of=spec_of)
    return Opaque(label=label, why=why)


_BARE = "its shape is not known"
