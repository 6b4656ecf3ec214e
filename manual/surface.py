"""The public modules and names of gradten, and their signatures as text.

The API reference and the snapshot of signatures are both made from these functions. The names come
from the imported package, because a reader of the source, such as mkdocstrings, shows neither the
signature nor the docstring of a method that is assigned, as most methods of `Tensor` are.
"""

import ast
import inspect
import pkgutil
import re
import typing
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import gradten as gt
from gradten._exports import synonyms
from gradten._rules.common.table import SUBMODULES
from gradten._tensor import synonyms as method_synonyms


def modules(package: ModuleType = gt) -> Iterator[ModuleType]:
    """The package and its public submodules, which are those with an `__all__`."""
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        if "._" not in found.name and found.name != "gradten.mypy":
            module = import_module(found.name)
            if hasattr(module, "__all__"):
                yield from modules(module)


def exports(module: ModuleType) -> Iterator[tuple[str, object]]:
    """A module's public names and their values, in alphabetical order."""
    # `gradten.__all__` leaves out the names, such as `sum`, that would shadow a builtin.
    for name in sorted(set(dir(gt) if module is gt else module.__all__), key=_alphabetical):
        value = getattr(module, name)
        if not name.startswith("_") and not inspect.ismodule(value):
            yield name, value


def _alphabetical(name: str) -> tuple[str, str]:
    return name.lower(), name


@cache
def _exported_ids() -> set[int]:
    return {id(value) for module in modules() for _, value in exports(module)}


def first_name(owner: object, name: str) -> str:
    """The usual name of an export or a method of tensors, which may have a second name too."""
    seconds = {gt: synonyms.__all__, gt.Tensor: vars(method_synonyms.Methods)}.get(owner, ())
    if name.startswith("_") or name not in seconds:
        return name
    value = getattr(owner, name)
    firsts = [each for each in dir(owner) if each not in seconds and each[0] != "_"]
    return next(each for each in firsts if getattr(owner, each) is value)


def top_level_name(name: str, value: object) -> str | None:
    """The name under which `gradten` itself exports a function, preferably `name`."""
    if not inspect.isfunction(value):
        return None
    return name if getattr(gt, name, None) is value else _top_level_names().get(id(value))


@cache
def _top_level_names() -> dict[int, str]:
    return {id(value): first_name(gt, name) for name, value in reversed([*exports(gt)])}


def submodule_operations() -> dict[str, Callable[..., object]]:
    """The functions that are only in a module of operations, by names such as "linalg.inv"."""
    return {
        f"{path}.{name}": value
        for module in modules()
        if (path := module.__name__.removeprefix("gradten.")) in SUBMODULES
        for name, value in exports(module)
        if inspect.isfunction(value) and not top_level_name(name, value)
    }


def is_ours(value: object) -> bool:
    return getattr(value, "__module__", "").startswith("gradten")


def public_bases(cls: type) -> list[type]:
    """The ancestors of a class that gradten exports, nearest first."""
    return [base for base in cls.__mro__[1:] if id(base) in _exported_ids()]


def definers(cls: type) -> list[type]:
    """The class and its private ancestors, whose members users see as those of the class."""
    documented = {ancestor for base in public_bases(cls) for ancestor in base.__mro__}
    return [base for base in cls.__mro__ if is_ours(base) and base not in documented]


def members(cls: type) -> dict[str, object]:
    """The methods and properties of a class, without those that a public ancestor gives it."""
    found = {}
    for definer in reversed(definers(cls)):
        for name, value in vars(definer).items():
            if inspect.isfunction(getattr(value, "__func__", value)) or is_property(value):
                found[name] = value
    return {name: found[name] for name in sorted(found, key=_alphabetical)}


def is_property(value: object) -> bool:
    return isinstance(value, property | cached_property)


def signatures(name: str, value: object, is_method: bool = False) -> list[str]:
    """One line for each overload of a function, a method or a class's constructor."""
    is_class = inspect.isclass(value)
    function = _constructor(value) if is_class else getattr(value, "__func__", value)
    if not inspect.isfunction(function):
        return []
    has_self = is_class or (is_method and not isinstance(value, staticmethod))
    lines = []
    for overload in typing.get_overloads(inspect.unwrap(function)) or [function]:
        written = _annotations(overload) or (_fields(value) if is_class else {})
        signature = inspect.signature(overload)
        parameters = [
            parameter.replace(
                annotation=written.get(parameter.name, parameter.empty),
                default=_default(parameter.default),
            )
            for parameter in signature.parameters.values()
        ]
        if has_self and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
            del parameters[0]
        result = signature.empty if is_class else written.get("return", signature.empty)
        lines.append(f"{name}{inspect.Signature(parameters, return_annotation=result)}")
    return list(dict.fromkeys(lines))


def _constructor(cls: type) -> object:
    # A `NamedTuple` and a device take their arguments in `__new__`.
    return cls.__new__ if issubclass(cls, tuple | gt.device) else cls.__init__


class _Text(str):
    """A string that `inspect.Signature` prints without quotes."""

    __repr__ = str.__str__


def _default(value: object) -> object:
    if value is inspect.Parameter.empty:
        return value
    if inspect.isfunction(value) or inspect.isclass(value):
        return _Text(value.__name__)
    # The text of any other object may hold an address or a private name, or vary between runs.
    return value if _is_literal(value) else _Text("...")


def _is_literal(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return value is None or isinstance(value, int | float | str)


def _annotations(function: Callable[..., object]) -> dict[str, _Text]:
    """A function's annotations as its source spells them, or none for a generated function.

    Evaluated annotations would lose the names of aliases, and each Python prints them differently.
    """
    code = inspect.unwrap(function).__code__
    node = _functions_by_line(code.co_filename).get(code.co_firstlineno)
    if node is None:
        return {}
    found = {arg.arg: arg.annotation for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
    found["return"] = node.returns
    return {name: _spell(annotation) for name, annotation in found.items() if annotation}


def _fields(cls: type) -> dict[str, _Text]:
    """The annotations of the fields from which a dataclass or a tuple gets its constructor."""
    return {
        statement.target.id: _spell(statement.annotation)
        for base in reversed(cls.__mro__)
        if is_ours(base)
        for node in ast.walk(syntax_tree(inspect.getfile(base)))
        if isinstance(node, ast.ClassDef) and node.name == base.__name__
        for statement in node.body
        if isinstance(statement, ast.AnnAssign)
    }


def _spell(annotation: ast.expr) -> _Text:
    """An annotation without quotes around it, and without the modules in front of its names."""
    is_quoted = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
    text = annotation.value if is_quoted else ast.unparse(annotation)
    return _Text(re.sub(r"\b(?!np\.|torch\.)(?<!\.)(?:_?[a-z]\w*\.)+(?=\w)", "", text))


@cache
def syntax_tree(file: str) -> ast.Module:
    """The parsed file. Generated code has no file, and gives an empty tree."""
    return ast.parse("" if file.startswith("<") else Path(file).read_text("utf-8"))


@cache
def _functions_by_line(file: str) -> dict[int, ast.FunctionDef]:
    # Python counts a function's lines from its first decorator.
    return {
        min(part.lineno for part in [node, *node.decorator_list]): node
        for node in ast.walk(syntax_tree(file))
        if isinstance(node, ast.FunctionDef)
    }
