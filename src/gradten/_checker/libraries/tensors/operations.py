"""Calls of gradten's functions and of a tensor's methods, each by the rule of the same name."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import ClassVar

from gradten._checker import containers, expressions, functions, integers, sequences
from gradten._checker.contracts import declarations, refusals
from gradten._checker.heap import MISSING
from gradten._checker.joining import Joiner
from gradten._checker.libraries.arrays import Array, Scalar
from gradten._checker.libraries.tensors import api, densities, gradients, hooks, kinds, writes
from gradten._checker.libraries.tensors.applying import Application, Literally
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Many, Opaque, Value, silenced
from gradten._rules.common.selection import Undecided, position
from gradten._rules.common.table import RULE_NAMES, SUBMODULES, Rule, find_rule
from gradten._rules.common.values import Unknown
from gradten._rules.create.from_data import describe
from gradten._spec import dtypes, sizes
from gradten._spec.sizes import Size
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec
from gradten.errors import TensorError

_OWNERS_OF_PLAIN_NAMES = ("", "Tensor", "distributed", "interop")
_RESHAPING = ("reshape", "view")


class NamedResults(Value):
    """The named tuple that an operation such as `sort` gives. See `named_results`."""

    is_modelled = is_sequence = is_library_value = True
    fields: ClassVar[tuple[str, ...]]

    def __init__(self, results: Items) -> None:
        self.results = results

    def attribute(self, run: Run, name: str) -> object:
        if name in ("_fields", "_asdict", "_replace", "index", "count"):
            return self.fields if name == "_fields" else Opaque()
        return dict(zip(self.fields, self.results, strict=True)).get(name, MISSING)

    def remedy_for(self, run: Run, name: str) -> str:
        return f"take {' or '.join(f'.{field}' for field in self.fields)} first"

    def subscript(self, run: Run, key: object) -> object:
        return containers.subscript_items(run, self.results, key, "tuple")

    def items(self, run: Run) -> Items:
        return self.results

    def length(self, run: Run) -> Size:
        return len(self.results)

    def join(self, other: object, joiner: Joiner) -> object:
        if not isinstance(other, NamedResults) or type(other) is not type(self):
            return NotImplemented
        results = joiner.join_items(self.results, other.results)
        return self if results is self.results else type(self)(results)


@cache
def named_results(name: str) -> type[NamedResults]:
    """The class of the values that stand for one of gradten's named tuples, by its dotted name."""

    class Results(NamedResults):
        type_names = (name, "builtins.tuple", "collections.abc.Sequence")
        fields = api.signatures(name)[0].positional

    return Results


@cache
def model_of(name: str) -> functions.Native:
    """The model of a function or a method of tensors, by its dotted name."""

    def model(run: Run, /, *arguments: object, **keywords: object) -> object:
        return call(run, name, arguments, keywords)

    return functions.Native(name, model, takes_unknowns=True)


def rule_of(name: str) -> Rule[object] | None:
    """The rule of a function or a method of tensors, by its dotted name."""
    key = api.original(name).removeprefix("gradten.")
    owner, _, short = key.rpartition(".")
    if owner in SUBMODULES:
        return find_rule(key)
    return find_rule(RULE_NAMES.get(key, short)) if owner in _OWNERS_OF_PLAIN_NAMES else None


def prepare(run: Run, name: str, arguments: Items, keywords: Keywords) -> Application | None:
    """Bind the arguments of an operation that has a rule, or refuse them."""
    rule, is_method = rule_of(name), name.startswith("gradten.Tensor.")
    found = api.bind(run, name, arguments[is_method:], keywords)
    if rule is None or found is None:
        return None
    signature, bound = found
    values: dict[str, object] = {rule.parameters[0]: arguments[0]} if is_method else {}
    wanted: dict[str, api.Wanted] = {}
    for place, (parameter, kind) in enumerate(signature.wanted.items(), is_method):
        key = parameter
        if place - is_method < len(signature.declared.posonlyargs) and place < len(rule.parameters):
            key = rule.parameters[place]
        if parameter in bound:
            values[key], wanted[key] = bound[parameter], kind
    return Application(run, rule, values, wanted)


def call(run: Run, name: str, arguments: Items, keywords: Keywords) -> object:
    application = prepare(run, name, arguments, keywords)
    result = silenced() if application is None else finish(application)
    if isinstance(result, tuple) and (cls := api.result_tuple(name, len(result))):
        return named_results(cls)(result)
    return result


