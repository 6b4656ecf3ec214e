"""Selecting, searching and finding extremes, by integer keys.

An element's *key* is a signed integer of the element's size, and keys are in the order of the
elements. Both zeros have one key, and so have all NaNs. So these kernels serve floats and integers
alike, and no value is slower than another. A vector of keys has the type of a vector of floats.

All arrays are row-major, and all results but keys are int64.
"""

from llvmlite import ir

from gradten._backend.protocol import Array

from .codegen import (
    I64,
    branch_on_count,
    effect,
    emitter,
    inline,
    pointer,
    splat,
    write_vector,
)
from .lanes import INTEGERS, LANES, REALS, Lanes, load, splice, store
from .memory import data_of, load_int, scratch, store_int
from .records import Job
from .target import ITEMSIZE, SINGLE

HIGHEST = (1 << 8 * ITEMSIZE - 1) - 1
LOWEST = -HIGHEST - 1
STRIP_COLUMNS = 256
SEARCHES_AT_ONCE = 512

_KEY = ir.IntType(8 * ITEMSIZE)
_INFINITY = 0xFF << 23 if SINGLE else 0x7FF << 52


class KeysJob(Job):
    """An item is a row of `size` elements, unless the kernel says otherwise."""

    floats: bool
    flip: int
    """-1 reverses the order of the numbers, and 0 keeps it."""
    nan_key: int
    size: int
    result: Array
    x: Array


