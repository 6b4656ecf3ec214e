"""Scaled dot-product attention and its gradients, without ever holding all the scores.

Arrays are `[batch, head, position, feature]`. The kernels take `LANES` queries and `KEYS` keys at a
time. The softmax is *online*: each query has a running maximum `top` and a running sum `total`, and
what was summed so far is scaled down whenever the maximum grows.

A block of scores is held transposed: a vector has the scores of one key, with a lane for each
query. So the softmax needs no sum across lanes, and keys and values are read where they lie, with
any strides. In the workspace, the queries and the results are transposed in the same way, with a
vector for each feature. Lanes past the last query hold stale numbers, and never reach a result.
"""

import math

from llvmlite import ir

from gradten._backend.protocol import Array

from .blocks import BlockJob
from .codegen import branch_on_count, emitter, inline, read_vector
from .elementary import exp_nonpositive
from .lanes import (
    LANES,
    REALS,
    VECTOR_BYTES,
    Lanes,
    lanes_function,
    larger,
    largest_lane,
    load,
    multiply_add,
    repeat,
    repeat_element,
    splice,
    store,
    sum_lanes,
)
from .memory import call_address, data_of, size_of, stride_of, zero_bytes
from .stored import load_stored, store_stored
from .target import HALF, ITEMSIZE, PANEL_BYTES, SINGLE, STORED_SIZE

KEYS = 128
SCORES_BYTES = KEYS * VECTOR_BYTES
# The running maximum starts here, so that it is finite even if every key is masked.
LOWEST = -3.4028234663852886e38 if SINGLE else -1.7976931348623157e308
_NEGLIGIBLE = -70.0 if SINGLE else -600.0
_FALSE = ir.Constant(ir.VectorType(ir.IntType(8), LANES), None)


class AttentionJob(BlockJob):
    """The key and the value may have fewer heads than the query, each serving a *group* of them."""

    causal: bool
    scale: float
    query: Array
    key: Array
    value: Array
    mask: Array | None
    """Floats `[batch, head, query, key]`, which are added to the scores."""
    kept: Array | None
    """For dropout, row-major bools `[batch, head, query, key]`, which keep or zero each weight."""
    gain: float
    """What dropout multiplies a kept weight by."""
    result: Array
    """Where a kernel writes this array or a gradient, the features are adjacent."""
    statistics: Array
    """`[batch, head, 2, query]`: each query's largest score, and the reciprocal of its sum."""


class AttentionBackwardJob(AttentionJob):
    gradient: Array
    query_gradient: Array
    key_gradient: Array
    value_gradient: Array


@lanes_function
def exp_below(score: Lanes, top: Lanes) -> Lanes:
    """`exp(score - top)`. A tiny result becomes 0, since subnormals would slow the products."""
    x = score - top
    return (x < _NEGLIGIBLE).select(x.like(0), exp_nonpositive(x.at_least(_NEGLIGIBLE)))


@lanes_function
def reciprocal_or_zero(total: Lanes) -> Lanes:
    return total.equals(0).select(total, total.like(1) / total)


@inline
def row_address(array: Array, batch: int, head: int, row: int) -> int:
    strides = stride_of(array, -4), stride_of(array, -3), stride_of(array, -2)
    return data_of(array) + batch * strides[0] + head * strides[1] + row * strides[2]


# In the next six helpers, `rows` is the address of some rows of `array`, which gives their strides.
# `vectors` is the address of vectors in the workspace, of which `count` lanes are in use.


@inline
def transpose_in(job: AttentionJob, vectors: int, array: Array, rows: int, count: int) -> None:
    """Copy each row into a lane."""
    call_address(
        job.copy_block, vectors, VECTOR_BYTES, PANEL_BYTES,
        rows, stride_of(array, -1), stride_of(array, -2), size_of(array, -1), count,
    )  # fmt: skip


