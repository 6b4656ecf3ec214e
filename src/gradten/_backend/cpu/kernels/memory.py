"""Arrays, integers and bytes, reached by integer address.

Numba compiles a function anew for each rank, layout and writability of an array. With addresses,
one compilation serves them all.

The *handle* of a NumPy array is its `id`, which is the address of its `PyArrayObject`. Compiled
code reads the array's address, sizes and strides from there, since asking for the address in
Python takes over a microsecond.
"""

from llvmlite import ir
from numba.core import cgutils

from .codegen import I32, I64, effect, emitter, llvm_call, pointer

SCRATCH_BYTES = 4096

_BYTE = ir.IntType(8)
# The start of NumPy's `PyArrayObject`, and the positions of its members.
_ARRAY = ir.LiteralStructType([ir.ArrayType(_BYTE, object.__basicsize__), I64, I32, I64, I64])
_HEADER, _DATA, _RANK, _SIZES, _STRIDES = range(5)


def _member(builder: ir.IRBuilder, array: ir.Value, member: int) -> ir.Value:
    return builder.load(builder.gep(pointer(builder, array, _ARRAY), [I32(0), I32(member)]))


def _rank(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return builder.sext(_member(builder, array, _RANK), I64)


def _int_pointer(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    return builder.gep(pointer(builder, address, I64), [index])


def _of_dim(builder: ir.IRBuilder, array: ir.Value, member: int, dim: ir.Value) -> ir.Value:
    table = _member(builder, array, member)
    return builder.load(_int_pointer(builder, table, builder.add(_rank(builder, array), dim)))


@emitter(int)
def data_of(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    """The address of an array's first element."""
    return _member(builder, array, _DATA)


@emitter(int)
def rank_of(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return _rank(builder, array)


@emitter(int)
def size_of(builder: ir.IRBuilder, array: ir.Value, dim: ir.Value) -> ir.Value:
    """`array.shape[dim]`, for a negative `dim`."""
    return _of_dim(builder, array, _SIZES, dim)


@emitter(int)
def stride_of(builder: ir.IRBuilder, array: ir.Value, dim: ir.Value) -> ir.Value:
    """`array.strides[dim]`, for a negative `dim`."""
    return _of_dim(builder, array, _STRIDES, dim)


@emitter(int)
def load_int(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """The entry at `index` among the int64s at `address`."""
    return builder.load(_int_pointer(builder, address, index))


@effect
def store_int(builder: ir.IRBuilder, address: ir.Value, index: ir.Value, value: ir.Value) -> None:
    builder.store(value, _int_pointer(builder, address, index))


@emitter(int)
def scratch(builder: ir.IRBuilder) -> ir.Value:
    """The address of `SCRATCH_BYTES` on the stack. Each call in the source has its own."""
    with builder.goto_entry_block():
        slot = builder.alloca(ir.ArrayType(_BYTE, SCRATCH_BYTES))
    slot.align = 64
    return builder.ptrtoint(slot, I64)


@effect
def copy_bytes(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, count: ir.Value) -> None:
    ends = pointer(builder, target, _BYTE), pointer(builder, source, _BYTE)
    cgutils.raw_memcpy(builder, *ends, count, 1)


@effect
def zero_bytes(builder: ir.IRBuilder, target: ir.Value, count: ir.Value) -> None:
    cgutils.memset(builder, pointer(builder, target, _BYTE), count, 0)


@effect
def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Ask for a cache line that will be needed soon. Any address is safe."""
    line = pointer(builder, address, _BYTE)
    llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


@emitter(int)
def call_address(builder: ir.IRBuilder, address: ir.Value, *values: ir.Value) -> ir.Value:
    """Call the C function at `address`, whose arguments are integers or records.

    A large helper is called this way, so that it is compiled once and not into every kernel.
    """
    return builder.call(
        pointer(builder, address, ir.FunctionType(I64, [I64] * len(values))), values
    )


@emitter(int)
def atomic_load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load_atomic(pointer(builder, address, I64), "seq_cst", 8)


@emitter(int)
def exchange(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> ir.Value:
    """Atomically replace an int64, and give its old value."""
    return builder.atomic_rmw("xchg", pointer(builder, address, I64), value, "seq_cst")


@emitter(int)
def fetch_add(builder: ir.IRBuilder, address: ir.Value, term: ir.Value) -> ir.Value:
    """Atomically add to an int64, and give its old value."""
    return builder.atomic_rmw("add", pointer(builder, address, I64), term, "seq_cst")
