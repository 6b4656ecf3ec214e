"""Running sums along the middle of `[outer, size, inner]`, accumulated in float64."""

from llvmlite import ir

from gradten._backend.cpu.kernels.bridge import gives_nothing, pointer
from gradten._backend.cpu.kernels.lanes import (
    DOUBLES,
    ITEM,
    LANES,
    REALS,
    Lanes,
    element_at,
    load,
    put_element,
    store,
)
from gradten._backend.cpu.kernels.memory import argument, data, scratch

COLUMNS = 256


@gives_nothing
def restart(builder: ir.IRBuilder, totals: ir.Value) -> None:
    """Adding to -0.0 changes nothing, not even the sign of a zero."""
    builder.store(ir.Constant(DOUBLES, [-0.0] * LANES), pointer(builder, totals, DOUBLES), align=1)


@gives_nothing
def advance(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Add up to `LANES` elements to their totals, and write those out."""
    totals, target, source, count = arguments
    place = pointer(builder, totals, DOUBLES)
    terms = Lanes(builder, load(builder, source, count, ir.Constant(REALS, None)))  # type: ignore[arg-type]
    sums = Lanes(builder, builder.load(place, align=1)) + terms.widened()
    builder.store(sums.value, place, align=1)
    store(builder, target, count, sums.narrowed().value)


def running_sums(job: int, start: int, stop: int) -> int:
    """An item is a row, or a strip of `COLUMNS` columns.

    The arguments are `size`, `inner`, whether to start from the end, the result and `x`.
    """
    size, inner, totals = argument(job, 0), argument(job, 1), scratch()
    strips, step = (inner + COLUMNS - 1) // COLUMNS, (1 - 2 * argument(job, 2)) * inner * ITEM
    out, x = data(argument(job, 3)), data(argument(job, 4))
    for item in range(start, stop):
        column = item % strips * COLUMNS
        at = ((item // strips * size + argument(job, 2) * (size - 1)) * inner + column) * ITEM
        if inner == 1:
            total = -0.0
            for _ in range(size):
                total += element_at(x + at)
                put_element(out + at, total)
                at += step
            continue
        width = min(COLUMNS, inner - column)
        for i in range(0, width, LANES):
            restart(totals + 8 * i)
        for _ in range(size):
            for i in range(0, width, LANES):
                advance(totals + 8 * i, out + at + i * ITEM, x + at + i * ITEM, width - i)
            at += step
    return 0