@inline
def transpose_out(job: AttentionJob, array: Array, rows: int, vectors: int, count: int) -> None:
    """Copy each lane into a row."""
    call_address(
        job.copy_block, rows, stride_of(array, -2), PANEL_BYTES,
        vectors, ITEMSIZE, VECTOR_BYTES, count, size_of(array, -1),
    )  # fmt: skip


@inline
def copy_in(job: AttentionJob, out: int, array: Array, rows: int, count: int) -> None:
    """Copy `count` rows into a row-major matrix."""
    width = size_of(array, -1)
    call_address(
        job.copy_block, out, width * ITEMSIZE, PANEL_BYTES,
        rows, stride_of(array, -2), stride_of(array, -1), count, width,
    )  # fmt: skip


@inline
def dot_rows(
    job: AttentionJob, out: int, array: Array, rows: int, keys: int, vectors: int, count: int
) -> None:
    """`out = rows @ vectors`, which has a vector for each of so many keys."""
    call_address(
        job.multiply, out, VECTOR_BYTES, 0, 0,
        rows, stride_of(array, -2), stride_of(array, -1),
        vectors, VECTOR_BYTES, PANEL_BYTES, keys, count, size_of(array, -1),
    )  # fmt: skip


@inline
def mix_rows(
    job: AttentionJob, out: int, array: Array, rows: int, keys: int, vectors: int, count: int
) -> None:
    """`out += rows.T @ vectors`, which has a vector for each feature."""
    call_address(
        job.multiply, out, VECTOR_BYTES, out, VECTOR_BYTES,
        rows, stride_of(array, -1), stride_of(array, -2),
        vectors, VECTOR_BYTES, PANEL_BYTES, size_of(array, -1), count, keys,
    )  # fmt: skip


@inline
def add_to_rows(
    job: AttentionJob, array: Array, rows: int, vectors: int, keys: int, matrix: int, count: int
) -> None:
    """`rows += vectors @ matrix`, for a matrix from `copy_in`."""
    stride, width = stride_of(array, -2), size_of(array, -1)
    call_address(
        job.multiply, rows, stride, rows, stride, vectors, VECTOR_BYTES, ITEMSIZE,
        matrix, width * ITEMSIZE, PANEL_BYTES, keys, width, count,
    )  # fmt: skip


@inline
def mask_address(job: AttentionJob, batch: int, head: int, query: int, key: int) -> int:
    mask = job.mask
    return row_address(mask, batch, head, query) + key * stride_of(mask, -1) if mask else 0


@inline
def finish_scores(
    job: AttentionJob, scores: int, mask_at: int, lead: int, keys: int, count: int
) -> Lanes:
    """Scale and mask a block of scores, and give the maximum of each query.

    `lead` is the position of the block's first key less that of its first query, and `mask_at` is
    their `mask_address`. The block of the mask is copied into the workspace after the scores.
    """
    mask, scale, top = job.mask, repeat(job.scale), repeat(LOWEST)
    # A mask of the padding is the same for all queries, and needs no copy.
    varies = mask != 0 and stride_of(mask, -2) != 0
    if varies:
        call_address(
            job.copy_block, scores + SCORES_BYTES, VECTOR_BYTES, PANEL_BYTES,
            mask_at, stride_of(mask, -1), stride_of(mask, -2), keys, count,
        )  # fmt: skip
    last_seen_by_all = -lead if job.causal else keys
    for j in range(keys):
        at = scores + j * VECTOR_BYTES
        score = load(at) * scale
        if varies:
            score += load(at + SCORES_BYTES)
        elif mask:
            score += repeat_element(mask_at + j * stride_of(mask, -1))
        if j > last_seen_by_all:
            score = splice(j - last_seen_by_all, repeat(-math.inf), score)
        store(at, score)
        top = larger(score, top)
    return top


@emitter(Lanes)
def load_bools(builder: ir.IRBuilder, address: ir.Value, count: ir.Value) -> ir.Value:
    """Read `LANES` bools as 0 or 1, or only `count` if that is fewer."""
    masks = branch_on_count(builder, count, LANES)
    branches = [(read_vector(builder, address, _FALSE, mask), builder.block) for mask in masks]
    bools = builder.phi(_FALSE.type)
    for vector, block in branches:
        bools.add_incoming(vector, block)
    return builder.uitofp(bools, REALS)


