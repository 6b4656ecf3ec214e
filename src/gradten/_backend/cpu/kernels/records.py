"""Records of named fields, which Python packs into bytes and compiled code reads.

A subclass of `Record` declares its fields by annotations, after those of its base class. Both
sides take the offsets from that declaration:

    annotation       Python gives          `record.field` in compiled code is
    int, bool        a number              an int64
    float            a number              a float64
    Array            an array, or `None`   a handle for `data_of` and `size_of`, or 0
    a NamedTuple     that tuple, of ints   a record with the same fields
    Atomic           nothing               the address of an int64 that starts as 0

In compiled code a record is just its address, so it is cheap to pass on.
"""

import inspect
import struct
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple, NewType, Self, TypeVar, cast, get_type_hints

from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from gradten._backend.protocol import Array

from .codegen import I64, NUMBA_TYPES, emitter, pointer

T = TypeVar("T")

CACHE_LINE = 64

Atomic = NewType("Atomic", int)
"""An int64 that threads share. It has a cache line to itself, so writes disturb no other field."""


class _Field(NamedTuple):
    """The place and the type of a field, and the way to pack it."""

    name: str
    offset: int
    numba_type: types.Type
    inline: bool
    """Whether compiled code gets the address of the field, and not the value there."""
    format: str
    """The field's part of a `struct` format."""
    packed: str
    """Python source for what `struct` packs, with `{0}` for the given value."""


class _RecordType(types.Type):
    """A record in Numba's type system. Numba's cache tells such types apart by their fields."""

    def __init__(self, name: str, fields: tuple[_Field, ...]) -> None:
        super().__init__(name)
        self.fields = fields

    @property
    def key(self) -> object:
        return self.name, self.fields

    def find(self, name: str) -> _Field | None:
        return next((field for field in self.fields if field.name == name), None)


def _format(fields: tuple[_Field, ...]) -> str:
    return "".join(field.format for field in fields)


def _lay_out(hints: Mapping[str, Any], fields: tuple[_Field, ...] = ()) -> tuple[_Field, ...]:
    """`fields`, followed by a field for each annotation."""
    for name, hint in hints.items():
        offset = struct.calcsize(_format(fields))
        if hint in (int, bool):
            field = _Field(name, offset, types.int64, False, "q", "{0}")
        elif hint is float:
            field = _Field(name, offset, types.float64, False, "d", "{0}")
        elif hint in (Array, Array | None):
            field = _Field(name, offset, types.int64, False, "q", "0 if {0} is None else id({0})")
        elif hint is Atomic:
            gap = -offset % CACHE_LINE
            field = _Field(name, offset + gap, types.int64, True, f"{gap + CACHE_LINE}x", "")
        else:
            members = _lay_out(get_type_hints(hint))
            nested = _RecordType(hint.__name__, members)
            field = _Field(name, offset, nested, True, _format(members), "*{0}")
        fields += (field,)
    return fields


class Record:
    """The base of declarations. A subclass only describes bytes, and has no instances."""

    _fields: ClassVar[tuple[_Field, ...]] = ()
    nbytes: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls._fields = _lay_out(inspect.get_annotations(cls, eval_str=True), cls._fields)
        cls.nbytes = struct.calcsize(_format(cls._fields))
        NUMBA_TYPES[cls] = _RecordType(cls.__name__, cls._fields)

    @classmethod
    def packer(cls, use: Callable[[bytes], T], /, **fixed: object) -> Callable[..., T]:
        """A function that packs a record and passes the bytes to `use`.

        Its arguments are the fields that are not `fixed`, by name or in their declared order. The
        arrays among all the fields stay alive until `use` returns.
        """
        return _compile_packer(cast(Hashable, cls), tuple(fixed))(use, **fixed)

    @classmethod
    def reader(cls) -> Callable[[int], Self]:
        """A function for compiled code, which gives the record at an address."""
        return emitter(cls)(lambda builder, address: address)


class Job(Record):
    """The fields that the scheduler reads. A kernel declares its own in a subclass."""

    kernel: int
    """The address of the kernel's machine code."""
    items: int
    grain: int
    """How many items a thread takes at a time. Such a run of items is a *task*."""


@cache
def _compile_packer(
    record: type[Record], fixed: tuple[str, ...]
) -> Callable[..., Callable[..., Any]]:
    """Write the function as source, since a loop over the fields would slow down every call."""
    fields = record._fields
    given = [field for field in fields if field.packed]
    if unknown := set(fixed) - {field.name for field in given}:
        raise TypeError(f"the record has no field {min(unknown)!r} to set")
    others = ", ".join(field.name for field in given if field.name not in fixed)
    values = ", ".join(field.packed.format(field.name) for field in given)
    source = f"lambda _use, {', '.join(fixed)}: lambda {others}: _use(_pack({values}))"
    pack = struct.Struct(_format(fields)).pack
    bind: Callable[..., Callable[..., Any]] = eval(source, {"_pack": pack})
    return bind


register_model(_RecordType)(lambda manager, kind: models.PrimitiveModel(manager, kind, I64))


def _field_type(template: object, record: _RecordType, name: str) -> types.Type | None:
    """Tell Numba the type of `record.field`."""
    field = record.find(name)
    return None if field is None else field.numba_type


def _read_field(
    context: Any, builder: ir.IRBuilder, record: _RecordType, address: ir.Value, name: str
) -> ir.Value:
    """Write the IR of `record.field`."""
    field = record.find(name)
    assert field is not None
    if field.inline:
        return builder.add(address, I64(field.offset))
    # Every field that is not inline is 8 bytes wide.
    start = pointer(builder, address, context.get_value_type(field.numba_type))
    return builder.load(builder.gep(start, [I64(field.offset // 8)]))


infer_getattr(
    type("Template", (AttributeTemplate,), {"key": _RecordType, "generic_resolve": _field_type})
)
lower_getattr_generic(_RecordType)(_read_field)
