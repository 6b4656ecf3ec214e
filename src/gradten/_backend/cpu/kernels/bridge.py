"""What Numba compiles, and how functions that write LLVM IR are made callable from it."""

# Numba's extension API has few annotations.
# mypy: allow-untyped-calls

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

F = TypeVar("F", bound=Callable[..., object])
Emitter = Callable[..., ir.Value | None]

I32, I64 = ir.IntType(32), ir.IntType(64)


def compiled(function: F) -> F:
    """Compile a helper into the kernels that call it."""
    options: dict[str, Any] = {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "no_rewrites": True,
        "_nrt": False,
    }
    return cast(F, numba.njit(error_model="numpy", forceinline=True, **options)(function))


def register(function: Callable[..., object], returns: types.Type, emit: Emitter) -> None:
    """In compiled code, let a call of `function` be the IR of `emit(builder, *arguments)`."""

    def generic(self: object, given: Sequence[types.Type], keywords: object) -> object:
        whole = (types.Integer, types.Boolean)
        return signature(returns, *(types.int64 if isinstance(t, whole) else t for t in given))

    def lower(context: Any, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]) -> object:
        result = emit(builder, *values)
        return context.get_dummy_value() if returns == types.none else result

    template = type("Template", (AbstractTemplate,), {"key": function, "generic": generic})
    infer_global(function, types.Function(template))
    lower_builtin(function, types.VarArg(types.Any))(lower)


def gives_int(emit: Emitter) -> Callable[..., int]:
    """Compiled code calls `emit` without its first argument, the builder, and gets an int64."""
    register(emit, types.int64, emit)
    return cast(Callable[..., int], emit)


def gives_nothing(emit: Emitter) -> Callable[..., None]:
    """As `gives_int`, for an instruction with only an effect."""
    register(emit, types.none, emit)
    return cast(Callable[..., None], emit)


def llvm_call(builder: ir.IRBuilder, name: str, returns: ir.Type, *values: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic `name`."""
    declared = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(returns, [value.type for value in values]), name
    )
    return builder.call(declared, values)


def pointer(builder: ir.IRBuilder, address: ir.Value, pointee: ir.Type) -> ir.Value:
    return builder.inttoptr(address, pointee.as_pointer())
