"""The API reference, from the docstrings.

It is read from the imported package. A tool that reads the source would miss what is lazy or
assigned: `gt.sum`, and most of `Tensor`'s methods.
"""

import ast
import html
import inspect
import pkgutil
import re
import sys
import textwrap
import typing
from collections.abc import Iterator
from functools import cache, cached_property
from importlib import import_module
from itertools import pairwise
from types import ModuleType

import gradten as gt
from gradten._annotations.hints import Spelling
from gradten._spec import dtypes

_INTERNAL = ("gradten._backend", "gradten.mypy")
_WIDTH = 88
_ALIASES = """\
Signatures use these short names.

| Name | Stands for |
|---|---|
| `TensorT` | A tensor whose type the result keeps |
| `NewTensor`, `Constant` | A dense tensor; one without a gradient |
| `DimLike`, `DimsLike` | A dim's index or name; one or several |
| `Ints`, `PerDim` | One int for all dims, or one for each |
| `SizesLike` | A size, a sequence of sizes, or a mapping from names to sizes |
| `DeviceLike` | `"cpu"`, `"cuda"`, `"cuda:1"` or `x.device` |"""


def modules(package: ModuleType = gt) -> Iterator[ModuleType]:
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        if "._" not in found.name and found.name not in _INTERNAL:
            module = import_module(found.name)
            if hasattr(module, "__all__"):
                yield from modules(module)


def paths() -> dict[str, str]:
    first, *others = (module.__name__ for module in modules())
    return {name: f"reference/{name}.md" for name in (first, "gradten.Tensor", *others)}


def pages() -> dict[str, str]:
    parts = {module.__name__: _module(module) for module in modules()}
    parts["gradten.Tensor"] = _tensor()
    return {paths()[name]: "\n\n".join([f"# {name}", *own, ""]) for name, own in parts.items()}


def _module(module: ModuleType) -> Iterator[str]:
    yield _prose(module.__doc__)
    yield _ALIASES if module is gt else ""
    for name in sorted(dir(gt) if module is gt else module.__all__, key=str.lower):
        value = getattr(module, name)
        if name.startswith("_") or inspect.ismodule(value):
            continue
        yield f"## `{name}` {{#{name}}}"
        if value is gt.Tensor:
            yield "See [gradten.Tensor](gradten.Tensor.md)."
            continue
        yield from _entry(name, value, _assigned_doc(name, value))
        if inspect.isclass(value) and value.__module__.startswith("gradten"):
            for member, own, doc in _members(value):
                yield f"### `{name}.{member}` {{#{name}.{member}}}"
                yield from _entry(member, own, doc, is_method=True)


def _tensor() -> Iterator[str]:
    yield _prose(inspect.getdoc(gt.Tensor))
    for name, value, doc in _members(gt.Tensor):
        yield f"## `{name}` {{#{name}}}"
        if value is getattr(gt, name, None):
            yield f"[`gt.{name}`](gradten.md#{name}), with the tensor as its first argument."
        else:
            yield from _entry(name, value, doc, is_method=True)


def _members(cls: type) -> Iterator[tuple[str, object, str | None]]:
    """The class's own, and those of its private bases."""
    exported = _exported()
    owners = [cls, *(own for own in cls.__mro__[1:] if id(own) not in exported)]
    found: dict[str, tuple[object, str | None]] = {}
    for owner in reversed([own for own in owners if own.__module__.startswith("gradten")]):
        docs = _attribute_docs(owner.__module__)
        for name, value in vars(owner).items():
            value = getattr(value, "__func__", value)
            if inspect.isfunction(value) or isinstance(value, property | cached_property):
                found[name] = value, None
        for (holder, name), doc in docs.items():
            if holder == owner.__name__:
                found[name] = None, doc
    return ((name, *found[name]) for name in sorted(found, key=str.lower) if name[0] != "_")


@cache
def _exported() -> set[int]:
    return {id(getattr(module, name)) for module in modules() for name in module.__all__}