@inline
def dropout_factors(
    job: AttentionJob, room: int, batch: int, head: int, query: int, key: int, keys: int, count: int
) -> int:
    """The address of a block like the scores, of 0 or the gain. `room` has space for two blocks."""
    kept, gain, rows = job.kept, repeat(job.gain), room + SCORES_BYTES
    first, stride = row_address(kept, batch, head, query) + key, size_of(kept, -1)
    # Reading on into the block's next row is harmless, and faster than stopping.
    end = first + (count - 1) * stride + keys
    for i in range(count):
        for j in range(0, keys, LANES):
            at = first + i * stride + j
            store(rows + (i * KEYS + j) * ITEMSIZE, load_bools(at, min(end - at, LANES)) * gain)
    call_address(
        job.copy_block, room, VECTOR_BYTES, PANEL_BYTES,
        rows, ITEMSIZE, KEYS * ITEMSIZE, keys, count,
    )  # fmt: skip
    return room


@inline
def count_visible_keys(job: AttentionJob, queries: int) -> int:
    """How many keys the first so many queries see."""
    keys = size_of(job.key, -2)
    return min(keys, queries) if job.causal else keys


@inline
def statistics_addresses(job: AttentionJob, batch: int, head: int, query: int) -> tuple[int, int]:
    """Where a query's largest score is kept, and where the reciprocal of its sum."""
    top_at = row_address(job.statistics, batch, head, 0) + query * ITEMSIZE
    return top_at, top_at + stride_of(job.statistics, -2)


def attend(job: AttentionJob, start: int, stop: int, workspace: int) -> None:
    """An item is `LANES` queries of one head."""
    q, k, v, out = job.query, job.key, job.value, job.result
    heads, queries, width = size_of(q, -3), size_of(q, -2), size_of(v, -1)
    blocks, group_size = (queries + LANES - 1) // LANES, heads // size_of(k, -3)
    scores, sums = workspace, workspace + 2 * SCORES_BYTES
    q_vectors = sums_end = sums + width * VECTOR_BYTES
    for item in range(start, stop):
        batch, head, query = item // blocks // heads, item // blocks % heads, item % blocks * LANES
        count, group = min(LANES, queries - query), head // group_size
        transpose_in(job, q_vectors, q, row_address(q, batch, head, query), count)
        zero_bytes(sums, width * VECTOR_BYTES)
        top, total, end = repeat(LOWEST), repeat(0.0), count_visible_keys(job, query + count)
        for key in range(0, end, KEYS):
            keys, old_top, new_total = min(KEYS, end - key), top, repeat(0.0)
            dot_rows(job, scores, k, row_address(k, batch, group, key), keys, q_vectors, count)
            mask_at = mask_address(job, batch, head, query, key)
            top = larger(finish_scores(job, scores, mask_at, key - query, keys, count), top)
            for at in range(scores, scores + keys * VECTOR_BYTES, VECTOR_BYTES):
                weight = exp_below(load(at), top)
                store(at, weight)
                new_total += weight
            if key:
                decay = exp_below(old_top, top)
                new_total = multiply_add(total, decay, new_total)
                for at in range(sums, sums_end, VECTOR_BYTES):
                    store(at, load(at) * decay)
            total = new_total
            if job.kept:
                room = q_vectors + size_of(q, -1) * VECTOR_BYTES
                factors = dropout_factors(job, room, batch, head, query, key, keys, count)
                for at in range(0, keys * VECTOR_BYTES, VECTOR_BYTES):
                    store(scores + at, load(scores + at) * load(factors + at))
            mix_rows(job, sums, v, row_address(v, batch, group, key), keys, scores, count)
        reciprocal = reciprocal_or_zero(total)
        for at in range(sums, sums_end, VECTOR_BYTES):
            store(at, load(at) * reciprocal)
        transpose_out(job, out, row_address(out, batch, head, query), sums, count)
        top_at, reciprocal_at = statistics_addresses(job, batch, head, query)
        store(top_at, top, count)
        store(reciprocal_at, reciprocal, count)


