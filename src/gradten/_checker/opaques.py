"""Using a value that is not known: a parameter, the contents of a file, or a library's member."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from gradten._checker import calls, containers, escaping, functions, integers, patching, trying
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.run import RECORDING, Run
from gradten._checker.sources import PATCHERS
from gradten._checker.values import Items, Keywords, Opaque
from gradten._spec import sizes

# A number from NumPy has these too, and the checker does not tell such a number from Python's.
_NUMPY_MEMBERS = frozenset(
    [
        "T",
        "all",
        "any",
        "astype",
        "clip",
        "copy",
        "dtype",
        "flatten",
        "item",
        "max",
        "mean",
        "min",
        "ndim",
        "reshape",
        "round",
        "shape",
        "size",
        "squeeze",
        "std",
        "sum",
        "tolist",
        "var",
    ]
)
_ON_SIZES: dict[str, Callable[[sizes.Size, sizes.Size], sizes.Size]] = {
    "add": sizes.add,
    "sub": sizes.subtract,
    "mul": sizes.multiply,
    "floordiv": sizes.floor_divide,
}
_READERS = ("get", "keys", "values", "items", "size", "dim")
_MAX_CALLBACKS = 16
_KIND_MEMBERS = ("dtype", "device", "ndim", "dim", "requires_grad", "training", "layout")


def _externals(run: Run) -> dict[str, Opaque]:
    return {}


def external(run: Run, name: str) -> Opaque:
    """The module or member that has this dotted name, in a library which is not followed."""
    known = run.state(_externals)
    if name not in known:
        known[name] = Opaque(label=name, why=f"it comes from {name}, which is not followed")
        known[name].is_harmless = table.is_harmless(name)
    return known[name]


def name_of(run: Run, value: object) -> str | None:
    """The dotted name of a library's member."""
    if isinstance(value, Opaque):
        return value.label if run.state(_externals).get(value.label) is value else None
    return value.name if isinstance(value, functions.Native) else None


def attribute(run: Run, value: Opaque, name: str) -> object:
    if (own := value.attribute(run, name)) is not NotImplemented:
        return own
    if value.kind:
        if not has_attribute(value.kind, name):
            return MISSING
        model = table.lookup(run, f"builtins.{value.kind.__name__}.{name}")
        if isinstance(model, functions.Native):
            return functions.Method(model, value)
        member = Opaque()
        member.is_harmless = True
        return member
    if dotted := name_of(run, value):
        return table.member(run, dotted, name)
    table.hooks.use_unknown(run, value, name)
    return _member(run, value, name, name)


def has_attribute(kind: type, name: str) -> bool:
    return hasattr(kind, name) or (kind is not str and (name in _NUMPY_MEMBERS or hasattr(0, name)))


def _member(run: Run, value: Opaque, key: Hashable, label: str) -> object:
    member = run.heap.get(value, key)
    if member is MISSING:
        member = derived(value)
        member.label, member.owner = label, value
        member.hushes |= label in _KIND_MEMBERS
        run.heap.set(value, key, member)
    return member


def derived(value: Opaque, kind: type | None = None) -> Opaque:
    """A value that is computed from `value`, and is unknown for the same reason."""
    result = Opaque(kind, why=value.why)
    result.is_harmless, result.hushes = value.is_harmless, value.hushes
    result.is_refused, result.may_be_tensor = value.is_refused, value.may_be_tensor
    result.other_dtypes = value.other_dtypes
    return result


def subscript(run: Run, value: Opaque, key: object) -> object:
    if (own := value.subscript(run, key)) is not NotImplemented:
        return own
    if value.kind is str:
        return Opaque(str)
    if value.kind is None and containers.is_key(key):
        return _member(run, value, ("item", key), key if isinstance(key, str) else "")
    return derived(value)


def store(run: Run, value: Opaque, new: object) -> None:
    """Assign an attribute or an item. Whatever else holds the value may then change `new`."""
    escaping.escape(run, (value, new))


def call(run: Run, callee: Opaque, arguments: Items, keywords: Keywords) -> object:
    given = (*arguments, *keywords.values())
    if callee.is_harmless:
        given = tuple(each for each in given if table.is_exposed(callee.label, each))
    else:
        table.hooks.call_unknown(run, callee.label, given)
    escaping.escape(run, (callee, *given))
    result = derived(callee)
    result.callbacks = tuple(filter(table.is_callable, given))[:_MAX_CALLBACKS]
    escaping.escape(run, callee.callbacks)
    if (owner := callee.owner) and callee.label not in _READERS:
        owner.forget(run)
        escaping.escape(run, owner.callbacks)
        owner.callbacks = (*result.callbacks, *owner.callbacks)[:_MAX_CALLBACKS]
    result.may_be_tensor |= any(getattr(each, "is_library_value", False) for each in given)
    if name := name_of(run, callee):
        table.note_call(run, name)
    short = (name or callee.label).rpartition(".")[2]
    if short in PATCHERS:
        patching.forget_patched(run, arguments)
    if short.lower().startswith(("raises", "assertraises")):
        result.label = "<catches>"
        # A function that is meant to fail is not checked alone.
        run.state(calls.reached).update(x.node for x in given if isinstance(x, functions.Function))
    return result


def manage(run: Run, manager: Opaque, body: Callable[[object], None]) -> None:
    # A test's parameter may be `pytest.raises(...)`.
    function = run.frame.function
    is_in_test = run.proof and function and function.short_name.startswith("test")
    if manager.label == "<catches>" or (is_in_test and manager.may_be_tensor and manager.label):
        trying.suppress(run, None, lambda: body(Opaque()))
    elif manager.is_harmless:
        body(derived(manager))
    else:
        # An unknown manager may hold a `no_grad`.
        with run.in_mode(RECORDING, None):
            body(derived(manager))


def operate(run: Run, operator: str, a: object, b: object) -> object:
    """An operator of which one operand is of an unknown type. Both may yet be ints."""
    unknown = a if isinstance(a, Opaque) and a.kind is None else b
    assert isinstance(unknown, Opaque)
    result = derived(unknown)
    result.hushes |= isinstance(b, Opaque) and b.hushes
    combine = _ON_SIZES.get(operator)
    if combine and all(integers.is_int(each) or isinstance(each, Opaque) for each in (a, b)):
        result.size = combine(integers.as_size(run, a), integers.as_size(run, b))
    else:
        # A list that is added to an unknown one gives its items away.
        escaping.escape(run, tuple(x for x in (a, b) if isinstance(x, containers.List | tuple)))
    return result


def length(run: Run, value: Opaque) -> object:
    known = run.heap.get(value, "<length>")
    if known is MISSING:
        known = integers.some_int(run)
        run.heap.set(value, "<length>", known)
    return known
