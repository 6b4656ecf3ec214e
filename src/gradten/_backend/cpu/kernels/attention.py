"""Attention, for `LANES` queries and `KEYS` keys at a time.

Scores are held transposed: a vector is one key's scores, with a lane for each query. So a softmax
needs no sum across lanes, and keys and values are read where they lie, with any strides. Lanes
past the last query hold whatever the workspace did, and never reach a result.

The arguments are named below. Results have adjacent features, and the mask is a float or 0.
"""

import math

from gradten._backend.cpu.kernels.bridge import compiled
from gradten._backend.cpu.kernels.elementary import exp_nonpositive
from gradten._backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    SINGLE,
    VECTOR_BYTES,
    Lanes,
    lifted,
    load,
    minus,
    multiply_add,
    plus,
    repeat,
    repeat_bits,
    splice,
    store,
    sum_lanes,
    times,
)
from gradten._backend.cpu.kernels.memory import (
    argument,
    call_address,
    data,
    size_of,
    stride_of,
    zero_bytes,
)
from gradten._backend.cpu.kernels.precision import PANEL_BYTES
from gradten._backend.cpu.kernels.softmax import larger, largest_lane

MULTIPLY, COPY, CAUSAL, SCALE, QUERY, KEY, VALUE, MASK, RESULT, STATISTICS = range(10)
GRADIENT, OF_QUERY, OF_KEY, OF_VALUE = range(10, 14)

KEYS = 128
BLOCK = KEYS * VECTOR_BYTES
# The running maximum starts here, so that it is finite even if every key is hidden.
FLOOR = -3.4028234663852886e38 if SINGLE else -1.7976931348623157e308
_NEGLIGIBLE = -70.0 if SINGLE else -600.0


@lifted
def faded(score: Lanes, top: Lanes) -> Lanes:
    """`exp(score - top)`. A tiny one is 0, since subnormals would slow the products down."""
    x = score - top
    return (x < _NEGLIGIBLE).select(x.like(0), exp_nonpositive(x.at_least(_NEGLIGIBLE)))


@lifted
def reciprocal(total: Lanes) -> Lanes:
    return total.equals(0).select(total, total.like(1) / total)


@compiled
def place(array: int, batch: int, head: int, row: int) -> int:
    """The address of a row of a four-dimensional array."""
    strides = stride_of(array, -4), stride_of(array, -3), stride_of(array, -2)
    return data(array) + batch * strides[0] + head * strides[1] + row * strides[2]


@compiled
def turn_in(job: int, target: int, array: int, source: int, count: int) -> None:
    """Copy `count` rows of `array`, so that each becomes a lane."""
    call_address(
        argument(job, COPY), target, VECTOR_BYTES, PANEL_BYTES,
        source, stride_of(array, -1), stride_of(array, -2), size_of(array, -1), count,
    )  # fmt: skip


@compiled
def turn_out(job: int, array: int, target: int, source: int, count: int) -> None:
    call_address(
        argument(job, COPY), target, stride_of(array, -2), PANEL_BYTES,
        source, ITEM, VECTOR_BYTES, count, size_of(array, -1),
    )  # fmt: skip


@compiled
def match(job: int, out: int, array: int, rows: int, keys: int, lanes: int, count: int) -> None:
    """`out[key] = rows[key] @ lanes`, for rows of the keys or the values."""
    call_address(
        argument(job, MULTIPLY), out, VECTOR_BYTES, 0, 0,
        rows, stride_of(array, -2), stride_of(array, -1),
        lanes, VECTOR_BYTES, PANEL_BYTES, keys, count, size_of(array, -1),
    )  # fmt: skip


@compiled
def mix(job: int, out: int, array: int, rows: int, keys: int, lanes: int, count: int) -> None:
    """`out += rows.T @ lanes`."""
    call_address(
        argument(job, MULTIPLY), out, VECTOR_BYTES, out, VECTOR_BYTES,
        rows, stride_of(array, -1), stride_of(array, -2),
        lanes, VECTOR_BYTES, PANEL_BYTES, size_of(array, -1), count, keys,
    )  # fmt: skip


@compiled
def finish_scores(job: int, scores: int, mask: int, lead: int, keys: int, count: int) -> Lanes:
    """Scale and mask a block whose first key is `lead` after its first query. Gives the maxima.

    `mask` is the address of the mask's row for that query, at that key. It is copied behind the
    scores.
    """
    array, scale = argument(job, MASK), repeat_bits(argument(job, SCALE))
    zero, hidden, top = repeat(0.0), repeat(-math.inf), repeat(FLOOR)
    if array:
        call_address(
            argument(job, COPY), scores + BLOCK, VECTOR_BYTES, PANEL_BYTES,
            mask, stride_of(array, -1), stride_of(array, -2), keys, count,
        )  # fmt: skip
    free = -lead if argument(job, CAUSAL) else keys
    for j in range(keys):
        at = scores + j * VECTOR_BYTES
        score = times(load(at, LANES, zero), scale)
        if array:
            score = plus(score, load(at + BLOCK, LANES, zero))
        if j > free:
            score = splice(j - free, hidden, score)
        store(at, LANES, score)
        top = larger(score, top)
    return top


