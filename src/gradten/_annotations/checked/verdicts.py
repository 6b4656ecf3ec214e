"""Matching a call's tensors against their patterns, and finding the dim names that they get."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType

from gradten._annotations.checked.braces import Filled
from gradten._annotations.checked.nestings import Found, label_of
from gradten._annotations.checked.outlines import Outline
from gradten._annotations.sizes import Sizes
from gradten._core.storage import Meta, meta_of
from gradten._spec.matching import Bindings
from gradten._spec.signatures import Claim, verify
from gradten._spec.sizes import Var
from gradten._spec.spec import ANY_NAME, Axis, Dims, Name, split

_Convert = Callable[[Name], Name] | None


@dataclass
class Verdict:
    """The result of matching one combination of argument types, which is cached.

    `metas` has each tensor's type within the body. `exits` caches the types of results, and `usual`
    is a quicker cache by outlines. `arguments` has one call's values, if a size has braces.
    """

    scope: tuple[CodeType, Bindings]
    metas: list[Meta | None]
    exits: dict[object, list[Meta | None]] = field(default_factory=dict)
    usual: dict[Outline, Outline] = field(default_factory=dict)
    arguments: dict[str, object] | None = None


def enter(function: str, code: CodeType, found: Found, sizes: Sizes, filled: Filled) -> Verdict:
    bindings = Bindings()
    bindings.filled.update(filled)
    bindings.sizes.update({Var(name): size for name, size in sizes})
    absent = [leaf.pattern for leaf, _, x in found if x is None]
    verify(function, _claims(found), bindings, absent=absent)
    metas = [
        None if x is None else _retype(x._meta, leaf.pattern.spec.shape, leaf.pattern.local_name)
        for leaf, _, x in found
    ]
    return Verdict((code, bindings), metas)


def leave(function: str, found: Found, verdict: Verdict, filled: Filled) -> list[Meta | None]:
    bindings = verdict.scope[1].copy()
    bindings.filled.update(filled)
    verify(function, _claims(found), bindings, result=True)
    return [
        None if x is None else _retype(x._meta, bindings.instantiate(leaf.pattern).shape)
        for leaf, _, x in found
    ]


def _claims(found: Found) -> list[Claim]:
    return [
        Claim(label_of(path), leaf.pattern, x._meta.spec)
        for leaf, path, x in found
        if x is not None
    ]


def declared_names(meta: Meta, shape: Dims, convert: _Convert = None) -> tuple[str | None, ...]:
    """The dim names that `shape` gives a tensor. An unchecked name leaves the tensor's own."""
    head, group, tail = split(shape)
    within: Name = None if group and group.nameless else ANY_NAME
    names = [convert(axis.name) if convert else axis.name for axis in (*head, *tail)]
    names[len(head) : len(head)] = [within] * (len(meta.shape) - len(names))
    return tuple(
        name if name is None or isinstance(name, str) else present
        for name, present in zip(names, meta.names, strict=True)
    )


def _retype(meta: Meta, shape: Dims, convert: _Convert = None) -> Meta:
    return meta_of(meta.spec.shaped(map(Axis, declared_names(meta, shape, convert), meta.shape)))