def finish(call: Application) -> object:
    result = _SPECIAL.get(call.name, Application.apply)(call)
    if isinstance(out := call.values.get("out"), Tensor) and isinstance(result, Tensor):
        return writes.write_out(call.run, call.rule, result, out)
    if call.values.get("inplace") is True and isinstance(result, Tensor):
        writes.overwrite(call.run, call.tensors[0], result)
        return call.tensors[0]
    return Opaque(why=None) if result is None and call.name not in _SPECIAL else result


def _with_size(result: object, dim: object, size: Size) -> object:
    """The result of a join, with this size along the dim of the join."""
    if isinstance(result, Spec) and size is not None and isinstance(dim, int | str):
        with suppress(Undecided, TensorError):
            place = position(result.shape, dim)
            if isinstance(axis := result.shape[place], Axis) and axis.size is None:
                return result.shaped(
                    (*result.shape[:place], Axis(axis.name, size), *result.shape[place + 1 :])
                )
    return result


def _join_tensors(call: Application) -> object:
    """A rule does not know how many tensors a `Many` stands for, but the checker may."""
    run, tensors = call.run, call.values.get(call.rule.parameters[0])
    dim = call.values.get("dim", 0)
    if call.name == "pad_sequence":
        is_first = call.values.get("batch_first", False)
        dim = int(not is_first) if isinstance(is_first, bool) else None
    items = tensors if isinstance(tensors, tuple) else None
    if isinstance(tensors, Value) and tensors.is_sequence:
        items = tensors.items(run)
    if items is None or sequences.is_exact(items):
        return call.apply()
    if (accepted := call.result()) is None:
        return silenced()
    total: Size = 0
    for item in items:
        each, count = (item.item, item.count) if isinstance(item, Many) else (item, 1)
        size = size_along(run, each, dim) if call.name == "cat" else 1
        total = sizes.add(total, sizes.multiply(count, size))
    return call.values_of(_with_size(accepted.result, dim, total))


def size_along(run: Run, value: object, dim: object) -> Size:
    """A tensor's size along a dim, if that is known."""
    if isinstance(value, Tensor) and isinstance(dim, int | str):
        with suppress(Undecided, TensorError):
            shape = value.spec(run).shape
            return getattr(shape[position(shape, dim)], "size", None)
    return None


