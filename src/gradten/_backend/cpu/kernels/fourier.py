"""Fourier transforms along one axis, of many lines at once: each lane works on a line of its own.

An item copies `LANES` lines into its workspace, where a *point* is two vectors: the real parts and
the imaginary parts. There the transform runs in place, by decimation in frequency, which leaves the
bins in an order that a table undoes as they are written out. An inverse transform is a forward one
with the two parts swapped.

Real numbers are taken in pairs, as complex ones. The transform of half the size that this gives is
then unfolded into the half spectrum, and an inverse transform starts by folding that.
"""

from llvmlite import ir

from gradten._backend.protocol import Array

from .codegen import I32, inline
from .lanes import (
    LANES,
    VECTOR_BYTES,
    Lanes,
    lanes_function,
    load,
    multiply_add,
    repeat,
    repeat_element,
    store,
)
from .memory import SCRATCH_BYTES, data_of, load_int, scratch, size_of, stride_of, zero_bytes
from .records import Job
from .registers import REGISTER_LANES, transpose_square
from .target import ITEMSIZE

POINT_BYTES = 2 * VECTOR_BYTES

SCRATCH_POINTS = SCRATCH_BYTES // POINT_BYTES
"""So many points are written out at a time."""

# A block of so many points fits the fastest cache, so it is finished before the next is begun.
_CACHED_POINTS = 64
# The long sums of a large radix stay accurate, since they are first taken over runs of this length.
_RUN_TERMS = 16


class FourierJob(Job):
    """`x` and `result` are `[outer, lines, elements]`, with any stride between their lines.

    One of their last two dims lies side by side in memory. They may be the same array.
    """

    size: int
    """The points of the complex transform, which are half of the real numbers."""
    from_real: bool
    to_real: bool
    widens: bool
    """Whether `x` holds only the real parts of the points."""
    inverse: bool
    scale: float
    mirrored: float
    radices: Array
    """The int64 factors of `size`, in the order in which they are used."""
    places: Array
    """For each bin, the int64 offset in bytes at which the transform leaves it."""
    roots: Array
    """`exp(-2j * pi * t / n)` for each `t` below `n`, which is `size` or twice that."""
    result: Array
    x: Array


def _picked(a: Lanes, b: Lanes, order: list[int]) -> Lanes:
    mask = ir.Constant(ir.VectorType(I32, LANES), order)
    return Lanes(a.builder, a.builder.shuffle_vector(a.value, b.value, mask))


@lanes_function
def evens(a: Lanes, b: Lanes) -> Lanes:
    return _picked(a, b, [2 * i for i in range(LANES)])


@lanes_function
def odds(a: Lanes, b: Lanes) -> Lanes:
    return _picked(a, b, [2 * i + 1 for i in range(LANES)])


