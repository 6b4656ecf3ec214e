"""`typing`, `collections.abc`, `abc` and the decorators that only check types."""

from __future__ import annotations

from gradten._checker import functions, listing, statements
from gradten._checker.contracts import declarations
from gradten._checker.contracts.hints import Hint, Overloads, TypeVariable
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.run import Run

_BUILTIN = {"List": "list", "Tuple": "tuple", "Dict": "dict", "Set": "set", "Type": "type"}
_ABSTRACT = [
    "Callable",
    "Collection",
    "Container",
    "Generator",
    "Hashable",
    "Iterable",
    "Iterator",
    "Mapping",
    "MutableMapping",
    "MutableSequence",
    "Sequence",
    "Sized",
]
_ORIGINS = {
    **{name: f"builtins.{builtin}" for name, builtin in _BUILTIN.items()},
    **{name: f"collections.abc.{name}" for name in _ABSTRACT},
    **{
        "Deque": "collections.deque",
        "DefaultDict": "builtins.dict",
        "OrderedDict": "builtins.dict",
    },
}


def _in_typing(*names: str) -> list[str]:
    return [f"{library}.{name}" for library in ("typing", "typing_extensions") for name in names]


def _find(run: Run, name: str) -> object:
    library, _, member = name.partition(".")
    if member in ("NamedTuple", "TypedDict"):
        return table.lookup(run, f"collections.<{member}>")
    if library.startswith("typing") and member[:1].isupper() and "." not in member:
        return Hint(_ORIGINS.get(member, f"typing.{member}"))
    return Hint(name) if name.rpartition(".")[0] == "collections.abc" else MISSING


for _library in ("typing", "typing_extensions", "collections"):
    table.enter_fallback(_library, _find)
for _name in _in_typing("TYPE_CHECKING"):
    table.enter(_name, False)


@table.model(*_in_typing("TypeVar"))
def _type_variable(
    run: Run, name: object, *_: object, bound: object = None, **__: object
) -> object:
    return TypeVariable(str(name), bound)


@table.model(*_in_typing("TypeVarTuple"))
def _type_variable_tuple(run: Run, name: object, **_: object) -> object:
    return TypeVariable(str(name), is_tuple=True)


@table.model(*_in_typing("cast"), takes_options=True)
def _cast(run: Run, kind: object, value: object) -> object:
    return value


@table.model(*_in_typing("assert_type"), takes_options=True)
def _assert_type(run: Run, value: object, kind: object) -> object:
    declarations.check_asserted_type(run, kind, value)
    return value


@table.model(
    *_in_typing("final", "override", "runtime_checkable", "no_type_check"),
    "abc.abstractmethod",
    "beartype.beartype",
)
def _unchanged(run: Run, decorated: object) -> object:
    return decorated


@table.model(*_in_typing("overload"))
def _overload(run: Run, function: object) -> object:
    if not isinstance(function, functions.Function):
        return NotImplemented
    run.state(statements.definitions).pop(function.node, None)
    return Overloads([*function.overloads, function])


@table.model(*_in_typing("reveal_type"), takes_options=True)
def reveal_type(run: Run, value: object) -> object:
    listing.note(run, run.node, value, always=True)
    return value
