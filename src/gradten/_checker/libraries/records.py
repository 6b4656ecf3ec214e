"""Classes that are made from their fields: dataclasses, named tuples and typed dicts."""

from __future__ import annotations

import ast
from functools import partial

from gradten._checker import calls, containers, expressions, functions, integers, operators
from gradten._checker.classes import Class, Instance
from gradten._checker.contracts import declarations, hints, proofs, signatures, stand_ins
from gradten._checker.contracts.claims import Claims
from gradten._checker.heap import MISSING, next_serial
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Opaque, Value
from gradten._spec.matching import Bindings
from gradten._spec.patterns import Scoping
from gradten._spec.sizes import Poly, Var, variable

_FIELDS = "<fields>"


class Field(Value):
    """What `dataclasses.field` gives, and how a record class keeps each of its fields."""

    def __init__(
        self,
        default: object = MISSING,
        default_factory: object = MISSING,
        init: object = True,
        kw_only: object = False,
        name: str = "",
    ) -> None:
        self.default, self.factory, self.name = default, default_factory, name
        self.is_parameter, self.is_keyword = init is not False, kw_only is True
        self.is_stored = True

    def attribute(self, run: Run, name: str) -> object:
        if name == "default" and self.default is not MISSING:
            return self.default
        return self.name if name == "name" and self.name else Opaque()


def fields_of(cls: Class) -> dict[str, Field] | None:
    found = next((own.fields[_FIELDS] for own in cls.mro if _FIELDS in own.fields), None)
    return found if isinstance(found, dict) else None


@table.model("dataclasses.field", takes_options=True)
def _field(
    run: Run,
    default: object = MISSING,
    default_factory: object = MISSING,
    init: object = True,
    kw_only: object = False,
    **_: object,
) -> object:
    return Field(default, default_factory, init, kw_only)


@table.model("dataclasses.dataclass")
def _dataclass(run: Run, cls: object = None, /, **options: object) -> object:
    if cls is None:
        return functions.Native("dataclasses.dataclass", partial(_dataclass, **options))
    if not isinstance(cls, Class):
        return NotImplemented
    _collect_fields(cls, is_keyword=options.get("kw_only") is True)
    if options.get("init", True) is True and "__init__" not in cls.fields:
        _give_constructor(cls)
    return cls


def _collect_fields(cls: Class, is_keyword: bool = False) -> None:
    fields: dict[str, Field] = {}
    for base in reversed(cls.mro[1:]):
        fields |= fields_of(base) or {}
    for name, declaration in cls.declared.items():
        annotation = ast.unparse(declaration.node.annotation)
        if "KW_ONLY" in annotation:
            is_keyword = True
        elif "ClassVar" not in annotation:
            default = cls.fields.get(name, fields[name].default if name in fields else MISSING)
            field = default if isinstance(default, Field) else Field(default)
            field.name, field.is_stored = name, "InitVar" not in annotation
            field.is_keyword |= is_keyword
            fields[name] = field
            cls.fields.pop(name, None)
            if field.default is not MISSING:
                cls.fields[name] = field.default
    cls.fields[_FIELDS] = fields


def _give_constructor(cls: Class) -> None:
    name = f"dataclasses.{cls.name}"
    cls.fields["__init__"] = functions.Native(name, partial(_construct, cls), True, True)
    cls.fields["<made up>"] = functions.Native(name, _make_up)


