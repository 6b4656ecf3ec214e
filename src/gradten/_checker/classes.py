"""Classes and their instances. A library's class is a `Class` whose members are models."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from gradten._checker import (
    calls,
    conditions,
    containers,
    contracts,
    escaping,
    expressions,
    functions,
    integers,
    loops,
    opaques,
    sequences,
    trying,
)
from gradten._checker.heap import ALIVE, MISSING
from gradten._checker.run import Run, Site
from gradten._checker.scopes import Scope
from gradten._checker.sources import may_return_true
from gradten._checker.values import (
    Condition,
    Items,
    Keywords,
    OneOf,
    Opaque,
    Stored,
    Value,
    options_of,
)
from gradten._spec.printing import did_you_mean
from gradten._spec.sizes import Size, subtract

if TYPE_CHECKING:
    from gradten._checker.joining import Joiner

OPEN = "<open>"
"""The field of an instance that may have attributes which the checker has not seen assigned."""

CONTENTS = "<contents>"
"""The field that holds the items of an instance of a subclass of `dict` or `list`."""

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


class Class(Stored):
    """Its fields are its members. `dotted_name` is set for a library's class.

    A library's class can take part in what the checker does by these members: "<subclassed>",
    "<new>", "<constructed>", "<made up>", "<store>", "<forget>", "<loosen>", "<listed>",
    "<remedy>" and "<in checkpoint>". The field "<members>" of an enum holds its members by name.
    """

    type_names = ("builtins.type", "collections.abc.Callable")
    is_own_key = True

    def __init__(self, name: str, bases: Iterable[object] = (), dotted_name: str = "") -> None:
        super().__init__()
        self.name, self.dotted_name = name, dotted_name
        self.bases = [base for base in bases if isinstance(base, Class)]
        self.unknown_bases = [base for base in bases if not isinstance(base, Class)]
        self.mro: list[Class] = _linearised(self)
        self.is_open: bool = bool(self.unknown_bases) or any(base.is_open for base in self.bases)
        """Whether code that is not followed has a say in what the class and its instances hold."""
        self.site: Site | None = None
        self.subclasses: list[Class] = []
        self.declared: dict[str, contracts.declarations.Declaration] = {}
        """The annotated attributes, in order."""
        self.is_protocol = False
        self.checks_methods: bool = any(base.checks_methods for base in self.bases)
        for base in self.mro[1:]:
            base.subclasses.append(self)

    def lookup(self, run: Run, name: str, after: Class | None = None) -> object:
        """A member of the class or of a base. With `after`, the search is that of `super()`."""
        start = self.mro.index(after) + 1 if after in self.mro else 0
        for cls in self.mro[start:]:
            member = cls.fields.get(name, MISSING) if cls.dotted_name else run.heap.get(cls, name)
            if member is not MISSING:
                return member
            if cls.unknown_bases and name[:1] != "<":
                break
        return MISSING

    def derives_from(self, dotted_name: str) -> bool:
        return any(cls.dotted_name == dotted_name for cls in self.mro)

    def is_overridden(self, run: Run, name: str, receiver: object) -> bool:
        """Whether a subclass, of which `receiver` may be an instance, has its own such method."""
        if not isinstance(receiver, Instance) or not receiver.may_be_subclass:
            return False
        return any(name in cls.fields for cls in receiver.cls.subclasses)

    def attribute(self, run: Run, name: str) -> object:
        member = self.lookup(run, name)
        if isinstance(member, functions.Descriptor):
            if member.kind == "classmethod":
                return functions.Method(member.function, self)
            return member.function if member.kind == "staticmethod" else member
        if name == "__name__":
            return self.name
        is_unknown = self.is_open or name.startswith("__") or hasattr(type, name)
        if member is MISSING and (is_unknown or run.project.is_assigned(name)):
            return Opaque()
        return member if self._is_reliable(run, name, member) else Opaque()

    def _is_reliable(self, run: Run, name: str, member: object) -> bool:
        """An enum's or a schema's class makes other things of the values in its body."""
        if isinstance(member, functions.Function | functions.Native | Class):
            return True
        return not self.is_open and not (run.proof and run.project.is_assigned(name))

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        if self.dotted_name:
            # A patched library is not followed.
            self.fields[name] = calls.call_unknown(run, (value,), {})
        else:
            run.heap.set(self, name, value)
        return None

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        if isinstance(maker := self.lookup(run, "<new>"), functions.Native):
            return calls.call(run, maker, (self, *arguments), keywords)
        if self.lookup(run, "__new__") is not MISSING or self.fields.get("<metaclass>"):
            return calls.call_unknown(
                run, arguments, keywords, f"{self.name} makes its own objects"
            )
        return self.construct(run, Instance(run, self), arguments, keywords)

    def construct(
        self, run: Run, instance: Instance, arguments: Items, keywords: Keywords
    ) -> object:
        constructor = self.lookup(run, "__init__")
        if constructor is MISSING and not self.is_open and not (arguments or keywords):
            constructor = None
        if constructor is MISSING:
            calls.call_unknown(run, (instance, *arguments), keywords)
        elif constructor:
            result = calls.call(run, constructor, (instance, *arguments), keywords)
            if isinstance(result, Opaque):
                run.heap.set(instance, OPEN, True)
        instance.call_hook(run, "<constructed>")
        return instance

    def subscript(self, run: Run, key: object) -> object:
        if isinstance(members := self.fields.get("<members>"), dict):
            return members.get(key, Opaque())
        return Opaque() if self.is_open else self

    def items(self, run: Run) -> Items | None:
        members = self.fields.get("<members>")
        return tuple(dict.fromkeys(members.values())) if isinstance(members, dict) else None

    def length(self, run: Run) -> Size:
        return None if (members := self.items(run)) is None else len(members)

    def describe(self, run: Run) -> str:
        return f"type[{self.name}]"


def _linearised(cls: Class) -> list[Class]:
    """Python's method resolution order."""
    order = [cls]
    lines = [line for line in (*(list(base.mro) for base in cls.bases), list(cls.bases)) if line]
    while lines:
        heads = [line[0] for line in lines]
        head = next((h for h in heads if all(h not in line[1:] for line in lines)), heads[0])
        order.append(head)
        lines = [rest for line in lines if (rest := [each for each in line if each is not head])]
    return order


