"""The two spellings of a tensor's type: `Float[Tensor, "batch d"]`, and the five parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gradten._checker import calls, functions
from gradten._checker.contracts import hints, refusals
from gradten._checker.contracts.hints import Hint, TensorHint, TypeVariable
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import api, operations, writes
from gradten._checker.libraries.tensors.applying import Application, Literally
from gradten._checker.libraries.tensors.kinds import DeviceValue, DTypeValue, LayoutValue
from gradten._checker.libraries.tensors.tensor import Role, Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Opaque, silenced
from gradten._rules.common.table import Rule
from gradten._rules.create import typed
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten._spec.grammar import parse_shape
from gradten._spec.kinds import CPU, CUDA, Device, parse_device
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.sizes import Size, Var, variable
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    KINDS,
    UNCHECKED,
    Axis,
    Dims,
    Group,
    Item,
    Loose,
    Name,
)
from gradten._spec.spellings import WRONG_KIND, combine_spellings
from gradten.errors import ArgumentError, ShapeError, TensorError

_GRADIENTS = {"gradten.WithGradient": True, "gradten.WithoutGradient": False}
_ANY = Pattern(UNCHECKED, Scoping.TYPED)


class TensorClass(TensorHint):
    """`gt.Tensor` itself."""

    def __init__(self) -> None:
        super().__init__(_ANY, is_bare=True)

    def subscript(self, run: Run, key: object) -> object:
        kinds = key if isinstance(key, tuple) else (key,)
        try:
            pattern = _five_kinds(kinds)
        except TensorError as error:
            refusals.report(run, error.during("Tensor"))
            return self
        return FiveKinds(pattern, kinds)

    def attribute(self, run: Run, name: str) -> object:
        dotted = f"gradten.Tensor.{name}"
        is_operation = api.signatures(dotted) and operations.rule_of(dotted)
        return operations.model_of(dotted) if is_operation else Opaque()

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return _construct(run, "Tensor", dtypes.float32, None, arguments, keywords)


class TypedClass(TensorClass):
    """A class such as `gt.LongTensor`. As an annotation it stands for any tensor."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.type_name = name

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        name = self.type_name.rpartition(".")[2]
        return _construct(run, name, *typed.read_type_name(self.type_name), arguments, keywords)

    def narrow_test(self, run: Run, value: object) -> bool | None:
        return None


class VariableClass(TensorClass):
    """`gt.autograd.Variable`."""

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        found = api.bind(run, "gradten.autograd.Variable", arguments, keywords)
        if found is None:
            return silenced()
        made = operations.call(run, "gradten.detach", (found[1]["data"],), {})
        flag = found[1].get("requires_grad", False)
        if isinstance(made, Tensor) and flag is not False:
            writes.set_requires_grad(run, made, flag)
        return made


def _construct(
    run: Run, name: str, dtype: DType, device: Device | None, arguments: Items, keywords: Keywords
) -> object:
    place = keywords.get("device") or Literally(device)
    values = {"arguments": arguments, "dtype": Literally(dtype), "device": place}
    return Application(run, Rule(name, typed.construct), values).apply()


class RoleClass(TensorClass):
    """`nn.Parameter` or `nn.Buffer`. As an annotation, either stands for any tensor."""

    def __init__(self, role: Role) -> None:
        super().__init__()
        self._role = role

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        found = api.bind(run, f"gradten.nn.{self._role.title()}", arguments, keywords)
        if found is None:
            return silenced()
        data, trains = found[1].get("data"), found[1].get("requires_grad", True)
        data = operations.call(run, "gradten.zeros", (0,), {}) if data is None else data
        is_float = not isinstance(data, Tensor) or bool(data.spec(run).dtype & dtypes.INEXACT)
        maker = self._role if is_float or trains is True else "buffer"
        made = calls.call(run, operations.model_of(f"gradten.{maker}"), (data,))
        if isinstance(made, Tensor):
            made.role = self._role
            if trains is not True and is_float:
                writes.switch_recording(run, made, trains if isinstance(trains, bool) else None)
        return made

    def narrow_test(self, run: Run, value: object) -> bool | None:
        role = value.now(run).role if isinstance(value, Tensor) else None
        return None if role is None else role == self._role


