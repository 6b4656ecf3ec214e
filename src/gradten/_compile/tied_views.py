"""Views of the tensors that a traced call writes to.

A view of a tensor that the call only reads is an input like any other. A view of a written tensor
is *tied* to its root: the program derives the view from the root, so that it sees the writes. A
replay then needs the same kind of view of the corresponding root.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from gradten._compile.steps import Step
from gradten._compile.tracer import Tracer
from gradten._core.aliases import Copy, View, is_twin, live_origin
from gradten._core.dispatch import plan_of
from gradten._core.plans import Host
from gradten._core.storage import Value, is_tensor


class Tie(NamedTuple):
    """The value in the slot `view` must be a view of that in the slot `root`, made as by `path`."""

    view: int
    root: int
    path: object


def _chain(view: View) -> list[View]:
    """The views that lead from the root to `view`, in that order."""
    chain = [view]
    while isinstance(parent := chain[-1].parent, View):
        chain.append(parent)
    return chain[::-1]


def has_index_tensors(view: View) -> bool:
    return any(is_tensor(index) for each in _chain(view) for index in each.step.indices)


def path_to(view: View) -> object:
    """A description that is equal for views which select the same elements and track alike."""
    return [
        (op, meta, [host._value.data for host in hosts], options, each.tracks, each.has_own_node)
        for each in _chain(view)
        for op, meta, hosts, options in (each.step,)
    ]


def write_targets(value: Value, live: bool = False) -> Iterator[Value]:
    """The values in which a write to `value` would land, nearest first.

    With `live`, only those whose own writes show in `value`, which leaves out a snapshot's origin.
    """
    while True:
        if value.root is not None:
            yield (value := value.root)
        found = live_origin(value.origin)
        if found is None or (live and not (isinstance(value, Copy) or is_twin(value))):
            return
        yield (value := found[0])


def derivation_steps(tracer: Tracer, view: View, root: int, result: int) -> Iterator[Step]:
    """The steps that compute a view, as the variable `result`, from the variable `root`."""
    variable, variables = root, tracer.variables
    for each in _chain(view):
        op, meta, hosts, options = each.step
        plan = plan_of(op, (Host(None, meta), *hosts), options)
        operands = (variable, *[variables.constant(host._value.data) for host in hosts])
        variable = result if each is view else variables.new(plan.meta)
        yield Step(plan.kernel, operands, (variable,), plan.operation, view=True)


def follow_ties(ties: Sequence[Tie], values: list[Value]) -> bool:
    """Whether a call's `values` have these ties. A root that has no slot yet is appended."""
    for slot, root, path in ties:
        view = values[slot]
        if not isinstance(view, View) or has_index_tensors(view) or path_to(view) != path:
            return False
        if root == len(values):
            values.append(view.root)
        elif values[root] is not view.root:
            return False
    return True


def sees_writes(value: Value, written: Collection[Value]) -> bool:
    """Whether a write to one of the `written` values changes what `value` shows."""
    return any(source in written for source in write_targets(value, live=True))