@compiled
def mask_at(job: int, batch: int, head: int, query: int, key: int) -> int:
    array = argument(job, MASK)
    return place(array, batch, head, query) + key * stride_of(array, -1) if array else 0


@compiled
def visible(job: int, queries: int) -> int:
    """How many keys the first so many queries see."""
    keys = size_of(argument(job, KEY), -2)
    return min(keys, queries) if argument(job, CAUSAL) else keys


@compiled
def keep_statistics(
    job: int, batch: int, head: int, query: int, count: int, top: Lanes, share: Lanes
) -> None:
    statistics = argument(job, STATISTICS)
    store(place(statistics, batch, head, 0) + query * ITEM, count, top)
    store(place(statistics, batch, head, 1) + query * ITEM, count, share)


def attend(job: int, start: int, stop: int, scores: int) -> int:
    """An item is `LANES` queries of one head."""
    q, k, v = argument(job, QUERY), argument(job, KEY), argument(job, VALUE)
    out, zero = argument(job, RESULT), repeat(0.0)
    heads, queries, width = size_of(q, -3), size_of(q, -2), size_of(v, -1)
    blocks, sharing = (queries + LANES - 1) // LANES, heads // size_of(k, -3)
    mixed = scores + 2 * BLOCK
    asked = mixed + width * VECTOR_BYTES
    for item in range(start, stop):
        batch, head, query = item // blocks // heads, item // blocks % heads, item % blocks * LANES
        count, group = min(LANES, queries - query), head // sharing
        turn_in(job, asked, q, place(q, batch, head, query), count)
        zero_bytes(mixed, width * VECTOR_BYTES)
        top, total, end = repeat(FLOOR), zero, visible(job, query + count)
        for key in range(0, end, KEYS):
            keys, before, run = min(KEYS, end - key), top, zero
            match(job, scores, k, place(k, batch, group, key), keys, asked, count)
            mask = mask_at(job, batch, head, query, key)
            top = larger(finish_scores(job, scores, mask, key - query, keys, count), top)
            for at in range(scores, scores + keys * VECTOR_BYTES, VECTOR_BYTES):
                term = faded(load(at, LANES, zero), top)
                store(at, LANES, term)
                run = plus(run, term)
            if key:
                decay = faded(before, top)
                run = multiply_add(total, decay, run)
                for at in range(mixed, asked, VECTOR_BYTES):
                    store(at, LANES, times(load(at, LANES, zero), decay))
            total = run
            mix(job, mixed, v, place(v, batch, group, key), keys, scores, count)
        share = reciprocal(total)
        for at in range(mixed, asked, VECTOR_BYTES):
            store(at, LANES, times(load(at, LANES, zero), share))
        turn_out(job, out, place(out, batch, head, query), mixed, count)
        keep_statistics(job, batch, head, query, count, top, share)
    return 0


