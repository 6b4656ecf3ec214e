"""Random numbers from NumPy's generator PCG64, on any number of threads.

The generator's state is a 128-bit integer, and a step multiplies it by a constant and adds the
stream's increment. Many steps together are again such a map, so a thread can jump to any place in
the stream. A step gives 64 bits. A draw of 32 bits, a *word*, takes the lower half of those and
leaves the upper half as the *spare* for the next such draw.

An item is `BLOCK` draws, whose bits are first written to the workspace. Every kernel but `normal`
gives exactly the numbers that NumPy gives from the same state.
"""

import math

from llvmlite import ir
from numba.core import cgutils

from gradten._backend.cpu.sampling import PCG64_FACTOR
from gradten._backend.protocol import Array

from .codegen import (
    I32,
    I64,
    effect,
    emitter,
    inline,
    llvm_call,
    pointer,
    read_vector,
    splat,
    write_vector,
)
from .elementary import log
from .lanes import LANES, REALS, VECTOR_BYTES, Lanes, lanes_function, load, repeat, store
from .memory import data_of, load_int, scratch, size_of, store_int, stride_of
from .records import Job
from .target import ITEMSIZE, SINGLE

BLOCK = 8192

_FACTOR_HIGH, _FACTOR_LOW = divmod(PCG64_FACTOR, 1 << 64)
_RUN = 16
_DIGITS = 24 if SINGLE else 53
_WORD_MASK = (1 << 32) - 1
_I128, _WORDS, _STEPS = ir.IntType(128), ir.VectorType(I32, LANES), ir.VectorType(I64, _RUN)


class DrawJob(Job):
    """The halves of the state and of the increment are given as signed integers."""

    state_high: int
    state_low: int
    increment_high: int
    increment_low: int
    spare: int
    """The word that the stream gives first, or -1 if it has none."""
    count: int
    result: Array
    """Row-major."""


def _affine(builder: ir.IRBuilder, halves: tuple[ir.Value, ...]) -> ir.Value:
    a, x, term = (
        builder.or_(builder.shl(builder.zext(high, _I128), _I128(64)), builder.zext(low, _I128))
        for high, low in zip(halves[::2], halves[1::2], strict=True)
    )
    return builder.add(builder.mul(a, x), term)


@emitter(int)
def affine_high(builder: ir.IRBuilder, *halves: ir.Value) -> ir.Value:
    return builder.trunc(builder.lshr(_affine(builder, halves), _I128(64)), I64)


@emitter(int)
def affine_low(builder: ir.IRBuilder, *halves: ir.Value) -> ir.Value:
    return builder.trunc(_affine(builder, halves), I64)


@inline
def affine(a: tuple[int, int], x: tuple[int, int], term: tuple[int, int]) -> tuple[int, int]:
    """`a * x + term` in 128 bits. Each number is a pair of its upper and its lower half."""
    return (
        affine_high(a[0], a[1], x[0], x[1], term[0], term[1]),
        affine_low(a[0], a[1], x[0], x[1], term[0], term[1]),
    )


