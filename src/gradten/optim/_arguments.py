"""Checks of the numbers and flags that configure training."""

import math
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache

from gradten._core.arguments import as_float, number
from gradten._core.boundary import during
from gradten._rules.common.values import as_flag
from gradten.errors import ArgumentError

_OTHER_NAMES = {"learning_rate": "lr", "epsilon": "eps", "beta1": "betas", "beta2": "betas"}


def as_real(
    name: str, value: object, low: float = 0, high: float = math.inf, ends: str = "[)"
) -> float:
    """Require a number from `low` to `high`. `ends` tells which are included, as in "[)"."""
    given = number(value)
    if type(given) not in (int, float):
        raise ArgumentError(f"{name} must be a number, got {given!r}")
    x = as_float(given)
    if not (low < x < high or (x == low and ends[0] == "[") or (x == high and ends[1] == "]")):
        raise ArgumentError(f"{name} must be in {ends[0]}{low}, {high}{ends[1]}, got {given}")
    return x


def as_whole(name: str, value: object, least: int = 0) -> int:
    given = number(value)
    if type(given) is not int or given < least:
        raise ArgumentError(f"{name} must be an int of at least {least}, got {given!r}")
    return given


def check_switches(optimizer: object, differentiable: object, **switches: object) -> None:
    """Check the arguments by which PyTorch chooses an implementation. Here there is only one."""
    with during(type(optimizer).__name__):
        for name, value in switches.items():
            as_flag(name, False if value is None else value)
        if as_flag("differentiable", differentiable):
            raise ArgumentError(
                "no gradient passes through a fused step",
                remedy="compute the new weights with gt.grad(..., create_graph=True) instead",
            )


def read_reals(options: Mapping[str, object], *names: str) -> list[float]:
    return [as_real(name, options[name]) for name in names]


def read_flags(options: Mapping[str, object], *names: str) -> list[bool]:
    return [bool(as_flag(name, options[name])) for name in names]


def read_betas(options: Mapping[str, object]) -> list[float]:
    betas = options["betas"]
    if not isinstance(betas, Sequence) or len(betas) != 2:
        raise ArgumentError(f"betas must be two numbers, got {betas!r}")
    return [as_real(f"betas[{i}]", beta, 0, 1) for i, beta in enumerate(betas)]


@lru_cache(256)
def refuse_misspelling(key: str, options: tuple[str, ...]) -> None:
    """Refuse a key that is nearly one of the `options`. One such as `lr_scale` or `eps2` passes."""
    others = [each for each in options if each not in key or key == f"{each}s"]
    meant = [_OTHER_NAMES.get(key), *get_close_matches(key.lower(), others, 1, 0.8)]
    if found := [each for each in meant if each in options]:
        raise ArgumentError(f"there is no option {key!r}", remedy=f"did you mean {found[0]!r}?")
