"""Chains of pointwise steps, merged into one formula each.

A step whose readers are all pointwise is never stored: each step that is stored evaluates it
again. So a chain's gradient recomputes the chain from its input, in the same pass over memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

from gradten._compile.steps import Step, Variables
from gradten._formulas.expr import Call, Expr, Input, call, truth, walk
from gradten._formulas.formula import Formula

_MAX_COPIES = 3
"""How many kernels may evaluate one step."""

_MAX_SOURCES = 2
"""How many full-size arrays a step may come from, if several kernels are to read them for it."""

_MAX_STEPS = 32
_MAX_ARRAYS = 8
_FUSED_DTYPES = ("float32", "float64")


def fused(steps: Sequence[Step], variables: Variables, outputs: Collection[int]) -> list[Step]:
    """Steps that give the same `outputs` in fewer kernels."""
    groups = _groups(steps, variables, set(outputs))
    merged = []
    for index, members in sorted(groups.items()):
        chain = [steps[member] for member in reversed(members)]
        merged.append(steps[index] if len(chain) == 1 else _merged(chain, variables))
    return merged


def _groups(steps: Sequence[Step], variables: Variables, outputs: set[int]) -> dict[int, list[int]]:
    """For each step that is stored, itself and those that it evaluates, last first."""
    fusible = [_is_fusible(step, variables) for step in steps]
    sources = _sources(steps, fusible, variables)
    groups: dict[int, list[int]] = {}
    arrays: dict[int, set[int]] = {}
    readers: defaultdict[int, set[int]] = defaultdict(set)
    barrier = len(steps)

    def takes(root: int, step: Step, own: set[int]) -> bool:
        into, meta = variables.meta(steps[root].results[0]), variables.meta(step.results[0])
        return (
            root <= barrier
            and steps[root].compute == step.compute
            and into.dtype.is_floating_point
            and into.shape == meta.shape
            and len(groups[root]) < _MAX_STEPS
            and len(arrays[root] | own) - 1 <= _MAX_ARRAYS
        )

    for index in reversed(range(len(steps))):
        step, roots = steps[index], set[int]()
        own = {variable for variable in step.operands if variables.metas[variable]}
        if fusible[index] and (result := step.results[0]) not in outputs:
            roots = readers[result]
            # A mask is cheaper to keep than the numbers that it was made from.
            shareable = len(sources[result]) <= _MAX_SOURCES
            shareable &= variables.meta(result).dtype.is_floating_point
            if len(roots) > (_MAX_COPIES if shareable else 1):
                roots = set()
            if not all(fusible[root] and takes(root, step, own) for root in roots):
                roots = set()
        for root in roots:
            groups[root].append(index)
            arrays[root] = arrays[root] - {step.results[0]} | own
        if not roots:
            groups[index], arrays[index], roots = [index], own, {index}
        for variable in step.operands:
            readers[variable] |= roots
        # A read that moved past a write would force the write to copy its whole target.
        if step.mutates or step.replaces is not None:
            barrier = index
    return groups


def _is_fusible(step: Step, variables: Variables) -> bool:
    # A fused kernel would not round a 16-bit float between two steps, as separate kernels do.
    if step.formula is None or step.replaces is not None or step.compute not in _FUSED_DTYPES:
        return False
    if step.follows_layout:
        return False
    meta = variables.meta(step.results[0])
    kept = meta.array_type.dtype in (step.compute, "bool")
    return kept and meta.backend.fuses(step.formula, meta.array_type)


def _sources(
    steps: Sequence[Step], fusible: Sequence[bool], variables: Variables
) -> dict[int, set[int]]:
    """The full-size arrays behind each fusible result; just enough of them to tell too many."""
    sources: dict[int, set[int]] = {}
    for step in (step for step, fuses in zip(steps, fusible, strict=True) if fuses):
        shape, found = variables.meta(step.results[0]).shape, set[int]()
        for variable in step.operands:
            if (meta := variables.metas[variable]) and meta.shape == shape:
                found |= sources.get(variable, {variable})
        sources[step.results[0]] = set(sorted(found)[: _MAX_SOURCES + 1])
    return sources


def _merged(chain: Sequence[Step], variables: Variables) -> Step:
    values: dict[int, Expr] = {}
    operands: list[int] = []
    for step in chain:
        for variable in step.operands:
            if variable not in values:
                values[variable] = Input(f"a{len(operands)}")
                operands.append(variable)
        assert step.formula is not None
        value = _substituted(step.formula, [values[variable] for variable in step.operands])
        is_float = variables.meta(step.results[0]).dtype.is_floating_point
        values[step.results[0]] = value if is_float else truth(value)
    last = chain[-1]
    formula = _formula(len(operands), values[last.results[0]])
    result = variables.meta(last.results[0])
    types = [meta.array_type if (meta := variables.metas[v]) else None for v in operands]
    kernel = result.backend.pointwise(formula, types, last.compute, result.array_type)
    return last._replace(kernel=kernel, operands=tuple(operands), formula=formula)


def _substituted(formula: Formula, arguments: Sequence[Expr]) -> Expr:
    new: dict[Expr, Expr] = dict(zip(map(Input, formula.inputs), arguments, strict=True))
    for node in walk(formula.body):
        if isinstance(node, Call):
            new[node] = call(node.function, *[new[argument] for argument in node.arguments])
        else:
            new.setdefault(node, node)
    return new[formula.body]


@lru_cache(1024)
def _formula(inputs: int, body: Expr) -> Formula:
    """One object for equal chains, as in a model's layers, since kernels are kept by formula."""
    return Formula("fused", tuple(f"a{i}" for i in range(inputs)), body)
