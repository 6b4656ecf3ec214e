"""A function that the plugin adds to each file, because mypy has no hook that runs once per file.

    def _gradten_probe() -> None:
        _gradten_probe()

When mypy checks the call, it runs the plugin's function hook. The probe is added as the analysis of
the file's names begins. The file is not parsed earlier in the processes of a parallel run.
"""

from mypy.checker import TypeChecker
from mypy.nodes import Block, CallExpr, ExpressionStmt, FuncDef, MypyFile, NameExpr
from mypy.types import CallableType, Instance, NoneType

NAME = "_gradten_probe"


def add_probe(file: MypyFile, function_class: Instance) -> None:
    """The probe stands first, since mypy skips what follows a `sys.exit()`."""
    if file.defs and isinstance(first := file.defs[0], FuncDef) and first.name == NAME:
        return
    call = CallExpr(NameExpr(NAME), [], [], [])
    body = Block([ExpressionStmt(call)])
    probe = FuncDef(NAME, [], body, CallableType([], [], [], NoneType(), function_class))
    for node in (call.callee, call, *body.body, body, probe):
        node.set_line(1)
    file.defs.insert(0, probe)


def repeat_in_next_pass(checker: TypeChecker) -> None:
    """Have the probe checked again, so that its last run sees mypy's errors in the whole file."""
    probe = checker.scope.top_level_function()
    if checker.pass_num < checker.last_pass and isinstance(probe, FuncDef):
        checker.defer_node(probe, None)
