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
    Type,
    UnionType,
    get_proper_type,
)

from gradten.mypy import _types
from gradten.mypy._site import Site

UFUNC_CALL = "numpy._typing._ufunc._UFunc_Nin1_Nout1.__call__"

_KINDS: dict[str, type] = {"numpy.floating": float, "numpy.integer": int}
_REAL = {"sqrt", "cbrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tanh"}


def kind_of(info: TypeInfo) -> type | None:
    return next((kind for base, kind in _KINDS.items() if info.has_base(base)), None)


def _is(type: Type, *fullnames: str) -> bool:
    proper = get_proper_type(type)
    return isinstance(proper, Instance) and proper.type.fullname in fullnames


def admitted(site: Site, operator: CallableType) -> CallableType:
    """An operator's signature that takes them wherever it takes a float."""
    infos = filter(None, map(site.build.info, _KINDS))
    scalars = [Instance(info, [_types.unchecked()] * len(info.type_vars)) for info in infos]

    def widened(type: Type) -> Type:
        members = _types.members(type)
        takes_floats = any(_is(member, "builtins.float") for member in members)
        return UnionType([*members, *scalars]) if takes_floats else type

    return operator.copy_modified(arg_types=[*map(widened, operator.arg_types)])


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
