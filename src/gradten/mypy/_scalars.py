"""NumPy's scalars, which the run time takes as the Python numbers that they equal."""

from __future__ import annotations

from itertools import chain

from mypy.nodes import TypeInfo
from mypy.plugin import MethodContext
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    LiteralType,
    TupleType,
    Type,
    UnionType,
    get_proper_type,
)

from gradten.mypy import _types
from gradten.mypy._site import Site

UFUNC_CALL = "numpy._typing._ufunc._UFunc_Nin1_Nout1.__call__"

_KINDS: dict[str, type] = {"numpy.floating": float, "numpy.integer": int}
_HOLDERS = {"builtins.tuple", "typing.Iterable", "typing.Mapping", "typing.Sequence"}
_REAL = {"sqrt", "cbrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tanh"}


def kind_of(info: TypeInfo) -> type | None:
    return next((kind for base, kind in _KINDS.items() if info.has_base(base)), None)


def _is(type: Type, *fullnames: str) -> bool:
    proper = get_proper_type(type)
    return isinstance(proper, Instance) and proper.type.fullname in fullnames


def admitted(site: Site, signature: CallableType) -> CallableType:
    """A signature of the library that takes them wherever it takes an int or a float."""
    scalars = {
        kind: Instance(info, [_types.unchecked()] * len(info.type_vars))
        for name, kind in _KINDS.items()
        if (info := site.build.info(name))
    }

    def widened(type: Type) -> Type:
        declared = _types.members(type)
        members = [*map(within, declared)]
        if any(_is(member, "builtins.float") for member in members):
            members += scalars.values()
        elif int in scalars and any(_is(member, "builtins.int") for member in members):
            members.append(scalars[int])
        return type if members == declared else UnionType.make_union(members)

    def within(type: Type) -> Type:
        proper = get_proper_type(type)
        if isinstance(proper, TupleType) and _types.is_plain_tuple(proper):
            return proper.copy_modified(items=[*map(widened, proper.items)])
        if isinstance(proper, Instance) and proper.type.fullname in _HOLDERS:
            return proper.copy_modified(args=[*proper.args[:-1], widened(proper.args[-1])])
        return type

    return signature.copy_modified(arg_types=[*map(widened, signature.arg_types)])


def of_ufunc(site: Site, call: MethodContext) -> Type:
    """NumPy makes `np.sqrt(d)` an `Any`, which would make a tensor over it `Any` too."""
    match get_proper_type(call.type), [*chain(*call.arg_types)], site.build.info("numpy.float64"):
        case Instance(args=[LiteralType(value=name), *_]), [number], TypeInfo() as float64 if (
            name in _REAL
            and _is(number, "builtins.int", "builtins.float", "numpy.float64")
            and isinstance(get_proper_type(call.default_return_type), AnyType)
            and site.uses_tensors
        ):
            return Instance(float64, [])
    return call.default_return_type
