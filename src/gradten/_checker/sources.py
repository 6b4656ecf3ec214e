"""A file of the project, and what can be read from its text without following any call."""

from __future__ import annotations

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeAlias
from weakref import WeakKeyDictionary

FunctionNode: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

PATCHERS = ("patch", "object", "setattr")
"""The last names of `mock.patch`, `mock.patch.object` and pytest's `monkeypatch.setattr`."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_REGISTERING = ("register_buffer", "register_parameter")
_CONSTRUCTORS = ("__init__", "__post_init__")
_MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "pop", "popleft", "popitem", "remove", "clear"}
    | {"update", "setdefault", "add", "discard", "sort", "reverse"}
)
_IGNORE = re.compile(r"\s*(?:\[([^\]]*)\])?")


class Source:
    """A parsed file. `path` is how messages name it. Parsing may raise a `SyntaxError`."""

    is_library = False
    """Whether the file is gradten's own. What happens there is reported at the user's call."""

    def __init__(self, path: str, text: str | bytes) -> None:
        self.path = path
        self._text = text
        with warnings.catch_warnings(action="ignore"):
            try:
                self.tree = ast.parse(text, path)
            except (ValueError, RecursionError, MemoryError) as error:
                raise SyntaxError(str(error) or "the file is nested too deeply") from None

    def where(self, line: int) -> str:
        """A line, as the notes of a message name it."""
        return f"{self.path}:{line}"

    @cached_property
    def text(self) -> str:
        """The decoded text, with its own line ends and without a byte order mark."""
        if isinstance(self._text, str):
            return self._text.removeprefix("\ufeff")
        return self._text.decode(encoding_of(self._text), errors="surrogateescape")

    @cached_property
    def lines(self) -> list[str]:
        """The lines as Python counts them, without their ends."""
        return re.split(r"\r\n?|\n", self.text)

    def is_ignored(self, line: int, code: str) -> bool:
        """Whether a `# type: ignore` comment on this line, or atop the file, covers this code."""
        first = self.tree.body[0].lineno if self.tree.body else 0
        return any(
            (place == line or place < first) and (not codes or code in codes)
            for place, codes in self._ignores.items()
        )

    @cached_property
    def _ignores(self) -> dict[int, list[str]]:
        try:
            with warnings.catch_warnings(action="ignore"):
                found = ast.parse(self._text, type_comments=True).type_ignores
        except SyntaxError:
            return {}
        listed = {each.lineno: _IGNORE.match(each.tag) for each in found}
        return {
            line: ((match and match[1]) or "").replace(",", " ").split()
            for line, match in listed.items()
        }

    @cached_property
    def mentions_gradten(self) -> bool:
        text = self._text
        return "gradten" in text if isinstance(text, str) else b"gradten" in text

    @cached_property
    def usage(self) -> Usage:
        usage = Usage()
        usage.read(self.tree)
        return usage


def encoding_of(content: bytes) -> str:
    """The encoding of a Python file, which is "utf-8-sig" if the file has a byte order mark."""
    from tokenize import detect_encoding

    return detect_encoding(iter(content.splitlines(keepends=True)).__next__)[0]


@dataclass
class Usage:
    """How a file uses names and attributes, anywhere in its text."""

    assigned: set[str] = field(default_factory=set)
    """The attributes that are assigned outside constructors."""
    changed: set[str] = field(default_factory=set)
    """The attributes whose values are changed in place outside constructors, as by `+=`."""
    defined: set[str] = field(default_factory=set)
    """Every name, attribute, keyword and identifier-like string that may define a member."""
    globals: set[str] = field(default_factory=set)
    """The global variables that functions assign, or change in place."""
    patches: list[ast.Call] = field(default_factory=list)
    """The calls with which tests replace members of classes and modules."""

    def read(self, tree: ast.Module) -> None:
        pending: list[tuple[ast.AST, str]] = [(tree, "")]
        while pending:
            node, function = pending.pop()
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                function = node.name
                self.globals |= body_of(node).outer_changes
            elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in PATCHERS:
                self.patches.append(node)
            elif function not in _CONSTRUCTORS and (name := _registered_name(node)):
                self.assigned.add(name)
            if isinstance(node, ast.Constant) or not _is_inert(node):
                self._note(node, function in _CONSTRUCTORS)
            pending += [(child, function) for child in _children(node)]

    def _note(self, node: ast.AST, in_constructor: bool) -> None:
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            self.defined.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self.defined.add(node.value[:80])
        elif name := _bound_name(node) or getattr(node, "arg", None):
            self.defined.add(name)
        if in_constructor:
            return
        if isinstance(changed := _changed_in_place(node), ast.Attribute):
            self.changed.add(changed.attr)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Delete | ast.For):
            targets = node.targets if isinstance(node, ast.Assign | ast.Delete) else [node.target]
            self.assigned |= {
                part.attr
                for target in targets
                for part in ast.walk(target)
                if isinstance(part, ast.Attribute) and not isinstance(part.ctx, ast.Load)
            }


@dataclass
class Body:
    """The variables of a function, a class, a module or a loop."""

    bindings: Counter[str] = field(default_factory=Counter)
    """How often each local variable is bound."""
    definitions: set[str] = field(default_factory=set)
    """The variables that `def`, `class` or `import` binds."""
    functions: list[ast.AST] = field(default_factory=list)
    """The functions that the code defines, and the methods of the classes that it defines."""
    globals: set[str] = field(default_factory=set)
    nonlocals: set[str] = field(default_factory=set)
    outer_changes: set[str] = field(default_factory=set)
    """The variables of outer scopes that the code assigns, or changes in place."""
    calls: list[ast.Call] = field(default_factory=list)
    local_changes: set[str] = field(default_factory=set)
    """The local variables, parameters among them, whose values the code changes in place."""
    is_generator: bool = False


_BODIES: WeakKeyDictionary[ast.AST, Body] = WeakKeyDictionary()


def body_of(owner: ast.AST) -> Body:
    if owner not in _BODIES:
        _BODIES[owner] = _read_body(owner)
    return _BODIES[owner]


def _read_body(owner: ast.AST) -> Body:
    body, changed = Body(), set()
    for node in _own_nodes(owner):
        if type(node) is ast.Call:
            body.calls.append(node)
            if getattr(node.func, "id", "") == "setattr" and node.args:
                changed.add(_root_name(node.args[0]) or "")
        if _is_inert(node):
            continue
        if isinstance(node, ast.Global):
            body.globals.update(node.names)
        elif isinstance(node, ast.Nonlocal):
            body.nonlocals.update(node.names)
        elif isinstance(node, ast.Yield | ast.YieldFrom):
            body.is_generator = True
        elif name := node.arg if isinstance(node, ast.arg) else _bound_name(node):
            body.bindings[name] += 1
            if isinstance(node, (*_DEFINITIONS, ast.alias)):
                body.definitions.add(name)
                body.functions += node.body if isinstance(node, ast.ClassDef) else [node]
        is_store = isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load)
        if root := _root_name(node if is_store else _changed_in_place(node)):
            changed.add(root)
    for name in body.globals | body.nonlocals:
        if body.bindings.pop(name, 0):
            changed.add(name)
    body.local_changes = changed & set(body.bindings)
    body.outer_changes = changed - body.local_changes - {""}
    return body


def _own_nodes(owner: ast.AST) -> Iterator[ast.AST]:
    """The nodes within `owner`, without the insides of the scopes that are nested in it."""
    pending = list(_children(owner))
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            pending += _children(node)


def _is_inert(node: ast.AST) -> bool:
    """Whether the node binds and changes nothing, as most nodes do."""
    if isinstance(node, ast.Name):
        return isinstance(node.ctx, ast.Load)
    return type(node) in (ast.Constant, ast.Call, ast.BinOp, ast.Tuple, ast.Expr, ast.Return)


def _children(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, but faster, and without the markers for loads and operators."""
    found: list[ast.AST] = []
    kind: type = type(node)
    for name in _fields_with_nodes(kind):
        value = getattr(node, name, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


@cache
def _fields_with_nodes(kind: type[ast.AST]) -> tuple[str, ...]:
    is_leaf = kind in (ast.Name, ast.Constant)
    return () if is_leaf else tuple(x for x in kind._fields if x not in ("ctx", "op", "ops"))


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
        return node.name
    return node.rest if isinstance(node, ast.MatchMapping) else None


def _changed_in_place(node: ast.AST) -> ast.expr | None:
    """The expression whose value `node` changes, as `x` in `x[0] = 1` and in `x.append(1)`."""
    changed: ast.expr | None = None
    if isinstance(node, ast.AugAssign):
        changed = node.target
    elif (isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)) or (
        isinstance(node, ast.Attribute) and node.attr in _MUTATORS
    ):
        changed = node.value
    while isinstance(changed, ast.Subscript):
        changed = changed.value
    return changed


def _root_name(node: ast.AST | None) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def assigned_attributes(node: FunctionNode) -> set[str]:
    parts = (each for each in _own_nodes(node) if isinstance(each, ast.Attribute))
    registered = filter(None, map(_registered_name, _own_nodes(node)))
    return {*registered, *(each.attr for each in parts if isinstance(each.ctx, ast.Store))}


def _registered_name(node: ast.AST) -> str | None:
    """The attribute that a call such as `self.register_buffer("mask", x)` assigns."""
    if type(node) is ast.Call and getattr(node.func, "attr", None) in _REGISTERING and node.args:
        return str(node.args[0].value) if isinstance(node.args[0], ast.Constant) else None
    return None


def may_return_true(node: FunctionNode) -> bool:
    """Whether some `return` gives anything but a false constant."""
    results = (each.value for each in _own_nodes(node) if isinstance(each, ast.Return))
    return any(each and (not isinstance(each, ast.Constant) or each.value) for each in results)


def is_stub(node: FunctionNode) -> bool:
    """Whether a function has no body of its own, and so waits for an override."""
    return not isinstance(node, ast.Lambda) and all(
        isinstance(statement, ast.Pass | ast.Raise)
        or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        for statement in node.body
    )
