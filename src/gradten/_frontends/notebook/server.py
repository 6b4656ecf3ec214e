"""The process that runs mypy for a kernel. It reads and writes one JSON object a line."""

from __future__ import annotations

import json
import os
import re
import sys
import threading
from importlib import metadata
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from gradten._frontends.notebook.origins import INSTALLED, Stamp, stamp_of

if TYPE_CHECKING:
    from gradten.mypy._session import Finding, Session

_STANDARD = (
    "abc asyncio collections.abc contextlib copy dataclasses enum functools itertools math "
    "operator random time typing"
)
_LIBRARIES = ("gradten", "numpy", "jaxtyping", "beartype", "typing_extensions", "ml_dtypes")
_MAX_MODULES = 1000


def _unrelated_packages() -> set[str]:
    """Those that do not depend on gradten. Reading PyTorch's types would take a minute."""
    uses = re.compile(r"gradten(?![\w.-])", re.IGNORECASE)
    return {
        package
        for package, owners in metadata.packages_distributions().items()
        if package not in (*_LIBRARIES, *sys.stdlib_module_names)
        and package.isidentifier()
        and not any(uses.match(own) for owner in owners for own in metadata.requires(owner) or ())
    }


class Server:
    def __init__(self) -> None:
        self._unrelated = _unrelated_packages()
        self._session: Session | None = None
        self._followed: set[str] = set()
        self._setting: tuple[list[str], list[str]] = [], []
        self._stamps: dict[str, Stamp] = {}
        self._findings: dict[str, list[Finding]] = {}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """The findings in each of the modules. The one named `cell` is not kept."""
        from mypy.errors import CompileError

        notes = self._prepare(request)
        assert self._session is not None
        found = {}
        for name, text in request["modules"].items():
            try:
                if name not in self._findings:
                    self._findings[name] = self._session.add(name, text)
            except CompileError as error:
                reason = error.messages[0].partition("error: ")[2]
                return {"failure": f"mypy cannot read it: {reason}"}
            found[name] = self._findings[name]
        if self._findings.pop(cell := request.get("cell", ""), None) is not None:
            self._session.remove(cell)
        return {"findings": found, "notes": notes}

    def _prepare(self, request: dict[str, Any]) -> list[str]:
        """Build again if the user's own modules are new or have changed."""
        from mypy.errors import CompileError

        wanted = {
            name
            for name in request["imports"]
            if (package := name.partition(".")[0]) not in self._unrelated
            and package not in sys.stdlib_module_names
            and (self._session is None or name not in self._session)
        }
        setting = request["path"], request["outdated"]
        if (
            self._session is not None
            and wanted <= self._followed
            and setting == self._setting
            and len(self._findings) < _MAX_MODULES
            and all(stamp_of(path) == stamp for path, stamp in self._stamps.items())
        ):
            return []
        self._followed |= wanted
        self._setting, self._session, self._findings, self._stamps = setting, None, {}, {}
        skipped, notes = [*request["outdated"]], []
        while self._session is None:
            try:
                self._session = self._build(request["path"], skipped)
            except CompileError as error:
                if error.module_with_blocker in (None, *skipped):
                    raise
                skipped.append(error.module_with_blocker)
                notes.append(f"{skipped[-1]} is unchecked: {error.messages[0]}")
        return notes

    def _build(self, path: list[str], skipped: list[str]) -> Session:
        from mypy.main import process_options

        from gradten._frontends.cli.with_mypy import mypy_arguments
        from gradten._frontends.user_rules import load_user_rules
        from gradten.mypy._session import Session

        load_user_rules()
        _, options = process_options(mypy_arguments([], "gradten-notebook"), require_targets=False)
        options.mypy_path += [
            folder for folder in path if folder not in sys.path and os.path.isdir(folder)
        ]
        skip: dict[str, object] = {"follow_imports": "skip", "follow_imports_for_stubs": True}
        for pattern in (*(f"{name}.*" for name in self._unrelated), *skipped):
            options.per_module_options[pattern] = skip
        session = Session(
            options,
            [*_STANDARD.split(), *_LIBRARIES, "gradten._frontends.cells", *sorted(self._followed)],
        )
        own = [file for file in session.files().values() if not file.startswith(INSTALLED)]
        self._stamps = {file: stamp_of(file) for file in own}
        return session


def main() -> None:
    # A module of rules may print.
    replies = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    requests: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin.buffer:
            requests.put(line)
        # The kernel has ended, perhaps killed, and perhaps while mypy is at work.
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    server: Server | None = None
    while True:
        request = json.loads(requests.get())
        try:
            server = server or Server()
            reply = server.answer(request)
        except (Exception, SystemExit) as error:
            server, reply = None, {"failure": f"{type(error).__name__}: {error}"}
        print(json.dumps({"id": request["id"], **reply}), file=replies, flush=True)
