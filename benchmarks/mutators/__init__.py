"""Mistakes planted in a program, one at a time, at every place where an operator applies.

The operators read only the syntax tree: they know neither a value's type nor a mutant's outcome.
They visit each function and type alias that mentions gradten.
"""

import ast
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass

GRADTEN = {"gt", "nn", "Tensor"}
DTYPES = {
    "Float": "Int64",
    "Float32": "Int64",
    "Int64": "Float",
    "bool": "float32",
    "int64": "float32",
    "float32": "int64",
    "float": "long",
}
# A word of a shape string or of a pattern, where a group in brackets counts as one.
WORD = re.compile(r"\([^)]*\)|\S+")


@dataclass(frozen=True)
class Mutant:
    operator: str
    line: int
    before: str
    after: str
    source: str


@dataclass(frozen=True)
class Place:
    """What surrounds an expression."""

    parent: ast.AST
    definition: ast.AST
    sizes: list[str]
    imported: set[str]


def changed(node, **fields):
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def swaps(items):
    for i in range(len(items) - 1):
        yield [*items[:i], items[i + 1], items[i], *items[i + 2 :]]


def omissions(items):
    for i in range(len(items)):
        yield [*items[:i], *items[i + 1 :]]


def is_hint(node):
    """Whether `node` is the `Tensor, "..."` of `Float[Tensor, "..."]`."""
    return isinstance(node, ast.Tuple) and re.match(r"\(Tensor\b", ast.unparse(node)) is not None


def text_of(node):
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def words_of(node, place):
    """The words of a shape string or pattern; none for any other expression."""
    if not text_of(node):
        return []
    checked = isinstance(place.parent, ast.Call) and last_name(place.parent.func) == "checked"
    shaped = is_hint(place.parent) or checked or "->" in node.value
    return WORD.findall(node.value) if shaped else []


def last_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def is_size(node, place):
    return last_name(node) in place.sizes and isinstance(node.ctx, ast.Load)


def swap_arguments(node, place):
    if isinstance(node, ast.Call):
        yield from (changed(node, args=arguments) for arguments in swaps(node.args))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        yield changed(node, left=node.right, right=node.left)


def swap_items(node, place):
    """In an index, a tuple, a list, or the targets of an assignment."""
    if isinstance(node, ast.Tuple | ast.List) and not is_hint(node):
        yield from (changed(node, elts=items) for items in swaps(node.elts))


def swap_dims(node, place):
    words = words_of(node, place)
    for swapped in swaps(words):
        if "->" not in words or swapped.index("->") == words.index("->"):
            yield ast.Constant(" ".join(swapped))


def drop_a_dim(node, place):
    """From a shape string, a pattern or an index."""
    words = words_of(node, place)
    for rest in omissions(words):
        if ("->" in rest) == ("->" in words):
            yield ast.Constant(" ".join(rest))
    if isinstance(node, ast.Subscript) and last_name(node.value) not in place.imported:
        if not isinstance(node.slice, ast.Tuple):
            yield node.value
        elif not is_hint(node.slice):
            for rest in omissions(node.slice.elts):
                yield changed(node, slice=changed(node.slice, elts=rest))


def drop_a_step(node, place):
    """A transpose, a method, or a function or layer, of which the first argument stays."""
    if isinstance(node, ast.Attribute) and node.attr in ("T", "mT"):
        yield node.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        owner = node.func.value
        if not (isinstance(owner, ast.Name) and owner.id in {"self", *place.imported}):
            yield owner
        elif node.args and owner.id in ("self", "gt"):
            yield node.args[0]


def drop_a_keyword(node, place):
    if isinstance(node, ast.Call):
        yield from (changed(node, keywords=rest) for rest in omissions(node.keywords))


def change_an_integer(node, place):
    """A literal size, dim or index."""
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield ast.Constant(node.value + 1)


def change_a_size(node, place):
    if is_size(node, place):
        yield ast.BinOp(node, ast.Add(), ast.Constant(1))


def confuse_two_sizes(node, place):
    """Take the next size that the same function reads in the same way."""

    def owner(size):
        return ast.unparse(size).rpartition(".")[0]

    if is_size(node, place):
        found = [n for n in ast.walk(place.definition) if is_size(n, place)]
        peers = {last_name(n): n for n in found if owner(n) == owner(node)}
        names = sorted(peers)
        yield peers[names[(names.index(last_name(node)) + 1) % len(names)]]


def change_a_name(node, place):
    """Misspell a word that is passed as an argument, or one of a shape string or pattern."""
    if words := words_of(node, place):
        for word in re.finditer(r"[a-z]+", " ".join(words)):
            yield ast.Constant(f"{word.string[: word.end()]}x{word.string[word.end() :]}")
    elif isinstance(place.parent, ast.Call | ast.Tuple) and text_of(node).isidentifier():
        yield ast.Constant(f"{node.value}x")


def change_a_dtype(node, place):
    if isinstance(node, ast.Attribute) and node.attr in DTYPES:
        yield changed(node, attr=DTYPES[node.attr])
    if isinstance(node, ast.Subscript) and is_hint(node.slice):
        other = ast.Attribute(ast.Name("gt"), DTYPES[last_name(node.value)])
        yield changed(node, value=other)


def change_a_product(node, place):
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        yield changed(node, op=ast.Mult())


OPERATORS = [
    swap_arguments,
    swap_items,
    swap_dims,
    drop_a_dim,
    drop_a_step,
    drop_a_keyword,
    change_an_integer,
    change_a_size,
    confuse_two_sizes,
    change_a_name,
    change_a_dtype,
    change_a_product,
]


def definitions(scope):
    for node in scope.body:
        names = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
        if isinstance(node, ast.ClassDef):
            yield from definitions(node)
        elif isinstance(node, ast.FunctionDef | ast.Assign) and GRADTEN & names:
            yield node


def sizes_in(tree):
    """The names that are annotated `Size`."""
    annotated = [n for n in ast.walk(tree) if last_name(getattr(n, "annotation", None)) == "Size"]
    return [n.arg if isinstance(n, ast.arg) else last_name(n.target) for n in annotated]


def unparse_with(tree, parent, node, replacement):
    """The source of `tree`, with `replacement` standing for its `node`."""
    original = dict(vars(parent))
    for field, value in ast.iter_fields(parent):
        if isinstance(value, list):
            setattr(parent, field, [replacement if item is node else item for item in value])
        elif value is node:
            setattr(parent, field, replacement)
    try:
        return ast.unparse(tree)
    finally:
        vars(parent).update(original)


def mutants(source: str) -> Iterator[Mutant]:
    """Each distinct program that is one mistake away from `source`."""
    tree = ast.parse(source)
    seen, sizes = {ast.unparse(tree)}, sizes_in(tree)
    aliases = [n for n in ast.walk(tree) if isinstance(n, ast.alias)]
    imported = {"tuple", "list", *(alias.asname or alias.name for alias in aliases)}
    for definition in definitions(tree):
        pairs = [(p, n) for p in ast.walk(definition) for n in ast.iter_child_nodes(p)]
        for parent, node in pairs:
            place = Place(parent, definition, sizes, imported)
            for operator in OPERATORS:
                for replacement in operator(node, place):
                    mutated = unparse_with(tree, parent, node, replacement)
                    if mutated not in seen:
                        seen.add(mutated)
                        before, after = ast.unparse(node), ast.unparse(replacement)
                        name = operator.__name__.replace("_", " ")
                        yield Mutant(name, node.lineno, before, after, mutated)
