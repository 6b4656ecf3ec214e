"""Factorisations and solvers for many small real matrices, with one matrix in each lane.

On a small matrix, LAPACK spends most of its time on its calls. Here an item is a group of `LANES`
matrices. The group is copied to a *tile* in the workspace, which has a vector for each element, row
after row. The textbook algorithm then runs on those vectors. The operands are stacks of any
strides, and the results follow LAPACK's conventions.
"""

from llvmlite import ir

from gradten._backend.protocol import Array

from .codegen import I32, I64, effect, emitter, inline, pointer
from .lanes import (
    LANES,
    VECTOR_BYTES,
    Lanes,
    copy_element,
    lanes_function,
    larger,
    load,
    load_element,
    multiply_add,
    repeat,
    store,
    store_element,
)
from .memory import data_of, scratch, size_of, stride_of
from .records import Job
from .target import ITEMSIZE


@emitter(int)
def load_int32(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.sext(builder.load(pointer(builder, address, I32)), I64)


@effect
def store_int32(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    builder.store(builder.trunc(value, I32), pointer(builder, address, I32))


@lanes_function
def root(x: Lanes) -> Lanes:
    return x.intrinsic("sqrt")


@lanes_function
def magnitude(x: Lanes) -> Lanes:
    return x.intrinsic("fabs")


@lanes_function
def with_sign(x: Lanes, sign: Lanes) -> Lanes:
    return x.intrinsic("copysign", sign)


@lanes_function
def if_above(a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return (a > b).select(then, otherwise)


@lanes_function
def if_zero(x: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return x.equals(0).select(then, otherwise)


@inline
def at(tile: int, width: int, row: int, column: int) -> int:
    return tile + (row * width + column) * VECTOR_BYTES


@inline
def lanes_used(stack: Array, group: int) -> int:
    return min(LANES, size_of(stack, -3) - group * LANES)


@inline
def move(tile: int, width: int, stack: Array, group: int, inward: bool) -> None:
    """Copy a group into the tile, or back. Spare lanes get copies of the group's last matrix."""
    used, step = lanes_used(stack, group), stride_of(stack, -3)
    first = data_of(stack) + group * LANES * step
    for row in range(size_of(stack, -2)):
        for column in range(size_of(stack, -1)):
            element = first + row * stride_of(stack, -2) + column * stride_of(stack, -1)
            vector = at(tile, width, row, column)
            if inward:
                for lane in range(LANES):
                    copy_element(vector + lane * ITEMSIZE, element + min(lane, used - 1) * step)
            else:
                for lane in range(used):
                    copy_element(element + lane * step, vector + lane * ITEMSIZE)


@inline
def subtract_row(target: int, source: int, factor: Lanes, count: int) -> None:
    negated = repeat(0.0) - factor
    for offset in range(0, count * VECTOR_BYTES, VECTOR_BYTES):
        store(target + offset, multiply_add(negated, load(source + offset), load(target + offset)))


@inline
def swap_rows(tile: int, width: int, lane: int, first: int, second: int) -> None:
    for column in range(width if first != second else 0):
        a = at(tile, width, first, column) + lane * ITEMSIZE
        b = at(tile, width, second, column) + lane * ITEMSIZE
        kept = load_element(a)
        copy_element(a, b)
        store_element(b, kept)


class FactorJob(Job):
    a: Array
    result: Array
    second: Array | None
    """The row-major pivots of `lu`, or the `q` of `qr`."""


def cholesky(job: FactorJob, start: int, stop: int, tile: int) -> None:
    n = size_of(job.a, -1)
    for group in range(start, stop):
        move(tile, n, job.a, group, True)
        for j in range(n):
            for i in range(j, n):
                rest = load(at(tile, n, i, j))
                for k in range(j):
                    rest -= load(at(tile, n, i, k)) * load(at(tile, n, j, k))
                store(at(tile, n, i, j), rest)
            pivot = root(load(at(tile, n, j, j)))
            store(at(tile, n, j, j), pivot)
            for i in range(j + 1, n):
                store(at(tile, n, i, j), load(at(tile, n, i, j)) / pivot)
                store(at(tile, n, j, i), repeat(0.0))
        move(tile, n, job.result, group, False)


def lu(job: FactorJob, start: int, stop: int, tile: int) -> None:
    m, n, places = size_of(job.a, -2), size_of(job.a, -1), scratch()
    steps = min(m, n)
    for group in range(start, stop):
        move(tile, n, job.a, group, True)
        for k in range(steps):
            top, place = magnitude(load(at(tile, n, k, k))), repeat(float(k))
            for i in range(k + 1, m):
                size = magnitude(load(at(tile, n, i, k)))
                top, place = larger(size, top), if_above(size, top, repeat(float(i)), place)
            store(places, place)
            for lane in range(lanes_used(job.a, group)):
                row = int(load_element(places + lane * ITEMSIZE))
                store_int32(data_of(job.second) + 4 * ((group * LANES + lane) * steps + k), row + 1)
                swap_rows(tile, n, lane, k, row)
            pivot = load(at(tile, n, k, k))
            pivot = if_zero(pivot, repeat(1.0), pivot)
            for i in range(k + 1, m):
                factor = load(at(tile, n, i, k)) / pivot
                store(at(tile, n, i, k), factor)
                subtract_row(at(tile, n, i, k + 1), at(tile, n, k, k + 1), factor, n - k - 1)
        move(tile, n, job.result, group, False)


@inline
def reflect(
    tile: int, m: int, n: int, k: int, scale: Lanes, first: int, a: int, a_width: int
) -> None:
    """Apply the reflection in column `k` of `a` to the tile's columns from `first` on."""
    for j in range(first, n):
        total = load(at(tile, n, k, j))
        for i in range(k + 1, m):
            total = multiply_add(load(at(a, a_width, i, k)), load(at(tile, n, i, j)), total)
        total *= scale
        store(at(tile, n, k, j), load(at(tile, n, k, j)) - total)
        for i in range(k + 1, m):
            below = at(tile, n, i, j)
            store(below, load(below) - total * load(at(a, a_width, i, k)))


def qr(job: FactorJob, start: int, stop: int, tile: int) -> None:
    m, n, width = size_of(job.a, -2), size_of(job.a, -1), size_of(job.second, -1)
    q, zero, one = at(tile, n, m, 0), repeat(0.0), repeat(1.0)
    scales = at(q, width, m, 0)
    for group in range(start, stop):
        move(tile, n, job.a, group, True)
        for k in range(min(m, n)):
            head, below = load(at(tile, n, k, k)), zero
            for i in range(k + 1, m):
                below += magnitude(load(at(tile, n, i, k)))
            # In this unit, the squares neither overflow nor vanish.
            unit, squares = below + magnitude(head), zero
            for i in range(k, m):
                term = load(at(tile, n, i, k)) / unit
                squares = multiply_add(term, term, squares)
            length = with_sign(root(squares) * unit, head)
            scale, divisor = if_zero(below, zero, one + head / length), head + length
            store(scales + k * VECTOR_BYTES, scale)
            store(at(tile, n, k, k), if_zero(below, head, zero - length))
            for i in range(k + 1, m):
                store(at(tile, n, i, k), load(at(tile, n, i, k)) / if_zero(below, one, divisor))
            reflect(tile, m, n, k, scale, k + 1, tile, n)
        for i in range(m):
            for j in range(width):
                store(at(q, width, i, j), repeat(1.0 if i == j else 0.0))
        for k in range(min(m, n) - 1, -1, -1):
            reflect(q, m, width, k, load(scales + k * VECTOR_BYTES), k, tile, n)
            for i in range(k + 1, m):
                store(at(tile, n, i, k), zero)
        move(tile, n, job.result, group, False)
        move(q, width, job.second, group, False)


class SolveJob(Job):
    """`a` is a triangle, or with `pivots` the two triangles of `lu`."""

    upper: bool
    unit: bool
    flipped: bool
    """Whether `a` is the transpose of what `lu` gave."""
    a: Array
    b: Array
    pivots: Array | None
    result: Array


@inline
def substitute(a: int, x: int, n: int, width: int, upper: int, unit: int) -> None:
    for step in range(n):
        i = n - 1 - step if upper else step
        for column in range(width):
            rest = load(at(x, width, i, column))
            for k in range(i + 1 if upper else 0, n if upper else i):
                rest -= load(at(a, n, i, k)) * load(at(x, width, k, column))
            store(at(x, width, i, column), rest if unit else rest / load(at(a, n, i, i)))


@inline
def follow_pivots(job: SolveJob, group: int, x: int, n: int, width: int) -> None:
    for lane in range(lanes_used(job.a, group)):
        for step in range(n):
            k = n - 1 - step if job.flipped else step
            row = load_int32(data_of(job.pivots) + 4 * ((group * LANES + lane) * n + k))
            swap_rows(x, width, lane, k, row - 1)


def solve(job: SolveJob, start: int, stop: int, a: int) -> None:
    n, width = size_of(job.b, -2), size_of(job.b, -1)
    x = at(a, n, n, 0)
    for group in range(start, stop):
        move(a, n, job.a, group, True)
        move(x, width, job.b, group, True)
        if not job.pivots:
            substitute(a, x, n, width, job.upper, job.unit)
        else:
            if not job.flipped:
                follow_pivots(job, group, x, n, width)
            for upper in range(2):
                substitute(a, x, n, width, upper, int(upper == job.flipped))
            if job.flipped:
                follow_pivots(job, group, x, n, width)
        move(x, width, job.result, group, False)
