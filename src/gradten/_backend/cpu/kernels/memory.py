"""Raw memory, by integer address.

Numba compiles a function anew for each rank, layout and writability of an array. With addresses,
one compilation serves them all.
"""

# Numba's extension API has few annotations.
# mypy: allow-untyped-calls

from llvmlite import ir
from numba.core import cgutils

from gradten._backend.cpu.kernels.bridge import (
    I32,
    I64,
    gives_int,
    gives_nothing,
    llvm_call,
    pointer,
)

BYTE = ir.IntType(8)
SCRATCH_BYTES = 4096
JOB_HEADER = 3
"""A job starts with its kernel's address, its number of items, and the items in a task."""


def _word_pointer(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    return builder.gep(pointer(builder, address, I64), [index])


@gives_int
def word(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(_word_pointer(builder, address, index))


@gives_nothing
def put_word(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, new: ir.Value) -> None:
    builder.store(new, _word_pointer(builder, address, index))


@gives_int
def argument(builder: ir.IRBuilder, job: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load(_word_pointer(builder, job, builder.add(index, I64(JOB_HEADER))))


@gives_int
def data(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    """The address of the first element of the NumPy array whose `id` is `array`.

    This is `PyArray_DATA`, the first field after the object's header. Asking for it in Python
    takes over a microsecond for each array.
    """
    return builder.load(pointer(builder, builder.add(array, I64(object.__basicsize__)), I64))


def _rank(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    field = builder.add(array, I64(object.__basicsize__ + 8))
    return builder.sext(builder.load(pointer(builder, field, I32)), I64)


def _of_dim(builder: ir.IRBuilder, array: ir.Value, field: int, dim: ir.Value) -> ir.Value:
    table = builder.load(_word_pointer(builder, array, I64(object.__basicsize__ // 8 + field)))
    return builder.load(_word_pointer(builder, table, builder.add(_rank(builder, array), dim)))


@gives_int
def rank_of(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    """`PyArray_NDIM`, the field after `data`."""
    return _rank(builder, array)


@gives_int
def size_of(builder: ir.IRBuilder, array: ir.Value, dim: ir.Value) -> ir.Value:
    """`PyArray_DIM`, for a negative `dim`."""
    return _of_dim(builder, array, 2, dim)


@gives_int
def stride_of(builder: ir.IRBuilder, array: ir.Value, dim: ir.Value) -> ir.Value:
    """`PyArray_STRIDE`, for a negative `dim`."""
    return _of_dim(builder, array, 3, dim)


@gives_int
def scratch(builder: ir.IRBuilder) -> ir.Value:
    """`SCRATCH_BYTES` on the stack."""
    with builder.goto_entry_block():
        slot = builder.alloca(ir.ArrayType(BYTE, SCRATCH_BYTES))
    slot.align = 64
    return builder.ptrtoint(slot, I64)


@gives_nothing
def copy_bytes(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, count: ir.Value) -> None:
    ends = pointer(builder, target, BYTE), pointer(builder, source, BYTE)
    cgutils.raw_memcpy(builder, *ends, count, 1)


@gives_nothing
def zero_bytes(builder: ir.IRBuilder, target: ir.Value, count: ir.Value) -> None:
    cgutils.memset(builder, pointer(builder, target, BYTE), count, 0)


@gives_nothing
def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Ask for a cache line that will be needed soon. Any address is safe."""
    line = pointer(builder, address, BYTE)
    llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


@gives_int
def call_address(builder: ir.IRBuilder, address: ir.Value, *values: ir.Value) -> ir.Value:
    """Call the C function at `address`, whose arguments and result are as wide as a pointer."""
    return builder.call(
        pointer(builder, address, ir.FunctionType(I64, [I64] * len(values))), values
    )


@gives_int
def atomic_load(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    return builder.load_atomic(_word_pointer(builder, address, index), "seq_cst", 8)


@gives_int
def exchange(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, new: ir.Value) -> ir.Value:
    """Atomically replace a word, and give its old value."""
    return builder.atomic_rmw("xchg", _word_pointer(builder, address, index), new, "seq_cst")


@gives_int
def fetch_add(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, n: ir.Value) -> ir.Value:
    """Atomically add to a word, and give its old value."""
    return builder.atomic_rmw("add", _word_pointer(builder, address, index), n, "seq_cst")