class FiveKinds(TensorHint):
    """`Tensor[...]`. With type variables it is a generic alias, which may be subscripted again."""

    def __init__(self, pattern: Pattern, kinds: Items) -> None:
        super().__init__(pattern, is_bare=pattern == _ANY)
        self._kinds = kinds
        self.parameters = list(dict.fromkeys(_variables_in(kinds)))

    def subscript(self, run: Run, key: object) -> object:
        given = key if isinstance(key, tuple) else (key,)
        count = len(self.parameters)
        groups = [i for i, each in enumerate(self.parameters) if each.origin.endswith("Tuple")]
        spliced: list[Items] = [(each,) for each in given]
        if groups and len(given) >= count - 1:
            taken = slice(groups[0], groups[0] + len(given) - count + 1)
            spliced[taken] = [given[taken]]
        if len(spliced) != count:
            return TensorHint(_ANY, is_bare=True)
        chosen = dict(zip(self.parameters, spliced, strict=True))
        return TensorClass().subscript(run, _substituted(self._kinds, chosen))


def _variables_in(arguments: Items) -> Iterator[TypeVariable]:
    for argument in arguments:
        if isinstance(argument, TypeVariable):
            yield argument
        yield from _variables_in(_parts_of(argument)[1])


def _substituted(arguments: Items, chosen: Mapping[TypeVariable, Items]) -> Items:
    result: list[object] = []
    for argument in arguments:
        origin, parts = _parts_of(argument)
        if isinstance(argument, TypeVariable):
            result += chosen.get(argument, (argument,))
        elif origin == "typing.Unpack" and any(part is each for part in parts for each in chosen):
            result += _substituted(parts, chosen)
        else:
            result.append(Hint(origin, _substituted(parts, chosen)) if parts else argument)
    return tuple(result)


class Spelling(Hint):
    """`Float` or one of its kin."""

    def __init__(self, name: str) -> None:
        super().__init__(f"jaxtyping.{name}")
        self.name = name

    def subscript(self, run: Run, key: object) -> object:
        base, text = key if isinstance(key, tuple) and len(key) == 2 else (None, None)
        if isinstance(base, TypeVariable):
            base = base.bound
        if not isinstance(base, TensorHint) or not isinstance(text, str):
            return base if isinstance(base, TensorHint) else Opaque()
        try:
            pattern = combine_spellings(
                base.pattern, dtypes.SPELLINGS[self.name], parse_shape(text), Scoping.LOCAL
            )
        except TensorError as error:
            refusals.report(run, error.during(self.name))
            return TensorHint(_ANY, text="...")
        return TensorHint(pattern, text=text or " ")


class SizeHint(Hint):
    """`gt.Size`. A call of it gives a tuple, which is what a shape is."""

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return calls.call(run, table.lookup(run, "builtins.tuple"), arguments, keywords)


class AnyDeviceClass(Hint):
    """`gt.device`."""

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        name, *index = *arguments, *keywords.values(), None
        if isinstance(name, DeviceValue):
            return name
        if isinstance(name, str) and index[0] is None:
            try:
                return DeviceValue(parse_device(name))
            except TensorError as error:
                refusals.report(run, error.during("device"))
        return DeviceValue(CUDA() if name == "cuda" or isinstance(name, int) else None)


class DeviceClass(Hint):
    """`gt.CPU` or `gt.CUDA`."""

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        index = next(iter((*arguments, *keywords.values())), None)
        return DeviceValue(
            CPU()
            if self.origin == "gradten.CPU"
            else CUDA(index if isinstance(index, int) else None)
        )


def _is_any(argument: object) -> bool:
    is_union = isinstance(argument, Hint) and argument.origin == hints.UNION
    is_named = isinstance(argument, Hint | functions.Native) and (
        getattr(argument, "origin", None) or getattr(argument, "name", "")
    ) in ("typing.Any", "builtins.object")
    return is_union or is_named or isinstance(argument, Opaque)


def _five_kinds(arguments: Items) -> Pattern:
    spec, links = UNCHECKED, []
    for kind, argument in zip(KINDS, arguments, strict=False):
        if isinstance(argument, TypeVariable) and kind == "shape":
            spec = spec.shaped([Group(Var(argument.name))])
        elif isinstance(argument, TypeVariable):
            links.append((kind, Var(argument.name)))
        elif kind == "dtype" and all(
            isinstance(x, DTypeValue) for x in hints.alternatives(argument)
        ):
            allowed = [x.allowed for x in hints.alternatives(argument) if isinstance(x, DTypeValue)]
            spec = replace(spec, dtype=frozenset().union(*allowed))
        elif not _is_any(argument):
            if (value := _read_kind(kind, argument)) is MISSING:
                raise ArgumentError(WRONG_KIND.format(kind=kind, got=_called(argument)))
            spec = replace(spec, **{kind: value})
    return Pattern(spec, Scoping.TYPED, tuple(links))


