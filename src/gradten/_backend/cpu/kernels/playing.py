"""Playing a tape: a table of native calls and small moves, which `tapes/tape.py` writes."""

from .memory import (
    call_address,
    copy_bytes,
    data_of,
    load_int,
    rank_of,
    scratch,
    size_of,
    stride_of,
)

# An entry is a kind and six numbers, whose meaning depends on the kind:
#   CALL               a C function, and its arguments
#   CHECKED_CALL       the same, for a function that must give 0
#   LOOPS              a ufunc's inner loop, a table of its arrays' addresses, its three other
#                      arguments, and the rows of that table
#   COPY_IN, COPY_OUT  a position in the call's tuple, the handle of the tape's array, and its bytes
#   SMALLEST, LARGEST  the address and the count of int64s, and the bounds for their extreme
#   GATHER, SCATTER    the addresses of the picked rows, of all rows and of the indices; the counts
#                      of the indices and of all rows; and the bytes in a row
CALL, CHECKED_CALL, LOOPS, COPY_IN, COPY_OUT, SMALLEST, LARGEST, GATHER, SCATTER, END = range(10)
WORDS = 7
# The addresses that a table has for each call of a loop. Those past the loop's arrays are unused.
LOOP_ARRAYS = 4

OBJECT_HEADER, TUPLE_HEADER = object.__basicsize__, tuple.__basicsize__


def play(entry: int, arrays: int) -> int:
    """Give 1 if the tape ran to its end, and 0 if a test failed. `arrays` is a Python tuple."""
    while True:
        kind, a, b = load_int(entry, 0), load_int(entry, 1), load_int(entry, 2)
        c, d, e = load_int(entry, 3), load_int(entry, 4), load_int(entry, 5)
        f, entry = load_int(entry, 6), entry + 8 * WORDS
        if kind <= CHECKED_CALL:
            if call_address(a, b, c, d, e, f) & 0xFFFFFFFF and kind == CHECKED_CALL:
                return 0
        elif kind == LOOPS:
            addresses = scratch()
            for i in range(f):
                # A loop may advance the addresses that it is given.
                copy_bytes(addresses, b + i * 8 * LOOP_ARRAYS, 8 * LOOP_ARRAYS)
                call_address(a, addresses, c, d, e)
        elif kind == COPY_IN:
            given = load_int(arrays + TUPLE_HEADER, a)
            # An object's header ends with its class.
            if load_int(given + OBJECT_HEADER, -1) != load_int(b + OBJECT_HEADER, -1):
                return 0
            for dim in range(-rank_of(b), 0):
                if size_of(b, dim) > 1 and stride_of(given, dim) != stride_of(b, dim):
                    return 0
            copy_bytes(data_of(b), data_of(given), c)
        elif kind == COPY_OUT:
            copy_bytes(data_of(load_int(arrays + TUPLE_HEADER, a)), data_of(b), c)
        elif kind == END:
            return 1
        elif kind <= LARGEST:
            found = load_int(a, 0)
            for i in range(b):
                found = (
                    min(found, load_int(a, i)) if kind == SMALLEST else max(found, load_int(a, i))
                )
            if not c <= found <= d:
                return 0
        else:
            for i in range(d):
                index = load_int(c, i)
                if not 0 <= index < e:
                    return 0
                if kind == GATHER:
                    copy_bytes(a + i * f, b + index * f, f)
                else:
                    copy_bytes(b + index * f, a + i * f, f)