def _narrow(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    return builder.trunc(number, _KEY) if SINGLE else number


def _compare(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.icmp_signed(">", builder.bitcast(a, INTEGERS), builder.bitcast(b, INTEGERS))


@emitter(int)
def load_key(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """The entry at `index` among the keys at `address`."""
    key = builder.load(builder.gep(pointer(builder, address, _KEY), [index]), align=1)
    return builder.sext(key, I64) if SINGLE else key


@inline
def key_of(bits: int, floats: int, flip: int, nan_key: int) -> int:
    """The key of the element that `load_key` has read."""
    size, sign = bits & HIGHEST, bits >> 63
    key = nan_key if size > _INFINITY else ((size ^ sign) - sign) ^ flip
    return key if floats else bits ^ flip


@emitter(Lanes)
def keys_of(builder: ir.IRBuilder, vector: ir.Value, *options: ir.Value) -> ir.Value:
    """`key_of` for each lane."""
    floats, flip, nan_key = options
    flip, nan_key = (splat(builder, _narrow(builder, each), LANES) for each in (flip, nan_key))
    bits = builder.bitcast(vector, INTEGERS)
    size = builder.and_(bits, INTEGERS([HIGHEST] * LANES))
    is_negative = builder.icmp_signed("<", bits, INTEGERS(None))
    key = builder.xor(builder.select(is_negative, builder.sub(INTEGERS(None), size), size), flip)
    is_nan = builder.icmp_signed(">", size, INTEGERS([_INFINITY] * LANES))
    is_float = builder.icmp_signed("!=", floats, I64(0))
    key = builder.select(is_float, builder.select(is_nan, nan_key, key), builder.xor(bits, flip))
    return builder.bitcast(key, REALS)


@emitter(Lanes)
def repeat_key(builder: ir.IRBuilder, key: ir.Value) -> ir.Value:
    return builder.bitcast(splat(builder, _narrow(builder, key), LANES), REALS)


@emitter(int)
def exceeds(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """A bit for each lane, which is set where the key `a` is larger than `b`."""
    return builder.zext(builder.bitcast(_compare(builder, a, b), ir.IntType(LANES)), I64)


@emitter(Lanes)
def if_exceeds(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, *choices: ir.Value) -> ir.Value:
    """The first of two vectors where the key `a` is larger than `b`, and elsewhere the second."""
    return builder.select(_compare(builder, a, b), *choices)


@emitter(int)
def count_bits(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.ctpop(bits)


@emitter(int)
def lowest_bit(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.cttz(bits, ir.IntType(1)(0))


@effect
def store_positions(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """As `store`, with each key widened to an int64."""
    address, vector, count = arguments
    keys = builder.bitcast(vector, INTEGERS)
    wide = builder.sext(keys, ir.VectorType(I64, LANES)) if SINGLE else keys
    for mask in branch_on_count(builder, count, LANES):
        write_vector(builder, address, wide, mask)


@inline
def first_bits(count: int) -> int:
    """The bits of the first `count` lanes."""
    return (1 << min(count, LANES)) - 1


def make_keys(job: KeysJob, start: int, stop: int) -> None:
    """An item is an element."""
    floats, flip, nan_key = job.floats, job.flip, job.nan_key
    out, x = data_of(job.result), data_of(job.x)
    for i in range(start, stop, LANES):
        keys = keys_of(load(x + i * ITEMSIZE, stop - i), floats, flip, nan_key)
        store(out + i * ITEMSIZE, keys, stop - i)


class RankJob(KeysJob):
    rank: int


def find_top(job: RankJob, start: int, stop: int) -> None:
    """The positions of the `rank` largest keys, in order. `rank` is at most 128.

    A first pass finds the maxima of some interleaved groups. The wanted keys are no smaller than
    the one of that rank among the maxima, so the second pass has to sort only a few.
    """
    floats, flip, nan_key, size, wanted = job.floats, job.flip, job.nan_key, job.size, job.rank
    groups = (min(2 * wanted, size) + LANES - 1) // LANES * LANES
    maxima, best, lowest = scratch(), scratch(), repeat_key(LOWEST)
    for row in range(start, stop):
        x, out = data_of(job.x) + row * size * ITEMSIZE, data_of(job.result) + row * wanted * 8
        for group in range(0, groups, LANES):
            top, i = lowest, group
            while i < size:
                keys = keys_of(load(x + i * ITEMSIZE, size - i), floats, flip, nan_key)
                keys = splice(min(size - i, LANES), keys, lowest)
                top, i = if_exceeds(keys, top, keys, top), i + groups
            store(maxima + group * ITEMSIZE, top)
        floor = HIGHEST
        for group in range(min(groups, size)):
            key, larger = load_key(maxima, group), 0
            for i in range(0, groups, LANES):
                larger += count_bits(exceeds(load(maxima + i * ITEMSIZE), repeat_key(key)))
            floor = min(floor, key if larger < wanted else HIGHEST)
        found = 0
        for i in range(0, size, LANES):
            keys = keys_of(load(x + i * ITEMSIZE, size - i), floats, flip, nan_key)
            if found < wanted:
                marks = ~exceeds(repeat_key(floor), keys)
            else:
                marks = exceeds(keys, repeat_key(load_int(best, wanted - 1)))
            marks &= first_bits(size - i)
            while marks:
                position, marks = i + lowest_bit(marks), marks & (marks - 1)
                key, slot = key_of(load_key(x, position), floats, flip, nan_key), found
                while slot > 0 and load_int(best, slot - 1) < key:
                    if slot < wanted:
                        store_int(best, slot, load_int(best, slot - 1))
                        store_int(out, slot, load_int(out, slot - 1))
                    slot -= 1
                if slot < wanted:
                    store_int(best, slot, key)
                    store_int(out, slot, position)
                found = min(found + 1, wanted)


class LocateJob(RankJob):
    partitioned: Array
    """The keys of `x`, moved within each row so that the one of the `rank` is in its place."""


def locate(job: LocateJob, start: int, stop: int) -> None:
    """The position of the key that a stable sort would move to `rank`."""
    floats, flip, nan_key, size, rank = job.floats, job.flip, job.nan_key, job.size, job.rank
    for row in range(start, stop):
        x = data_of(job.x) + row * size * ITEMSIZE
        moved = data_of(job.partitioned) + row * size * ITEMSIZE
        wanted, earlier = repeat_key(load_key(moved, rank)), rank
        for i in range(0, rank, LANES):
            earlier -= count_bits(exceeds(wanted, load(moved + i * ITEMSIZE, rank - i, wanted)))
        # So many equal keys come before the wanted one.
        for i in range(0, size, LANES):
            keys = keys_of(load(x + i * ITEMSIZE, size - i), floats, flip, nan_key)
            marks = ~(exceeds(keys, wanted) | exceeds(wanted, keys)) & first_bits(size - i)
            if count_bits(marks) > earlier:
                for _ in range(earlier):
                    marks &= marks - 1
                store_int(data_of(job.result), row, i + lowest_bit(marks))
                break
            earlier -= count_bits(marks)


class TrackJob(KeysJob):
    """`x` is `[outer, size, inner]`, and an item is a strip of up to `STRIP_COLUMNS` columns."""

    inner: int
    running: bool


def track(job: TrackJob, start: int, stop: int) -> None:
    """The position of the first largest key, or if `running` of the last one up to each element."""
    floats, flip, nan_key, size, inner = job.floats, job.flip, job.nan_key, job.size, job.inner
    running, strips = job.running, (inner + STRIP_COLUMNS - 1) // STRIP_COLUMNS
    out, x, tops, places = data_of(job.result), data_of(job.x), scratch(), scratch()
    for item in range(start, stop):
        outer, column = item // strips, item % strips * STRIP_COLUMNS
        first, width = outer * size * inner + column, min(STRIP_COLUMNS, inner - column)
        if inner == 1 and running:
            best, place = LOWEST, 0
            for block in range(0, size, STRIP_COLUMNS):
                count = min(STRIP_COLUMNS, size - block)
                for i in range(0, count, LANES):
                    elements = load(x + (first + block + i) * ITEMSIZE, count - i)
                    store(tops + i * ITEMSIZE, keys_of(elements, floats, flip, nan_key))
                for i in range(count):
                    key = load_key(tops, i)
                    place, best = block + i if key >= best else place, max(key, best)
                    store_int(out, first + block + i, place)
            continue
        for i in range(0, width, LANES):
            store(tops + i * ITEMSIZE, repeat_key(LOWEST))
            store(places + i * ITEMSIZE, repeat_key(0))
        for row in range(size):
            here = repeat_key(row)
            for i in range(0, width, LANES):
                at, slot = first + row * inner + i, i * ITEMSIZE
                keys = keys_of(load(x + at * ITEMSIZE, width - i), floats, flip, nan_key)
                top, before = load(tops + slot), load(places + slot)
                if running:
                    after = if_exceeds(top, keys, before, here)
                    store_positions(out + at * 8, after, width - i)
                else:
                    after = if_exceeds(keys, top, here, before)
                store(tops + slot, if_exceeds(keys, top, keys, top))
                store(places + slot, after)
        for i in range(0, 0 if running else width, LANES):
            at = outer * inner + column + i
            store_positions(out + at * 8, load(places + i * ITEMSIZE), width - i)


class SearchJob(KeysJob):
    """Each row of `x` is looked up in its row of `table`. An item is a piece of a row of `x`."""

    length: int
    right: bool
    table: Array
    """Ascending rows of `length` keys."""


def search(job: SearchJob, start: int, stop: int) -> None:
    """Binary searches, which take each step together, so that none waits for its last read."""
    floats, flip, nan_key, size, length = job.floats, job.flip, job.nan_key, job.size, job.length
    pieces, keys, right = (size + SEARCHES_AT_ONCE - 1) // SEARCHES_AT_ONCE, scratch(), job.right
    for item in range(start, stop):
        row, first = item // pieces, item % pieces * SEARCHES_AT_ONCE
        count, table = min(SEARCHES_AT_ONCE, size - first), data_of(job.table)
        x = data_of(job.x) + (row * size + first) * ITEMSIZE
        out = data_of(job.result) + (row * size + first) * 8
        for i in range(0, count, LANES):
            elements = load(x + i * ITEMSIZE, count - i)
            store(keys + i * ITEMSIZE, keys_of(elements, floats, flip, nan_key))
            store_positions(out + i * 8, repeat_key(0), count - i)
        left = length
        while left:
            step = max(left // 2, 1)
            probes, left = table + (row * length + step - 1) * ITEMSIZE, left - step
            for i in range(count):
                place, key = load_int(out, i), load_key(keys, i)
                probe = load_key(probes, place)
                store_int(out, i, place + step * (probe <= key if right else probe < key))