@inline
def scale_row(row: int, width: int, factor: Lanes) -> None:
    for i in range(0, width, LANES):
        store(row + i * ITEMSIZE, load(row + i * ITEMSIZE, width - i) * factor, width - i)


@inline
def add_weighted_rows(sums: int, weights: int, x: int, x_row: int, rows: int, width: int) -> None:
    for i in range(0, width, LANES):
        total = load(sums + i * ITEMSIZE, width - i)
        for row in range(rows):
            term = load_stored(x + row * x_row + i * STORED_SIZE, width - i)
            total = multiply_add(repeat_element(weights + row * ITEMSIZE), term, total)
        store(sums + i * ITEMSIZE, total, width - i)


def attend_singly(job: AttentionJob, start: int, stop: int, workspace: int) -> None:
    """An item is one query, as in decoding. The lanes hold features, and then keys.

    Features and the mask's keys are adjacent, and the values' features fill whole registers.
    Only this kernel takes 16-bit floats, apart from the mask and the statistics.
    """
    q, k, v, scores = job.query, job.key, job.value, workspace
    heads, queries, features, width = size_of(q, -3), size_of(q, -2), size_of(q, -1), size_of(v, -1)
    group_size, scale = heads // size_of(k, -3), repeat(job.scale)
    for item in range(start, stop):
        batch, head, query = item // queries // heads, item // queries % heads, item % queries
        q_row, out = row_address(q, batch, head, query), row_address(job.result, batch, head, query)
        sums = scores + SCORES_BYTES if HALF else out
        zero_bytes(sums, width * ITEMSIZE)
        top, total, end = repeat(LOWEST), repeat(0.0), count_visible_keys(job, query + 1)
        for key in range(0, end, KEYS):
            keys, old_top, weights = min(KEYS, end - key), top, repeat(0.0)
            k_row = row_address(k, batch, head // group_size, key)
            mask_at = mask_address(job, batch, head, query, key)
            for j in range(keys):
                terms = repeat(0.0)
                for i in range(0, features, LANES):
                    q_part = load_stored(q_row + i * STORED_SIZE, features - i)
                    k_part = load_stored(k_row + i * STORED_SIZE, features - i)
                    terms = multiply_add(q_part, k_part, terms)
                store(scores + j * ITEMSIZE, sum_lanes(terms) * scale, 1)
                k_row += stride_of(k, -2)
            for j in range(0, keys, LANES):
                score = load(scores + j * ITEMSIZE, keys - j, repeat(-math.inf))
                if mask_at:
                    score += load(mask_at + j * ITEMSIZE, keys - j)
                store(scores + j * ITEMSIZE, score)
                top = larger(score, top)
            top = largest_lane(top)
            for j in range(0, keys, LANES):
                weight = exp_below(load(scores + j * ITEMSIZE), top)
                store(scores + j * ITEMSIZE, weight)
                weights += weight
            decay = exp_below(old_top, top)
            total = multiply_add(total, decay, sum_lanes(weights))
            scale_row(sums, width, decay)
            values, v_row = row_address(v, batch, head // group_size, key), stride_of(v, -2)
            if HALF:
                add_weighted_rows(sums, scores, values, v_row, keys, width)
            else:
                call_address(
                    job.multiply, sums, 0, sums, 0, scores, 0, ITEMSIZE,
                    values, v_row, PANEL_BYTES, 1, width, keys,
                )  # fmt: skip
        reciprocal = reciprocal_or_zero(total)
        for i in range(0, width, LANES):
            mean = load(sums + i * ITEMSIZE, width - i) * reciprocal
            store_stored(out + i * STORED_SIZE, mean, width - i)
        top_at, reciprocal_at = statistics_addresses(job, batch, head, query)
        store(top_at, top, 1)
        store(reciprocal_at, reciprocal, 1)


def attend_backward(job: AttentionBackwardJob, start: int, stop: int, workspace: int) -> None:
    """An item is one group of heads, so no other item adds to its key's and value's gradients.

    The probabilities `p` are computed again from the statistics. With `g` the gradient at a query's
    result, the gradient at its score for a key is the *slope* `p * (g . value - g . result)`.
    Dropout multiplies `g . value` by the factor that it multiplied `p` by.
    """
    q, k, v, g, out = job.query, job.key, job.value, job.gradient, job.result
    dq, dk, dv = job.query_gradient, job.key_gradient, job.value_gradient
    groups, queries = size_of(k, -3), size_of(q, -2)
    features, width, scale = size_of(q, -1), size_of(v, -1), repeat(job.scale)
    group_size, blocks = size_of(q, -3) // groups, (queries + LANES - 1) // LANES
    scores, slopes = workspace, workspace + SCORES_BYTES
    room, q_vectors = max(features, width) * VECTOR_BYTES, workspace + 2 * SCORES_BYTES
    g_vectors, sums = q_vectors + room, q_vectors + 2 * room
    q_matrix, g_matrix = q_vectors + 3 * room, q_vectors + 4 * room
    for item in range(start, stop):
        batch, group = item // groups, item % groups
        for key in range(size_of(k, -2)):
            zero_bytes(row_address(dk, batch, group, key), features * ITEMSIZE)
            zero_bytes(row_address(dv, batch, group, key), width * ITEMSIZE)
        for block in range(group_size * blocks):
            head, query = group * group_size + block // blocks, block % blocks * LANES
            count = min(LANES, queries - query)
            q_rows, g_rows = row_address(q, batch, head, query), row_address(g, batch, head, query)
            transpose_in(job, q_vectors, q, q_rows, count)
            transpose_in(job, g_vectors, g, g_rows, count)
            # `sums` holds the results at first, and then the queries' gradients.
            transpose_in(job, sums, out, row_address(out, batch, head, query), count)
            copy_in(job, q_matrix, q, q_rows, count)
            copy_in(job, g_matrix, g, g_rows, count)
            g_dot_result = repeat(0.0)
            for at in range(0, width * VECTOR_BYTES, VECTOR_BYTES):
                g_dot_result = multiply_add(load(g_vectors + at), load(sums + at), g_dot_result)
            zero_bytes(sums, features * VECTOR_BYTES)
            top_at, reciprocal_at = statistics_addresses(job, batch, head, query)
            top, reciprocal = load(top_at, count), load(reciprocal_at, count)
            end = count_visible_keys(job, query + count)
            for key in range(0, end, KEYS):
                keys, k_rows = min(KEYS, end - key), row_address(k, batch, group, key)
                dot_rows(job, scores, k, k_rows, keys, q_vectors, count)
                mask_at = mask_address(job, batch, head, query, key)
                finish_scores(job, scores, mask_at, key - query, keys, count)
                dot_rows(job, slopes, v, row_address(v, batch, group, key), keys, g_vectors, count)
                factors = 0
                if job.kept:
                    free = g_matrix + room
                    factors = dropout_factors(job, free, batch, head, query, key, keys, count)
                for at in range(0, keys * VECTOR_BYTES, VECTOR_BYTES):
                    weight = p = exp_below(load(scores + at), top) * reciprocal
                    pull = load(slopes + at)
                    if factors:
                        weight, pull = p * load(factors + at), pull * load(factors + at)
                    store(scores + at, weight)
                    store(slopes + at, (pull - g_dot_result) * (p * scale))
                dv_rows = row_address(dv, batch, group, key)
                add_to_rows(job, dv, dv_rows, scores, keys, g_matrix, count)
                dk_rows = row_address(dk, batch, group, key)
                add_to_rows(job, dk, dk_rows, slopes, keys, q_matrix, count)
                mix_rows(job, sums, k, k_rows, keys, slopes, count)
            transpose_out(job, dq, row_address(dq, batch, head, query), sums, count)
