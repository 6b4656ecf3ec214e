"""Small corrections to mypy's types, where annotations cannot say what the run time accepts."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain

from mypy.nodes import IndexExpr, OperatorAssignmentStmt, TypeInfo, Var
from mypy.plugin import (
    AttributeContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
)
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    LiteralType,
    NoneType,
    TupleType,
    Type,
    TypeOfAny,
    UnionType,
    flatten_nested_unions,
    get_proper_type,
)

TENSOR = "gradten._tensor.Tensor"
MODULE = "gradten.nn._module.Module"

POWERS = {f"builtins.{cls}.{op}" for cls in ("int", "float") for op in ("__pow__", "__rpow__")}
EQUALITIES = {f"builtins.{cls}.__{op}__" for cls in ("bool", "int", "float") for op in ("eq", "ne")}
UFUNC_CALL = "numpy._typing._ufunc._UFunc_Nin1_Nout1.__call__"
ADDITIONS = {
    f"{cls}.{method}"
    for cls in (
        *("builtins.list", "builtins.dict", "collections.deque"),
        *("gradten.nn._containers.ModuleList", "gradten.nn._containers.ModuleDict"),
    )
    for method in (
        *("append", "appendleft", "insert", "extend", "__iadd__"),
        *("__setitem__", "setdefault", "update"),
    )
}
# gradten declares these results as `Any`, or mypy would read all of PyTorch for every user.
TORCH_RESULTS = {
    "gradten._ops.convert.other_libraries.to_torch": "torch._tensor.Tensor",
    "gradten.interop._as_torch.as_torch": "torch.nn.modules.module.Module",
}

_NUMBERS = ("builtins.int", "builtins.float")
_HOLDERS = ("builtins.tuple", "typing.Iterable", "typing.Mapping", "typing.Sequence")
_REAL_UFUNCS = {
    "sqrt",
    "cbrt",
    "exp",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tanh",
}
_ANY = AnyType(TypeOfAny.special_form)


def find_class(plugin: Plugin, fullname: str) -> TypeInfo | None:
    symbol = plugin.lookup_fully_qualified(fullname)
    return symbol.node if symbol and isinstance(symbol.node, TypeInfo) else None


def _instance(plugin: Plugin, fullname: str) -> Instance | None:
    info = find_class(plugin, fullname)
    return Instance(info, [_ANY] * len(info.type_vars)) if info else None


def _is(type: Type | None, *fullnames: str) -> bool:
    proper = get_proper_type(type)
    return isinstance(proper, Instance) and any(map(proper.type.has_base, fullnames))


def _is_any(type: Type) -> bool:
    return isinstance(get_proper_type(type), AnyType)


def _change_parameters(signature: CallableType, change: Callable[[Type], Type]) -> CallableType:
    return signature.copy_modified(arg_types=[*map(change, signature.arg_types)])


def adjust_library_signature(
    fullname: str, plugin: Plugin, call: FunctionSigContext | MethodSigContext
) -> Type:
    signature = call.default_signature
    if isinstance(call, MethodSigContext) and not signature.name and _is(call.type, TENSOR):
        # A method that is made by `squeeze = squeeze` would have no name in mypy's messages.
        signature = signature.with_name(f"{fullname.rpartition('.')[2]} of Tensor")
    return _admit_numpy_scalars(plugin, signature)


def _admit_numpy_scalars(plugin: Plugin, signature: CallableType) -> Type:
    """gradten takes NumPy's scalars wherever it takes an int or a float."""
    integer, floating = _instance(plugin, "numpy.integer"), _instance(plugin, "numpy.floating")
    if not (integer and floating):
        return signature

    def widen(type: Type) -> Type:
        declared = flatten_nested_unions([type])
        members = [*map(widen_items, declared)]
        names = {x.type.fullname for x in map(get_proper_type, members) if isinstance(x, Instance)}
        takes_floats = bool(names & {"builtins.float", "builtins.complex"})
        members += [integer] if takes_floats or "builtins.int" in names else []
        members += [floating] if takes_floats else []
        return type if members == declared else UnionType.make_union(members)

    def widen_items(type: Type) -> Type:
        proper = get_proper_type(type)
        if isinstance(proper, TupleType) and not proper.partial_fallback.type.is_named_tuple:
            return proper.copy_modified(items=[*map(widen, proper.items)])
        if isinstance(proper, Instance) and proper.type.fullname in _HOLDERS:
            return proper.copy_modified(args=[*proper.args[:-1], widen(proper.args[-1])])
        return type

    return _change_parameters(signature, widen)


