"""Routing: which names get which hook."""

from __future__ import annotations

import hashlib
import traceback
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from mypy.errors import CompileError
from mypy.nodes import Decorator, SymbolNode, TypeAlias, TypeInfo
from mypy.nodes import Var as Variable
from mypy.options import Options
from mypy.plugin import (
    AnalyzeTypeContext,
    AttributeContext,
    ClassDefContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
    ReportConfigContext,
)
from mypy.types import CallableType, FunctionLike, NoneType, Type, get_proper_type

from gradten._frontends.user_rules import RulesError, load_user_rules
from gradten._rules.common.table import Rule, load_rules
from gradten._rules.training import gradients
from gradten._rules.write import requires_grad
from gradten._spec import dtypes
from gradten.mypy import (
    _attributes,
    _bodies,
    _builtins,
    _calls,
    _classes,
    _constructors,
    _containers,
    _layers,
    _library,
    _live,
    _messages,
    _names,
    _private,
    _probes,
    _scalars,
    _signatures,
    _torch,
    _types,
)
from gradten.mypy._annotations import Annotation
from gradten.mypy._site import Memory, Site

_Hook = Callable[[Any], Any]
_Router = TypeVar("_Router", bound=Callable[..., Any])

_PROBES = {
    _names.ENTER: _bodies.enter,
    _names.RETURN: _bodies.returned,
    _names.DECLARE: _bodies.declared,
    _names.CONSTRUCTED: _constructors.constructed,
    _names.LIVE: _live.result,
}
_FOREIGN = (
    "builtins.",
    "typing.",
    "collections.",
    "_typeshed.",
    "numpy.",
    "types.",
    "enum.",
    "abc.",
)


def _routing(default: str) -> Callable[[_Router], _Router]:
    """A fault in choosing a hook is reported as one in that hook."""

    def guard(route: Any) -> Any:
        def choose(plugin: Any, fullname: str) -> Any:
            try:
                return route(plugin, fullname)
            except Exception as fault:
                return plugin._guarded(partial(_raise, fault), default)

        return choose

    return guard


def _raise(fault: Exception, *_: object) -> NoReturn:
    raise fault


class GradtenPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._build = _types.Builder(self.lookup_fully_qualified)
        self._memory = Memory()
        self._bypassed: str | None = None
        try:
            files = load_user_rules([options.config_file] if options.config_file else [])
        except RulesError as error:
            raise CompileError([f"gradten: {error}"]) from None
        self._user_files = list(map(Path, files))

    @cached_property
    def _rules(self) -> dict[str, Rule[object]]:
        return load_rules()

    @cached_property
    def _digest(self) -> str:
        """Results in mypy's cache are stale once a rule or the plugin has changed."""
        package = Path(__file__).parent.parent
        own = [
            path for part in ("mypy", "_rules", "_spec") for path in (package / part).rglob("*.py")
        ]
        return hashlib.sha256(
            b"".join(map(Path.read_bytes, sorted(own) + self._user_files))
        ).hexdigest()

    def report_config_data(self, ctx: ReportConfigContext) -> str:
        return self._digest

    def _node(self, fullname: str) -> SymbolNode | None:
        if fullname.startswith(_FOREIGN) or "." not in fullname or not self._is_in_use():
            return None
        symbol = self.lookup_fully_qualified(fullname)
        return symbol.node if symbol else None

    def _is_in_use(self) -> bool:
        return self._modules is not None and "gradten._tensor" in self._modules

    # Semantic analysis

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if fullname == self._bypassed:
            self._bypassed = None
            return None
        if fullname in _names.ANNOTATED and self._is_in_use():
            return partial(self._annotation, fullname, Annotation.annotated)
        if fullname == _names.TENSOR:
            return partial(self._annotation, fullname, Annotation.tensor)
        if fullname == _names.SIZE:
            return partial(self._annotation, fullname, Annotation.size)
        node = self._node(fullname)
        if isinstance(node, TypeAlias) and _types.tensors_in(node.target):
            return partial(self._annotation, fullname, Annotation.alias)
        if isinstance(node, TypeInfo) and node.has_base(_names.CONFIG):
            return partial(self._annotation, fullname, Annotation.config)
        return None

    def _annotation(
        self, fullname: str, read: Callable[[Annotation], Type], context: AnalyzeTypeContext
    ) -> Type:
        analyzer = _private.Analyzer(context)
        self._bypassed = fullname
        default = analyzer.default()
        self._bypassed = None
        module = analyzer.module.fullname
        if module.partition(".")[0] == "gradten" and not module.startswith(_names.SHAPED):
            return default
        self._memory.owner = None
        try:
            _private.rewrite_messages(analyzer.errors, _messages.shorten)
            return read(Annotation(self._build, analyzer, context.type, default))
        except Exception as fault:
            _private.report(analyzer.errors, _fault(fault), _messages.INTERNAL, context.type)
            return default

    def get_customize_class_mro_hook(
        self, fullname: str
    ) -> Callable[[ClassDefContext], None] | None:
        module, _, name = fullname.rpartition(".")
        if fullname == f"{_names.KINDS}.Declared":
            return lambda context: _private.allow_anything(context.cls.info)
        if module == _names.DTYPES and name in dtypes.FAMILIES:
            return partial(self._family, name)
        return None

    def _family(self, name: str, context: ClassDefContext) -> None:
        """A family fits each of its members, and each smaller family."""
        allowed = dtypes.FAMILIES[name]
        members = [self._build.dtype(dtypes.only(dtype)) for dtype in sorted(allowed, key=repr)]
        smaller = [self._build.dtype(own) for own in dtypes.FAMILIES.values() if own < allowed]
        _private.promote(context.cls.info, members + smaller)

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        base = self._node(fullname)
        if isinstance(base, TypeInfo) and (
            base.has_base(_names.MODULE) or base.has_base(_names.CONFIG)
        ):
            return self._subclass
        return None

    def _subclass(self, context: ClassDefContext) -> None:
        self._memory.owner = None
        if not context.cls.fullname.startswith("gradten."):
            _probes.add_constructed(self._build, context.cls)

    # Checking

    def _guarded(self, hook: Callable[[Site, Any], Type], default: str) -> _Hook:
        """A fault in a hook is an error at that line. It neither stops mypy nor passes."""

        def run(context: Any) -> Any:
            site = Site(self._build, self._memory, context.api, context.context)
            module = site.checker.module
            if module.fullname.partition(".")[0] == "gradten":
                return getattr(context, default)
            try:
                self._memory.start(context.api)
                _private.rewrite_messages(site.checker.errors, _messages.shorten)
                result = hook(site, context)
                is_value = default != "default_signature"
                return site.allowing_for_writes(result) if is_value else result
            except Exception as fault:
                _private.report(
                    site.checker.errors, _fault(fault), _messages.INTERNAL, context.context
                )
                return getattr(context, default)

        return run

    def _callee(self, fullname: str) -> _calls.Callee | None:
        """What kind of function a name is, if it is of interest."""
        if not self._is_in_use() or fullname.startswith(_FOREIGN):
            return None
        if fullname.endswith(" of Tensor"):
            return self._method(fullname)
        if "." not in fullname:
            # A local function or variable, `super().method`, or a callable value.
            return _calls.UserFunction(self._rules)
        if fullname == _names.AUTOGRAD_GRAD:
            return _calls.Operation(gradients.autograd_grad)
        if fullname.startswith(_names.OPERATIONS) or fullname in self._user_rules:
            name = fullname if fullname in self._user_rules else fullname.rpartition(".")[2]
            rule = self._rules.get(name) if fullname != _names.UNCHECKED_DIM else None
            return _calls.Operation(rule) if rule else _calls.Ruleless()
        node = self._node(fullname)
        is_library = fullname.startswith("gradten.")
        if isinstance(node, TypeInfo) and _calls.is_constructor_of_interest(node):
            return _calls.Constructor(self._rules, node)
        if _takes_tensors(node):
            return _calls.UserFunction(self._rules, is_library=is_library)
        return _calls.Ruleless() if is_library else None

    @property
    def _user_rules(self) -> dict[str, Rule[object]]:
        return self._rules if self._user_files else {}

    def _method(self, fullname: str) -> _calls.Callee | None:
        if not self._is_in_use():
            return None
        if fullname.endswith(" of Tensor"):
            fullname = f"{_names.TENSOR}.{fullname.partition(' ')[0]}"
        owner, _, name = fullname.rpartition(".")
        if fullname in _containers.METHODS:
            return _calls.Addition(name)
        if owner == _names.TENSOR:
            if name == "requires_grad_":
                return _calls.TensorMethod(name, requires_grad.requires_grad_, False)
            found = _library.method_rule(self._rules, name)
            return _calls.TensorMethod(name, *found) if found else _calls.Ruleless()
        info = self._node(owner)
        if not isinstance(info, TypeInfo):
            return None
        if fullname == f"{_names.POINTWISE}.__call__":
            return _calls.Operation(self._rules["Pointwise.__call__"])
        definer = info.get_containing_type_info(name)
        if info.has_base(_names.MODULE) and definer:
            if name == "forward" or (name == "__call__" and definer.fullname == _names.MODULE):
                return _calls.ModuleCall(self._rules, name)
            if name in ("__getitem__", "__iter__") and definer.fullname in _names.CONTAINERS:
                return _calls.Items()
            if definer.fullname == _names.MODULE and name.endswith(("parameters", "buffers")):
                return _calls.State()
        is_ours = definer and not definer.fullname.startswith(_FOREIGN)
        return (
            _calls.UserFunction(self._rules, name, _classes.is_library(definer))
            if is_ours and definer and _takes_tensors(definer.names[name].node)
            else None
        )

    @_routing("default_signature")
    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[FunctionSigContext], FunctionLike] | None:
        callee = self._callee(fullname)
        return self._guarded(callee.signature, "default_signature") if callee else None

    @_routing("default_return_type")
    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        if fullname in _builtins.FUNCTIONS and self._is_in_use():
            return self._guarded(_builtins.FUNCTIONS[fullname], "default_return_type")
        if fullname in _torch.FUNCTIONS:
            return self._guarded(_torch.FUNCTIONS[fullname], "default_return_type")
        if fullname in _PROBES:
            return self._guarded(_PROBES[fullname], "default_return_type")
        callee = self._callee(fullname)
        return self._guarded(callee.result, "default_return_type") if callee else None

    @_routing("default_signature")
    def get_method_signature_hook(
        self, fullname: str
    ) -> Callable[[MethodSigContext], FunctionLike] | None:
        callee = self._method(fullname)
        return self._guarded(callee.signature, "default_signature") if callee else None

    @_routing("default_return_type")
    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if fullname in _builtins.POWERS and self._is_in_use():
            return self._guarded(partial(_builtins.power, fullname), "default_return_type")
        if fullname == _scalars.UFUNC_CALL and self._is_in_use():
            return self._guarded(_scalars.of_ufunc, "default_return_type")
        if fullname == "builtins.str.format" and self._is_in_use():
            return self._guarded(_builtins.formatted, "default_return_type")
        if fullname in _builtins.EQUALITIES and self._is_in_use():
            name = _builtins.EQUALITIES[fullname]
            return self._guarded(partial(_builtins.equality, name), "default_return_type")
        callee = self._method(fullname)
        return self._guarded(callee.result, "default_return_type") if callee else None

    @_routing("default_attr_type")
    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        owner, _, name = fullname.rpartition(".")
        info = self._node(owner)
        if owner == _names.MODULE_DICT and isinstance(info, TypeInfo) and not info.get(name):
            return self._guarded(_attributes.of_module_dict, "default_attr_type")
        symbol = info.names.get(name) if isinstance(info, TypeInfo) else None
        if not isinstance(info, TypeInfo) or symbol is None:
            return None
        hook: Callable[[Site, AttributeContext], Type]
        if owner == _names.TENSOR and name in ("shape", "grad", "data", "T", "mT"):
            hook = partial(_attributes.of_tensor, rules=self._rules, name=name)
        elif _starts_as_none(symbol.node) and info.has_base(_names.MODULE):
            hook = _attributes.of_placeholder
        elif not _holds_tensors(symbol.type, symbol.node) and not info.is_named_tuple:
            return None
        elif owner.startswith(_names.LAYERS):
            hook = partial(_attributes.of_layer, rules=self._rules, name=name)
        elif owner.startswith("gradten."):
            return None
        else:
            hook = partial(_attributes.of_object, info=info, name=name)
        return self._guarded(hook, "default_attr_type")


def _takes_tensors(node: SymbolNode | None) -> bool:
    type = get_proper_type(getattr(node, "type", None))
    signatures: list[CallableType] = type.items if isinstance(type, FunctionLike) else []
    return any(map(_signatures.mentions_kinds, signatures))


def _starts_as_none(node: SymbolNode | None) -> bool:
    return (
        isinstance(node, Variable)
        and node.is_inferred
        and isinstance(get_proper_type(node.type), NoneType)
    )


def _holds_tensors(type: Type | None, node: SymbolNode | None) -> bool:
    proper = get_proper_type(type)
    if isinstance(proper, FunctionLike):
        is_property = getattr(
            node.var if isinstance(node, Decorator) else node, "is_property", False
        )
        return is_property and _types.has_kinds(proper.items[0].ret_type)
    return type is not None and (
        bool(_types.tensors_in(type, records=True)) or _layers.holds_modules(type)
    )


def _fault(fault: Exception) -> str:
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    return (
        f"the gradten plugin failed, so this is unchecked: {type(fault).__name__}: {fault}\n"
        f"  in {frame.name}, at {Path(frame.filename).name}:{frame.lineno}; please report it"
    )
