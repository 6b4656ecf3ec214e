"""The link between the kernels and Numba.

Compiled code can call two kinds of function. An `inline` function is Python that Numba compiles.
An *emitter* runs during the compilation instead, and writes LLVM IR where it is called. Emitters
supply what Numba lacks, such as vector instructions and atomics.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast, get_type_hints

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from gradten._backend.cpu.numba_internals import HelperCompiler, compile_callback
from gradten._backend.protocol import Array

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")
Emitter = Callable[..., ir.Value | None]

I32, I64 = ir.IntType(32), ir.IntType(64)

NUMBA_TYPES: dict[object, types.Type] = {
    Array: types.int64,
    int: types.int64,
    float: types.float64,
    type(None): types.none,
}
"""What each Python type is in compiled code. `lanes` and `records` add their classes."""

# Kernels hold no Numba arrays, so they need neither its array rewrites nor its reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_rewrites": True, "_nrt": False}


def compile_c_function(function: Callable[..., object], cache: bool) -> Any:
    """Compile a function for C callers. Whatever has no annotation is an integer."""
    hints, code = get_type_hints(function), function.__code__
    names = "return", *code.co_varnames[: code.co_argcount]
    returns, *arguments = [NUMBA_TYPES[hints.get(name, int)] for name in names]
    return compile_callback(function, (tuple(arguments), returns), cache, dict(_OPTIONS))


def inline(function: F) -> F:
    """Compile a helper into each kernel that calls it."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(forceinline=True, pipeline_class=HelperCompiler, **options)(function))


def register(
    function: Callable[..., object], returns: type, emit: Emitter, *operands: type
) -> None:
    """In compiled code, let a call of `function` be the IR of `emit(builder, *arguments)`.

    If `operands` are given, this holds only for arguments of those types.
    """
    result_type, required = NUMBA_TYPES[returns], [NUMBA_TYPES[each] for each in operands]

    def generic(self: object, given: Sequence[types.Type], keywords: object) -> object:
        if keywords or (required and list(given) != required):
            return None
        whole = (types.Integer, types.Boolean)
        return signature(result_type, *(types.int64 if isinstance(t, whole) else t for t in given))

    def lower(context: Any, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]) -> object:
        result = emit(builder, *values)
        return context.get_dummy_value() if result_type == types.none else result

    template = type("Template", (AbstractTemplate,), {"key": function, "generic": generic})
    infer_global(function, types.Function(template))
    lower_builtin(function, *(required or [types.VarArg(types.Any)]))(lower)


def emitter(returns: type[T]) -> Callable[[Emitter], Callable[..., T]]:
    """Mark an emitter. Compiled code calls it without its first argument, the IR builder."""

    def mark(emit: Emitter) -> Callable[..., T]:
        register(emit, returns, emit)
        return cast(Callable[..., T], emit)

    return mark


def effect(emit: Emitter) -> Callable[..., None]:
    """Mark an emitter that returns nothing."""
    return emitter(type(None))(emit)


def llvm_call(builder: ir.IRBuilder, name: str, returns: ir.Type, *values: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic `name`."""
    declared = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(returns, [value.type for value in values]), name
    )
    return builder.call(declared, values)


def pointer(builder: ir.IRBuilder, address: ir.Value, pointee: ir.Type) -> ir.Value:
    """An integer address as a pointer."""
    return builder.inttoptr(address, pointee.as_pointer())


def type_suffix(vector: ir.Type) -> str:
    """How the names of LLVM's intrinsics spell a type of vector, such as `v8f32`."""
    assert isinstance(vector, ir.VectorType)
    return f"v{vector.count}{vector.element.intrinsic_name}"


def splat(builder: ir.IRBuilder, value: ir.Value, width: int) -> ir.Value:
    """A vector of `width` copies of `value`."""
    empty = ir.Constant(ir.VectorType(value.type, width), None)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, width), None))


def leading_mask(builder: ir.IRBuilder, count: ir.Value, width: int) -> ir.Value:
    """A vector that is true in its first `count` lanes. `count` must fit in 32 bits."""
    positions = ir.Constant(ir.VectorType(I32, width), list(range(width)))
    return builder.icmp_signed("<", positions, splat(builder, builder.trunc(count, I32), width))


def branch_on_count(
    builder: ir.IRBuilder, count: ir.Value, width: int
) -> Iterator[ir.Value | None]:
    """Yield a mask inside each of two branches: `None` if `count` fills a vector of `width`."""
    with builder.if_else(builder.icmp_signed(">=", count, I64(width)), likely=True) as (full, part):
        with full:
            yield None
        with part:
            yield leading_mask(builder, count, width)


def read_vector(
    builder: ir.IRBuilder, address: ir.Value, rest: ir.Value, mask: ir.Value | None = None
) -> ir.Value:
    """Load a vector of the type of `rest`, which fills the lanes that `mask` leaves unread."""
    source = pointer(builder, address, rest.type)
    if mask is None:
        return builder.load(source, align=1)
    name = f"llvm.masked.load.{type_suffix(rest.type)}.p0"
    return llvm_call(builder, name, rest.type, source, I32(1), mask, rest)


def write_vector(
    builder: ir.IRBuilder, address: ir.Value, value: ir.Value, mask: ir.Value | None = None
) -> None:
    """Store a vector, or only the lanes where `mask` is true."""
    target = pointer(builder, address, value.type)
    if mask is None:
        builder.store(value, target, align=1)
    else:
        name = f"llvm.masked.store.{type_suffix(value.type)}.p0"
        llvm_call(builder, name, ir.VoidType(), value, target, I32(1), mask)


def stream_vector(builder: ir.IRBuilder, address: ir.Value, value: ir.Value, align: int) -> None:
    """Store a vector past the caches. The address must be a multiple of `align`.

    An ordinary store first reads its cache line from memory. The atomic instruction that ends a
    thread's task makes these stores visible to other threads.
    """
    written = builder.store(value, pointer(builder, address, value.type), align=align)
    written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


def transpose_vectors(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square of vectors, by interleaving its two halves log2(width) times."""
    width, half = len(rows), len(rows) // 2
    orders = [[first + i // 2 + i % 2 * width for i in range(width)] for first in (0, half)]
    for _ in range(width.bit_length() - 1):
        rows = [
            builder.shuffle_vector(rows[i], rows[i + half], ir.VectorType(I32, width)(order))
            for i in range(half)
            for order in orders
        ]
    return rows


@contextmanager
def count_to(
    builder: ir.IRBuilder, stop: ir.Value, step: int = 1, unroll: int = 1
) -> Iterator[ir.Value]:
    """A loop over `range(0, stop, step)`, which LLVM neither vectorises nor unrolls further."""
    with cgutils.for_range_slice(builder, I64(0), stop, I64(step)) as (index, _):
        yield index
        latch = builder.block
    module = builder.module
    rolled = module.add_metadata(["llvm.loop.unroll.count", I32(unroll)])
    scalar = module.add_metadata(["llvm.loop.vectorize.width", I32(1)])
    # A loop's metadata must start with a reference to itself, which can only be added afterwards.
    node = module.add_metadata([f"loop {len(module.metadata)}"])
    node.operands = node, rolled, scalar
    latch.terminator.set_metadata("llvm.loop", node)