def _cut(call: Application) -> object:
    """The number of pieces may be known, though the rule does not list them."""
    result = call.apply()
    if isinstance(result, tuple) and len(result) == 1 and isinstance(result[0], Many):
        size = size_along(call.run, call.values.get("input"), call.values.get("dim", 0))
        each = call.values.get(call.rule.parameters[1])
        if call.name == "split" and isinstance(size, int) and isinstance(each, int):
            return (Many(result[0].item, -(-size // each)),)
        if call.name == "unbind" and size is not None:
            return (Many(result[0].item, size),)
    return result


def _nested_shape(run: Run, data: object, leaves: list[object]) -> Dims:
    """The shape of nested sequences, whose leaves are added to the list."""
    if isinstance(data, Array):
        leaves.append(data)
        return data.shape
    if not isinstance(data, tuple) and not (isinstance(data, Value) and data.is_sequence):
        leaves.append(data)
        return ANY_SHAPE if isinstance(data, Value) and not getattr(data, "kind", None) else ()
    items = expressions.items_of(run, data)
    rows = [
        _nested_shape(run, sequences.item_of(run, x) if isinstance(x, Many) else x, leaves)
        for x in items
    ]
    joiner = Joiner(run, summarises=True)
    inner = rows[0] if rows else ()
    for row in rows[1:]:
        inner = joiner.join_shapes(inner, row)
    return (Axis(None, sequences.length(items)), *inner)


def _from_data(call: Application) -> object:
    run, data = call.run, call.values.get("data")
    if isinstance(data, Scalar):
        call.values = {**call.values, "data": Array((), data.dtype)}
    if not isinstance(data, tuple) and not (isinstance(data, Value) and data.is_sequence):
        _allow_dtypes(call, getattr(data, "other_dtypes", ()))
        return call.apply()
    leaves: list[object] = []
    shape = _nested_shape(run, data, leaves)
    _allow_ints(call, leaves)
    is_listed = all(isinstance(item, Axis) and isinstance(item.size, int) for item in shape)
    count = sizes.product(getattr(item, "size", None) for item in shape)
    is_spelled_out = len(leaves) == count or (not is_listed and _is_written_out(run, data))
    if is_spelled_out and not any(isinstance(leaf, Array) for leaf in leaves):
        return call.apply()
    numbers = tuple(
        _element(x) if isinstance(x, Array | Tensor) else call.convert(x) for x in leaves
    )
    described = refusals.attempt(run, Rule(call.name, describe), numbers)
    if described is None:
        return silenced()
    spec = replace(described.result, shape=shape)
    original = call.values
    call.values = {**original, "data": Literally(spec)}
    accepted = call.result()
    call.values = original
    return silenced() if accepted is None else call.values_of(accepted.result)


def _from_numbers(call: Application) -> object:
    names = ("fill_value", "start", "end", "step")
    _allow_ints(call, [call.values[name] for name in names if call.values.get(name) is not None])
    return call.apply()


def _allow_ints(call: Application, numbers: list[object]) -> None:
    others = [getattr(x, "other_dtypes", ()) for x in numbers if not integers.is_int(x)]
    if others and all("int64" in each for each in others):
        _allow_dtypes(call, ("int64",))


def _allow_dtypes(call: Application, others: Collection[str]) -> None:
    """A number that is not Python's own float on every path does not always give float32."""
    if others and call.values.get("dtype") is None and call.name != "new_tensor":
        allowed = frozenset(dtypes.BY_NAME.get(name, dtypes.float32) for name in others)
        call.values = {**call.values, "dtype": Literally(allowed | {dtypes.float32})}


def _element(whole: Array | Tensor) -> Unknown:
    """The elements of an array within a list count as Python's numbers."""
    name = (whole.dtype or "") if isinstance(whole, Array) else ""
    return Unknown(
        next((kind for kind in (bool, int, float, complex) if kind.__name__ in name), None)
    )


def _is_written_out(run: Run, data: object) -> bool:
    if not isinstance(data, tuple) and not (isinstance(data, Value) and data.is_sequence):
        return True
    items = expressions.items_of(run, data)
    return (
        len(items) <= 32
        and sequences.is_exact(items)
        and all(_is_written_out(run, x) for x in items)
    )


def _checked(call: Application) -> object:
    run, tensor = call.run, call.values["input"]
    assert isinstance(tensor, Tensor)
    spec = refusals.without_unnamed(tensor.spec(run))
    bindings = Literally(declarations.local_bindings(run))
    call.values = {**call.values, "input": Literally(spec), "bindings": bindings}
    call.tensors.append(tensor)
    return call.apply()


def _reshape(call: Application) -> object:
    """A proof lets `[b, n, d]` become `[b, h, w, d]`. The calls show whether `n` is `h * w`."""
    run, tensor = call.run, call.values.get("input")
    wanted = next(iter(value for key, value in call.values.items() if key != "input"), None)
    if run.proof and isinstance(tensor, Tensor) and isinstance(wanted, tuple):
        items = wanted[0] if len(wanted) == 1 and isinstance(wanted[0], tuple) else wanted
        old = [getattr(item, "size", None) for item in tensor.spec(run).shape]
        new = [integers.as_size(run, item) for item in items]
        lost, gained = [x for x in old if x not in new], [x for x in new if x not in old]
        if len(lost) == 1 and len(gained) > 1 and all(map(sizes.as_variable, lost + gained)):
            integers.assume_equal(run, lost[0], sizes.product(gained))
    return call.apply()


def _mark(call: Application) -> object:
    """`gt.parameter` and `gt.buffer`. A module that is being followed keeps its tensors' kinds."""
    result, source = call.apply(), call.values.get("input")
    if isinstance(result, Tensor):
        result.role = "parameter" if call.name == "parameter" else "buffer"
        if isinstance(source, Tensor):
            given = source.spec(call.run)
            dtype = given.dtype & result.made_spec.dtype
            result.made_spec = replace(result.made_spec, device=given.device, dtype=dtype)
    return result


def _backward(call: Application) -> object:
    if call.result() is not None:
        gradients.run_backward(call.run, call.tensors[0], _retains(call))
        if _retains(call) is False:  # Otherwise a later pass may bring the reward.
            densities.check_draws(call.run, call.tensors[0].now(call.run))
    return None


def _retains(call: Application) -> bool | None:
    if call.name == "backward" and call.values.get("inputs") is not None:
        return None
    retains = call.values.get("retain_graph")
    retains = call.values.get("create_graph", False) if retains is None else retains
    return retains if isinstance(retains, bool) else None


def grad(call: Application) -> object:
    inputs = call.values.get("inputs")
    if isinstance(inputs, containers.Iterator):
        call.values = {**call.values, "inputs": inputs.items(call.run)}
    result, output = call.apply(), call.values.get("outputs")
    if isinstance(result, Opaque):
        return result
    is_listed = isinstance(output, tuple | containers.List)
    for each in expressions.items_of(call.run, output) if is_listed else (output,):
        if isinstance(each, Tensor) and not gradients.has_graph(call.run, each, call.name):
            return silenced()
    hooks.run_pass(call.run, _retains(call))
    pending = [result]
    while pending:
        each = pending.pop()
        pending += (
            each if isinstance(each, tuple) else [each.item] if isinstance(each, Many) else []
        )
        if isinstance(each, Tensor) and each.made_spec.gradient is not False:
            # The gradient of a linear function is a constant.
            each.recorded, each.possible_parents, each.parents = None, each.parents, ()
    return result


def _number_type(dtype: dtypes.DTypes) -> type:
    """The type of the Python numbers that a tensor's elements become."""
    families = {int: dtypes.INTEGERS, bool: dtypes.BOOLS, complex: dtypes.COMPLEX}
    return next((kind for kind, family in families.items() if dtype <= family), float)


def _is_complex(call: Application) -> object:
    if call.result() is None or call.first is None:
        return Opaque(bool)
    return kinds.DTypeValue(call.first.spec(call.run).dtype).attribute(call.run, "is_complex")


def _item(call: Application) -> object:
    if call.result() is None:
        return silenced()
    own = call.tensors[0].now(call.run)
    dtype = own.made_spec.dtype
    if dtype <= dtypes.INTEGERS:
        return own.as_size(call.run)
    number = Opaque(_number_type(dtype))
    number.origin = gradients.CUT if own.recorded is True or own.is_cut else None
    return number


def _to_list(call: Application) -> object:
    if call.result() is None:
        return silenced()
    run, spec = call.run, call.tensors[0].spec(call.run)
    if spec.rank is None:
        return Opaque()
    value: object = (number := Opaque(_number_type(spec.dtype)))
    if span := call.tensors[0].now(run).span:
        number.bounds = span.low, span.high
    for axis in reversed(spec.shape):
        count = integers.known_or_some(run, getattr(axis, "size", None))
        if isinstance(value, containers.List):
            value.stand_for(run, ())
        value = containers.List(run, (Many(value, count),) if count else ())
    return value


def _to_array(call: Application) -> object:
    if call.result() is None:
        return silenced()
    own = call.tensors[0].now(call.run)
    spec = own.made_spec
    shape = tuple(
        Axis(None, i.size) if isinstance(i, Axis) else replace(i, nameless=True) for i in spec.shape
    )
    return Array(shape, next(iter(spec.dtype)).__name__ if len(spec.dtype) == 1 else None, own.span)


def _convert_type(call: Application) -> object:
    """`x.type(...)` gives a string if it has no argument, and otherwise a tensor."""
    target = call.values.get("dtype")
    if target is None:
        return Opaque(str)
    unknown = Literally(Unknown(str)) if isinstance(target, Opaque) else target
    call.values = {**call.values, "dtype": getattr(target, "type_name", unknown)}
    return call.apply()


def _giving(make: Callable[[], object]) -> Callable[[Application], object]:
    return lambda call: silenced() if call.result() is None else make()


_SPECIAL: dict[str, Callable[[Application], object]] = {
    **dict.fromkeys(("cat", "stack", "pad_sequence"), _join_tensors),
    **dict.fromkeys(("unbind", "split"), _cut),
    **dict.fromkeys(("tensor", "as_tensor", "new_tensor"), _from_data),
    **dict.fromkeys(("full", "arange"), _from_numbers),
    **dict.fromkeys(_RESHAPING, _reshape),
    **dict.fromkeys(("parameter", "buffer"), _mark),
    **dict.fromkeys(("allclose", "equal"), _giving(lambda: Opaque(bool))),
    **dict.fromkeys(("to_torch", "to_dlpack"), _giving(Opaque)),
    "checked": _checked,
    "backward": _backward,
    "grad": grad,
    "is_complex": _is_complex,
    "item": _item,
    "type": _convert_type,
    "tolist": _to_list,
    "numpy": _to_array,
    "assign": lambda call: writes.assign(call),
}