class Instance(containers.Changeable):
    """An object of a `Class`. Its fields are its attributes."""

    def __init__(self, run: Run, cls: Class) -> None:
        super().__init__((cls, run.node))
        self.cls, self.site = cls, run.site
        self.holder: tuple[Stored, object] | None = None
        """The first object in which this one was stored, and the key there."""
        self.may_be_subclass = False
        """Whether the instance was made up from an annotation, and stands for subclasses too."""
        run.heap.set(self, ALIVE, True)

    def attributes(self, run: Run) -> dict[str, object]:
        names = [key for key in self.fields if isinstance(key, str) and not key.startswith("<")]
        return {name: run.heap.get(self, name) for name in names}

    def is_open(self, run: Run) -> bool:
        return self.cls.is_open or self.may_be_subclass or run.heap.get(self, OPEN) is not MISSING

    def method(self, run: Run, name: str) -> object:
        """A special method, bound to the instance, or `MISSING`."""
        member = self.cls.lookup(run, name)
        return member if member is MISSING else bind_member(run, member, self)

    def call_method(self, run: Run, name: str, *arguments: object) -> object:
        method = self.method(run, name)
        return NotImplemented if method is MISSING else calls.call(run, method, arguments)

    def call_hook(self, run: Run, name: str, *arguments: object) -> object:
        hook = self.cls.lookup(run, name)
        return hook.model(run, self, *arguments) if isinstance(hook, functions.Native) else MISSING

    def attribute(self, run: Run, name: str) -> object:
        own = run.heap.get(self, name)
        if own is not MISSING and not (type(own) is OneOf and MISSING in own.options):
            return own
        member = self.cls.lookup(run, name)
        if member is not MISSING:
            is_data = not isinstance(
                member, functions.Descriptor | functions.Function | functions.Native
            )
            is_unknown = self.cls.is_open or run.heap.get(self, OPEN) is not MISSING
            if is_data and (is_unknown or (run.proof and run.project.is_assigned(name))):
                return contracts.declarations.unknown_attribute(run, self, name)
            member = bind_member(run, member, self, name)
            return member if own is MISSING else OneOf((*options_of(containers.sure(own)), member))
        if own is not MISSING:
            return own
        if name == "__class__":
            return Opaque() if self.may_be_subclass else self.cls
        if name == "__dict__":
            return Namespace(run, self)
        if self.cls.is_open:
            return _Inherited(self, name)
        if not name.startswith("__") and self.method(run, "__getattr__") is not MISSING:
            return self.call_method(run, "__getattr__", name)
        if self.is_open(run) or name.startswith("__"):
            return contracts.declarations.unknown_attribute(run, self, name)
        return MISSING

    def is_complete(self, run: Run, name: str) -> bool:
        return not run.project.is_defined(name)

    def lacks(self, run: Run, *methods: str) -> bool:
        # The model of a library's class may leave special methods out.
        is_whole = all(cls.dotted_name in ("", "gradten.nn.Module") for cls in self.cls.mro)
        is_absent = all(self.cls.lookup(run, name) is MISSING for name in methods)
        return is_whole and is_absent and not self.is_open(run)

    def remedy_for(self, run: Run, name: str) -> str | None:
        if isinstance(advice := self.call_hook(run, "<remedy>", name), str):
            return advice
        members = (key for cls in self.cls.mro for key in cls.fields if isinstance(key, str))
        return did_you_mean(name, [*self.attributes(run), *members])

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        member = self.cls.lookup(run, name)
        if isinstance(member, functions.Descriptor) and member.setter:
            return calls.call(run, member.setter, (self, value))
        if value is not MISSING and self.method(run, "__setattr__") is not MISSING:
            return self.call_method(run, "__setattr__", name, value)
        self.set(run, name, value)
        return None

    def set(self, run: Run, name: str, value: object) -> None:
        """`object.__setattr__`."""
        if name == "__dict__" and value is not self:
            escaping.escape(run, (self.forget_attributes(run), value))
            return
        if name == "__class__" and isinstance(value, Class):
            run.heap.set(self, OPEN, True)
            for key in {key for cls in value.mro if cls not in self.cls.mro for key in cls.fields}:
                if isinstance(key, str) and key[0] != "<" and key not in self.fields:
                    run.heap.set(self, key, _Inherited(self, key))
        if value is not MISSING:
            value = contracts.declarations.check_store(run, self, name, value)
            if (changed := self.call_hook(run, "<store>", name, value)) is NotImplemented:
                return
            value = value if changed is MISSING else changed
        self.change(run, name, value)
        if isinstance(value, Value):
            value.name_after(self, name)

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        method = self.method(run, "__call__")
        return NotImplemented if method is MISSING else calls.call(run, method, arguments, keywords)

    def subscript(self, run: Run, key: object) -> object:
        return self.call_method(run, "__getitem__", key)

    def store_subscript(self, run: Run, key: object, value: object) -> object:
        if value is MISSING:
            return self.call_method(run, "__delitem__", key)
        return self.call_method(run, "__setitem__", key, value)

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        name = _MIRRORED.get(operator, f"r{operator}") if reflected else operator
        result = self.call_method(run, f"__{name}__", other)
        return (
            NotImplemented if opaques.name_of(run, result) == "builtins.NotImplemented" else result
        )

    def update(self, run: Run, operator: str, other: object) -> object:
        return self.call_method(run, f"__i{operator}__", other)

    def unary(self, run: Run, operator: str) -> object:
        return NotImplemented if operator == "format" else self.call_method(run, f"__{operator}__")

    def contains(self, run: Run, item: object) -> object:
        return self.call_method(run, "__contains__", item)

    def items(self, run: Run) -> Items | None:
        iterator = self.call_method(run, "__iter__")
        if iterator is NotImplemented:
            if self.method(run, "__getitem__") is MISSING or (count := self.length(run)) is None:
                return None
            index = integers.some_int(run, 0, subtract(count, 1))
            return sequences.summarise(run, (self.subscript(run, index),), count)
        if not isinstance(iterator, Instance) or iterator.method(run, "__next__") is MISSING:
            return None if iterator is self else expressions.items_of(run, iterator)
        return iterator.items_by_next(run)

    def items_by_next(self, run: Run) -> Items:
        """What any number of calls of `__next__` give."""
        found = containers.List(run, ())

        def take(_: object) -> None:
            found.append(run, self.call_method(run, "__next__"))

        rounds = sequences.unknown_items(run)
        trying.suppress(
            run, frozenset({"StopIteration"}), lambda: loops.for_each(run, rounds, take)
        )
        return sequences.some_of(run, found.get(run))

    def length(self, run: Run) -> Size:
        return integers.as_size(run, self.call_method(run, "__len__"))

    def truth(self, run: Run) -> bool | Condition:
        for name in ("__bool__", "__len__"):
            if (result := self.call_method(run, name)) is not NotImplemented:
                return conditions.truth(run, result)
        return Condition() if self.cls.is_open else True

    def as_size(self, run: Run) -> Size:
        return integers.as_size(run, self.call_method(run, "__index__"))

    def manage(self, run: Run, body: Callable[[object], None]) -> None:
        entered = self.call_method(run, "__enter__")
        if entered is NotImplemented:
            body(calls.call_unknown(run, (self,), {}))
            return
        leave = partial(self.call_method, run, "__exit__", None, None, None)
        block = partial(trying.protect, run, partial(body, entered), leave)
        own = self.cls.lookup(run, "__exit__")
        if isinstance(own, functions.Function) and may_return_true(own.node):
            trying.suppress(run, None, block)
        else:
            block()

    def forget(self, run: Run) -> Items:
        if isinstance(held := self.call_hook(run, "<forget>"), tuple):
            return held
        # A base that is not followed may call the methods that the project overrides.
        members = (x for cls in self.cls.mro if cls.is_open for x in cls.fields.values())
        overrides = [each for each in members if isinstance(each, functions.Function)]
        return (*self.forget_attributes(run), *overrides)

    def forget_attributes(self, run: Run) -> Items:
        attributes, project = self.attributes(run), run.project
        for name in attributes:
            if run.modes.get(escaping.BY_PROJECT) and not (
                project.is_assigned(name) or project.is_changed(name)
            ):
                continue
            why = "its object was given to code that is not followed"
            run.heap.set(self, name, contracts.declarations.unknown_attribute(run, self, name, why))
        run.heap.set(self, OPEN, True)
        return tuple(attributes.values())

    def join_field(self, key: Hashable, a: object, b: object, joiner: Joiner) -> object:
        if isinstance(a, dict) and isinstance(b, dict):
            joined = {own: joiner.join(a[own], b[own]) for own in a if own in b}
            return a if all(joined.get(own, MISSING) is a[own] for own in a) else joined
        if key == OPEN:
            return b if a is MISSING else a
        return super().join_field(key, a, b, joiner)

    def name_after(self, holder: Stored, key: object) -> None:
        if self.holder is None or (
            isinstance(self.holder[0], Scope) and isinstance(holder, Instance)
        ):
            self.holder = None if isinstance(holder, containers.Dict) else (holder, key)

    def path(self) -> str:
        """How the program reaches the instance, as in `model.blocks[0].attention`."""
        steps, seen = [], {id(self)}
        holder, key = self.holder or (None, self.cls.name)
        while isinstance(holder, Instance) and id(holder) not in seen:
            steps.append(str(key) if str(key).startswith("[") else f".{key}")
            seen.add(id(holder))
            holder, key = holder.holder or (None, holder.cls.name)
        return f"{key}{''.join(reversed(steps))}"

    def describe(self, run: Run) -> str:
        return self.cls.name