def _entry(name: str, value: object, doc: str | None, is_method: bool = False) -> Iterator[str]:
    if doc is None and (inspect.isfunction(value) or _has_constructor(value)):
        function = value.__init__ if inspect.isclass(value) else value
        forms = typing.get_overloads(inspect.unwrap(function)) or [function]
        shown = [_signature(name, form, is_method, inspect.isclass(value)) for form in forms]
        yield "```python\n{}\n```".format("\n".join(dict.fromkeys(shown)))
    if inspect.isclass(value) and doc is None:
        bases = [own.__name__ for own in value.__mro__[1:] if id(own) in _exported()]
        yield f"Derives from `{bases[0]}`." if bases else ""
    own = inspect.getdoc(value) if not is_method else getattr(value, "__doc__", None)
    yield _prose(own if doc is None else doc)


def _has_constructor(value: object) -> bool:
    return inspect.isclass(value) and inspect.isfunction(value.__init__)


class _Text(str):
    __repr__ = str.__str__


def _signature(name: str, function: typing.Any, is_method: bool, is_class: bool) -> str:
    def plain(hint: object) -> object:
        return _Text(hint) if isinstance(hint, str) else hint

    signature = inspect.signature(function)
    parameters = [
        own.replace(annotation=plain(own.annotation)) for own in signature.parameters.values()
    ]
    if parameters and (is_method or is_class) and parameters[0].name in ("self", "cls", "input"):
        del parameters[0]
    result = signature.empty if is_class else plain(signature.return_annotation)
    text = name + str(signature.replace(parameters=parameters, return_annotation=result))
    text = re.sub(r"<function (\w+) at \w+>|<[^<>]* at \w+>", lambda m: m[1] or "...", text)
    text = re.sub(r"\b(?:gradten|collections|typing)(?:\.\w+)*\.(?=\w)", "", text)
    text = text.replace("= Ellipsis", "= ...")
    if len(text) <= _WIDTH:
        return text
    # Break between parameters only.
    glued = re.sub(r"(?<!,) ", "\xa0", text)
    lines = textwrap.wrap(glued, _WIDTH, subsequent_indent="    ", break_long_words=False)
    return "\n".join(lines).replace("\xa0", " ")


def _assigned_doc(name: str, value: object) -> str | None:
    """Of a constant or an alias: the string after its assignment."""
    if isinstance(value, Spelling):
        kinds = ", ".join(sorted(f"`{own.__name__}`" for own in dtypes.SPELLINGS[name]))
        return (
            f'`{name}[Tensor, "batch d"]` is a tensor of that shape, whose dtype is among {kinds}.'
        )
    is_ours = getattr(value, "__module__", "").startswith("gradten")
    if inspect.isfunction(value) or (inspect.isclass(value) and is_ours):
        return None
    for module in [own for own in sorted(sys.modules) if own.startswith("gradten")]:
        is_there = vars(sys.modules[module]).get(name) is value
        if is_there and (doc := _attribute_docs(module).get(("", name))):
            return doc
    return None if is_ours else ""


@cache
def _attribute_docs(module: str) -> dict[tuple[str, str], str]:
    docs = {}
    for node in ast.walk(ast.parse(inspect.getsource(sys.modules[module]))):
        body = node.body if isinstance(node, ast.Module | ast.ClassDef | ast.If) else []
        for first, second in pairwise(body):
            target = getattr(first, "target", None) or getattr(first, "targets", [None])[0]
            match target, second:
                case ast.Name(id=name), ast.Expr(value=ast.Constant(value=str(doc))):
                    docs[getattr(node, "name", ""), name] = doc
    return docs


def _prose(doc: str | None) -> str:
    """A docstring as Markdown. Outside code, `<`, `[` and `*` are text."""
    blocks = []
    for block in inspect.cleandoc(doc or "").split("\n\n"):
        if block.startswith(">>>"):
            blocks.append(f"```pycon\n{block}\n```")
        elif block.startswith("    "):
            blocks.append(block)
        else:
            parts = re.split(
                r"(`[^`]*`)", block.removesuffix(":") if block.endswith("::") else block
            )
            parts[::2] = [re.sub(r"[\[*]", r"\\\g<0>", html.escape(p, False)) for p in parts[::2]]
            blocks.append("".join(parts))
    return "\n\n".join(blocks)
