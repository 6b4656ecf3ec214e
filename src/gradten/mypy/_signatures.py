"""Calls of users' functions: the signature is matched by the code that `@checked` uses."""

from __future__ import annotations

from dataclasses import replace

from mypy.nodes import ARG_STAR, ARG_STAR2
from mypy.typeops import get_all_type_vars
from mypy.types import (
    CallableType,
    Instance,
    TupleType,
    Type,
    get_proper_type,
)

from gradten._spec.matching import Bindings
from gradten._spec.patterns import Scoping
from gradten._spec.signatures import verify
from gradten._spec.sizes import Size, Var
from gradten._spec.spec import UNCHECKED, Spec
from gradten.errors import TensorError
from gradten.mypy import _classes, _strict, _types
from gradten.mypy._annotations import size_tag
from gradten.mypy._assumptions import Assume, attempt
from gradten.mypy._claims import Claims
from gradten.mypy._site import Site
from gradten.mypy._values import Object, as_size, is_loose, nested


def mentions_kinds(signature: CallableType) -> bool:
    types = map(get_proper_type, [*signature.arg_types, signature.ret_type])
    results = (own.ret_type if isinstance(own, CallableType) else own for own in types)
    return any(_types.has_kinds(type, records=True) for type in results)


def is_about_tensors(signature: CallableType) -> bool:
    """Whether its tensors are ours to match.

    They are not if a type variable links one to something else, such as the class that is made:
    only mypy's solver can follow that.
    """
    types = [*signature.arg_types, signature.ret_type]
    if not mentions_kinds(signature):
        return False
    if not signature.variables:
        return True
    inside = _variables([tensor for type in types for tensor in _types.tensors_in(type)])
    return (
        not inside
        & _variables([_types.erase(type) for type in types])
        & set(signature.type_var_ids())
    )


def _variables(types: list[Type] | list[Instance]) -> set[object]:
    return {variable.id for type in types for variable in get_all_type_vars(type)}


def erased(signature: CallableType) -> CallableType:
    """The signature for mypy to check the other arguments against."""
    types = [_types.erase(type) for type in (*signature.arg_types, signature.ret_type)]
    left = _variables(types)
    return signature.copy_modified(
        arg_types=types[:-1],
        ret_type=types[-1],
        variables=[variable for variable in signature.variables if variable.id in left],
    )


def display_name(signature: CallableType) -> str:
    """`Class.method`, from mypy's "method of Class"."""
    name, _, owner = (signature.name or "function").partition(" of ")
    return f"{owner}.{name}" if owner else name


def match(
    site: Site, signature: CallableType, given: dict[str, object], receiver: object, assume: Assume
) -> Bindings:
    """What the signature's variables stand for. It raises if an argument does not fit."""
    bindings = Bindings()
    known: dict[str, Size] = {}
    if isinstance(receiver, Object):
        known = _classes.words(site, receiver, inside=_is_self(site, receiver))
    claims = Claims(site.scope, signature.type_var_ids())
    parameters = zip(signature.arg_names, signature.arg_kinds, signature.arg_types, strict=True)
    for place, (name, kind, type) in enumerate(parameters):
        key = name or str(place)
        value = assume(given.get(key))
        if tag := size_tag(type):
            known[key] = as_size(value if key in given else tag.default)
        elif isinstance(value, Object) and _classes.config_class(type):
            known = _classes.words(site, value) | known
        elif kind in (ARG_STAR, ARG_STAR2):
            claims.add_each(type, value, key)
        else:
            claims.add(type, value, name or f"argument {place + 1}")
    for word, size in known.items():
        if size is not None:
            bindings.sizes[Var(word)] = as_size(assume(size))
    verify(display_name(signature), claims.found, bindings, absent=claims.absent)
    return bindings


def _is_self(site: Site, receiver: Object) -> bool:
    return site.own_class is not None and receiver == _classes.own_object(site.own_class)


def result_type(
    site: Site, signature: CallableType, bindings: Bindings | None
) -> tuple[Type, list[Spec]]:
    """The declared result in the caller's terms, and those of its tensors that lose a size."""
    lost: list[Spec] = []

    def instantiate(tensor: Instance, walked: bool) -> Type:
        if bindings is None:
            return site.build.tensor(UNCHECKED)
        if _types.is_bare(tensor):
            return tensor
        pattern = _types.pattern_of(tensor, site.scope, signature.type_var_ids())
        if not walked and pattern.scoping is Scoping.LOCAL:
            pattern = replace(pattern, scoping=Scoping.PLAIN)
        spec = bindings.instantiate(pattern)
        if is_loose(spec) and not is_loose(pattern.spec):
            lost.append(spec)
        return site.build.tensor(spec)

    return _types.map_tensors(signature.ret_type, instantiate), lost


def call(
    site: Site, signatures: list[CallableType], given: dict[str, object], receiver: object
) -> Type:
    """Of overloads that differ only in their tensors, the first that fits is taken."""

    def first_fit(assume: Assume) -> tuple[CallableType, Bindings]:
        for signature in signatures[1:] and signatures:
            try:
                return signature, match(site, signature, given, receiver, assume)
            except TensorError:
                continue
        return signatures[0], match(site, signatures[0], given, receiver, assume)

    site.forget_old_types()
    outcome = attempt(site, first_fit)
    signature, bindings = outcome[0] if outcome else (signatures[0], None)
    result, lost = result_type(site, signature, bindings)
    if outcome:
        _strict.call(site, display_name(signature), tuple(map(nested, given.values())), tuple(lost))
    return result


def merged(ours: Type, solved: Type) -> Type:
    """`ours`, with what mypy has `solved` for the type variables that stand outside tensors."""
    own, other = get_proper_type(ours), get_proper_type(solved)
    if not get_all_type_vars(ours):
        return ours
    if isinstance(own, Instance) and isinstance(other, Instance) and own.type is other.type:
        return own.copy_modified(
            args=[merged(a, b) for a, b in zip(own.args, other.args, strict=False)]
        )
    if (
        isinstance(own, TupleType)
        and isinstance(other, TupleType)
        and len(own.items) == len(other.items)
    ):
        return other.copy_modified(
            items=[merged(a, b) for a, b in zip(own.items, other.items, strict=True)]
        )
    return solved