def admit_any_layer(plugin: Plugin, call: MethodSigContext) -> Type:
    """A list or dict whose type mypy took from its first layer may be given layers of any class."""
    container, module, place = call.type, _instance(plugin, MODULE), call.context
    if not (module and isinstance(container, Instance) and container.args):
        return call.default_signature
    if isinstance(place, OperatorAssignmentStmt | IndexExpr):
        receiver: object = place.base if isinstance(place, IndexExpr) else place.lvalue
    else:
        receiver = getattr(getattr(place, "callee", None), "expr", None)
    variable = getattr(receiver, "node", None)
    item = get_proper_type(container.args[-1])
    parts = item.items if isinstance(item, TupleType) else [item]
    is_declared = isinstance(variable, Var) and not variable.is_inferred
    if is_declared or not any(_is(part, MODULE) for part in parts):
        return call.default_signature

    def widen(type: Type) -> Type:
        proper = get_proper_type(type)
        if _is(type, MODULE):
            return module
        if isinstance(proper, TupleType):
            return proper.copy_modified(items=[*map(widen, proper.items)])
        if isinstance(proper, Instance):
            return proper.copy_modified(args=[*map(widen, proper.args)])
        return type

    return _change_parameters(call.default_signature, widen)


def is_open_attribute(plugin: Plugin, fullname: str) -> bool:
    """Whether this is an attribute of a module, whose first value is `None` or a layer."""
    owner, _, name = fullname.rpartition(".")
    info = find_class(plugin, owner) if "." in owner else None
    symbol = info.names.get(name) if info and info.has_base(MODULE) else None
    if not (symbol and isinstance(variable := symbol.node, Var) and variable.is_inferred):
        return False
    return isinstance(get_proper_type(variable.type), NoneType) or _is(variable.type, MODULE)


def open_attribute(plugin: Plugin, attribute: AttributeContext) -> Type:
    """Anything may follow `self.cache = None`, and another layer or `None` may follow a layer."""
    declared, module = attribute.default_attr_type, _instance(plugin, MODULE)
    if isinstance(get_proper_type(declared), NoneType):
        return _ANY
    if attribute.is_lvalue and module:
        return UnionType([declared, module, NoneType()])
    return declared


def infer_sum(plugin: Plugin, call: FunctionContext) -> Type:
    """The sum of no tensors would be 0, but nobody means that."""
    members = flatten_nested_unions([call.default_return_type])
    return next((type for type in members if _is(type, TENSOR)), call.default_return_type)


def infer_equality(plugin: Plugin, call: MethodContext) -> Type:
    """`0 == x` is a tensor, although an int compares with anything."""
    has_tensor = any(_is(type, TENSOR) for type in chain(*call.arg_types))
    return (_instance(plugin, TENSOR) if has_tensor else None) or call.default_return_type


def infer_power(plugin: Plugin, call: MethodContext) -> Type:
    """typeshed makes `d ** -0.5` an `Any`, which would make a tensor times it `Any` too."""
    operands = [call.type, *chain(*call.arg_types)]
    if not (_is_any(call.default_return_type) and all(_is(x, *_NUMBERS) for x in operands)):
        return call.default_return_type
    is_float = any(_is(type, "builtins.float") for type in operands)
    return call.api.named_generic_type("builtins.float" if is_float else "builtins.int", [])


def infer_ufunc(plugin: Plugin, call: MethodContext) -> Type:
    """NumPy makes `np.sqrt(d)` an `Any`, which would make a tensor over it `Any` too."""
    match call.type, [*chain(*call.arg_types)]:
        case Instance(args=[LiteralType(value=name), *_]), [number] if (
            name in _REAL_UFUNCS and _is(number, *_NUMBERS) and _is_any(call.default_return_type)
        ):
            return _instance(plugin, "numpy.float64") or call.default_return_type
    return call.default_return_type


def infer_torch_result(fullname: str, plugin: Plugin, call: FunctionContext) -> Type:
    """The result has PyTorch's own type in a file that imports PyTorch."""
    names = getattr(call.api, "globals", {}).values()
    is_imported = any((symbol.fullname or "").partition(".")[0] == "torch" for symbol in names)
    found = _instance(plugin, TORCH_RESULTS[fullname]) if is_imported else None
    return found or call.default_return_type
