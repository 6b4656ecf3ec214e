"""`Enum` and `IntEnum`. An enum with other bases, or with unusual members, stays unknown."""

from __future__ import annotations

from functools import partial

from gradten._checker import classes, containers, functions, joining
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.values import Opaque, Value, one_of

_MEMBERS = "<members>"
_INTERNALS = ("_member_map_", "_member_names_", "_value2member_map_", "_name_", "_value_")
_HOOKS = ("__init__", "__new__", "__eq__", "_missing_", "_generate_next_value_")


class _Automatic(Value):
    """What `auto()` gives."""


class _EnumMember(classes.Instance):
    is_own_key = True


def _values_of(run: Run, cls: classes.Class) -> dict[str, object] | None:
    """The value of each member, or `None` if the class does more than list known values."""
    if cls.is_open or any(name in own.fields for own in cls.mro for name in _HOOKS):
        return None
    values: dict[str, object] = {}
    for name, value in cls.fields.items():
        is_method = isinstance(value, functions.Function | functions.Descriptor)
        if not isinstance(name, str) or name.startswith(("<", "__")) or is_method:
            continue
        if isinstance(value, _Automatic):
            numbers = [each for each in values.values() if isinstance(each, int)]
            value = max(numbers, default=0) + 1 if len(numbers) == len(values) else Opaque()
        if name.startswith("_") or isinstance(value, Value) or not containers.is_key(value):
            return None
        values[name] = value
    return values


def _make_member(run: Run, cls: classes.Class, name: str, value: object) -> object:
    member: Opaque | _EnumMember
    if cls.derives_from("enum.IntEnum"):
        # The member has attributes that an int lacks, so only its use as a size is known.
        member = Opaque(label=name)
        member.size = value if isinstance(value, int) else None
    else:
        member = _EnumMember(run, cls)
        # A join merges the objects that have one origin.
        member.origin = None
    member.fields.update({"name": name, "value": value})
    return member


def _define_members(run: Run, cls: classes.Class) -> None:
    if (values := _values_of(run, cls)) is None:
        cls.is_open = True
        return
    by_value: dict[object, object] = {}
    for name, value in values.items():
        if value not in by_value:
            by_value[value] = _make_member(run, cls, name, value)
    members = {name: by_value[value] for name, value in values.items()}
    cls.fields.update(members)
    cls.fields[_MEMBERS], cls.fields["<by value>"] = members, by_value


def _find_member(run: Run, cls: classes.Class, value: object) -> object:
    by_value = cls.fields.get("<by value>")
    if not isinstance(by_value, dict) or not by_value:
        return NotImplemented
    if containers.is_key(value):
        return by_value.get(value, value if value in by_value.values() else Opaque())
    is_few = len(by_value) <= joining.MAX_OPTIONS and not cls.derives_from("enum.IntEnum")
    return one_of(tuple(by_value.values())) if is_few else Opaque()


def _enum_class(name: str, run: Run) -> classes.Class:
    members: dict[str, object] = {
        "<subclassed>": _define_members,
        "<new>": _find_member,
        "<forget>": lambda run, member: (),
        "<made up>": lambda run, own, *_: run.heap.set(own, classes.OPEN, True),
        **{internal: Opaque() for internal in _INTERNALS},
    }
    bases = [table.lookup(run, "enum.Enum")] if name == "enum.IntEnum" else []
    return table.library_class(name, members, *bases)


for _name in ("enum.Enum", "enum.IntEnum"):
    table.enter_per_run(_name, partial(_enum_class, _name))
table.model("enum.auto")(lambda run: _Automatic())
table.model("enum.unique")(lambda run, cls: cls)
