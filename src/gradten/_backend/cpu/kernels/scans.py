"""Running totals along the middle dim of a row-major `[outer, size, inner]`.

Terms are combined one by one, so the totals are kept in float64 for accuracy. If `inner` is 1, a
scalar loop takes a few rows side by side, so that none waits for its last step. Otherwise a strip
of columns has its totals on the stack, one in each lane.
"""

import math
import sys
from collections.abc import Callable

from llvmlite import ir

from gradten._backend.protocol import Array

from .codegen import I64, effect, inline, pointer, splat, write_vector
from .elementary import exp, log1p, maximum
from .lanes import DOUBLES, LANES, REALS, Lanes, load, load_element, store, store_element
from .memory import data_of, scratch, store_int
from .records import Job
from .target import ITEMSIZE

STRIP_COLUMNS = 256
ROWS_AT_ONCE = 4
TOTAL_BYTES = 8

_SUM, _PRODUCT, _LOG_SUM = range(3)
_LEAST, _MOST = sys.float_info.min, sys.float_info.max


class ScanJob(Job):
    """An item is a strip of up to `STRIP_COLUMNS` columns, or up to `ROWS_AT_ONCE` rows."""

    outer: int
    size: int
    inner: int
    reverse: bool
    result: Array
    x: Array
    strayed: Array
    """An int64, which is set to 1 if a product ever underflows, or is infinite or NaN."""


@effect
def fill_totals(builder: ir.IRBuilder, totals: ir.Value, number: ir.Value) -> None:
    write_vector(builder, totals, splat(builder, number, LANES))


def _accumulate(how: int, builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Join up to `count` elements from `source` to their totals, and write those to `target`."""
    totals, target, source, count, strayed = arguments
    ones = ir.Constant(REALS, [1.0] * LANES)
    terms = Lanes(builder, load(builder, source, count, ones)).widen()  # type: ignore[arg-type]
    old = Lanes(builder, builder.load(pointer(builder, totals, DOUBLES), align=1))
    if how == _LOG_SUM:
        # The difference of two equal infinities would be NaN.
        gap = old.equals(terms).select(old.like(0), (old - terms).intrinsic("fabs"))
        new = maximum(old, terms) + log1p(exp(-gap))
    else:
        new = old + terms if how == _SUM else old * terms
    if how == _PRODUCT:
        least, most = new.like(_LEAST), new.like(_MOST)
        normal = ((least <= new) & (new <= most)) | ((new <= -least) & (-most <= new))
        normal |= new.equals(0) & (old.equals(0) | terms.equals(0))
        mask = ir.IntType(LANES)
        with builder.if_then(
            builder.icmp_signed("!=", builder.bitcast(normal.value, mask), mask(-1))
        ):
            builder.store(I64(1), pointer(builder, strayed, I64))
    write_vector(builder, totals, new.value)
    store(builder, target, new.narrow().value, count)


@inline
def advance(how: int, total: float, target: int, source: int, strayed: int) -> float:
    old, term = total, load_element(source)
    total = old + term if how == _SUM else old * term
    store_element(target, total)
    is_true_zero = (total == 0) & ((old == 0) | (term == 0))
    if how == _PRODUCT and not (_LEAST <= abs(total) <= _MOST or is_true_zero):
        store_int(strayed, 0, 1)
    return total


@effect
def add_terms(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    _accumulate(_SUM, builder, *arguments)


@effect
def multiply_terms(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    _accumulate(_PRODUCT, builder, *arguments)


@effect
def add_exponentials(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """This one is for float64 alone."""
    _accumulate(_LOG_SUM, builder, *arguments)


def _make_scan(
    how: int, accumulate: Callable[..., None], identity: float
) -> Callable[[ScanJob, int, int], None]:
    def scan(job: ScanJob, start: int, stop: int) -> None:
        size, inner, totals = job.size, job.inner, scratch()
        out, x, strayed = data_of(job.result), data_of(job.x), data_of(job.strayed)
        strips = (inner + STRIP_COLUMNS - 1) // STRIP_COLUMNS
        first_row, step = (size - 1, -inner * ITEMSIZE) if job.reverse else (0, inner * ITEMSIZE)
        for item in range(start, stop):
            if inner == 1 and how != _LOG_SUM:
                at = (item * ROWS_AT_ONCE * size + first_row) * ITEMSIZE
                # The last row stands in for those that are missing.
                last, gap = job.outer - 1 - item * ROWS_AT_ONCE, size * ITEMSIZE
                second, third, fourth = min(1, last) * gap, min(2, last) * gap, min(3, last) * gap
                a = b = c = d = identity
                for _ in range(size):
                    a = advance(how, a, out + at, x + at, strayed)
                    if last:
                        b = advance(how, b, out + at + second, x + at + second, strayed)
                        c = advance(how, c, out + at + third, x + at + third, strayed)
                        d = advance(how, d, out + at + fourth, x + at + fourth, strayed)
                    at += step
                continue
            column = item % strips * STRIP_COLUMNS
            row = ((item // strips * size + first_row) * inner + column) * ITEMSIZE
            width = min(STRIP_COLUMNS, inner - column)
            for i in range(0, width, LANES):
                fill_totals(totals + i * TOTAL_BYTES, identity)
            for _ in range(size):
                for i in range(0, width, LANES):
                    at = row + i * ITEMSIZE
                    accumulate(totals + i * TOTAL_BYTES, out + at, x + at, width - i, strayed)
                row += step

    return scan


# A sum starts at -0.0, since adding that to a term keeps even the sign of a zero.
cumsum = _make_scan(_SUM, add_terms, -0.0)
cumprod = _make_scan(_PRODUCT, multiply_terms, 1.0)
logcumsumexp = _make_scan(_LOG_SUM, add_exponentials, -math.inf)
