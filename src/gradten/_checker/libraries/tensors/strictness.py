"""`tensor-unchecked`: the places at which knowledge of a shape is lost, each reported once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gradten._checker import integers, sequences
from gradten._checker.classes import Instance
from gradten._checker.contracts import refusals
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import tensor
from gradten._checker.run import Problem, Run, Site
from gradten._checker.values import Opaque
from gradten._spec import dtypes
from gradten._spec.printing import show
from gradten._spec.spec import Axis, Spec

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors.applying import Application

_REMEDY = '  say what it is with .checked("..."), or accept it with .unchecked("shape")'
_SIZE_REMEDY = "; an int that is annotated gt.Size is checked too"


def is_loose(spec: Spec) -> bool:
    """Whether some size, or the number of dims, is unchecked."""
    return any(
        integers.is_unnamed(item.size) if isinstance(item, Axis) else item.var is None
        for item in spec.shape
    )


def check_operands(run: Run, operation: str, operands: Iterable[object], is_lost: bool) -> bool:
    """Point out the operands that arrive unchecked, and say whether there were any such.

    A value of an unknown type matters only if the result `is_lost`. It may be a mere number.
    """
    found = False
    for operand in operands if run.strict else ():
        if isinstance(operand, tensor.Tensor):
            if not is_loose((own := operand.now(run)).made_spec):
                continue
            why, own.why, own.is_used = own.why, None, True
        elif isinstance(operand, Opaque) and operand.kind is None and is_lost:
            why, operand.why = operand.why, None
        else:
            continue
        found = True
        if why is not None:
            called = repr(operand.label) if operand.label.isidentifier() else "an operand"
            reason = why or "its type is Any"
            report(run, f"{operation}: {called} is unchecked: {reason}\n{_REMEDY}")
    return found


def check_call(call: Application, result: object) -> None:
    """A shape that is unchecked because an operand's was has been pointed out before."""
    run = call.run
    _check_dtypes(call, result)
    tensors = (each for each in sequences.leaves(result) if isinstance(each, tensor.Tensor))
    loose = [each for each in tensors if is_loose(each.made_spec)]
    if check_operands(run, call.name, [*call.tensors, *call.unknown_tensors], bool(loose)):
        return
    unknowns = [each for each in call.unknowns if each.kind is None]
    if loose and not (unknowns and all(each.why is None for each in unknowns)):
        shown = show(refusals.without_unnamed(loose[0].made_spec))
        cause = next((f"\n  an argument is not known: {x.why}" for x in unknowns if x.why), "")
        remedy = _REMEDY + (_SIZE_REMEDY if loose[0].made_spec.rank is not None else "")
        problem = report(
            run, f"{call.name}: the result is partly unchecked: {shown}{cause}\n{remedy}"
        )
        for each in loose:
            each.loss = problem
    elif not loose and call.state and "nn.Embedding" not in call.name:
        weight = call.state.made_spec
        if weight.rank is not None and is_loose(weight):
            shown = show(refusals.without_unnamed(weight))
            remedy = "  annotate the int that the layer is built with as gt.Size"
            report(run, f"{call.name}: the layer's weight is partly unchecked: {shown}\n{remedy}")


def _check_dtypes(call: Application, result: object) -> None:
    """Point out an operand whose dtype depends on the path, unless the call converts it."""
    operands = [each.now(call.run) for each in (*call.tensors, call.state) if each]
    if (
        len(operands) == 1
        and isinstance(result, tensor.Tensor)
        and len(dtypes.presumed(result.made_spec.dtype)) == 1
    ):
        return
    for own in operands:
        if own.has_mixed_dtype:
            own.has_mixed_dtype = False
            shown = show(refusals.without_unnamed(own.made_spec))
            message = f"{call.name}: an operand's dtype differs between branches or rounds: {shown}"
            remedy = '  convert it with .to(dtype), or accept it with .unchecked("dtype")'
            report(call.run, f"{message}\n{remedy}")


def _is_optimizer(value: object) -> bool:
    bases = value.cls.mro if isinstance(value, Instance) else ()
    return any(base.dotted_name == "gradten.optim.Optimizer" for base in bases)


def retract(run: Run, tensors: Iterable[tensor.Tensor]) -> None:
    """The program has said what these tensors are, so their making needs no report."""
    notices = run.state(table.notices)
    for each in tensors:
        if each.loss and not each.is_used:
            notices[:] = [problem for problem in notices if problem is not each.loss]


def report(
    run: Run, message: str, site: Site | None = None, code: str = "tensor-unchecked"
) -> Problem | None:
    """A report outlasts a path that is discarded, since its cause is not reported a second time."""
    if not run.strict or run.modes.get("variant"):
        return None
    # What a function with shapes does is judged by its proof, whatever its callers know.
    called = (frame.entry for frame in run.frame.stack() if frame.call and frame.entry)
    if code == "tensor-unchecked" and any(entry.contract.is_proved for entry in called):
        return None
    # An optimiser is meant for parameters of any shape.
    if code == "tensor-unchecked" and any(_is_optimizer(f.receiver) for f in run.frame.stack()):
        return None
    problem = Problem(site or run.site, code, message, (), run.calls, bool(run.proof))
    run.state(table.notices).append(problem)
    return problem
