"""A stable sort of rows of int64s, by one digit after another, from the lowest."""

from llvmlite import ir

from gradten._backend.protocol import Array

from .codegen import emitter
from .memory import copy_bytes, data_of, load_int, store_int, zero_bytes
from .records import Job


class RadixJob(Job):
    """An item is a row. Both arrays are row-major."""

    size: int
    ignored_bits: int
    """So many of the lowest bits have no say in the order."""
    most_digit_bits: int
    numbers: Array
    spare: Array


@emitter(int)
def gap(builder: ir.IRBuilder, larger: ir.Value, smaller: ir.Value) -> ir.Value:
    """The bits of the unsigned difference. Numba's own subtraction must not overflow."""
    return builder.sub(larger, smaller)


def sort_rows(job: RadixJob, start: int, stop: int, workspace: int) -> None:
    """Only the bits in which a row's numbers differ take a pass."""
    size, ignored, slots = job.size, job.ignored_bits, workspace
    for row in range(start, stop):
        home = data_of(job.numbers) + row * size * 8
        source, target = home, data_of(job.spare) + row * size * 8
        least = most = load_int(home, 0)
        for i in range(size):
            least, most = min(least, load_int(home, i)), max(most, load_int(home, i))
        least = least >> ignored << ignored
        span, bits = gap(most, least), ignored
        while bits < 64 and span >> bits:
            bits += 1
        passes = (bits - ignored + job.most_digit_bits - 1) // job.most_digit_bits
        shift = ignored
        for left in range(passes, 0, -1):
            width = (bits - shift + left - 1) // left
            mask = (1 << width) - 1
            zero_bytes(slots, 8 << width)
            for i in range(size):
                digit = gap(load_int(source, i), least) >> shift & mask
                store_int(slots, digit, load_int(slots, digit) + 1)
            total = 0
            for digit in range(mask + 1):
                count = load_int(slots, digit)
                store_int(slots, digit, total)
                total += count
            for i in range(size):
                number = load_int(source, i)
                digit = gap(number, least) >> shift & mask
                slot = load_int(slots, digit)
                store_int(target, slot, number)
                store_int(slots, digit, slot + 1)
            source, target, shift = target, source, shift + width
        if source != home:
            copy_bytes(home, source, size * 8)