def attend_singly(job: int, start: int, stop: int, scores: int) -> int:
    """An item is one query, as in decoding; the lanes hold features, and then keys.

    Features and the mask's keys are adjacent, and the values' features fill whole registers.
    """
    q, k, v = argument(job, QUERY), argument(job, KEY), argument(job, VALUE)
    heads, queries, features, width = size_of(q, -3), size_of(q, -2), size_of(q, -1), size_of(v, -1)
    sharing, scale = heads // size_of(k, -3), repeat_bits(argument(job, SCALE))
    zero, hidden = repeat(0.0), repeat(-math.inf)
    for item in range(start, stop):
        batch, head, query = item // queries // heads, item // queries % heads, item % queries
        asked, out = place(q, batch, head, query), place(argument(job, RESULT), batch, head, query)
        zero_bytes(out, width * ITEM)
        top, total, end = repeat(FLOOR), zero, visible(job, query + 1)
        for key in range(0, end, KEYS):
            keys, before, run = min(KEYS, end - key), top, zero
            row, mask = place(k, batch, head // sharing, key), mask_at(job, batch, head, query, key)
            for j in range(keys):
                terms = zero
                for i in range(0, features, LANES):
                    offered = load(row + i * ITEM, features - i, zero)
                    terms = multiply_add(load(asked + i * ITEM, features - i, zero), offered, terms)
                store(scores + j * ITEM, 1, times(sum_lanes(terms), scale))
                row += stride_of(k, -2)
            for j in range(0, keys, LANES):
                score = load(scores + j * ITEM, keys - j, hidden)
                if mask:
                    score = plus(score, load(mask + j * ITEM, keys - j, zero))
                store(scores + j * ITEM, LANES, score)
                top = larger(score, top)
            top = largest_lane(top)
            for j in range(0, keys, LANES):
                term = faded(load(scores + j * ITEM, LANES, zero), top)
                store(scores + j * ITEM, LANES, term)
                run = plus(run, term)
            decay = faded(before, top)
            total = multiply_add(total, decay, sum_lanes(run))
            for i in range(0, width, LANES):
                store(
                    out + i * ITEM, width - i, times(load(out + i * ITEM, width - i, zero), decay)
                )
            row = place(v, batch, head // sharing, key)
            call_address(
                argument(job, MULTIPLY), out, 0, out, 0, scores, 0, ITEM,
                row, stride_of(v, -2), PANEL_BYTES, 1, width, keys,
            )  # fmt: skip
        share = reciprocal(total)
        for i in range(0, width, LANES):
            store(out + i * ITEM, width - i, times(load(out + i * ITEM, width - i, zero), share))
        keep_statistics(job, batch, head, query, 1, top, share)
    return 0


@compiled
def spread(job: int, array: int, target: int, lanes: int, keys: int, rows: int, count: int) -> None:
    """`target[key] += lanes[key] @ rows`, for `rows` as `copy_in` leaves them."""
    step, width = stride_of(array, -2), size_of(array, -1)
    call_address(
        argument(job, MULTIPLY), target, step, target, step, lanes, VECTOR_BYTES, ITEM,
        rows, width * ITEM, PANEL_BYTES, keys, width, count,
    )  # fmt: skip


@compiled
def copy_in(job: int, target: int, array: int, source: int, count: int) -> None:
    width = size_of(array, -1)
    call_address(
        argument(job, COPY), target, width * ITEM, PANEL_BYTES,
        source, stride_of(array, -2), stride_of(array, -1), count, width,
    )  # fmt: skip


def attend_backward(job: int, start: int, stop: int, scores: int) -> int:
    """An item is the heads that share a key and a value, whose gradients it alone adds to."""
    q, k, v = argument(job, QUERY), argument(job, KEY), argument(job, VALUE)
    g, out, statistics = argument(job, GRADIENT), argument(job, RESULT), argument(job, STATISTICS)
    dq, dk, dv = argument(job, OF_QUERY), argument(job, OF_KEY), argument(job, OF_VALUE)
    groups, queries, features, width = (
        size_of(k, -3),
        size_of(q, -2),
        size_of(q, -1),
        size_of(v, -1),
    )
    sharing, blocks = size_of(q, -3) // groups, (queries + LANES - 1) // LANES
    scale, zero = repeat_bits(argument(job, SCALE)), repeat(0.0)
    room, slopes, asked = max(features, width) * VECTOR_BYTES, scores + BLOCK, scores + 2 * BLOCK
    pulled, sums, q_rows, g_rows = (
        asked + room,
        asked + 2 * room,
        asked + 3 * room,
        asked + 4 * room,
    )
    for item in range(start, stop):
        batch, group = item // groups, item % groups
        for key in range(size_of(k, -2)):
            zero_bytes(place(dk, batch, group, key), features * ITEM)
            zero_bytes(place(dv, batch, group, key), width * ITEM)
        for block in range(sharing * blocks):
            head, query = group * sharing + block // blocks, block % blocks * LANES
            count = min(LANES, queries - query)
            q_at, g_at = place(q, batch, head, query), place(g, batch, head, query)
            turn_in(job, asked, q, q_at, count)
            turn_in(job, pulled, g, g_at, count)
            turn_in(job, sums, out, place(out, batch, head, query), count)
            copy_in(job, q_rows, q, q_at, count)
            copy_in(job, g_rows, g, g_at, count)
            mean = zero
            for at in range(0, width * VECTOR_BYTES, VECTOR_BYTES):
                mean = multiply_add(
                    load(pulled + at, LANES, zero), load(sums + at, LANES, zero), mean
                )
            zero_bytes(sums, features * VECTOR_BYTES)
            top = load(place(statistics, batch, head, 0) + query * ITEM, count, zero)
            share = load(place(statistics, batch, head, 1) + query * ITEM, count, zero)
            end = visible(job, query + count)
            for key in range(0, end, KEYS):
                keys, k_at = min(KEYS, end - key), place(k, batch, group, key)
                match(job, scores, k, k_at, keys, asked, count)
                mask = mask_at(job, batch, head, query, key)
                finish_scores(job, scores, mask, key - query, keys, count)
                match(job, slopes, v, place(v, batch, group, key), keys, pulled, count)
                for at in range(0, keys * VECTOR_BYTES, VECTOR_BYTES):
                    p = times(faded(load(scores + at, LANES, zero), top), share)
                    slope = times(minus(load(slopes + at, LANES, zero), mean), times(p, scale))
                    store(scores + at, LANES, p)
                    store(slopes + at, LANES, slope)
                spread(job, dv, place(dv, batch, group, key), scores, keys, g_rows, count)
                spread(job, dk, place(dk, batch, group, key), slopes, keys, q_rows, count)
                mix(job, sums, k, k_at, keys, slopes, count)
            turn_out(job, dq, place(dq, batch, head, query), sums, count)
    return 0
