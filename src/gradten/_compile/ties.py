"""How the tensors of a call hang together: which of them are views of those that it writes to.

A view of a tensor that the call leaves alone is an input like any other. But a view of a written
tensor is *tied*: the program derives it from its root, so a replay needs the same kind of view.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from gradten._compile.steps import Step
from gradten._compile.tracer import Tracer
from gradten._core.aliases import Copy, View, is_twin, living
from gradten._core.dispatch import plan_of
from gradten._core.plans import Host
from gradten._core.storage import Value, is_tensor


class Tie(NamedTuple):
    """The value at the place `view` is a view of that at the place `root`, made by `way`."""

    view: int
    root: int
    way: object


def _chain(view: View) -> list[View]:
    """The views that lead from the root to this one."""
    chain = [view]
    while isinstance(parent := chain[-1].parent, View):
        chain.append(parent)
    return chain[::-1]


def has_index_tensors(view: View) -> bool:
    return any(is_tensor(index) for each in _chain(view) for index in each.step.indices)


def way_to(view: View) -> object:
    """Equal for two views that show the same elements of their roots, in the same graph."""
    return [
        (op, meta, [host._value.data for host in hosts], options, each.tracks, each.heads)
        for each in _chain(view)
        for op, meta, hosts, options in (each.step,)
    ]


def sources(value: Value, live: bool = False) -> Iterator[Value]:
    """The values in which a write to `value` would land; if `live`, those whose writes it feels."""
    while True:
        if value.root is not None:
            yield (value := value.root)
        found = living(value.origin)
        if found is None or (live and not (isinstance(value, Copy) or is_twin(value))):
            return
        yield (value := found[0])


def derivation(tracer: Tracer, view: View, root: int, result: int) -> Iterator[Step]:
    """The steps that give the variable `result` of a view from the variable of its root."""
    variable, variables = root, tracer.variables
    for each in _chain(view):
        op, meta, hosts, options = each.step
        plan = plan_of(op, (Host(None, meta), *hosts), options)
        operands = (variable, *[variables.constant(host._value.data) for host in hosts])
        variable = result if each is view else variables.new(plan.meta)
        yield Step(plan.kernel, operands, (variable,), plan.operation, view=True)


def follow_ties(ties: Sequence[Tie], values: list[Value]) -> bool:
    """Whether the ties hold. The roots that have no other place are added to `values`."""
    for place, root, way in ties:
        view = values[place]
        if not isinstance(view, View) or has_index_tensors(view) or way_to(view) != way:
            return False
        if root == len(values):
            values.append(view.root)
        elif values[root] is not view.root:
            return False
    return True


def feels_writes(value: Value, written: Collection[Value]) -> bool:
    return any(source in written for source in sources(value, live=True))
