"""LU, Cholesky and QR for real matrices of middling size, in the panels of `substitution`.

At these sizes LAPACK takes one column at a time, with several calls for each. An item is a matrix
of any strides. The results are row-major, and follow LAPACK's conventions.
"""

import math

from gradten._backend.protocol import Array

from .codegen import inline
from .lanes import (
    LANES,
    VECTOR_BYTES,
    load,
    load_element,
    multiply_add,
    repeat,
    repeat_element,
    splice,
    store,
    store_element,
)
from .memory import data_of, size_of, stride_of
from .records import Job
from .small_matrices import store_int32
from .substitution import (
    eliminate,
    follow_pivots,
    load_identity,
    load_panel,
    store_panel,
    swap_vectors,
)
from .target import ITEMSIZE, SINGLE


class FactorisationJob(Job):
    copy_block: int
    a: Array
    result: Array
    second: Array | None
    """The pivots of `lu`, or the `q` of `qr`."""


@inline
def largest_row(column: int, first: int, end: int) -> int:
    """The first of these rows at which a panel's column has its largest magnitude."""
    found, top = first, abs(load_element(column + first * VECTOR_BYTES))
    for row in range(first + 1, end):
        size = abs(load_element(column + row * VECTOR_BYTES))
        if size > top:
            found, top = row, size
    return found


def lu(job: FactorisationJob, start: int, stop: int, panel: int) -> None:
    """Each panel first catches up with the steps of the earlier ones, and then takes its own."""
    m, n = size_of(job.a, -2), size_of(job.a, -1)
    steps, down, zero = min(m, n), n * ITEMSIZE, repeat(0.0)
    for item in range(start, stop):
        out, pivots = data_of(job.result) + item * m * down, data_of(job.second) + 4 * item * steps
        for first in range(0, n, LANES):
            load_panel(job.copy_block, panel, job.a, item, first)
            follow_pivots(panel, pivots, min(first, steps), False)
            eliminate(panel, VECTOR_BYTES, out, down, ITEMSIZE, m if first else 0, first, True)
            for k in range(first, min(first + LANES, steps)):
                lane = k - first
                column = panel + lane * ITEMSIZE
                row = largest_row(column, k, m)
                store_int32(pivots + 4 * k, row + 1)
                swap_vectors(panel + k * VECTOR_BYTES, panel + row * VECTOR_BYTES)
                for at in range(out, out + first * ITEMSIZE, VECTOR_BYTES):
                    swap_vectors(at + k * down, at + row * down)
                pivot = load_element(column + k * VECTOR_BYTES)
                negated = splice(lane + 1, zero, zero - load(panel + k * VECTOR_BYTES))
                for at in range(
                    (k + 1) * VECTOR_BYTES, m * VECTOR_BYTES if pivot else 0, VECTOR_BYTES
                ):
                    factor = load_element(column + at) / pivot
                    store(panel + at, multiply_add(repeat(factor), negated, load(panel + at)))
                    store_element(column + at, factor)
            store_panel(panel, job.result, item, first)