def _construct(
    cls: Class, run: Run, instance: object, /, *given: object, **named: object
) -> object:
    fields = fields_of(cls) or {}
    if not isinstance(instance, Instance):
        return NotImplemented
    parameters = [field for field in fields.values() if field.is_parameter]
    declared = ast.arguments(
        posonlyargs=[],
        args=[ast.arg(field.name) for field in parameters if not field.is_keyword],
        kwonlyargs=[ast.arg(field.name) for field in parameters if field.is_keyword],
        kw_defaults=[],
        defaults=[],
    )
    optional = {
        f.name: f for f in parameters if f.default is not MISSING or f.factory is not MISSING
    }
    try:
        values = functions.bind(run, declared, optional, given, named)
    except functions.BindingError as error:
        if not cls.is_open:
            run.refuse("call-arg", str(error).format(f'"{cls.name}"'), raises=("TypeError",))
        return calls.call_unknown(run, (instance, *given), named)
    for name, field in fields.items():
        if name not in values and field.factory is not MISSING:
            values[name] = calls.call(run, field.factory)
        values.setdefault(name, field.default)
    _check_fields(run, cls, values)
    _fill(run, instance, values)
    return None


def _hints(run: Run, cls: Class) -> dict[str, object]:
    declared = {name: each for own in reversed(cls.mro) for name, each in own.declared.items()}
    return {name: declared[name].hint(run) for name in fields_of(cls) or {} if name in declared}


def _check_fields(run: Run, cls: Class, values: dict[str, object]) -> None:
    """The fields share their words, as the parameters of a function do."""
    claims, bindings = Claims(run, Scoping.PLAIN), Bindings()
    for name, hint in _hints(run, cls).items():
        if declarations.is_size(hint):
            bindings.sizes[Var(name)] = integers.as_size(run, values[name])
        elif hints.has_shapes(hint):
            claims.add(hint, values[name], name)
    if claims.found:
        claims.verify(cls.name, bindings)


def _fill(run: Run, instance: Instance, values: dict[str, object]) -> None:
    fields = fields_of(instance.cls) or {}
    for name, value in values.items():
        if name not in fields or fields[name].is_stored:
            run.heap.set(instance, name, value)
            if isinstance(value, Value):
                value.name_after(instance, name)
    passed = [values[name] for name, field in fields.items() if not field.is_stored]
    instance.call_method(run, "__post_init__", *passed)


def _make_up(
    run: Run, instance: Instance, scope: str | None, spec_of: stand_ins.SpecOf | None
) -> None:
    """Give each field any value of its type."""
    annotations = _hints(run, instance.cls)
    bindings = proofs.bind_words(list(annotations.values()), scope or f"?{next_serial()}")
    contract = signatures.Contract({}, None, True, Scoping.PLAIN)
    entry = signatures.Entry(instance.cls.name, contract, bindings)
    values: dict[str, object] = {}
    for name, field in (fields_of(instance.cls) or {}).items():
        hint = annotations.get(name, Opaque())
        if field.default is None:
            hint = hints.Hint(hints.UNION, (hint, None))
        elif scope and declarations.is_size(hint):
            values[name] = variable(Var(name, scope))
            continue
        if isinstance(hint, Class) and scope and hint.derives_from("gradten.Config"):
            values[name] = proofs.make_instance(run, hint, True, scope=f"{next_serial()}")
        else:
            values[name] = stand_ins.make_up(run, hint, lambda x: stand_ins.inside(x, entry), name)
    _fill(run, instance, values)
    # A size that `__post_init__` may fill in is still one variable.
    for name, value in values.items():
        if isinstance(value, Poly) and integers.is_unnamed(
            integers.as_size(run, instance.attribute(run, name))
        ):
            run.heap.set(instance, name, value)


@table.model("dataclasses.replace", takes_unknowns=True)
def replace(run: Run, instance: object, /, **changes: object) -> object:
    if not isinstance(instance, Instance) or (fields := fields_of(instance.cls)) is None:
        return NotImplemented
    names = [name for name, field in fields.items() if field.is_parameter and field.is_stored]
    kept = {} if "**" in changes else {name: instance.attribute(run, name) for name in names}
    return calls.call(run, instance.cls, (), kept | changes)


@table.model("dataclasses.asdict")
def _copy_as_dict(run: Run, instance: object) -> object:
    if (pairs := _as_dict(run, instance)) is NotImplemented:
        return NotImplemented
    return calls.call(run, table.lookup(run, "copy.deepcopy"), (pairs,))


