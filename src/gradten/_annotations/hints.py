"""Annotations as run-time objects: `Tensor[...]` and `Float[Tensor, "..."]` are classes here.

beartype needs only `isinstance` and, for its message, `__instancecheck_str__`.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import lru_cache
from types import UnionType
from typing import Any, Literal, TypeVar, TypeVarTuple, Union, get_args, get_origin

from gradten._core.boundary import during, public
from gradten._core.storage import is_tensor
from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.grammar import parse_shape
from gradten._spec.kinds import CPU, CUDA, Dense, Dim, Shape, Sparse, WithGradient, WithoutGradient
from gradten._spec.matching import Bindings
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.signatures import Claim, verify
from gradten._spec.sizes import Size, Var, variable
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    KINDS,
    UNCHECKED,
    Axis,
    Group,
    Item,
    Loose,
    Name,
)
from gradten._spec.spellings import WRONG_KIND, combine_spellings
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, ShapeError, TensorError

ANY_TENSOR = Pattern(UNCHECKED, Scoping.TYPED)


class Hint(type):
    """The class of tensor annotations. `text` is the shape string, if there is one."""

    pattern: Pattern
    text: str | None
    alias: Any

    def __instancecheck__(cls, value: object) -> bool:
        return not cls.__instancecheck_str__(value)

    def __instancecheck_str__(cls, value: object) -> str:
        """Why `value` does not fit, or an empty string if it fits."""
        if not is_tensor(value):
            return f"expected a tensor, got {type(value).__name__}"
        return _misfit(cls, value._meta) or _misfit_in_jaxtyping(cls.text, value)

    def __getitem__(cls, parameters: object) -> Hint:
        return typed_hint(cls.alias[parameters])

    def __repr__(cls) -> str:
        return f"gradten.{cls.__name__}"


@lru_cache(4096)
def _misfit(hint: Hint, meta: Any) -> str:
    try:
        verify("annotation", [Claim("the tensor", hint.pattern, meta.spec)], Bindings())
    except TensorError as error:
        return str(error).removeprefix("annotation: ")
    return ""


def _misfit_in_jaxtyping(text: str | None, value: Tensor) -> str:
    """Check again by jaxtyping's hint, since only that can reach the variables of `@jaxtyped`."""
    jaxtyping = sys.modules.get("jaxtyping")
    if text is None or jaxtyping is None:
        return ""
    try:
        problem: str = jaxtyping.Shaped[Tensor, text].__instancecheck_str__(value)
    except (jaxtyping.AnnotationError, SyntaxError, ValueError):
        return ""  # jaxtyping has not met a variable, or cannot read an expression like "in+1".
    return problem


def _hint(name: str, pattern: Pattern, text: str | None, alias: object) -> Hint:
    # beartype caches by `repr`, so different hints need different names.
    members = {"pattern": pattern, "text": text, "alias": alias, "__module__": "gradten"}
    return Hint(name, (), members)


def pattern_of(annotation: object) -> Pattern | None:
    """What an annotation of ours or of jaxtyping's says, if it is about a tensor."""
    if isinstance(annotation, type) and issubclass(annotation, Tensor):
        return ANY_TENSOR
    if isinstance(annotation, Hint):
        return annotation.pattern
    if isinstance(annotation, TypeVar):
        return pattern_of(annotation.__bound__)
    if not isinstance(annotation, type) or not hasattr(annotation, "dim_str"):
        return None
    foreign: Any = annotation
    base = pattern_of(foreign.array_type)
    if base is None:
        return None
    allowed = dtypes.SPELLINGS.get(foreign.dtype.__name__)
    if allowed is None:
        allowed = frozenset(d for name, d in dtypes.BY_NAME.items() if name in foreign.dtypes)
    return combine_spellings(base, allowed, parse_shape(foreign.dim_str), Scoping.LOCAL)


