"""The hooks in IPython."""

from __future__ import annotations

import ast
import atexit
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from IPython.core.error import InputRejected, UsageError

from gradten import errors
from gradten._frontends.cells.magics import Cell, lines_of, read_cell
from gradten._frontends.cells.renaming import unmarked
from gradten._frontends.notebook.client import CheckerError, Client
from gradten._frontends.notebook.definitions import Definition, Definitions, definitions_in
from gradten._frontends.notebook.origins import Origins

_MODES = {
    "on": "a cell with a tensor error is refused",
    "warn": "tensor errors are shown, and the cell runs",
    "off": "cells are not checked",
}
_CATCHERS = {"BaseException", "Exception", "TensorError"}


class Mistake(NamedTuple):
    place: str
    source: str
    code: str
    message: str
    blocks: bool

    def __str__(self) -> str:
        first, newline, notes = self.message.partition("\n")
        return f"{self.place}: {self.source.strip()}\n{first}  [{self.code}]{newline}{notes}"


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
        self._client: Client | None = None
        self._definitions = Definitions()
        self._origins = Origins()
        self._history: list[str] = list(shell.history_manager.input_hist_raw)
        self._pending: str | None = None
        self._running: list[list[tuple[Definition, int | None]]] = []
        """For each cell that has started, what it may define, and what those names were."""

    def start(self) -> Client:
        if self._client is None or not self._client.is_running:
            self.stop()
            self._client = Client()
            self._client.send(self._request({}, set()))
        return self._client

    def stop(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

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
            self.stop() if mode == "off" else self.start()

    def before(self, info: Any) -> None:
        self._pending = info.raw_cell
        self._running.append([])

    def after(self, result: Any) -> None:
        """A name that is bound to another object now has been defined, even if the cell failed."""
        namespace, self._pending = self._shell.user_ns, None
        try:
            for definition, old in self._running.pop() if self._running else ():
                is_certain = not definition.is_repeated or (result and result.success)
                if is_certain and id(namespace.get(definition.name)) != old:
                    self._definitions.add(definition, namespace)
            self._adopt_history()
            self._origins.refresh()
        except Exception as error:
            _say(f"this cell's definitions are unchecked: {type(error).__name__}: {error}")

    def _adopt_history(self) -> None:
        """It is not known which of the earlier cells ran. A single text leaves no doubt."""
        found: dict[str, dict[str, Definition]] = defaultdict(dict)
        for number, text in enumerate(self._history):
            with suppress(SyntaxError):
                for definition in definitions_in(read_cell(text), f"Cell In[{number}]"):
                    found[definition.name][definition.code] = definition
        self._history = []
        for first, *others in map(dict.values, found.values()):
            if not others:
                self._definitions.add(first, self._shell.user_ns)

    def visit(self, node: ast.AST) -> ast.AST:
        """Called for a cell once it has been parsed, and again for the code in magics."""
        text, self._pending = self._pending, None
        if text is None:
            return node
        mode, mistakes = self._mode, []
        try:
            cell = read_cell(text)
            label = f"Cell In[{len(self._shell.history_manager.input_hist_raw) - 1}]"
            namespace = self._shell.user_ns
            self._running[-1] = [
                (own, id(namespace.get(own.name))) for own in definitions_in(cell, label)
            ]
            asked = [
                rest.partition("#")[0].strip() for name, rest in cell.magics if name == "gradten"
            ]
            mode = next((own for own in asked if own in _MODES), mode)
            if mode != "off":
                mistakes = list(self._mistakes(cell, text, label))
        except KeyboardInterrupt:
            raise CellRefused("The check was interrupted.") from None
        except Exception as error:
            if mode != "off" and not _is_one_magic(node):
                reason = error if isinstance(error, CheckerError) else repr(error)
                _say(f"the checker failed, so this cell runs unchecked: {reason}")
        if mode == "on" and any(mistake.blocks for mistake in mistakes):
            raise CellRefused("\n\n".join(map(str, mistakes)))
        for mistake in mistakes:
            _say(str(mistake))
        return node

    def _request(self, modules: dict[str, str], imports: set[str]) -> dict[str, Any]:
        reloads = any("autoreload" in name for name in self._shell.extension_manager.loaded)
        return {
            "modules": modules,
            "imports": sorted(imports),
            "path": [os.path.abspath(folder) for folder in sys.path],
            "outdated": [] if reloads else self._origins.outdated(),
        }

    def _mistakes(self, cell: Cell, text: str, label: str) -> Iterator[Mistake]:
        if all(map(_is_inert, cell.tree.body)):
            return
        # It needs NumPy and all of gradten, for which loading the extension should not wait.
        from gradten._frontends.notebook.program import CELL, Program

        program = Program(cell, self._shell.user_ns, self._definitions, self._origins)
        packages = {name.partition(".")[0] for name in program.imports}
        if not program.has_tensors and packages <= sys.stdlib_module_names:
            return

        def check() -> dict[str, list[tuple[int, str, str]]]:
            texts = {name: module.text for name, module in program.modules.items()}
            reply = self.start().ask(self._request(texts, program.imports) | {"cell": CELL})
            for note in reply["notes"]:
                _say(note)
            return {
                name: [
                    (line - program.modules[name].offset, code, unmarked(message))
                    for line, code, message in findings
                    if code.startswith("tensor-")
                ]
                for name, findings in reply["findings"].items()
            }

        for name, findings in check().items():
            definition, lines = program.modules[name].definition, lines_of(text)
            if definition and findings:
                # What is wrong whatever the data was reported, or waived, at the definition.
                baseline = program.module_of(definition, False)
                known = {own[:2] for own in check()[baseline or name]}
                findings = [own for own in findings if own[:2] not in known]
                lines = lines_of(definition.code)
            for line, code, message in findings:
                tree = definition.tree if definition else cell.tree
                place = f"{label}, line {line}"
                if definition:
                    number = line + definition.first_line - 1
                    place = f"{definition.label}, line {number}, in {definition.name}"
                blocks = code != "tensor-internal" and not _is_caught(tree, line, code)
                source = lines[line - 1] if 0 < line <= len(lines) else ""
                yield Mistake(place, source, code, message, blocks and line > 0)


def _is_inert(statement: ast.stmt) -> bool:
    """An import, or what stands for a magic."""
    return (
        isinstance(statement, ast.Import | ast.ImportFrom) or ast.unparse(statement) == "eval('')"
    )


def _is_one_magic(tree: ast.AST) -> bool:
    """IPython takes some without their `%`, which look like broken Python."""
    return ast.unparse(tree).startswith("get_ipython().") and len(getattr(tree, "body", ())) == 1


def _is_caught(tree: ast.Module, line: int, code: str) -> bool:
    """Whether the code around a line expects its error."""
    classes = [getattr(errors, name) for name in errors.__all__]
    names = _CATCHERS | {
        base.__name__ for cls in classes if cls.code == code for base in cls.__mro__
    }
    for node in ast.walk(tree):
        catchers: list[ast.AST | None] = []
        if isinstance(node, ast.Try):
            catchers = [
                own.type for own in node.handlers if not isinstance(own.body[-1], ast.Raise)
            ]
        elif isinstance(node, ast.With):
            catchers = [item.context_expr for item in node.items]
        else:
            continue
        if node.body[0].lineno <= line <= (node.body[-1].end_lineno or 0):
            parts = [part for own in catchers if own for part in ast.walk(own)]
            if None in catchers or any(
                getattr(p, "id", getattr(p, "attr", "")) in names for p in parts
            ):
                return True
    return False


def _hooks(extension: Extension) -> dict[str, Any]:
    return {"pre_run_cell": extension.before, "post_run_cell": extension.after}


def load_ipython_extension(shell: Any) -> None:
    extension = Extension(shell)
    shell.ast_transformers.insert(0, extension)
    for event, hook in _hooks(extension).items():
        shell.events.register(event, hook)
    shell.register_magic_function(extension.magic, "line", "gradten")
    atexit.register(extension.stop)
    try:
        extension.start()
    except OSError as error:
        _say(f"the checker cannot start: {error}")


def unload_ipython_extension(shell: Any) -> None:
    for extension in [own for own in shell.ast_transformers if isinstance(own, Extension)]:
        shell.ast_transformers.remove(extension)
        for event, hook in _hooks(extension).items():
            shell.events.unregister(event, hook)
        del shell.magics_manager.magics["line"]["gradten"]
        atexit.unregister(extension.stop)
        extension.stop()
