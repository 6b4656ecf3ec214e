"""The pages of the API reference, which are made from the signatures and the docstrings."""

import ast
import html
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import ModuleType

import gradten as gt
from gradten._annotations.hints import Spelling
from gradten._spec import dtypes
from manual import surface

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


def paths() -> dict[str, str]:
    """The path of each page within the site, by the page's title."""
    first, *others = (module.__name__ for module in surface.modules())
    return {name: f"reference/{name}.md" for name in (first, "gradten.Tensor", *others)}


def pages() -> dict[str, str]:
    """The Markdown of each page, by the page's path."""
    blocks = {module.__name__: _module(module) for module in surface.modules()}
    blocks["gradten.Tensor"] = _tensor()
    return {path: "\n\n".join([f"# {name}", *blocks[name], ""]) for name, path in paths().items()}


def _module(module: ModuleType) -> Iterator[str]:
    yield _prose(module.__doc__)
    yield _ALIASES if module is gt else ""
    for name, value in surface.exports(module):
        yield f"## `{name}` {{#{name}}}"
        if value is gt.Tensor:
            yield "See [gradten.Tensor](gradten.Tensor.md)."
        elif (first := surface.first_name(module, name)) != name:
            yield f"Another name for [`{first}`](#{first})."
        elif inspect.isclass(value) and surface.is_ours(value):
            yield from _class(name, value)
        elif module is not gt and (original := surface.top_level_name(name, value)):
            yield f"The same function as [`gt.{original}`](gradten.md#{original})."
        elif inspect.isfunction(value):
            yield _code(surface.signatures(name, value))
            yield _prose(value.__doc__)
        else:
            yield _prose(_constant_doc(name, value))


def _class(name: str, cls: type) -> Iterator[str]:
    yield _code(surface.signatures(name, cls))
    if bases := surface.public_bases(cls):
        yield f"Derives from `{bases[0].__name__}`."
    yield _prose(inspect.getdoc(cls))
    for member, (value, doc) in _members(cls).items():
        yield f"### `{name}.{member}` {{#{name}.{member}}}"
        yield _code(surface.signatures(member, value, is_method=True))
        yield _prose(doc)


def _tensor() -> Iterator[str]:
    yield _prose(inspect.getdoc(gt.Tensor))
    for name, (value, doc) in _members(gt.Tensor).items():
        yield f"## `{name}` {{#{name}}}"
        if value is not None and value is getattr(gt, name, None):
            yield f"[`gt.{name}`](gradten.md#{name}), with the tensor as its first argument."
        else:
            yield _code(surface.signatures(name, value, is_method=True))
            yield _prose(doc)


def _members(cls: type) -> dict[str, tuple[object, str | None]]:
    """The value and the docstring of each public method, property and documented attribute."""
    found = {name: (value, value.__doc__) for name, value in surface.members(cls).items()}
    for definer in reversed(surface.definers(cls)):
        for (holder, name), doc in _attribute_docs(definer.__module__).items():
            if holder == definer.__name__:
                found[name] = None, doc
    return {name: found[name] for name in sorted(found, key=str.lower) if name[0] != "_"}


def _code(signatures: list[str]) -> str:
    """A code block, in which a long signature is broken between its parameters."""
    lines = []
    for signature in signatures:
        # `textwrap` does not break a line at a no-break space.
        glued = re.sub(r"(?<!,) ", "\xa0", signature)
        lines += textwrap.wrap(glued, _WIDTH, subsequent_indent="    ", break_long_words=False)
    return "\n".join(["```python", *lines, "```"]).replace("\xa0", " ") if lines else ""


def _constant_doc(name: str, value: object) -> str | None:
    """The description of a constant or an alias, which is the string after its assignment."""
    if isinstance(value, Spelling):
        kinds = ", ".join(sorted(f"`{dtype.__name__}`" for dtype in dtypes.SPELLINGS[name]))
        return (
            f'`{name}[Tensor, "batch d"]` is a tensor of that shape, whose dtype is among {kinds}.'
        )
    for module in [loaded for loaded in sorted(sys.modules) if loaded.startswith("gradten")]:
        is_there = vars(sys.modules[module]).get(name) is value
        if is_there and (doc := _attribute_docs(module).get(("", name))):
            return doc
    return inspect.getdoc(value) if surface.is_ours(value) else None


@cache
def _attribute_docs(module: str) -> dict[tuple[str, str], str]:
    """The strings that follow assignments, by the name of the class, if any, and of the target."""
    docs = {}
    for node in ast.walk(surface.syntax_tree(inspect.getfile(sys.modules[module]))):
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
