"""The hooks in IPython."""

from __future__ import annotations

import ast
import sys
from typing import TYPE_CHECKING, Any

from IPython.core.error import InputRejected, UsageError

from gradten._frontends.cells.magics import ANYTHING, Cell, read_cell

if TYPE_CHECKING:
    from gradten._frontends.notebook.checking import Mistake
    from gradten._frontends.notebook.definitions import Definitions

_MODES = {
    "on": "a cell with a tensor error is refused",
    "warn": "tensor errors are shown, and the cell runs",
    "off": "cells are not checked",
}


class CellRefused(InputRejected):
    """Nothing in the cell has run."""

    def _render_traceback_(self) -> list[str]:
        heading = "\x1b[31mCellRefused\x1b[0m: nothing in this cell has run.\n"
        return [heading, *str(self).split("\n")]


def _say(text: str) -> None:
    print(f"gradten: {text}", file=sys.stderr)


class Extension(ast.NodeTransformer):
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._mode = "on"
        self._pending: str | None = None
        history = enumerate(shell.history_manager.input_hist_raw)
        self._cells = {text: f"Cell In[{number}]" for number, text in history}
        """The label of each cell that has run, by its text."""
        self._definitions: Definitions | None = None

    def magic(self, line: str) -> None:
        """Say what a tensor error in a cell does.

        %gradten on    refuse the cell
        %gradten warn  show the error, and run the cell
        %gradten off   check nothing
        """
        mode = line.partition("#")[0].strip()
        if not mode:
            print(f"gradten is {self._mode!r}: {_MODES[self._mode]}")
        elif mode not in _MODES:
            raise UsageError(f"%gradten takes on, warn or off, got {mode!r}")
        else:
            self._mode = mode

    def note_cell(self, info: Any) -> None:
        self._pending = info.raw_cell

    def visit(self, node: ast.AST) -> ast.AST:
        """Called for a cell once it has been parsed, and again for the code in magics."""
        text, self._pending = self._pending, None
        if text is None:
            return node
        mode, mistakes = self._mode, []
        label = f"Cell In[{len(self._shell.history_manager.input_hist_raw) - 1}]"
        try:
            cell = read_cell(text)
            asked = [
                rest.partition("#")[0].strip() for name, rest in cell.magics if name == "gradten"
            ]
            mode = next((each for each in asked if each in _MODES), mode)
            if mode != "off" and not all(map(_is_inert, cell.tree.body)):
                mistakes = self._check(cell, text, label)
        except KeyboardInterrupt:
            raise CellRefused("The check was interrupted.") from None
        except Exception as error:
            if mode != "off" and not _is_one_magic(node):
                _say(f"the checker failed, so this cell runs unchecked: {error!r}")
        if mode == "on" and any(mistake.blocks for mistake in mistakes):
            raise CellRefused("\n\n".join(mistake.text for mistake in mistakes))
        for mistake in mistakes:
            _say(mistake.text)
        self._cells.pop(text, None)
        self._cells[text] = label
        return node

    def _check(self, cell: Cell, text: str, label: str) -> list[Mistake]:
        # These need NumPy and all of gradten, for which loading the extension should not wait.
        from gradten._frontends import user_rules
        from gradten._frontends.notebook.checking import check_cell
        from gradten._frontends.notebook.definitions import Definitions

        if self._definitions is None:
            self._definitions = Definitions(self._cells)
            try:
                user_rules.load_user_rules()
            except user_rules.RulesError as error:
                _say(str(error))
        return check_cell(cell, text, label, self._shell.user_ns, self._definitions)


def _is_inert(statement: ast.stmt) -> bool:
    """An import, or what stands for a magic."""
    is_magic = isinstance(statement, ast.Expr) and ast.unparse(statement) == ANYTHING
    return is_magic or isinstance(statement, ast.Import | ast.ImportFrom)


def _is_one_magic(tree: ast.AST) -> bool:
    """IPython takes some without their `%`, which look like broken Python."""
    return ast.unparse(tree).startswith("get_ipython().") and len(getattr(tree, "body", ())) == 1


def load_ipython_extension(shell: Any) -> None:
    extension = Extension(shell)
    shell.ast_transformers.insert(0, extension)
    shell.events.register("pre_run_cell", extension.note_cell)
    shell.register_magic_function(extension.magic, "line", "gradten")


def unload_ipython_extension(shell: Any) -> None:
    for extension in [each for each in shell.ast_transformers if isinstance(each, Extension)]:
        shell.ast_transformers.remove(extension)
        shell.events.unregister("pre_run_cell", extension.note_cell)
        del shell.magics_manager.magics["line"]["gradten"]
