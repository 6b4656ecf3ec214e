"""A tensor's attributes and operators."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from gradten._checker import containers, expressions, functions, integers, sequences
from gradten._checker.heap import MISSING
from gradten._checker.libraries.arrays import Array
from gradten._checker.libraries.tensors import (
    api,
    applying,
    gradients,
    hooks,
    kinds,
    operations,
    writes,
)
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import (
    Condition,
    Items,
    Many,
    OneOf,
    Opaque,
    ShapeTuple,
    Value,
    silenced,
)
from gradten._rules.common.selection import Undecided, axis_at, position
from gradten._rules.common.table import Rule, find_rule
from gradten._rules.convert import to_python
from gradten._rules.training.gradients import gradient_of
from gradten._spec import sizes
from gradten._spec.kinds import Sparse
from gradten._spec.printing import did_you_mean
from gradten._spec.spec import Axis
from gradten.errors import TensorError

_OWNER = "gradten.Tensor"
_RULE_NAMES = {"truediv": "div", "floordiv": "__floordiv__", "mod": "__mod__"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def rule_for_operator(operator: str) -> Rule[object] | None:
    return find_rule(f"__{operator}__") or find_rule(_RULE_NAMES.get(operator, operator))


def _rule(name: str) -> Rule[object]:
    found = find_rule(name)
    assert found
    return found


def attribute(run: Run, own: Tensor, name: str) -> object:
    dotted = f"{_OWNER}.{name}"
    if api.is_property(dotted):
        return _property(run, own, name)
    if name in ("register_hook", "register_post_accumulate_grad_hook"):
        return functions.Method(functions.Native(dotted, partial(hooks.add_to_tensor, name)), own)
    if name in _METHODS:
        return functions.Method(_METHODS[name], own)
    if not api.exists(dotted) or name in writes.RESHAPING:
        return Opaque() if name.startswith("_") else MISSING
    if name.endswith("_") and not name.startswith("_"):
        return functions.Method(writes.model_of(name), own)
    if operations.rule_of(dotted) and not name.startswith("_"):
        return functions.Method(operations.model_of(dotted), own)
    return functions.Method(Opaque(), own)


def remedy_for(name: str) -> str | None:
    if name in writes.RESHAPING:
        return "a write never changes a shape, so use the method without the underscore"
    return did_you_mean(name, api.members(_OWNER))


def _property(run: Run, own: Tensor, name: str) -> object:
    current = own.now(run)
    spec = current.made_spec
    if name == "shape":
        return shape(run, own)
    if name in ("dtype", "device", "layout"):
        kind = {"dtype": kinds.DTypeValue, "device": kinds.DeviceValue, "layout": kinds.LayoutValue}
        return kind[name](getattr(spec, name))
    if name == "requires_grad":
        return kinds.undecided() if current.recorded is None else current.recorded
    if name == "is_cuda":
        return kinds.undecided() if spec.device is None else spec.device != "cpu"
    if name == "is_sparse":
        return kinds.undecided() if spec.layout is None else spec.layout is Sparse
    if name == "ndim":
        return _rank(run, own)
    if name == "names" and spec.rank is not None:
        names = [axis.name for axis in spec.shape if isinstance(axis, Axis)]
        return tuple(each if isinstance(each, str | None) else Opaque() for each in names)
    if name == "grad":
        found = Tensor(gradient_of(spec), current.why)
        return OneOf((None, found)) if gradients.may_have_run(run) else None
    if name == "data":
        detached = applying.apply(run, _rule("detach"), own)
        if isinstance(detached, Tensor):
            detached.span = None
        return detached
    return applying.apply(run, rule, own) if (rule := find_rule(name)) else Opaque()


def _rank(run: Run, own: Tensor) -> object:
    rank, unknown = own.spec(run).rank, Opaque(int)
    unknown.hushes = True
    return unknown if rank is None else rank


def shape(run: Run, own: Tensor) -> ShapeTuple:
    """The sizes. An unchecked one gets an opaque variable, so that it is equal to itself."""
    current = own.now(run)
    if current.sizes is None:
        current.sizes = ShapeTuple(
            (_some_size(run, current) if item.size is None else item.size)
            if isinstance(item, Axis)
            else Many(_group_size(current), integers.some_int(run), group=item)
            for item in current.made_spec.shape
        )
    sizes_, current.sizes = current.sizes, None if current.is_joined else current.sizes
    return sizes_


def size(run: Run, own: Tensor, dim: object = None) -> object:
    if dim is None:
        return shape(run, own)
    spec = own.spec(run)
    if isinstance(dim, int | str):
        with suppress(Undecided, TensorError):
            place = position(spec.shape, dim)
            axis_at(spec.shape, place)
            return shape(run, own)[place]
    applying.Application(run, _rule("size"), {"input": own, "dim": dim}).result()
    return _some_size(run, own.now(run))


def _group_size(own: Tensor) -> Opaque:
    each = Opaque(int)
    each.hushes = own.is_waived
    return each


def _some_size(run: Run, own: Tensor) -> object:
    return integers.waived_size(run) if own.is_waived else integers.some_int(run)


def _count(run: Run, own: Tensor) -> object:
    return integers.known_or_some(
        run, sizes.product(integers.as_size(run, x) for x in shape(run, own))
    )


def _is_floating_point(run: Run, own: Tensor) -> object:
    return kinds.DTypeValue(own.spec(run).dtype).attribute(run, "is_floating_point")


_METHODS = {
    name: functions.Native(f"{_OWNER}.{name}", model)
    for name, model in {
        "size": size,
        "dim": _rank,
        "ndimension": _rank,
        "numel": _count,
        "nelement": _count,
        "is_floating_point": _is_floating_point,
        "is_contiguous": lambda run, own: kinds.undecided(),
        "element_size": lambda run, own: kinds.DTypeValue(own.spec(run).dtype).attribute(
            run, "itemsize"
        ),
        "retain_grad": lambda run, own: None,
        "to_numpy": lambda run, own: operations.call(run, f"{_OWNER}.numpy", (own,), {}),
    }.items()
}


def index_key(run: Run, key: object) -> object:
    """A list that is a whole key is one index, and not one for each dim."""
    return (key,) if isinstance(key, Value) and key.is_sequence else key


def subscript(run: Run, own: Tensor, key: object) -> object:
    return applying.apply(run, _rule("__getitem__"), own, index_key(run, key))


def operate(run: Run, own: Tensor, operator: str, other: object, reflected: bool) -> object:
    if reflected and operator in _MIRRORED:
        operator, reflected = _MIRRORED[operator], False
    rule = rule_for_operator(operator)
    if isinstance(other, Array):
        message = f"{operator}: the other operand is a NumPy array\n  convert it with gt.from_numpy"
        if other.shape and isinstance(other.shape[0], Axis):
            run.refuse(
                "tensor-argument", message, raises=("ArgumentError", "TensorError", "TypeError")
            )
        return silenced()
    is_number = isinstance(other, int | float | complex | sizes.Poly) or (
        isinstance(other, Opaque) and other.kind is not str
    )
    if rule is None or not (isinstance(other, Tensor) or is_number):
        return _refuse_operand(run, own, operator, other)
    wanted: dict[str, api.Wanted] = dict.fromkeys(
        rule.parameters[:2], "tensor" if operator == "matmul" else "operand"
    )
    operands = (other, own) if reflected else (own, other)
    result = applying.Application(
        run, rule, dict(zip(rule.parameters, operands, strict=False)), wanted
    ).apply()
    is_shift = operator in ("add", "sub") and integers.is_int(other)
    if is_shift and isinstance(result, Tensor) and result.made_spec.shape == ():
        # The length of `data[start : start + 8]` is 8, also where `start` is a tensor.
        numbers = (integers.as_size(run, each) for each in operands)
        result.number = (sizes.add if operator == "add" else sizes.subtract)(*numbers)
    return result


def _refuse_operand(run: Run, own: Tensor, operator: str, other: object) -> object:
    if operator in ("eq", "ne") or (isinstance(other, Value) and not other.is_modelled):
        return Opaque() if operator in ("eq", "ne") else NotImplemented
    if isinstance(other, tuple | containers.List) and operator == "mul":
        return NotImplemented
    if other is None:
        return NotImplemented
    shown = expressions.describe(run, other)
    message = f'{operator}: the other operand must be a tensor or a number, got "{shown}"'
    run.refuse("operator", message, raises=("TypeError", "ArgumentError", "TensorError"))
    return silenced()


def unary(run: Run, own: Tensor, operator: str) -> object:
    if operator in ("int", "float", "format"):
        if operator != "format":
            applying.Application(run, to_python.real_number, {"tensor": own}).result()
        number = operations.call(run, f"{_OWNER}.item", (own,), {})
        if operator == "int":
            return number if integers.is_int(number) else integers.some_int(run, None)
        return number if isinstance(number, Opaque) and number.kind is float else Opaque(float)
    rule = rule_for_operator(operator) if operator != "round" else None
    return applying.apply(run, rule, own) if rule else NotImplemented


def rows(run: Run, own: Tensor) -> Items:
    result = applying.apply(run, _rule("__iter__"), own)
    if not isinstance(result, tuple) or not isinstance(result[0], Many):
        return sequences.unknown_items(run, result)
    count = integers.as_size(run, size(run, own, 0))
    return (Many(result[0].item, count),) if count != 0 else ()


def truth(run: Run, own: Tensor) -> bool | Condition:
    applying.Application(run, to_python.truth, {"tensor": own}).result()
    return Condition()
