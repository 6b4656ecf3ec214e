"""A class that always splits one of its sizes by another must be given sizes that divide.

A proof assumes that `width` is a multiple of `heads`. Here that is checked for each object that the
program makes, whether or not the program ever calls the object.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradten._checker import classes, functions, integers
from gradten._checker.contracts.hints import CLASS_SCOPE
from gradten._checker.run import Guard, Problem, Run, Site
from gradten._spec import sizes
from gradten._spec.sizes import Poly, Quotient, Size, Var
from gradten._spec.spec import Axis, Spec

SPLITTING = ("rearrange", "reduce", "replicate", "reshape", "view", "unflatten", "chunk")


class _Construction(NamedTuple):
    cls: classes.Class
    words: dict[str, Size]
    site: Site
    """Where the program makes the outermost object, of which this one may be a part."""
    outermost: str


def _constructions(run: Run) -> list[_Construction]:
    return []


def _divisions(run: Run) -> dict[classes.Class, dict[Quotient, ast.AST]]:
    return {}


def note_construction(run: Run, constructor: functions.Function, words: dict[str, Size]) -> None:
    if constructor.owner is None or run.catchers or run.modes.get("option"):
        return
    if run.proof and run.modes.get("variant"):
        return
    site, name = run.site, constructor.owner.name
    for frame in run.frame.stack():
        if frame.function and frame.function.is_constructor:
            if not frame.call:
                return  # A proof has made up this object, and the program may never make one.
            site = frame.call
            name = frame.receiver.cls.name if isinstance(frame.receiver, classes.Instance) else name
    if run.present_guard() < Guard.HUSHED:
        run.state(_constructions).append(_Construction(constructor.owner, words, site, name))


def _handed_over(run: Run) -> set[classes.Class]:
    return set()


def newly_constructed(run: Run) -> list[classes.Class]:
    """The classes that the program has constructed, but for those that an earlier call gave."""
    earlier = run.state(_handed_over)
    found = dict.fromkeys(made.cls for made in run.state(_constructions) if made.cls not in earlier)
    earlier.update(found)
    return list(found)


def may_split(function: ast.AST) -> bool:
    """Whether a function's text names an operation that splits a dim."""
    names = (getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(function))
    return any(name in SPLITTING for name in names)


def _quotients(specs: list[Spec]) -> Iterator[Quotient]:
    for axis in (item for spec in specs for item in spec.shape if isinstance(item, Axis)):
        for monomial, _ in axis.size.terms if isinstance(axis.size, Poly) else ():
            yield from (atom for atom in monomial if isinstance(atom, Quotient))


def note_split(run: Run, operands: list[Spec], results: list[Spec]) -> None:
    """Remember the divisions that the method under proof has assumed to be exact."""
    receiver = run.frame.receiver
    is_plain = run.present_guard() is Guard.CERTAIN and not run.frame.call
    if is_plain and isinstance(receiver, classes.Instance):
        for quotient in set(_quotients(results)) - set(_quotients(operands)):
            used = sizes.variables(sizes.variable(quotient))
            if all(var.scope == CLASS_SCOPE for var in used):
                run.state(_divisions).setdefault(receiver.cls, {})[quotient] = run.node


def problems(run: Run) -> Iterator[Problem]:
    """The constructions whose sizes do not divide, unless a call has shown that mistake already."""
    refused = {problem.site.node for problem in run.problems if problem.is_sure}
    for made in run.state(_constructions):
        values = {Var(word, CLASS_SCOPE): size for word, size in made.words.items()}
        for quotient, node in run.state(_divisions).get(made.cls, {}).items():
            words = quotient.numerator, quotient.denominator
            whole, parts = (integers.substitute(word, values) for word in words)
            if isinstance(whole, int) and isinstance(parts, int) and parts and whole % parts:
                shown = [
                    str(number) if word == number else f"{word}={number}"
                    for word, number in zip(words, (whole, parts), strict=True)
                ]
                message = (
                    f"{made.outermost}: {shown[0]} is not divisible by {shown[1]}, "
                    "though the class splits it into that many parts"
                )
                if node not in refused:
                    yield Problem(made.site, "tensor-shape", message, (), (), in_proof=False)
