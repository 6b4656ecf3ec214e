"""Working out an expression's value from the program's text, and from the types found so far."""

from __future__ import annotations

from collections.abc import Sequence

from mypy.argmap import map_actuals_to_formals
from mypy.nodes import (
    ARG_POS,
    ARG_STAR,
    ARG_STAR2,
    ArgKind,
    AssignmentExpr,
    AssignmentStmt,
    CallExpr,
    ComparisonExpr,
    ConditionalExpr,
    DictExpr,
    DictionaryComprehension,
    EllipsisExpr,
    Expression,
    FloatExpr,
    FuncDef,
    GeneratorExpr,
    IndexExpr,
    IntExpr,
    ListComprehension,
    ListExpr,
    MemberExpr,
    MypyFile,
    NameExpr,
    OpExpr,
    RefExpr,
    SliceExpr,
    StarExpr,
    StrExpr,
    TupleExpr,
    TypeAlias,
    TypeInfo,
    UnaryExpr,
)
from mypy.nodes import Var as Variable
from mypy.types import AnyType, CallableType, Instance, Type, get_proper_type

from gradten._rules.common.values import UNKNOWN, Entries, Repeated, Slice, Unknown
from gradten._spec import sizes
from gradten._spec.sizes import Var, variable
from gradten._spec.spec import Axis, Spec
from gradten.mypy import _classes, _flow, _live, _names, _operators, _probes, _queries, _types
from gradten.mypy._annotations import size_tag
from gradten.mypy._classes import ITEMS
from gradten.mypy._flow import Definition
from gradten.mypy._site import CLASS, MODULE, Site
from gradten.mypy._typed_values import from_type, item_from_type
from gradten.mypy._values import (
    SOME_INT,
    Either,
    Object,
    as_size,
    is_loose,
    items_of,
    join,
    nested,
    of_size,
)

_CONSTANTS = {"builtins.None": None, "builtins.True": True, "builtins.False": False}
_SAME_OBJECT = {"to", "train", "eval", "freeze", "unfreeze", "requires_grad_", "apply"}
_PLACEHOLDER = "placeholder"
_MAX_DEPTH = 40


