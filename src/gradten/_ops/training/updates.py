"""The operations of the optimisers, which take many tensors at once and write in place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gradten._backend.complex_numbers import PARTS, pairs
from gradten._backend.protocol import Array, Kernel
from gradten._backend.updates import Updater, is_packed
from gradten._core.dispatch import Host, Operand, Plan, apply, copy_of, operation, overwrite
from gradten._core.interception import any_interceptor, is_computing
from gradten._core.places import locate
from gradten._core.storage import Meta, next_version
from gradten._core.type_aliases import Tensor
from gradten._core.writing import store
from gradten._formulas.training import updates as formulas
from gradten._formulas.training.updates import Update
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten._spec.kinds import Dense
from gradten._spec.spec import Spec

_STEP = "optimizer.step"
_NO_FACTOR = Host(None, None)


class InPlacePlan(Plan):
    """A plan whose kernel `writes` to the operands at these positions. Its result means nothing."""

    __slots__ = ("replayed", "writes")
    writes: tuple[int, ...]
    replayed: Kernel
    """The kernel for `gt.compile`, which is quicker once it has been compiled."""


def wide_dtype(dtype: DType) -> DType:
    """The dtype that arithmetic on a float or complex dtype is done in."""
    return dtype if dtype is dtypes.float64 or dtype.is_complex else dtypes.float32


@operation(Rule(_STEP, lambda settings, *_: settings))
def _UPDATE(result: Meta, settings: Meta, factor: Meta | None, *rest: Meta | Update) -> Plan:
    *operands, update = rest
    gradient = operands[1]
    assert isinstance(update, formulas.Update)
    assert isinstance(gradient, Meta)
    updates, dtype = gradient.backend.updates, gradient.array_type.dtype
    width = 3 + len(update.moments) + (gradient.dtype is not wide_dtype(gradient.dtype))

    is_complex, dtype = dtype in PARTS, PARTS.get(dtype, dtype)

    def kernel(run: Updater, settings: Array, factor: Array | None, *arrays: Array) -> Array:
        if is_complex:  # Each part is updated as a real number. A row starts with its count.
            arrays = tuple(pairs(x) if i % width else x for i, x in enumerate(arrays))
        run(settings, factor, [arrays[i : i + width] for i in range(0, len(arrays), width)])
        return settings

    run = (updates.sparse_updater if gradient.sparse else updates.updater)(update, dtype)
    plan = InPlacePlan(partial(kernel, run))
    plan.writes = tuple(2 + i for i in range(len(operands)) if i % width != 1)
    plan.replayed = partial(
        kernel, run if gradient.sparse else updates.updater(update, dtype, True)
    )
    return plan


@operation(Rule(_STEP, lambda x: x))
def _MAKE_WRITABLE(result: Meta, x: Meta) -> Plan:
    writable = x.backend.updates.writable
    return Plan(lambda data, out: writable(data, out is None))


def update_in_place(
    update: formulas.Update,
    settings: Tensor,
    factor: Tensor | None,
    rows: Sequence[Sequence[Tensor]],
) -> None:
    """Run `update` on rows as in `_backend.updates.UpdateRow`, of one device, dtype and layout."""
    operands: list[Operand] = [settings, _NO_FACTOR if factor is None else factor]
    stand_ins: list[tuple[Tensor, Tensor]] = []
    for row in rows:
        if (value := row[2]._value).root is not None or value.origin is not None:
            # The kernel cannot write through a view or a detached tensor, so it updates a copy.
            stand_ins.append((row[2], copy_of(locate(row[2], _STEP).current())))
            row = (*row[:2], stand_ins[-1][1], *row[3:])
        operands += row
        for x in (row[0], *row[2:]):
            value = x._value
            # Most of the time there is nothing to do, and finding that out must be cheap.
            if (
                any_interceptor
                or value.shared
                or ((value.graph_claim or value.pin or value.twin) and not value.is_writable())
                or (value.node and value.node.edges != [])
                or not is_packed(value.data)
            ):
                overwrite(x, _MAKE_WRITABLE, (x,))
            elif value.graph_claim or value.pin or value.twin:
                value.finish_write(_STEP)
            else:
                value.version = next_version()
    apply(_UPDATE, tuple(operands), (update,))
    for parameter, updated in stand_ins:
        store(locate(parameter, _STEP), updated, recorded=False)


def send(target: Tensor, numbers: Sequence[float]) -> None:
    """Write host numbers into a float64 vector that no one shares, without waiting for its device.

    This is no operation, so that a trace of operations does not hold the numbers.
    """
    if is_computing():
        target._meta.backend.updates.send(target._value.data, numbers)


def _scalar_of(first: Spec, *_: Spec) -> Spec:
    wide = dtypes.real_of(frozenset(map(wide_dtype, first.dtype)))
    return replace(first, gradient=False, layout=Dense, dtype=wide, shape=())


@operation(Rule("gradient norm", _scalar_of))
def _SUM_OF_SQUARES(result: Meta, first: Meta, *_: Meta) -> Plan:
    total, dtype = first.backend.updates.sum_of_squares, first.array_type.dtype
    if dtype in PARTS:
        return Plan(lambda *arrays: total([*map(pairs, arrays)], PARTS[dtype]))
    return Plan(lambda *arrays: total(arrays, dtype))


def sum_of_squares(tensors: Sequence[Tensor]) -> Tensor:
    """The sum of squares over tensors of one device and float dtype, in at least float32."""
    return apply(_SUM_OF_SQUARES, tuple(tensors))
