"""Finding a write in place that changes a value which the program has set aside.

In `skip = x; x += f(x); x + skip`, both names hold one tensor, so `skip` is not the old `x`.
"""

from __future__ import annotations

import ast

from gradten._checker.heap import MISSING
from gradten._checker.run import Run
from gradten._checker.values import Notes, Stored


def note_assignment(run: Run, node: ast.Assign, value: object) -> None:
    """Remember that `new = old` has given a tensor a second name."""
    target, source, scope = node.targets[0], node.value, run.frame.scope
    if isinstance(target, ast.Name) and isinstance(source, ast.Name) and _is_written(value):
        if not scope.has_aliases:
            scope.has_aliases, scope.aliases = True, Notes()
            scope.aliases.born = scope.born
        run.heap.set(scope.aliases, target.id, (source.id, value))


def note_write(run: Run, node: ast.expr, value: object) -> None:
    """Remember that the variable `node` was written in place."""
    scope = run.frame.scope
    if not scope.has_aliases or not isinstance(node, ast.Name):
        return
    for name, pair in list(scope.aliases.fields.items()):
        if isinstance(name, str) and isinstance(pair, tuple) and pair[1] is value:
            is_shared = scope.load(run, name) is value is scope.load(run, pair[0])
            if is_shared and node.id in (name, pair[0]):
                write = (node.id, pair[0], node.lineno, value)
                run.heap.set(scope.aliases, ("written", name), write)


def note_call(run: Run, node: ast.Call, result: object) -> None:
    """A method whose name ends in an underscore writes to its tensor, and returns that tensor."""
    method = node.func
    if (
        isinstance(method, ast.Attribute)
        and method.attr.endswith("_")
        and method.attr != "requires_grad_"
    ):
        note_write(run, method.value, result)


def check_read(run: Run, node: ast.Name, value: object) -> None:
    """Refuse to read a second name after a write through the first."""
    write = run.frame.scope.aliases.fields.get(("written", node.id))
    if isinstance(write, tuple) and write[3] is value and write[0] != node.id:
        _refuse(run, node, node.id, write)


def check_operands(run: Run, node: ast.BinOp, value: object) -> None:
    """Refuse an operation on both names after a write through the second."""
    if isinstance(node.left, ast.Name) and isinstance(node.right, ast.Name):
        for new, old in ((node.left.id, node.right.id), (node.right.id, node.left.id)):
            write = run.frame.scope.aliases.fields.get(("written", new))
            if isinstance(write, tuple) and write[3] is value and write[:2] == (new, old):
                _refuse(run, node, new, write)


def forget(run: Run, name: str) -> None:
    """The variable has been assigned, so it is no second name any more."""
    run.heap.set(run.frame.scope.aliases, name, MISSING)
    run.heap.set(run.frame.scope.aliases, ("written", name), MISSING)


def _is_written(value: object) -> bool:
    return isinstance(value, Stored) and "gradten.Tensor" in value.type_names


def _refuse(run: Run, node: ast.AST, new: str, write: tuple[object, ...]) -> None:
    writer, old, line, _ = write
    forget(run, new)
    run.node = node
    run.refuse(
        "tensor-write",
        f"{new!r} and {old!r} are one tensor, so the write in line {line} has changed both"
        f"\n  write {writer} = {writer} + ... in place of the write, or {new} = {old}.clone()",
    )