def _called(argument: object) -> str:
    if isinstance(argument, DTypeValue | LayoutValue):
        known = next(iter(argument.allowed)) if isinstance(argument, DTypeValue) else argument.known
        return getattr(known, "__name__", "")
    return str(getattr(argument, "name", getattr(argument, "origin", argument))).rpartition(".")[2]


def _parts_of(argument: object) -> tuple[str, Items]:
    return (argument.origin, argument.arguments) if isinstance(argument, Hint) else ("", ())


def _read_kind(kind: str, argument: object) -> Any:
    origin, parts = _parts_of(argument)
    if kind == "gradient":
        return _GRADIENTS.get(origin, MISSING)
    if kind == "layout":
        return argument.known if isinstance(argument, LayoutValue) else MISSING
    if kind == "device" and origin in ("gradten.CPU", "gradten.CUDA"):
        index = _literal(parts[0]) if parts else None
        return CPU() if origin == "gradten.CPU" else CUDA(index if isinstance(index, int) else None)
    return _shape(argument) if kind == "shape" and origin == "gradten.Shape" else MISSING


def _literal(argument: object) -> object:
    is_literal = isinstance(argument, Hint) and argument.origin == "typing.Literal"
    return (
        argument.arguments[0]
        if is_literal and isinstance(argument, Hint) and len(argument.arguments) == 1
        else None
    )


class ShapeClass(Hint):
    """`gt.Shape`. `Shape[()]` has no dims, while the bare class has any."""

    def subscript(self, run: Run, key: object) -> object:
        return Hint(self.origin, key if isinstance(key, tuple) else (key,))


def _shape(argument: object) -> Dims:
    assert isinstance(argument, Hint)
    return ANY_SHAPE if isinstance(argument, ShapeClass) else tuple(map(_item, argument.arguments))


def _item(argument: object) -> Item:
    origin, parts = _parts_of(argument)
    if _is_any(argument) or (origin == "gradten.Dim" and not parts):
        return ANY_AXIS
    if isinstance(argument, TypeVariable):
        return Axis(Loose(link=Var(argument.name)), variable(Var(argument.name)))
    if origin == "gradten.Dim":
        name, size, *_ = (*parts, None)
        return Axis(_name(name), _size(size))
    if origin == "typing.Unpack" and parts:
        return Group(Var(parts[0].name) if isinstance(parts[0], TypeVariable) else None)
    raise ShapeError("a Shape holds only Dims", remedy='write Dim[Literal["batch"], Literal[32]]')


def _name(argument: object) -> Name:
    if isinstance(argument, TypeVariable):
        return Loose(link=Var(argument.name))
    return (
        None
        if argument is None
        else name
        if isinstance(name := _literal(argument), str)
        else ANY_NAME
    )


def _size(argument: object) -> Size:
    if isinstance(argument, TypeVariable):
        return variable(Var(argument.name))
    return size if isinstance(size := _literal(argument), int) else None


for _spelling in dtypes.SPELLINGS:
    table.enter(f"gradten.{_spelling}", Spelling(_spelling))
    table.enter(f"jaxtyping.{_spelling}", Spelling(_spelling))
table.enter("gradten.Size", SizeHint("gradten.Size"))
for _each in ("Dim", "DType", "WithGradient", "WithoutGradient"):
    table.enter(f"gradten.{_each}", Hint(f"gradten.{_each}"))
for _each in ("CPU", "CUDA"):
    table.enter(f"gradten.{_each}", DeviceClass(f"gradten.{_each}"))
table.enter("gradten.device", AnyDeviceClass("gradten.Device"))
table.enter("gradten.autograd.Variable", VariableClass())
table.enter("gradten.dtype", Hint("gradten.DType"))
for _each in [
    f"{module}.{name}" for module in ("gradten", "gradten.cuda") for name in typed.TYPE_NAMES
]:
    if api.exists(_each):
        table.enter(_each, TypedClass(_each))
table.enter("gradten.Shape", ShapeClass("gradten.Shape"))
table.enter("gradten.Tensor", TensorClass())
for _module in ("gradten.nn", "gradten.nn.parameter"):
    table.enter(f"{_module}.Parameter", RoleClass("parameter"))
    table.enter(f"{_module}.Buffer", RoleClass("buffer"))
table.enter("gradten.Unchecked", Hint("typing.Any"))


@table.model("jaxtyping.jaxtyped")
def _jaxtyped(run: Run, function: object = None, typechecker: object = None) -> object:
    return functions.Native("jaxtyping.jaxtyped", _jaxtyped) if function is None else function
