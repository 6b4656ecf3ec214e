"""`gradten show`: a file, with the inferred type of each tensor beside its line."""

from __future__ import annotations

import sys
import tokenize
from collections import defaultdict
from collections.abc import Iterator

from mypy import build
from mypy.errors import CompileError
from mypy.main import process_options
from mypy.nodes import (
    AssignmentStmt,
    CallExpr,
    ClassDef,
    Expression,
    ExpressionStmt,
    ForStmt,
    IndexExpr,
    ListExpr,
    MemberExpr,
    NameExpr,
    OperatorAssignmentStmt,
    ReturnStmt,
    Statement,
    TupleExpr,
)
from mypy.types import Type

from gradten._cli.checking import mypy_arguments
from gradten._spec.printing import show
from gradten._spec.spec import Spec, join
from gradten.mypy import _probes, _types
from gradten.mypy._shown import Shown, record

_WIDTH = 72


def show_file(path: str, extra: list[str]) -> int:
    try:
        with tokenize.open(path) as file:
            text = file.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        print(
            f"gradten: cannot read {path}: {getattr(error, 'strerror', None) or error}",
            file=sys.stderr,
        )
        return 2
    return 0