class Spelling:
    """The class of `Float`, `Int` and the like, which give a `Hint` when they are subscripted."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name

    @public
    def __getitem__(self, parameters: object) -> object:
        match parameters:
            case (base, str(text)):
                if pattern_of(base) is not None:
                    return _short_hint(self._name, base, text)
                import jaxtyping

                return getattr(jaxtyping, self._name)[base, text]
        raise ArgumentError(
            "expected a tensor type and a shape string",
            remedy=f'write it as in {self._name}[Tensor, "batch d"]',
        ).during(self._name)


@lru_cache(4096)
def _short_hint(spelling: str, base: object, text: str) -> Hint:
    with during(spelling):
        pattern = combine_spellings(
            pattern_of(base) or ANY_TENSOR,
            dtypes.SPELLINGS[spelling],
            parse_shape(text),
            Scoping.LOCAL,
        )
    name = f"{spelling}[{'Tensor' if base is Tensor else base}, {text!r}]"
    return _hint(name, pattern, None if getattr(base, "text", None) else text, None)


@public
@lru_cache(4096)
def typed_hint(alias: Any) -> Hint:
    """The hint for `Tensor[Gradient, Layout, ...]`, from the alias that `Generic` makes of it."""
    spec, links = UNCHECKED, []
    for kind, argument in zip(KINDS, get_args(alias), strict=False):
        if isinstance(argument, TypeVar) and kind == "shape":
            spec = spec.shaped([Group(_var(argument))])
        elif isinstance(argument, TypeVar):
            links.append((kind, _var(argument)))
        elif argument not in (Any, object):
            value = _KIND_READERS[kind](argument)
            if value is _INVALID:
                reason = WRONG_KIND.format(kind=kind, got=getattr(argument, "__name__", argument))
                raise ArgumentError(reason).during("Tensor")
            spec = replace(spec, **{kind: value})
    name = repr(alias).removeprefix("gradten.").replace(f"{Dim.__module__}.", "")
    return _hint(name, Pattern(spec, Scoping.TYPED, tuple(links)), None, alias)


_INVALID: Any = object()


def _var(parameter: TypeVar | TypeVarTuple) -> Var:
    return Var(parameter.__name__)


def _members(argument: object) -> tuple[object, ...]:
    return get_args(argument) if get_origin(argument) in (Union, UnionType) else (argument,)


def _literal(argument: object) -> object:
    """The value of `Literal[value]`, else `None`."""
    values = get_args(argument) if get_origin(argument) is Literal else ()
    return values[0] if len(values) == 1 else None


def _one_of(argument: object, choices: dict[object, object]) -> object:
    members = _members(argument)
    if any(member not in choices for member in members):
        return _INVALID
    return choices[argument] if len(members) == 1 else None


def _device(argument: object) -> object:
    if get_origin(argument) is CUDA:
        index = _literal(get_args(argument)[0])
        return CUDA(index if isinstance(index, int) else None)
    if len(members := _members(argument)) > 1:
        return _INVALID if _INVALID in map(_device, members) else None
    return _one_of(argument, {CPU: CPU(), CUDA: CUDA()})


def _dtype(argument: object) -> DTypes:
    members = _members(argument)
    allowed = frozenset(dtype for dtype in dtypes.ALL if dtype in members)
    return allowed if len(allowed) == len(members) else _INVALID


def _shape(argument: object) -> tuple[Item, ...]:
    if argument is Shape or len(_members(argument)) > 1:
        return ANY_SHAPE
    return tuple(map(_item, get_args(argument))) if get_origin(argument) is Shape else _INVALID


def _item(argument: Any) -> Item:
    if argument is Any or argument is Dim or len(_members(argument)) > 1:
        return ANY_AXIS
    if isinstance(argument, TypeVar):
        return Axis(Loose(link=_var(argument)), variable(_var(argument)))
    if get_origin(argument) is Dim:
        name, size = (*get_args(argument), Any)[:2]
        return Axis(_name(name), _size(size))
    if getattr(argument, "__unpacked__", False) or repr(get_origin(argument)).endswith("Unpack"):
        packed = get_args(argument)[0]
        return Group(_var(packed) if isinstance(packed, TypeVarTuple) else None)
    raise ShapeError(
        "a Shape holds only Dims", remedy='write Dim[Literal["batch"], Literal[32]]'
    ).during("Tensor")


def _name(argument: object) -> Name:
    if isinstance(argument, TypeVar):
        return Loose(link=_var(argument))
    if argument is None or argument is type(None):
        return None
    return name if isinstance(name := _literal(argument), str) else ANY_NAME


def _size(argument: object) -> Size:
    if isinstance(argument, TypeVar):
        return variable(_var(argument))
    return size if isinstance(size := _literal(argument), int) else None


_KIND_READERS: dict[str, Any] = {
    "gradient": lambda argument: _one_of(argument, {WithGradient: True, WithoutGradient: False}),
    "layout": lambda argument: _one_of(argument, {Dense: Dense, Sparse: Sparse}),
    "device": _device,
    "dtype": _dtype,
    "shape": _shape,
}
