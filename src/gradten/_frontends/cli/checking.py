"""`gradten check`: read the files, hand them to the checker, and print what it finds."""

from __future__ import annotations

import argparse
import ast
import os
import sys
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING

from gradten._checker import Project, analyse
from gradten._checker.sources import Source
from gradten._frontends.cli import messages, searching
from gradten._frontends.cli.messages import Message

if TYPE_CHECKING:
    from gradten._frontends.cli.notebooks import Notebook

_FORMATS = {None: Message.as_text, "json": Message.as_json, "github": Message.as_github}


class Inputs:
    """The files that some paths hold, parsed, and what went wrong in reading the others."""

    def __init__(self, paths: list[str], excluded: list[str]) -> None:
        self.project = make_project(paths)
        self.files: list[Source] = []
        self.notebooks: dict[str, Notebook] = {}
        self.syntax_errors: list[Message] = []
        """One for each Python file that cannot be parsed. A notebook holds those of its cells."""
        self.problems: list[str] = []
        search = searching.Search(excluded, self.problems)
        self.folders = search.folders
        for path in paths:
            found = search.find(path)
            for file in found.python:
                self._read_python(file)
            if found.notebooks:
                self._read_notebooks(found.notebooks, is_all=not found.python)

    @property
    def runnable(self) -> list[Source]:
        """The files without the stubs, which hold no code to run."""
        return [source for source in self.files if not source.path.endswith(".pyi")]

    def _read_python(self, path: str) -> None:
        try:
            source = self.project.source(path)
            _compile(source)
        except OSError as error:
            self.problems.append(f"cannot read {path}: {error.strerror or error}")
        except SyntaxError as error:
            self.syntax_errors.append(messages.from_syntax_error(path, error))
        else:
            self.files.append(source)

    def _read_notebooks(self, paths: list[str], is_all: bool) -> None:
        """Notebooks in other languages are skipped, unless they are all that a path holds."""
        from gradten._frontends.cli import notebooks

        foreign = []
        for path in paths:
            try:
                self.notebooks[path] = notebooks.Notebook(path)
                self.project.add(self.notebooks[path])
            except notebooks.NotPythonError as error:
                foreign.append(f"cannot read {path}: {error}")
            except notebooks.NotebookError as error:
                self.problems.append(f"cannot read {path}: {error}")
        if is_all and len(foreign) == len(paths):
            self.problems += foreign


def make_project(paths: list[str]) -> Project:
    """Imports are looked up in the folders that are checked, as well as in the current one."""
    folders = [path for path in paths if os.path.isdir(path)]
    # A package's modules are imported through the package.
    tops = [".", *(own for own in folders if not os.path.isfile(os.path.join(own, "__init__.py")))]
    listed = filter(None, os.environ.get("MYPYPATH", "").split(os.pathsep))
    return Project([*(root for top in tops for root in (top, os.path.join(top, "src"))), *listed])


def _compile(source: Source) -> None:
    """Raise the `SyntaxError` that only the compiler finds, as for a stray `return`."""
    with warnings.catch_warnings(action="ignore"), suppress(RecursionError, MemoryError):
        compile(source.tree, source.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def check(options: argparse.Namespace) -> int:
    return check_inputs(Inputs(options.paths, options.exclude), options)


def check_inputs(inputs: Inputs, options: argparse.Namespace) -> int:
    """The exit status is 1 if there is an error, and 2 if some file could not be checked."""
    for problem in dict.fromkeys(inputs.problems):
        print(f"gradten: {problem}", file=sys.stderr)
    notebooks = inputs.notebooks
    report = analyse(inputs.project, [*inputs.runnable, *notebooks.values()], strict=options.strict)
    found = list(map(messages.from_finding, report.findings))
    is_complete = not (inputs.problems or inputs.syntax_errors)
    if options.mypy:
        from gradten._frontends.cli import with_mypy

        outcome = with_mypy.run_mypy(inputs.files, notebooks.values(), options)
        found = with_mypy.merge(found, outcome.messages, report)
        is_complete = is_complete and outcome.is_complete
    screen = None
    if not options.output and (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")):
        from gradten._frontends.cli import terminal

        screen = terminal.Terminal()
        read = {source.path: source for source in inputs.project.sources.values()}
        found = [terminal.with_excerpt(x, read[x.file]) if x.file in read else x for x in found]
    found = [
        *inputs.syntax_errors,
        *(error for notebook in notebooks.values() for error in notebook.syntax_errors),
        *(
            notebooks[message.file].locate(message) if message.file in notebooks else message
            for message in found
            if message.severity != "error" or message.code not in options.disable_error_code
        ),
    ]
    for message in found:
        print(screen.format_message(message) if screen else _FORMATS[options.output](message))
    has_errors = any(message.severity == "error" for message in found)
    if (has_errors or is_complete) and not (options.output or options.no_error_summary):
        file_count = len(inputs.files) + len(inputs.syntax_errors) + len(notebooks)
        summary = messages.summarise(found, file_count)
        print(screen.format_summary(summary, has_errors) if screen else summary)
    return int(has_errors) if is_complete else 2