@effect
def write_runs(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Write the bits of so many runs of `_RUN` steps, with a lane for each step of a run.

    The upper and then the lower halves of the first run's states are at the address `states`. The
    term is what a run of steps adds to a state. Vectors multiply only numbers of 32 bits fully.
    """
    target, runs, states, term_high, term_low = arguments
    add, mul, either = builder.add, builder.mul, builder.or_

    def constant(number: int) -> ir.Value:
        return _STEPS([number] * _RUN)

    def split(x: ir.Value) -> tuple[ir.Value, ir.Value]:
        return builder.lshr(x, constant(32)), builder.and_(x, constant(_WORD_MASK))

    factor_high, factor_low = divmod(pow(PCG64_FACTOR, _RUN, 1 << 128), 1 << 64)
    a1, a0 = map(constant, divmod(factor_low, 1 << 32))
    c1, c0 = split(splat(builder, term_low, _RUN))
    slots = [
        cgutils.alloca_once_value(builder, read_vector(builder, add(states, I64(at)), constant(0)))
        for at in (0, 8 * _RUN)
    ]
    with cgutils.for_range(builder, runs) as loop:
        high, low = map(builder.load, slots)
        # A step's bits are the state's two halves combined, and rotated by its six highest bits.
        mixed, turn = builder.xor(high, low), builder.lshr(high, constant(58))
        bits = llvm_call(builder, f"llvm.fshr.v{_RUN}i64", _STEPS, mixed, mixed, turn)
        write_vector(builder, add(target, mul(loop.index, I64(8 * _RUN))), bits)
        x1, x0 = split(low)
        carry, lowest = split(add(mul(x0, a0), c0))
        first_carry, middle = split(add(add(mul(x1, a0), c1), carry))
        middle = add(mul(x0, a1), middle)
        upper = add(add(mul(x1, a1), first_carry), split(middle)[0])
        crossed = add(mul(high, constant(factor_low)), mul(low, constant(factor_high)))
        builder.store(add(add(upper, crossed), splat(builder, term_high, _RUN)), slots[0])
        builder.store(either(builder.shl(middle, constant(32)), lowest), slots[1])


@emitter(int)
def load_word(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.zext(builder.load(pointer(builder, address, I32)), I64)


@effect
def store_word(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    builder.store(builder.trunc(value, I32), pointer(builder, address, I32))


@inline
def write_steps(job: DrawJob, target: int, first: int, count: int) -> None:
    """Write the bits of at least `count` steps, after skipping `first` steps."""
    state, increment = (job.state_high, job.state_low), (job.increment_high, job.increment_low)
    factor, term = (_FACTOR_HIGH, _FACTOR_LOW), increment
    while first:
        if first & 1:
            state = affine(factor, state, term)
        factor, term, first = affine(factor, factor, (0, 0)), affine(factor, term, term), first >> 1
    factor, term, states = (_FACTOR_HIGH, _FACTOR_LOW), (0, 0), scratch()
    for i in range(_RUN):
        state, term = affine(factor, state, increment), affine(factor, term, increment)
        store_int(states, i, state[0])
        store_int(states, _RUN + i, state[1])
    write_runs(target, (count + _RUN - 1) // _RUN, states, term[0], term[1])


@inline
def words_of(job: DrawJob, item: int, workspace: int) -> int:
    """Write an item's words to the workspace, and give their address."""
    first, steps = item * BLOCK - (job.spare >= 0), workspace + VECTOR_BYTES
    skipped = max(first, 0) // 2
    store_word(steps - 4, job.spare)
    write_steps(job, steps, skipped, BLOCK // 2 + 1)
    return steps + (first - 2 * skipped) * 4


def _leading_bits(bits: Lanes, digits: int) -> Lanes:
    """The integer in the highest `digits` bits of each lane, as a float."""
    integers = bits.bits() >> (8 * ITEMSIZE - digits)
    return Lanes(bits.builder, bits.builder.sitofp(integers.value, REALS))


@lanes_function
def fraction(bits: Lanes) -> Lanes:
    return _leading_bits(bits, _DIGITS) * 2.0**-_DIGITS


@lanes_function
def round_down(x: Lanes, grid: Lanes) -> Lanes:
    return (x * grid).intrinsic("floor") / grid


class UniformJob(DrawJob):
    grid: float
    """If this is not 0, each result is rounded down to a multiple of its reciprocal."""


def uniform(job: UniformJob, start: int, stop: int, workspace: int) -> None:
    for item in range(start, stop):
        bits, out = workspace, data_of(job.result) + item * BLOCK * ITEMSIZE
        if SINGLE:
            bits = words_of(job, item, workspace)
        else:
            write_steps(job, bits, item * BLOCK, BLOCK)
        count = min(BLOCK, job.count - item * BLOCK)
        for i in range(0, count, LANES):
            x = fraction(load(bits + i * ITEMSIZE))
            store(out + i * ITEMSIZE, round_down(x, repeat(job.grid)) if job.grid else x, count - i)


@lanes_function
def radius_of(bits: Lanes) -> Lanes:
    """The length of a pair of normal samples. All but one of the bits count, for long tails."""
    digits = 8 * ITEMSIZE - 1
    return (log((_leading_bits(bits, digits) + 0.5) * 2.0**-digits) * -2).intrinsic("sqrt")


def _direction(bits: Lanes) -> tuple[Lanes, Lanes]:
    """The cosine and the sine of a uniform angle, by short series for a quarter of that angle."""
    x = fraction(bits).fma(math.pi / 2, -math.pi / 4)
    square, cosine, sine = x * x, x.like(0), x.like(0)
    for k in reversed(range(5 if SINGLE else 9)):
        cosine = cosine.fma(square, (-1) ** k / math.factorial(2 * k))
        sine = sine.fma(square, (-1) ** k / math.factorial(2 * k + 1))
    sine = sine * x
    for _ in range(2):
        cosine, sine = (cosine - sine) * (cosine + sine), cosine * sine * 2
    return cosine, sine


@lanes_function
def cosine_of(bits: Lanes) -> Lanes:
    return _direction(bits)[0]


@lanes_function
def sine_of(bits: Lanes) -> Lanes:
    return _direction(bits)[1]


def normal(job: DrawJob, start: int, stop: int, workspace: int) -> None:
    """The transform of Box and Muller. Each item takes the bits of `BLOCK` elements."""
    steps = BLOCK * ITEMSIZE // 8
    for item in range(start, stop):
        write_steps(job, workspace, item * steps, steps)
        out = data_of(job.result) + item * BLOCK * ITEMSIZE
        count = min(BLOCK, job.count - item * BLOCK)
        for i in range(0, count, 2 * LANES):
            at = i * ITEMSIZE
            radius, turn = radius_of(load(workspace + at)), load(workspace + at + VECTOR_BYTES)
            store(out + at, radius * cosine_of(turn), count - i)
            store(out + at + VECTOR_BYTES, radius * sine_of(turn), count - i - LANES)


@effect
def store_at_least(
    builder: ir.IRBuilder, target: ir.Value, words: ir.Value, least: ir.Value
) -> None:
    """Store a bool for each of `LANES` words: whether its highest 24 bits reach `least`."""
    leading = builder.lshr(
        builder.load(pointer(builder, words, _WORDS), align=1), _WORDS([8] * LANES)
    )
    reached = builder.icmp_signed(">=", leading, splat(builder, builder.trunc(least, I32), LANES))
    write_vector(builder, target, builder.zext(reached, ir.VectorType(ir.IntType(8), LANES)))


class SurvivorsJob(DrawJob):
    """The result's memory goes on to the end of a vector."""

    least: int


def survivors(job: SurvivorsJob, start: int, stop: int, workspace: int) -> None:
    """Whether each uniform float32 is at least `least / 2**24`."""
    least = job.least
    for item in range(start, stop):
        words, out = words_of(job, item, workspace), data_of(job.result) + item * BLOCK
        for i in range(0, min(BLOCK, job.count - item * BLOCK), LANES):
            store_at_least(out + i, words + 4 * i, least)


class IntegersJob(DrawJob):
    """The result is a vector of int32 or int64."""

    low: int
    span: int
    """The number of possible values, which is below 2**31."""
    offsets: Array
    """For each item, the index in the result of its first value."""
    counts: Array
    """For each item, the kernel writes how many of its words gave a value."""


def integers(job: IntegersJob, start: int, stop: int, workspace: int) -> None:
    """Lemire's method: scale a word by the span, and skip it if it would favour some values."""
    low, span, size = job.low, job.span, stride_of(job.result, -1)
    least = (1 << 32) % span
    for item in range(start, stop):
        words = words_of(job, item, workspace)
        at = first = data_of(job.result) + load_int(data_of(job.offsets), item) * size
        for i in range(min(BLOCK, job.count - item * BLOCK)):
            scaled = load_word(words + 4 * i) * span
            if scaled & _WORD_MASK >= least:
                if size == 8:
                    store_int(at, 0, low + (scaled >> 32))
                else:
                    store_word(at, low + (scaled >> 32))
                at += size
        store_int(data_of(job.counts), item, (at - first) // size)


class PermutationJob(DrawJob):
    """The result is a vector of fewer than 2**31 int64s."""

    used: Array
    """The kernel writes here how many words it has taken."""


def permutation(job: PermutationJob, start: int, stop: int, workspace: int) -> None:
    """The shuffle of Fisher and Yates. Each swap depends on the last, so there is just one item."""
    out, last = data_of(job.result), size_of(job.result, -1) - 1
    for i in range(last + 1):
        store_int(out, i, i)
    mask, used = (1 << 31) - 1, 0
    while last > 0:
        words = words_of(job, used // BLOCK, workspace)
        for i in range(BLOCK):
            while mask >> 1 >= last:
                mask >>= 1
            # A word that is too large is skipped. A swap in place spares a branch on that.
            drawn = load_word(words + 4 * i) & mask
            other, value = min(drawn, last), load_int(out, last)
            store_int(out, last, load_int(out, other))
            store_int(out, other, value)
            last, used = last - (drawn <= last), used + 1
            if not last:
                break
    store_int(data_of(job.used), 0, used)
