"""Merging chains of pointwise steps, so that each chain runs as one kernel.

If only pointwise steps read a result, that result is not stored, and each reader computes it again.
So the gradient of a chain recomputes the chain from its input, in one pass over memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

from gradten._compile.steps import Step, Variables
from gradten._formulas.expr import Expr, Input, replace_nodes, truth
from gradten._formulas.formula import Formula

_MAX_COPIES = 3
"""The most kernels that may each compute the same step."""

_MAX_SOURCES = 2
"""The most full-size arrays that a step may depend on, if several kernels are to compute it."""

_MAX_STEPS = 32
_MAX_ARRAYS = 8
_FUSED_DTYPES = ("float32", "float64")


def fuse(steps: Sequence[Step], variables: Variables, outputs: Collection[int]) -> list[Step]:
    """Steps that give the same `outputs` in fewer kernels."""
    groups = _groups(steps, variables, set(outputs))
    merged = []
    for index, members in sorted(groups.items()):
        chain = [steps[member] for member in reversed(members)]
        merged.append(steps[index] if len(chain) == 1 else _merge(chain, variables))
    return merged


def _groups(steps: Sequence[Step], variables: Variables, outputs: set[int]) -> dict[int, list[int]]:
    """For each step whose result is stored, the indices of the steps in its kernel, last first."""
    fusible = [_is_fusible(step, variables) for step in steps]
    sources = _sources(steps, fusible, variables)
    groups: dict[int, list[int]] = {}
    arrays: dict[int, set[int]] = {}
    readers: defaultdict[int, set[int]] = defaultdict(set)
    barrier = len(steps)

    def can_join(root: int, step: Step, operands: set[int]) -> bool:
        into, meta = variables.meta(steps[root].results[0]), variables.meta(step.results[0])
        return (
            root <= barrier
            and steps[root].compute == step.compute
            and into.dtype.is_floating_point
            and into.shape == meta.shape
            and len(groups[root]) < _MAX_STEPS
            and len(arrays[root] | operands) - 1 <= _MAX_ARRAYS
        )

    for index in reversed(range(len(steps))):
        step, roots = steps[index], set[int]()
        operands = {variable for variable in step.operands if variables.metas[variable]}
        if fusible[index] and (result := step.results[0]) not in outputs:
            roots = readers[result]
            # A bool mask is smaller than the numbers that it is made from, so it is stored and not
            # computed several times.
            shareable = len(sources[result]) <= _MAX_SOURCES
            shareable &= variables.meta(result).dtype.is_floating_point
            if len(roots) > (_MAX_COPIES if shareable else 1):
                roots = set()
            if not all(fusible[root] and can_join(root, step, operands) for root in roots):
                roots = set()
        for root in roots:
            groups[root].append(index)
            arrays[root] = arrays[root] - {step.results[0]} | operands
        if not roots:
            groups[index], arrays[index], roots = [index], operands, {index}
        for variable in step.operands:
            readers[variable] |= roots
        # No step is merged into a kernel after a write. The write would have to copy its whole
        # target to keep the old values for that kernel.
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
    is_unrounded = meta.array_type.dtype in (step.compute, "bool")
    return is_unrounded and meta.backend.fuses(step.formula, meta.array_type)


def _sources(
    steps: Sequence[Step], fusible: Sequence[bool], variables: Variables
) -> dict[int, set[int]]:
    """The full-size arrays that each fusible result depends on, up to one more than the limit."""
    sources: dict[int, set[int]] = {}
    for step in (step for step, fuses in zip(steps, fusible, strict=True) if fuses):
        shape, found = variables.meta(step.results[0]).shape, set[int]()
        for variable in step.operands:
            if (meta := variables.metas[variable]) and meta.shape == shape:
                found |= sources.get(variable, {variable})
        sources[step.results[0]] = set(sorted(found)[: _MAX_SOURCES + 1])
    return sources


def _merge(chain: Sequence[Step], variables: Variables) -> Step:
    """One step whose formula is that of the whole chain."""
    values: dict[int, Expr] = {}
    operands: list[int] = []
    for step in chain:
        for variable in step.operands:
            if variable not in values:
                values[variable] = Input(f"a{len(operands)}")
                operands.append(variable)
        assert step.formula is not None
        arguments = [values[variable] for variable in step.operands]
        inputs = map(Input, step.formula.inputs)
        value = replace_nodes(step.formula.body, dict(zip(inputs, arguments, strict=True)))
        is_float = variables.meta(step.results[0]).dtype.is_floating_point
        values[step.results[0]] = value if is_float else truth(value)
    last = chain[-1]
    formula = _formula(len(operands), values[last.results[0]])
    result = variables.meta(last.results[0])
    types = [meta.array_type if (meta := variables.metas[v]) else None for v in operands]
    kernel = result.backend.pointwise(formula, types, last.compute, result.array_type)
    return last._replace(kernel=kernel, operands=tuple(operands), formula=formula)


@lru_cache(1024)
def _formula(inputs: int, body: Expr) -> Formula:
    """Equal chains, as in a model's layers, get one `Formula` object, and so share a kernel."""
    return Formula("fused", tuple(f"a{i}" for i in range(inputs)), body)