class _Inherited(Opaque):
    """A member of a base that is not followed. Calling the member may change the instance."""

    __slots__ = ("instance",)

    def __init__(self, instance: Instance, name: str = "") -> None:
        why = f"it belongs to a base of {instance.cls.name} that is not followed"
        super().__init__(label=name, why=why)
        self.instance = instance

    def forget(self, run: Run) -> Items:
        return (self.instance,)


class Namespace(containers.Dict):
    """What `vars(instance)` gives. Its keys are the instance's attributes."""

    def __init__(self, run: Run, instance: Instance) -> None:
        Stored.__init__(self)
        self.instance = instance

    def pairs(self, run: Run) -> dict[object, object]:
        return dict(self.instance.attributes(run).items())

    def rest(self, run: Run) -> object:
        return Opaque() if self.instance.is_open(run) else MISSING

    def put(self, run: Run, key: object, value: object) -> None:
        if isinstance(key, str):
            self.instance.change(run, key, value)
        else:
            escaping.escape(run, (self.instance, value))

    def forget(self, run: Run) -> Items:
        return (self.instance,)


class Super(Value):
    """What `super()` gives in a method of `owner`."""

    def __init__(self, owner: Class, receiver: Instance | Class) -> None:
        self.owner, self.receiver = owner, receiver

    def attribute(self, run: Run, name: str) -> object:
        receiver = self.receiver
        cls = receiver.cls if isinstance(receiver, Instance) else receiver
        member = MISSING if self.owner.unknown_bases else cls.lookup(run, name, after=self.owner)
        if member is not MISSING:
            return bind_member(run, member, receiver)
        if name == "__setattr__" and isinstance(receiver, Instance):
            return functions.Method(functions.Native(name, set_attribute, True), receiver)
        if name in ("__init__", "__init_subclass__") and not cls.is_open:
            return functions.Native(name, lambda run, *_, **__: None, True, True)
        return functions.Method(Opaque(), receiver)


def set_attribute(run: Run, target: object, name: object, value: object) -> object:
    if not isinstance(target, Instance) or not isinstance(name, str):
        return NotImplemented
    target.set(run, name, value)
    return None


def bind_member(run: Run, member: object, receiver: Instance | Class, name: str = "") -> object:
    """A class's member, as an instance sees it."""
    if isinstance(member, functions.Descriptor):
        if member.kind == "staticmethod":
            return member.function
        if member.kind == "classmethod":
            return functions.Method(member.function, getattr(receiver, "cls", receiver))
        value = calls.call(run, member.function, (receiver,))
        if member.kind == "cached_property" and name:
            run.heap.set(receiver, name, value)
        return value
    if isinstance(member, functions.Function | functions.Native):
        return functions.Method(member, receiver)
    if isinstance(member, Opaque) and member.kind is None:
        # A method under a decorator that is not followed.
        return _Inherited(receiver) if isinstance(receiver, Instance) else member
    if isinstance(member, Instance) and member.method(run, "__get__") is not MISSING:
        return member.call_method(run, "__get__", receiver, getattr(receiver, "cls", receiver))
    return member