def _as_dict(run: Run, instance: object) -> object:
    if not isinstance(instance, Instance) or (fields := fields_of(instance.cls)) is None:
        return NotImplemented
    pairs: dict[object, object] = {}
    for name in fields:
        value = instance.attribute(run, name)
        is_record = isinstance(value, Instance) and fields_of(value.cls) is not None
        pairs[name] = _as_dict(run, value) if is_record else value
    return containers.Dict(
        run, {key: value for key, value in pairs.items() if value is not MISSING}
    )


@table.model("dataclasses.fields")
def _fields(run: Run, value: object) -> object:
    cls = value.cls if isinstance(value, Instance) else value
    fields = fields_of(cls) if isinstance(cls, Class) else None
    return NotImplemented if fields is None else tuple(fields.values())


@table.model("dataclasses.astuple")
def _as_tuple(run: Run, instance: object) -> object:
    if not isinstance(instance, Instance) or (fields := fields_of(instance.cls)) is None:
        return NotImplemented
    return tuple(containers.sure(instance.attribute(run, name)) for name in fields)


def _tuple_of(run: Run, instance: object) -> Items:
    return expressions.items_of(run, _as_tuple(run, instance))


def _become_named_tuple(run: Run, cls: Class) -> None:
    if any(base.dotted_name == "typing.NamedTuple" for base in cls.bases):
        _collect_fields(cls)
        _give_constructor(cls)
        cls.fields["_fields"] = tuple(fields_of(cls) or ())


def _named_tuple_class(run: Run) -> Class:
    members: dict[str, object] = {
        "<subclassed>": _become_named_tuple,
        "<forget>": lambda run, instance: _tuple_of(run, instance),
        "<new>": _make_named_tuple,
        "__iter__": _tuple_of,
        "__len__": lambda run, instance: len(_tuple_of(run, instance)),
        "__getitem__": lambda run, own, key: operators.subscript(run, _tuple_of(run, own), key),
        "__add__": lambda run, own, other: operators.binary(run, "add", _tuple_of(run, own), other),
        "_replace": replace,
        "_asdict": _as_dict,
        "_make": functions.Descriptor("classmethod", functions.Native("typing._make", _make)),
        **dict.fromkeys(("index", "count"), lambda run, *_: integers.some_int(run)),
    }
    return table.library_class("typing.NamedTuple", members, takes_unknowns=True)


def _make_named_tuple(run: Run, cls: Class, /, *given: object, **named: object) -> object:
    if fields_of(cls) is None or cls.lookup(run, "__new__") is not MISSING:
        return NotImplemented
    return cls.construct(run, Instance(run, cls), given, named)


def _make(run: Run, cls: object, items: object) -> object:
    return calls.call(run, cls, expressions.items_of(run, items))


@table.model("collections.namedtuple")
def _named_tuple(
    run: Run, typename: object, field_names: object, defaults: object = None
) -> object:
    text = field_names.replace(",", " ").split() if isinstance(field_names, str) else None
    names = list(text or expressions.items_of(run, field_names))
    values = () if defaults is None else expressions.items_of(run, defaults)
    if not all(isinstance(name, str) for name in (typename, *names)):
        return NotImplemented
    cls = Class(str(typename), [table.lookup(run, "collections.<NamedTuple>")])
    padded = (MISSING,) * (len(names) - len(values)) + values
    cls.fields[_FIELDS] = {
        str(name): Field(default, name=str(name))
        for name, default in zip(names, padded, strict=False)
    }
    cls.fields["_fields"] = tuple(names)
    _give_constructor(cls)
    return cls


def _make_typed_dict(run: Run, cls: Class, /, **named: object) -> object:
    keywords: Keywords = named
    return functions.keywords_to_dict(run, keywords)


table.enter_per_run("collections.<NamedTuple>", _named_tuple_class)
table.enter_per_run(
    "collections.<TypedDict>",
    lambda run: table.library_class("typing.TypedDict", {"<new>": _make_typed_dict}),
)