class Evaluator:
    """Each method gives `UNKNOWN` where the text says no more than the type does."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._known: dict[Expression, object] = {}
        self._depth = 0

    def value(self, expression: Expression, type: Type | None = None) -> object:
        expression = _probes.unwrapped(expression)
        if type is None or self.site.checker.is_split(expression):
            type = self.site.checker.type_of(expression) or type
        if type and any(map(_types.as_tensor, _types.members(type))):
            return self._tensor(expression, type)
        if expression not in self._known and self._depth < _MAX_DEPTH:
            self._known[expression] = UNKNOWN  # A value may be defined by itself.
            self._depth += 1
            self._known[expression] = self._from_text(expression)
            self._depth -= 1
        value = self._known.get(expression, UNKNOWN)
        if (
            isinstance(value, Repeated)
            and isinstance(expression, RefExpr)
            and _types.has_kinds(type)
        ):
            value = UNKNOWN  # The list's type knows of what is added in every round of a loop.
        if value == UNKNOWN and isinstance(get_proper_type(type), AnyType) and not self._depth:
            self.site.suspects.append((expression, ""))
        return from_type(self.site, type) if isinstance(value, Unknown) and type else value

    def _tensor(self, expression: Expression, type: Type) -> object:
        value = from_type(self.site, type)
        options = [tensor for own in _types.members(type) if (tensor := _types.as_tensor(own))]
        if len(options) > 1 and isinstance(value, Spec) and not self._depth:
            self.site.rounds.append((value, self._rounds(expression, options)))
        if self.site.strict and isinstance(value, Spec) and is_loose(value):
            tensors = _types.tensors_in(type) or list(filter(None, [_types.as_tensor(type)]))
            others = [own for own in _types.members(type) if not _types.stands_for_none(own)]
            if any(isinstance(own, AnyType) for own in others) or not all(
                map(_types.is_accounted, tensors)
            ):
                self.site.suspects.append((expression, "its shape is not known"))
            elif not any(is_loose(self.site.spec_of(tensor)) for tensor in tensors):
                self.site.suspects.append(
                    (expression, "its shape differs between branches or rounds")
                )
        return value

    def _rounds(self, expression: Expression, options: list[Instance]) -> list[Spec]:
        """The types of a variable in the first two rounds of a loop, if it surely has both."""
        node = expression.node if isinstance(expression, NameExpr) else None
        point = _flow.start_of(expression)
        if (
            len(options) != 2
            or not isinstance(node, Variable)
            or not self.site.flow().carries(node, point)
        ):
            return []
        return list(map(self.site.spec_of, options))

    def _from_text(self, expression: Expression) -> object:
        match expression:
            case IntExpr() | StrExpr() | FloatExpr():
                return expression.value
            case NameExpr():
                return self._name(expression)
            case MemberExpr():
                return self._member(expression)
            case CallExpr():
                return self._call(expression)
            case TupleExpr() | ListExpr():
                return self.sequence(expression.items)
            case OpExpr():
                left, right = self.value(expression.left), self.value(expression.right)
                return _operators.binary(expression.op, left, right)
            case UnaryExpr():
                return _operators.unary(expression.op, self.value(expression.expr))
            case ComparisonExpr(operators=[op], operands=[left, right]):
                return _operators.compare(op, self.value(left), self.value(right))
            case IndexExpr():
                return self._index(self.value(expression.base), self.value(expression.index))
            case SliceExpr():
                return self._slice(expression)
            case AssignmentExpr():
                return self.value(expression.value)
            case EllipsisExpr():
                return ...
            case ConditionalExpr():
                test = self.value(expression.cond)
                branches = {True: expression.if_expr, False: expression.else_expr}
                taken = [branches[test]] if isinstance(test, bool) else branches.values()
                return join(map(self.value, taken), self.site.zeroable)
            case ListComprehension():
                return Repeated(self.value(expression.generator.left_expr))
            case GeneratorExpr():
                return Repeated(self.value(expression.left_expr))
            case DictionaryComprehension() if isinstance(
                module := self.value(expression.value), Object | Either
            ):
                return Entries(((UNKNOWN, Repeated(module)),))
            case DictExpr() if expression.items and all(key for key, _ in expression.items):
                return Entries(
                    tuple((key and self.value(key), self.value(v)) for key, v in expression.items)
                )
        return UNKNOWN

    def _slice(self, expression: SliceExpr) -> Slice:
        """`i : i + n` has at most the length `n`, whatever `i` is."""
        parts = (expression.begin_index, expression.end_index, expression.stride)
        start, stop, step = (part and self.value(part) for part in parts)
        if parts[0] and parts[1] and start == stop == SOME_INT:
            first, last = map(_Placeholders(self.site).value, (parts[0], parts[1]))
            length = sizes.subtract(as_size(last), as_size(first))
            scopes = (var.scope for var in sizes.variables(length))
            if length is not None and not any(s.startswith(_PLACEHOLDER) for s in scopes):
                return Slice(first, last, step)
        return Slice(start, stop, step)

    def sequence(
        self, items: Sequence[Expression], kinds: Sequence[ArgKind] = ()
    ) -> tuple[object, ...]:
        values: list[object] = []
        for index, item in enumerate(items):
            if isinstance(item, StarExpr) or (kinds and kinds[index] == ARG_STAR):
                values += _operators.spliced(
                    self.items(item.expr if isinstance(item, StarExpr) else item)
                )
            else:
                values.append(nested(self.value(item)))
        return tuple(values)

    def items(self, expression: Expression) -> object:
        """What iterating over a value gives, as a sequence."""
        if isinstance(expression, CallExpr) and isinstance(expression.callee, NameExpr):
            name, arguments = expression.callee.fullname, expression.args
            positional = [
                a
                for a, kind in zip(arguments, expression.arg_kinds, strict=True)
                if kind == ARG_POS
            ]
            each = (join(items_of(self.items(argument))) for argument in positional)
            if name == "builtins.enumerate" and positional:
                return Repeated((SOME_INT, nested(next(each))))
            if name == "builtins.zip" and ARG_STAR not in expression.arg_kinds:
                return Repeated(tuple(map(nested, each)))
            if name == "builtins.reversed" and positional:
                return Repeated(next(each))
        value = self.contents(self.value(expression))
        if isinstance(value, tuple | Repeated):
            return value
        if isinstance(value, Spec) and value.shape and isinstance(value.shape[0], Axis):
            return Repeated(value.shaped(value.shape[1:]))
        return Repeated(item_from_type(self.site, self.site.checker.type_of(expression)))

    def contents(self, value: object) -> object:
        """The items of a container of modules; any other value as it is."""
        if not isinstance(value, Object):
            return value
        found = [
            level
            for level in _classes.levels(self.site, value)
            if level.info.fullname in _names.CONTAINERS
        ]
        return found[0].obj.get(ITEMS) if found else UNKNOWN

    def _index(self, container: object, key: object) -> object:
        part = _operators.index(self.contents(container), key)
        if isinstance(container, Object) and isinstance(key, Slice):
            return (
                Object(container.cls, ((ITEMS, part),))
                if container.cls in _names.CONTAINERS
                else UNKNOWN
            )
        return part

    def _name(self, name: NameExpr) -> object:
        if name.fullname in _CONSTANTS:
            return _CONSTANTS[name.fullname]
        node, site = name.node, self.site
        if not isinstance(node, Variable):
            return UNKNOWN
        point: _flow.Point | None = _flow.start_of(name)
        for scope in site.scopes:
            flow = site.flow(scope)
            if node in flow.names:
                own = isinstance(scope, MypyFile) or _flow.span_of(scope).holds(
                    _flow.start_of(name)
                )
                return self._variable(node, scope, flow.reaching(node, point if own else None))
            if isinstance(scope, FuncDef) and _flow.span_of(scope).holds(_flow.start_of(name)):
                point = None
        return UNKNOWN

    def _variable(
        self, node: Variable, scope: FuncDef | MypyFile, found: list[Definition]
    ) -> object:
        if found and found[0] is _flow.PARAMETER and isinstance(scope, FuncDef):
            if node.is_self and scope.info:
                return _classes.own_object(scope.info)
            return dict(self.parameters(scope)).get(node.name, UNKNOWN)
        value = self.defined(found)
        statement = found[0].statement if found else None
        if (
            as_size(value) is None
            and isinstance(statement, AssignmentStmt)
            and size_tag(statement.type)
        ):
            own = MODULE + scope.fullname if isinstance(scope, MypyFile) else self.site.scope
            return variable(Var(node.name, own))
        return value

    def parameters(self, function: FuncDef) -> tuple[tuple[str, object], ...]:
        """A function's `Size` and config parameters. A constructor's are its class's variables."""
        signature = get_proper_type(function.type)
        if not isinstance(signature, CallableType):
            return ()
        constructs = function.info and function.name == "__init__"
        names: list[str | None] = [argument.variable.name for argument in function.arguments]
        return _classes.symbolic_parameters(
            list(zip(names, signature.arg_types, strict=True)),
            CLASS + function.info.fullname if constructs else self.site.scope,
        )

    def defined(self, definitions: list[Definition]) -> object:
        """The value that some assignments give, with whatever is added to it."""
        values = [self._assigned(definition) for definition in definitions if not definition.adds]
        added = [self._assigned(definition) for definition in definitions if definition.adds]
        value = join(values, self.site.zeroable)
        if not added:
            return value
        contents = self.contents(value)
        if not isinstance(contents, tuple | Repeated):
            return Object(value.cls) if isinstance(value, Object) else UNKNOWN
        item = join([*items_of(contents), *added])
        items = Repeated(item)
        return Object(value.cls, ((ITEMS, items),)) if isinstance(value, Object) else items

    def _assigned(self, definition: Definition) -> object:
        if definition.value is None:
            return UNKNOWN
        value = self.items(definition.value) if definition.path else self.value(definition.value)
        for step in definition.path:
            if step is None:
                value = join(items_of(value))
            else:
                key = Slice(step.start, step.stop) if isinstance(step, slice) else step
                value = _operators.index(value, key)
        return value

    def _member(self, member: MemberExpr) -> object:
        if isinstance(member.node, Variable) and member.kind is not None:
            return UNKNOWN if member.node.final_value is None else member.node.final_value
        if _flow.is_self(member.expr) and self.site.own_class:
            return self.own_attribute(self.site.own_class, member.name)
        owner = self.value(member.expr)
        if isinstance(owner, Spec):
            return _queries.attribute(owner, member.name)
        is_opaque = isinstance(owner, Object) and owner.given is None
        if is_opaque and member.name in self.site.flow().replaced:
            return UNKNOWN
        options = owner.options if isinstance(owner, Either) else (owner,)
        return join(
            _classes.attribute(self.site, option, member.name)
            if isinstance(option, Object)
            else UNKNOWN
            for option in options
        )

    def own_attribute(self, info: TypeInfo, name: str) -> object:
        """`self.name`. In the constructor, the facts are not stored yet."""
        site, obj = self.site, _classes.own_object(info)
        constructors = [
            f for f in site.functions if f.name in _probes.CONSTRUCTORS and f.info is info
        ]
        definitions = site.flow(constructors[0]).attributes.get(name) if constructors else None
        if not definitions:
            return _classes.size_attribute(site, obj, name)
        value = self.defined(definitions)
        if as_size(value) is None and name in _classes.size_attributes(info):
            return variable(Var(name, CLASS + info.fullname))
        return value

    def _call(self, call: CallExpr) -> object:
        callee = call.callee
        node = callee.node if isinstance(callee, RefExpr) else None
        target = get_proper_type(node.target) if isinstance(node, TypeAlias) else None
        node = target.type if isinstance(target, Instance) else node
        name = callee.fullname if isinstance(callee, RefExpr) else ""
        if name == _names.LIVE:
            return _live.value(call)
        if name == _names.COMPILE and call.args:
            return self.value(call.args[0])
        if name in ("builtins.dict", "collections.OrderedDict") and call.args:
            return self._entries(call)
        if name.startswith("builtins.") or name in (
            _names.UNCHECKED_DIM,
            "copy.deepcopy",
            "math.prod",
        ):
            plain = all(kind == ARG_POS for kind in call.arg_kinds)
            return (
                self._function(name.rpartition(".")[2], call.args)
                if plain and call.args
                else UNKNOWN
            )
        if isinstance(node, TypeInfo):
            return self.constructed(node, call)
        if not isinstance(callee, MemberExpr) or name:
            return UNKNOWN
        receiver = self.value(callee.expr)
        if isinstance(receiver, Spec):
            return _queries.method(receiver, callee.name, [self.value(a) for a in call.args])
        if callee.name in ("values", "items") and isinstance(
            entries := self.contents(receiver), Entries
        ):
            item = _operators.index(entries, UNKNOWN)
            if isinstance(item, Object | Either):
                return Repeated(item if callee.name == "values" else (UNKNOWN, item))
        if not isinstance(receiver, Object):
            return UNKNOWN
        is_config = _classes.config_class_named(self.site, receiver)
        if is_config and callee.name == "replace" and None not in call.arg_names:
            changes = dict(zip(call.arg_names, map(self.value, call.args), strict=True))
            given = dict(receiver.given or ()) | {k: v for k, v in changes.items() if k}
            return Object(receiver.cls, tuple(given.items()))
        return receiver if callee.name in _SAME_OBJECT else UNKNOWN

    def _entries(self, call: CallExpr) -> object:
        if None not in call.arg_names:
            return Entries(tuple(zip(call.arg_names, map(self.value, call.args), strict=True)))
        pairs = self.value(call.args[0]) if len(call.args) == 1 else UNKNOWN
        if not isinstance(pairs, tuple):
            return pairs if isinstance(pairs, Entries) else UNKNOWN
        exact = tuple((p[0], p[1]) for p in pairs if isinstance(p, tuple) and len(p) == 2)
        return Entries(exact) if len(exact) == len(pairs) else UNKNOWN

    def _function(self, name: str, arguments: list[Expression]) -> object:
        if name in ("tuple", "list"):
            return self.items(arguments[0])
        first, *rest = map(self.value, arguments)
        return _queries.function(name, self.contents(first) if name == "len" else first, rest)

    def constructed(self, info: TypeInfo, call: CallExpr) -> object:
        """The object that calling a class, or its `__init__`, makes."""
        owner = info.get_containing_type_info("__init__")
        if owner and owner.fullname in _names.CONTAINERS:
            return Object(info.fullname, ((ITEMS, self._container_items(owner, call)),))
        constructor = _classes.constructor_of(info)
        if constructor is None or (_classes.is_library(info) and not info.has_base(_names.MODULE)):
            return UNKNOWN
        owner, signature = constructor
        is_layer = _classes.is_library(owner)
        template = dict(_classes.own_object(info).given or ())
        if not template and not info.has_base(_names.MODULE):
            return UNKNOWN
        given = self.arguments(signature, call, None if is_layer else set(template))
        if is_layer:
            return Object(info.fullname, tuple(given.items()))
        for name, type in zip(signature.arg_names, signature.arg_types, strict=True):
            if name in template and name not in given:
                tag = size_tag(type)
                given[name] = of_size(tag.default) if tag else UNKNOWN
        return Object(info.fullname, tuple(given.items()))

    def _container_items(self, container: TypeInfo, call: CallExpr) -> object:
        if container.fullname == _names.SEQUENTIAL:
            items = self.sequence(call.args, call.arg_kinds)
            if len(items) == 1 and isinstance(items[0], Entries):
                return tuple(item for _, item in items[0].pairs)
            return items
        if not call.args:
            return ()
        is_list = container.fullname == _names.MODULE_LIST
        return self.items(call.args[0]) if is_list else self.value(call.args[0])

    def arguments(
        self, signature: CallableType, call: CallExpr, wanted: set[str] | None = None
    ) -> dict[str, object]:
        """A call's arguments by parameter, for a call that no hook is looking at."""

        def type_of(index: int) -> Type:
            return self.site.checker.type_of(call.args[index]) or _types.unchecked()

        mapping = map_actuals_to_formals(
            call.arg_kinds, call.arg_names, signature.arg_kinds, signature.arg_names, type_of
        )
        given: dict[str, object] = {}
        for name, kind, actuals in zip(
            signature.arg_names, signature.arg_kinds, mapping, strict=True
        ):
            if name and actuals and (wanted is None or name in wanted):
                kinds = [call.arg_kinds[index] for index in actuals]
                if kind == ARG_STAR:
                    given[name] = self.sequence([call.args[index] for index in actuals], kinds)
                else:
                    starred = kinds[0] in (ARG_STAR, ARG_STAR2) or kind == ARG_STAR2
                    given[name] = UNKNOWN if starred else self.value(call.args[actuals[0]])
        return given


class _Placeholders(Evaluator):
    """Gives each unknown int a variable, to see whether it cancels."""

    def value(self, expression: Expression, type: Type | None = None) -> object:
        value = super().value(expression, type)
        if value != SOME_INT or not isinstance(expression, NameExpr | MemberExpr | IndexExpr):
            return value
        # On another line, the name may have another value.
        node = expression.node if isinstance(expression, NameExpr) else None
        settled = isinstance(node, Variable) and len(self.site.flow().names.get(node, ())) == 1
        line = node.line if node and settled else expression.line
        name = _spelt(expression)
        return variable(Var(name, f"{_PLACEHOLDER} {settled} {line}")) if name else value


def _spelt(expression: Expression) -> str | None:
    """The text of a name, or of its attributes and items."""
    match expression:
        case NameExpr():
            return expression.name
        case IntExpr() | StrExpr():
            return repr(expression.value)
        case UnaryExpr(op="-") if operand := _spelt(expression.expr):
            return f"-{operand}"
        case MemberExpr() if owner := _spelt(expression.expr):
            return f"{owner}.{expression.name}"
        case IndexExpr() if (base := _spelt(expression.base)) and (key := _spelt(expression.index)):
            return f"{base}[{key}]"
    return None