def cholesky(job: FactorisationJob, start: int, stop: int, workspace: int) -> None:
    """The upper factor, from the upper triangle. The workspace holds all the panels."""
    n, zero = size_of(job.a, -1), repeat(0.0)
    for item in range(start, stop):
        for first in range(0, n, LANES):
            panel = workspace + first // LANES * n * VECTOR_BYTES
            load_panel(job.copy_block, panel, job.a, item, first)
            for i in range(min(first + LANES, n)):
                column = workspace + i // LANES * n * VECTOR_BYTES + i % LANES * ITEMSIZE
                even = odd = zero
                for at in range(0, (i - 1) * VECTOR_BYTES, 2 * VECTOR_BYTES):
                    even = multiply_add(repeat_element(column + at), load(panel + at), even)
                    below = at + VECTOR_BYTES
                    odd = multiply_add(repeat_element(column + below), load(panel + below), odd)
                for at in range(i // 2 * 2 * VECTOR_BYTES, i * VECTOR_BYTES, VECTOR_BYTES):
                    even = multiply_add(repeat_element(column + at), load(panel + at), even)
                row, diagonal = panel + i * VECTOR_BYTES, column + i * VECTOR_BYTES
                store(row, splice(i - first, zero, load(row) - (even + odd)))
                root = load_element(diagonal) if i < first else math.sqrt(load_element(diagonal))
                store(row, splice(i - first + 1, load(row), load(row) / repeat(root)))
                store_element(diagonal, root)
            for i in range(first + LANES, n):
                store(panel + i * VECTOR_BYTES, zero)
            store_panel(panel, job.result, item, first)


@inline
def make_reflection(column: int, k: int, m: int) -> float:
    """Turn a panel's column from row `k` on into an entry of `r` and a vector. Give its scale."""
    head, unit, squares = load_element(column + k * VECTOR_BYTES), 1.0, 0.0
    if k + 1 == m:
        return 0.0
    if not SINGLE:
        # In this unit, the squares neither overflow nor vanish.
        unit = abs(load_element(column + largest_row(column, k + 1, m) * VECTOR_BYTES)) or 1.0
    for i in range(k + 1, m):
        term = load_element(column + i * VECTOR_BYTES) / unit
        squares += term * term
    if squares == 0:
        return 0.0
    length = math.copysign(math.hypot(head, math.sqrt(squares) * unit), head)
    store_element(column + k * VECTOR_BYTES, -length)
    for i in range(k + 1, m):
        entry = column + i * VECTOR_BYTES
        store_element(entry, load_element(entry) / (head + length))
    return 1 + head / length


@inline
def reflect(panel: int, column: int, k: int, m: int, scale: int, kept: int) -> None:
    """Apply reflection `k`, whose vector is in `column`, to all but the first `kept` lanes."""
    first, end = (k + 1) * VECTOR_BYTES, m * VECTOR_BYTES
    even, odd = load(panel + k * VECTOR_BYTES), repeat(0.0)
    for at in range(first, end - VECTOR_BYTES, 2 * VECTOR_BYTES):
        even = multiply_add(repeat_element(column + at), load(panel + at), even)
        below = at + VECTOR_BYTES
        odd = multiply_add(repeat_element(column + below), load(panel + below), odd)
    for at in range(end - (m - k - 1) % 2 * VECTOR_BYTES, end, VECTOR_BYTES):
        even = multiply_add(repeat_element(column + at), load(panel + at), even)
    change = splice(kept, repeat(0.0), (even + odd) * repeat(-load_element(scale)))
    store(panel + k * VECTOR_BYTES, load(panel + k * VECTOR_BYTES) + change)
    for at in range(first, end, VECTOR_BYTES):
        store(panel + at, multiply_add(repeat_element(column + at), change, load(panel + at)))


def qr(job: FactorisationJob, start: int, stop: int, q: int) -> None:
    """The workspace holds one panel of `q`, those of the matrix, and the reflections' scales."""
    m, n = size_of(job.a, -2), size_of(job.a, -1)
    steps, panel_bytes = min(m, n), m * VECTOR_BYTES
    panels = q + panel_bytes
    scales = panels + (n + LANES - 1) // LANES * panel_bytes
    for item in range(start, stop):
        for first in range(0, n, LANES):
            panel = panels + first // LANES * panel_bytes
            load_panel(job.copy_block, panel, job.a, item, first)
            for k in range(min(first + LANES, steps)):
                column = panels + k // LANES * panel_bytes + k % LANES * ITEMSIZE
                if k >= first:
                    store_element(scales + k * ITEMSIZE, make_reflection(column, k, m))
                reflect(panel, column, k, m, scales + k * ITEMSIZE, k - first + 1)
            r = data_of(job.result) + item * stride_of(job.result, -3) + first * ITEMSIZE
            for i in range(size_of(job.result, -2)):
                row = splice(i - first, repeat(0.0), load(panel + i * VECTOR_BYTES))
                store(r + i * n * ITEMSIZE, row, n - first)
        for first in range(0, size_of(job.second, -1), LANES):
            load_identity(q, m, first)
            for k in range(min(first + LANES, steps) - 1, -1, -1):
                column = panels + k // LANES * panel_bytes + k % LANES * ITEMSIZE
                reflect(q, column, k, m, scales + k * ITEMSIZE, k - first)
            store_panel(q, job.second, item, first)
