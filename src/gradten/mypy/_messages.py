"""Error codes, and tensor types in their short form in mypy's own messages."""

from __future__ import annotations

import ast
import re

from mypy.errorcodes import ErrorCode
from mypy.errors import Errors
from mypy.nodes import Context

from gradten._spec.printing import show
from gradten._spec.sizes import Var
from gradten._spec.spec import UNCHECKED, Spec
from gradten.errors import TensorError
from gradten.mypy import _private, _terms
from gradten.mypy._terms import Term

_CODES = {
    f"tensor-{kind}": ErrorCode(f"tensor-{kind}", description, "gradten")
    for kind, description in {
        "shape": "Check tensors' dims",
        "dtype": "Check tensors' dtypes",
        "device": "Check tensors' devices",
        "layout": "Check tensors' layouts",
        "gradient": "Check tensors' gradients",
        "argument": "Check the other arguments of tensor operations",
        "internal": "Report faults of the gradten plugin",
    }.items()
}
INTERNAL = _CODES["tensor-internal"]
UNCHECKED_CODE = ErrorCode(
    "tensor-unchecked", "Report where a shape becomes unchecked", "gradten", default_enabled=False
)

_TENSOR = re.compile(r"(?<![\w.])(?:gradten\._tensor\.)?Tensor\[")
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\[\]]""")
_DECORATION = re.compile(r"`-?\d+|(?<=\])\?")


def refuse(errors: Errors, error: TensorError, context: Context) -> None:
    _private.report(errors, str(error), _CODES[error.code], context)


def shorten(message: str) -> str:
    """If two types would then look alike, the message stays as it is."""
    shown: dict[str, Spec] = {}
    parts, done = [], 0
    while match := _TENSOR.search(message, done):
        end = _closing(message, match.end())
        spec = _parsed(message[match.end() : end - 1]) if end else None
        if spec is None:
            parts.append(message[done : match.end()])
            done = match.end()
            continue
        short = "Tensor" if spec == UNCHECKED else show(spec)
        if shown.setdefault(short, spec) != spec and " | " not in message:
            return message
        parts += [message[done : match.start()], short]
        done = end
    return "".join(parts) + message[done:]


def _closing(text: str, start: int) -> int:
    depth = 1
    for token in _TOKEN.finditer(text, start):
        depth += {"[": 1, "]": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    return 0


def _parsed(arguments: str) -> Spec | None:
    try:
        parsed = ast.parse(f"({_DECORATION.sub('', arguments)},)", mode="eval").body
        kinds = tuple(map(_term, parsed.elts)) if isinstance(parsed, ast.Tuple) else ()
        spec = _terms.read_pattern(kinds).spec if len(kinds) == 5 else None
    except (SyntaxError, ValueError, RecursionError, TensorError):
        return None  # Another library's `Tensor`, or a type that mypy has abridged.
    return spec


def _term(node: ast.expr) -> Term:
    match node:
        case ast.Constant(value=None):
            return Term(_terms.NONE)
        case ast.Starred(value=inner):
            return Term(_terms.UNPACK, (_term(inner),))
        case ast.BinOp(left=left, right=right):
            return Term(_terms.UNION, (_term(left), _term(right)))
        case ast.Subscript(value=ast.Name(id="Literal"), slice=value):
            return _terms.ANY if isinstance(value, ast.Tuple) else _literal(value)
        case ast.Subscript(value=head, slice=inside):
            items = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            return Term(_term(head).head, tuple(map(_term, items)))
        case ast.Attribute(attr=name):
            return Term(name)
        case ast.Name(id=name):
            is_variable = name.isupper() and name not in ("CPU", "CUDA")
            return Term(name, value=Var(name) if is_variable else None)
    return _terms.ANY


def _literal(node: ast.expr) -> Term:
    return Term(_terms.LITERAL, value=ast.literal_eval(node))
