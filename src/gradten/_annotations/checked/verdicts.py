"""Matching a call's tensors against their patterns, and the names that they then carry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

from gradten._annotations.checked.braces import Filled
from gradten._annotations.checked.layouts import Found, label_of
from gradten._annotations.sizes import Sizes
from gradten._core.storage import Meta, meta_of
from gradten._spec.matching import Bindings, align
from gradten._spec.patterns import Pattern
from gradten._spec.signatures import Claim, verify
from gradten._spec.sizes import Var
from gradten._spec.spec import ANY_NAME, Axis, Dims, Name, split


@dataclass
class Entry:
    """The verdict on one combination of argument types, which is then kept.

    `metas` has what each tensor becomes in the body. `exits` has the verdicts on results, and
    `usual` those on a single tensor. `arguments` holds one call's values, if a size has braces.
    """

    scope: tuple[CodeType, Bindings]
    metas: list[Meta | None]
    exits: dict[object, list[Meta | None]] = field(default_factory=dict)
    usual: dict[Meta, Meta] = field(default_factory=dict)
    arguments: dict[str, object] | None = None


def enter(function: str, code: CodeType, found: Found, sizes: Sizes, filled: Filled) -> Entry:
    bindings = Bindings()
    bindings.filled.update(filled)
    bindings.sizes.update({Var(name): size for name, size in sizes})
    absent = [leaf.pattern for leaf, _, x in found if x is None]
    verify(function, _claims(found), bindings, absent=absent)
    metas = [
        None if x is None else _renamed(x._meta, _local_names(leaf.pattern, x._meta))
        for leaf, _, x in found
    ]
    return Entry((code, bindings), metas)


def leave(function: str, found: Found, entry: Entry, filled: Filled) -> list[Meta | None]:
    bindings = entry.scope[1].copy()
    bindings.filled.update(filled)
    verify(function, _claims(found), bindings, result=True)
    return [
        None if x is None else _renamed(x._meta, _result_names(leaf.pattern, x._meta, bindings))
        for leaf, _, x in found
    ]


def _claims(found: Found) -> list[Claim]:
    return [
        Claim(label_of(path), leaf.pattern, x._meta.spec)
        for leaf, path, x in found
        if x is not None
    ]


def _local_names(pattern: Pattern, meta: Meta) -> list[Name]:
    head, group, tail = split(pattern.spec.shape)
    within: Name = None if group and group.nameless else ANY_NAME
    return [
        *[pattern.local_name(axis.name) for axis in head],
        *[within] * (len(meta.shape) - len(head) - len(tail)),
        *[pattern.local_name(axis.name) for axis in tail],
    ]


def _result_names(pattern: Pattern, meta: Meta, bindings: Bindings) -> list[Name]:
    return list(_spread(bindings.instantiate(pattern).shape, meta.spec.shape))


def _spread(declared: Dims, shape: Dims) -> Iterator[Name]:
    head, group, tail = split(declared)
    yield from (axis.name for axis in head)
    if group:
        yield from [None if group.nameless else ANY_NAME] * len(align(declared, shape)[1])
    yield from (axis.name for axis in tail)


def _renamed(meta: Meta, names: list[Name]) -> Meta:
    """An unchecked name leaves the tensor's own in place."""
    axes = (
        Axis(name if name is None or isinstance(name, str) else own, size)
        for name, own, size in zip(names, meta.names, meta.shape, strict=True)
    )
    return meta_of(meta.spec.shaped(axes))