@lanes_function
def first_pairs(a: Lanes, b: Lanes) -> Lanes:
    return _picked(a, b, [i // 2 + i % 2 * LANES for i in range(LANES)])


@lanes_function
def last_pairs(a: Lanes, b: Lanes) -> Lanes:
    return _picked(a, b, [(LANES + i) // 2 + i % 2 * LANES for i in range(LANES)])


@lanes_function
def multiply_subtract(a: Lanes, b: Lanes, term: Lanes) -> Lanes:
    return a.fma(b, -term)


@inline
def _store_turned(at: int, apart: int, real: Lanes, imag: Lanes, root: int) -> None:
    """Store a point times the complex number at `root`. Its parts lie `apart` bytes apart."""
    cosine, sine = repeat_element(root), repeat_element(root + ITEMSIZE)
    store(at, multiply_subtract(real, cosine, imag * sine))
    store(at + apart, multiply_add(real, sine, imag * cosine))


@inline
def _radix_2(at: int, apart: int, gap: int, roots: int, turn: int) -> None:
    ar, ai, br, bi = load(at), load(at + apart), load(at + gap), load(at + gap + apart)
    store(at, ar + br)
    store(at + apart, ai + bi)
    _store_turned(at + gap, apart, ar - br, ai - bi, roots + turn)


@inline
def _radix_4(a: int, apart: int, gap: int, roots: int, turn: int) -> None:
    b, c, d = a + gap, a + 2 * gap, a + 3 * gap
    ar, ai, cr, ci = load(a), load(a + apart), load(c), load(c + apart)
    pr, pi, qr, qi = ar + cr, ai + ci, ar - cr, ai - ci
    br, bi, dr, di = load(b), load(b + apart), load(d), load(d + apart)
    rr, ri, sr, si = br + dr, bi + di, br - dr, bi - di
    store(a, pr + rr)
    store(a + apart, pi + ri)
    if turn:
        _store_turned(b, apart, qr + si, qi - sr, roots + turn)
        _store_turned(c, apart, pr - rr, pi - ri, roots + 2 * turn)
        _store_turned(d, apart, qr - si, qi + sr, roots + 3 * turn)
    else:
        store(b, qr + si)
        store(b + apart, qi - sr)
        store(c, pr - rr)
        store(c + apart, pi - ri)
        store(d, qr - si)
        store(d + apart, qi + sr)


@inline
def _pair_sums(
    pairs: int, count: int, roots: int, unit: int, radix: int, k: int, power: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The cosine and sine terms that so many pairs give to bin `k`, after the root's `power`."""
    cr = ci = sr = si = repeat(0.0)
    for j in range(count):
        power += k if power + k < radix else k - radix
        root, pair = roots + power * unit, pairs + 2 * j * POINT_BYTES
        cosine, sine = repeat_element(root), repeat_element(root + ITEMSIZE)
        cr = multiply_add(load(pair), cosine, cr)
        ci = multiply_add(load(pair + VECTOR_BYTES), cosine, ci)
        sr = multiply_add(load(pair + 2 * VECTOR_BYTES), sine, sr)
        si = multiply_add(load(pair + 3 * VECTOR_BYTES), sine, si)
    return cr, ci, sr, si


@inline
def _odd_radix(
    at: int, apart: int, gap: int, roots: int, turn: int, radix: int, unit: int, pairs: int
) -> None:
    """The root at `roots + unit` has the order `radix`. Opposite points share their products.

    Their sums and differences are kept at `pairs`, which has room for `radix` points.
    """
    half = radix // 2
    first_r, first_i = load(at), load(at + apart)
    total_r, total_i = first_r, first_i
    for j in range(half):
        a, b, pair = at + (j + 1) * gap, at + (radix - 1 - j) * gap, pairs + 2 * j * POINT_BYTES
        ar, ai, br, bi = load(a), load(a + apart), load(b), load(b + apart)
        store(pair, ar + br)
        store(pair + VECTOR_BYTES, ai + bi)
        store(pair + 2 * VECTOR_BYTES, ar - br)
        store(pair + 3 * VECTOR_BYTES, ai - bi)
        total_r, total_i = total_r + (ar + br), total_i + (ai + bi)
    store(at, total_r)
    store(at + apart, total_i)
    for k in range(1, half + 1):
        cr, ci, sr, si = _pair_sums(pairs, min(half, _RUN_TERMS), roots, unit, radix, k, 0)
        for j in range(_RUN_TERMS, half, _RUN_TERMS):
            rest, count = pairs + 2 * j * POINT_BYTES, min(half - j, _RUN_TERMS)
            ar, ai, br, bi = _pair_sums(rest, count, roots, unit, radix, k, j * k % radix)
            cr, ci, sr, si = cr + ar, ci + ai, sr + br, si + bi
        cr, ci = cr + first_r, ci + first_i
        _store_turned(at + k * gap, apart, cr - si, ci + sr, roots + k * turn)
        _store_turned(at + (radix - k) * gap, apart, cr + si, ci - sr, roots + (radix - k) * turn)


@inline
def _stage(
    at: int, apart: int, points: int, block: int, radix: int, roots: int, period: int, spare: int
) -> None:
    """Split each run of `block` among the `points` into `radix` runs. `period` is in bytes."""
    count = block // radix
    gap, step, unit = count * POINT_BYTES, period // block, period // radix
    for start in range(at, at + points * POINT_BYTES, block * POINT_BYTES):
        if radix == 4:
            for j in range(count):
                _radix_4(start + j * POINT_BYTES, apart, gap, roots, j * step)
        elif radix == 2:
            for j in range(count):
                _radix_2(start + j * POINT_BYTES, apart, gap, roots, j * step)
        else:
            for j in range(count):
                _odd_radix(start + j * POINT_BYTES, apart, gap, roots, j * step, radix, unit, spare)


@inline
def _transform(job: FourierJob, work: int) -> None:
    at, apart = (work + VECTOR_BYTES, -VECTOR_BYTES) if job.inverse else (work, VECTOR_BYTES)
    radices, stages = data_of(job.radices), size_of(job.radices, -1)
    roots, period = data_of(job.roots), 2 * ITEMSIZE * size_of(job.roots, -1)
    leaf, spare = job.size, work + (job.size + job.to_real) * POINT_BYTES
    for index in range(stages - 1):
        leaf //= load_int(radices, index) if leaf > _CACHED_POINTS else 1
    for start in range(0, job.size, leaf):
        block = job.size
        for index in range(stages):
            radix = load_int(radices, index)
            # A larger block is split just before the first of its leaves is due.
            if block <= leaf or start % block == 0:
                points = max(block, leaf)
                _stage(at + start * POINT_BYTES, apart, points, block, radix, roots, period, spare)
            block //= radix


@inline
def _fold(job: FourierJob, work: int) -> None:
    """Turn a half spectrum into the spectrum of the pairs of its real numbers."""
    size, weight = job.size, repeat(job.mirrored)
    first, last = load(work), load(work + size * POINT_BYTES)
    store(work, first + last)
    store(work + VECTOR_BYTES, first - last)
    for k in range(1, size // 2 + 1):
        a, b = work + k * POINT_BYTES, work + (size - k) * POINT_BYTES
        ar, ai = load(a) * weight, load(a + VECTOR_BYTES) * weight
        br, bi = load(b) * weight, load(b + VECTOR_BYTES) * weight
        root = data_of(job.roots) + 2 * k * ITEMSIZE
        cosine, sine = repeat_element(root), repeat_element(root + ITEMSIZE)
        er, ei, dr, di = ar + br, ai - bi, ar - br, ai + bi
        tr, ti = multiply_add(cosine, dr, sine * di), multiply_subtract(cosine, di, sine * dr)
        store(a, er - ti)
        store(a + VECTOR_BYTES, ei + tr)
        store(b, er + ti)
        store(b + VECTOR_BYTES, tr - ei)


@inline
def _collect(job: FourierJob, work: int, first: int, count: int, target: int) -> None:
    """Put `count` points of the result in order, from the point `first` on."""
    size, places = job.size, data_of(job.places)
    if not job.from_real:
        scale = repeat(job.scale)
        for i in range(count):
            source = work + load_int(places, first + i)
            store(target + i * POINT_BYTES, load(source) * scale)
            store(target + i * POINT_BYTES + VECTOR_BYTES, load(source + VECTOR_BYTES) * scale)
        return
    edge, inside = repeat(job.scale / 2), repeat(job.scale * job.mirrored / 2)
    for i in range(count):
        k = first + i
        is_edge = k == 0 or k == size  # Numba would build the tuple.
        a = work + load_int(places, 0 if is_edge else k)
        b = work + load_int(places, 0 if is_edge else size - k)
        ar, ai, br, bi = load(a), load(a + VECTOR_BYTES), load(b), load(b + VECTOR_BYTES)
        root = data_of(job.roots) + 2 * k * ITEMSIZE
        cosine, sine = repeat_element(root), repeat_element(root + ITEMSIZE)
        dr, di, weight = ar - br, ai + bi, edge if is_edge else inside
        real = multiply_add(cosine, di, multiply_add(sine, dr, ar + br))
        imag = multiply_subtract(sine, di, multiply_subtract(cosine, dr, ai - bi))
        store(target + i * POINT_BYTES, real * weight)
        store(target + i * POINT_BYTES + VECTOR_BYTES, imag * weight)


@inline
def _move(
    array: int, is_real: bool, line: int, first: int, count: int, buffer: int, writes: bool
) -> None:
    """Copy `count` vectors to or from `buffer`: the numbers from `first` on of the item's lines.

    The lines from `line` on may belong to several entries of the outer dim, and are taken in runs.
    """
    lines, across, along = size_of(array, -2), stride_of(array, -2), stride_of(array, -1)
    width = ITEMSIZE if is_real else 2 * ITEMSIZE
    lane, lanes = 0, min(LANES, size_of(array, -3) * lines - line)
    while lane < lanes:
        outer, inner = (line + lane) // lines, (line + lane) % lines
        run, own = min(lanes - lane, lines - inner), buffer + lane * ITEMSIZE
        at = data_of(array) + outer * stride_of(array, -3) + inner * across
        at += first // (width // ITEMSIZE) * along
        if along == width:
            target, target_row, rows = (at, across, run) if writes else (own, VECTOR_BYTES, count)
            source, source_row = (own, VECTOR_BYTES) if writes else (at, across)
            columns = count if writes else run
            for j in range(0, columns, REGISTER_LANES):
                for i in range(0, rows, REGISTER_LANES):
                    into = target + i * target_row + j * ITEMSIZE
                    out_of = source + j * source_row + i * ITEMSIZE
                    transpose_square(into, target_row, out_of, source_row, rows - i, columns - j)
        elif is_real:
            for i in range(count):
                memory, vector = at + i * along, own + i * VECTOR_BYTES
                source, target = (vector, memory) if writes else (memory, vector)
                store(target, load(source, run), run)
        else:
            _move_columns(at, along, own, count // 2, run, writes)
        lane += run


@inline
def _move_columns(at: int, along: int, own: int, points: int, run: int, writes: bool) -> None:
    """`_move`, for complex lines that lie side by side."""
    rest = 2 * run - LANES
    for i in range(points):
        memory, point = at + i * along, own + i * POINT_BYTES
        if writes:
            real, imag = load(point, run), load(point + VECTOR_BYTES, run)
            store(memory, first_pairs(real, imag), 2 * run)
            if rest > 0:
                store(memory + VECTOR_BYTES, last_pairs(real, imag), rest)
        else:
            low = load(memory, 2 * run)
            high = load(memory + VECTOR_BYTES, rest) if rest > 0 else low
            store(point, evens(low, high), run)
            store(point + VECTOR_BYTES, odds(low, high), run)


def transform(job: FourierJob, start: int, stop: int, workspace: int) -> None:
    taken, given = job.size + job.to_real, job.size + job.from_real
    lines, ordered = size_of(job.x, -3) * size_of(job.x, -2), scratch()
    for line in range(start * LANES, stop * LANES, LANES):
        if lines - line < LANES:
            # What the idle lanes hold could be subnormal, and so slow down the others.
            zero_bytes(workspace, taken * POINT_BYTES)
        is_real = job.from_real != 0 or job.widens != 0
        _move(job.x, is_real, line, 0, taken if job.widens else 2 * taken, workspace, False)
        for i in range(taken - 1 if job.widens else -1, -1, -1):
            store(workspace + i * POINT_BYTES, load(workspace + i * VECTOR_BYTES))
            store(workspace + i * POINT_BYTES + VECTOR_BYTES, repeat(0.0))
        if job.to_real:
            _fold(job, workspace)
        _transform(job, workspace)
        for first in range(0, given, SCRATCH_POINTS):
            count = min(SCRATCH_POINTS, given - first)
            _collect(job, workspace, first, count, ordered)
            _move(job.result, job.to_real != 0, line, 2 * first, 2 * count, ordered, True)
