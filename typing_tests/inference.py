"""Comparing a type that the checker infers, a *claim*, with what a run produces, a *fact*.

Each is a tensor's `Spec`, or the name of another type. A claim of `None` says nothing.
"""

import os

import gradten as gt
from gradten._checker import Project, analyse
from gradten._spec import sizes
from gradten._spec.printing import show
from gradten._spec.spec import Axis, Loose, Spec, split
from gradten._spec.unify import devices_clash

HEADER = """\
from math import inf, nan
from typing import Any

import gradten as gt
from gradten import CPU, Dense, Size, Sparse, Tensor, WithGradient, WithoutGradient, nn
"""
PATH = os.path.abspath("program.py")


def check(text, strict=False):
    """The checker's report on a program that is in no file."""
    project = Project([], {PATH: text})
    return analyse(project, [project.source(PATH)], strict=strict, lists_types=True)


def fact_of(value):
    return value._meta.spec if isinstance(value, gt.Tensor) else type(value).__name__


def is_true(claim, fact, values=None, names=True):
    """Whether all that a claim says about tensors holds.

    `values` has the numbers that variables stand for. Any other variable may be any one number.
    """
    if not isinstance(claim, Spec):
        return claim is None or not isinstance(fact, Spec)
    return (
        isinstance(fact, Spec)
        and claim.gradient in (None, fact.gradient)
        and claim.layout in (None, fact.layout)
        and not devices_clash(claim.device, fact.device)
        and fact.dtype <= claim.dtype
        and _has_shape(claim.shape, fact.shape, dict(values or {}), names)
    )


def _has_shape(claim, fact, bound, names):
    head, group, tail = split(claim)
    end = len(fact) - len(tail)
    if end < len(head) or (end > len(head) and not group):
        return False
    within = fact[len(head) : end]
    if group and group.nameless and names and any(axis.name for axis in within):
        return False
    extents = tuple(axis.size for axis in within)
    if group and group.var and bound.setdefault(group.var.name, extents) != extents:
        return False
    for own, axis in zip(head + tail, fact[: len(head)] + fact[end:], strict=True):
        if variable := sizes.as_variable(own.size):
            bound.setdefault(variable.name, axis.size)
        if sizes.substitute(own.size, lambda var: bound.get(var.name)) not in (None, axis.size):
            return False
        if names and not isinstance(own.name, Loose) and own.name != axis.name:
            return False
    return True


def has_known_shape(claim):
    """Whether each size is a number, or is made of variables that the program has named."""
    return isinstance(claim, Spec) and all(
        (item.size if isinstance(item, Axis) else item.var) is not None for item in claim.shape
    )


def spell(*types):
    """The short form of each claim or fact, and what that form leaves out."""
    return " | ".join(map(_spell, types)) or "nothing"


def _spell(type):
    if not isinstance(type, Spec):
        return type or "Any"
    gaps = [kind for kind in ("gradient", "layout", "device") if getattr(type, kind) is None]
    gaps += ["a name"] * any(isinstance(getattr(i, "name", None), Loose) for i in type.shape)
    return show(type) + (f" (unchecked: {', '.join(gaps)})" if gaps else "")
