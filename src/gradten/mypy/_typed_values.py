"""What a type alone says about a value."""

from __future__ import annotations

from mypy.maptype import map_instance_to_supertype
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    LiteralType,
    NoneType,
    TupleType,
    Type,
    TypeVarType,
    UninhabitedType,
    UnionType,
    UnpackType,
    get_proper_type,
)

from gradten._rules.common.values import UNKNOWN, Entries, Repeated, UncheckedDim, Unknown
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense, Sparse
from gradten._spec.spec import UNCHECKED, Axis, Dims, Group, Spec
from gradten.mypy import _names, _scalars, _types
from gradten.mypy._site import Site
from gradten.mypy._values import Object, Returns, join, nested

_PYTHON: dict[str, type] = {f"builtins.{cls.__name__}": cls for cls in (bool, int, float, str)}
_CLASSES: dict[str, object] = {
    f"{_names.KINDS}.Dense": Dense,
    f"{_names.KINDS}.Sparse": Sparse,
    **{f"{_names.DTYPES}.{name}": dtypes.only(dtype) for name, dtype in dtypes.BY_NAME.items()},
}
_NUMPY_BITS = {"_8Bit": 8, "_16Bit": 16, "_32Bit": 32, "_64Bit": 64}
_MAX_DEPTH = 6


def from_type(site: Site, type: Type | None, depth: int = 0) -> object:
    proper = get_proper_type(type)
    if depth > _MAX_DEPTH:
        return UNKNOWN
    if isinstance(proper, Instance):
        return _from_instance(site, proper, depth)
    if isinstance(proper, UnionType):
        options = [m for m in _types.members(proper) if not isinstance(m, UninhabitedType)]
        if any(map(_types.as_tensor, options)):
            options = [m for m in options if not _types.stands_for_none(m)]
            if any(isinstance(get_proper_type(m), AnyType) for m in options):
                return UNCHECKED
        return join((from_type(site, m, depth + 1) for m in options), site.zeroable)
    if isinstance(proper, LiteralType):
        return proper.value if proper.fallback.type.fullname in _PYTHON else UNKNOWN
    if isinstance(proper, TupleType):
        return tuple(
            Repeated(UNKNOWN)
            if isinstance(item, UnpackType)
            else nested(from_type(site, item, depth + 1))
            for item in proper.items
        )
    if isinstance(proper, TypeVarType):
        return from_type(site, proper.upper_bound, depth + 1)
    if isinstance(proper, CallableType) and proper.is_type_obj():
        return _CLASSES.get(proper.type_object().fullname, UNKNOWN)
    if isinstance(proper, CallableType) and _types.has_kinds(proper.ret_type):
        return Returns(from_type(site, proper.ret_type, depth + 1))
    return None if isinstance(proper, NoneType) else UNKNOWN


def _from_instance(site: Site, instance: Instance, depth: int) -> object:
    info = instance.type
    if info.fullname == _names.TENSOR:
        return site.spec_of(instance)
    if info.fullname in _PYTHON:
        known = instance.last_known_value
        return known.value if known else Unknown(_PYTHON[info.fullname])
    if kind := _scalars.kind_of(info):
        return Unknown(kind)
    if info.has_base(_names.MODULE) or info.has_base(_names.CONFIG):
        return Object(info.fullname)
    if info.name == "UncheckedDim":
        return UncheckedDim(UNKNOWN)
    for base in info.mro:
        if base.fullname in ("typing.Mapping", "typing.Sequence") and not info.has_base(
            "builtins.str"
        ):
            item = from_type(site, map_instance_to_supertype(instance, base).args[-1], depth + 1)
            is_mapping = base.name == "Mapping"
            return Entries(((UNKNOWN, Repeated(item)),)) if is_mapping else Repeated(item)
    return UNKNOWN


def item_from_type(site: Site, type: Type | None) -> object:
    """What iterating gives."""
    proper = get_proper_type(type)
    for base in proper.type.mro if isinstance(proper, Instance) else ():
        if base.fullname == "typing.Iterable" and isinstance(proper, Instance):
            return from_type(site, map_instance_to_supertype(proper, base).args[0])
    return UNKNOWN


def from_array(type: Type | None) -> Spec | None:
    """A NumPy array, as far as NumPy's own types know it."""
    array = get_proper_type(type)
    if not isinstance(array, Instance) or array.type.fullname != "numpy.ndarray":
        return None
    shape, holder = map(get_proper_type, array.args)
    scalar = (
        get_proper_type(holder.args[0]) if isinstance(holder, Instance) and holder.args else None
    )
    dims: Dims = (Group(nameless=True),)
    if isinstance(shape, TupleType) and not any(isinstance(i, UnpackType) for i in shape.items):
        dims = (Axis(None, None),) * len(shape.items)
    dtype = dtypes.BY_NAME.get(_numpy_name(scalar)) if isinstance(scalar, Instance) else None
    return Spec(False, Dense, CPU(), dtypes.only(dtype) if dtype else dtypes.ALL, dims)


def _numpy_name(scalar: Instance) -> str:
    """`float32` is an alias of `floating[_32Bit]`."""
    precision = get_proper_type(scalar.args[0]) if scalar.args else None
    bits = _NUMPY_BITS.get(precision.type.name) if isinstance(precision, Instance) else None
    stem = {"floating": "float", "signedinteger": "int", "unsignedinteger": "uint"}
    return f"{stem[scalar.type.name]}{bits}" if scalar.type.name in stem else scalar.type.name
