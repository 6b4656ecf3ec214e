"""Running a user's rule before their operation, on the arguments as the checker passes them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache, wraps
from typing import Any

from gradten._annotations.checked.verdicts import declared_names
from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.storage import Meta, is_tensor
from gradten._extending.graph import bind
from gradten._ops.compose import relabel
from gradten._rules.common.values import Entries, UncheckedDim, Unknown, is_dtype
from gradten._rules.custom import UserRule
from gradten._spec.kinds import CPU, CUDA
from gradten._spec.matching import check_kinds, unify_shapes
from gradten._spec.printing import count, show
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, GradientError, TensorError

_VERDICTS = 2048

_Key = tuple[type, Any]
"""An argument with its type, since a cache would take `True` and `1.0` for `1`."""


def under_rule(function: Callable[..., Any], given: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that a rule judges each call, and its result must fit the rule's type."""
    name, signature = function.__name__, inspect.signature(function)
    rule = given if isinstance(given, UserRule) else UserRule(name, given)
    _check_fits(rule, name, signature)
    gathered = [key for key, p in signature.parameters.items() if p.kind is p.VAR_KEYWORD]

    @lru_cache(_VERDICTS)
    def verdict(*keys: tuple[str, _Key]) -> Spec | tuple[Spec, ...]:
        spec = rule(**{parameter: _value(key) for parameter, key in keys})
        if spec is None or not all(isinstance(each, Spec) for each in _as_tuple(spec)):
            kind = type(spec).__name__
            raise ArgumentError(f"the rule must return a Spec, or one for each result, got {kind}")
        return spec

    @public
    @wraps(function)
    def call(*arguments: object, **keywords: object) -> object:
        try:
            passed = bind(signature, arguments, keywords).arguments
            keys = [
                (key, _key(tuple(value.items()) if key in gathered else value))
                for key, value in passed.items()
                if key in rule.parameters
            ]
            spec = verdict(*keys)
            result = function(*arguments, **keywords)
            specs, results = _as_tuple(spec), _as_tuple(result)
            if len(specs) != len(results):
                types = count(len(specs), "type")
                raise ArgumentError(f"the rule gives {types} for {count(len(results), 'result')}")
            named = [
                relabel(y, _names(name, own, y._meta))
                for own, y in zip(specs, results, strict=True)
            ]
            return named[0] if is_tensor(result) else getattr(type(result), "_make", tuple)(named)
        except TensorError as error:
            error.during(name)
            raise

    return call


def _as_tuple(value: object) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _check_fits(rule: UserRule, name: str, signature: inspect.Signature) -> None:
    """Refuse a rule that the checker could not call: it passes only given arguments, by name."""
    if rule.name != name:
        raise ArgumentError(f"the rule is registered for {rule.name}")
    for ours in inspect.signature(rule.function).parameters.values():
        theirs = signature.parameters.get(ours.name)
        if theirs is None or ours.kind not in (ours.POSITIONAL_OR_KEYWORD, ours.KEYWORD_ONLY):
            raise ArgumentError(
                f"the rule's parameter {ours.name} must be a plain one that the function has too"
            )
        variadic = theirs.kind in (ours.VAR_POSITIONAL, ours.VAR_KEYWORD)
        default = () if variadic else theirs.default
        if default is not ours.empty and _key(ours.default) != _key(default):
            raise ArgumentError(f"the rule's parameter {ours.name} needs the default {default!r}")


def _key(value: object) -> _Key:
    if is_tensor(value):
        return Meta, value._meta
    if isinstance(value, tuple | list):
        return tuple, tuple(map(_key, value))
    if isinstance(value, Mapping):
        return Entries, _key(tuple(value.items()))
    if isinstance(value, UncheckedDim):
        return _key(value.dim)
    if isinstance(value, type) and is_dtype(value):
        return frozenset, frozenset({value})
    plain = value if isinstance(value, str | CPU | CUDA) else number(value)
    if plain is None or isinstance(plain, int | float | str | CPU | CUDA):
        return type(plain), plain
    return Unknown, Unknown(type(value))


def _value(key: _Key) -> Any:
    kind, content = key
    if kind is tuple:
        return tuple(map(_value, content))
    if kind is Entries:
        return Entries(_value(content))
    return content.spec if kind is Meta else content


@lru_cache(_VERDICTS)
def _names(operation: str, claim: Spec, result: Meta) -> tuple[str | None, ...]:
    """The dim names of a result, which must fit `claim`. Where the rule gives none, they stay."""
    try:
        check_kinds(claim, result.spec)
        unify_shapes(claim.shape, result.plain.spec.shape)
    except TensorError as error:
        remedy = "take the rule's kinds from rules.combine(...) of all the tensor arguments"
        raise type(error)(
            f"the result does not fit the rule: {error.reason}",
            remedy=remedy if isinstance(error, GradientError) else None,
        ).during(operation, [("rule", show(claim)), ("result", show(result.spec))]) from None
    return declared_names(result, claim.shape)
