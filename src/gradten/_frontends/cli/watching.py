"""`gradten check --watch`: check again whenever a file changes, until the user interrupts."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

import watchfiles

from gradten._frontends.cli.checking import Inputs, check_inputs
from gradten._frontends.cli.searching import PYTHON_SUFFIXES

_SUFFIXES = (*PYTHON_SUFFIXES, ".ipynb")
_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_TIMEOUT_MILLISECONDS = 200
_CLOCK_LAG_SECONDS = 0.02
"""A file's time comes from a coarse clock, which lags behind `time.time`."""


def watch(options: argparse.Namespace) -> NoReturn:
    # Python drops an exception that is raised while an object is freed, so Ctrl+C is also noted.
    interrupted = threading.Event()

    def interrupt(*_: object) -> NoReturn:
        interrupted.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    while not interrupted.is_set():
        if sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not options.output:
            print(_CLEAR_SCREEN, end="", flush=True)
        started = time.time() - _CLOCK_LAG_SECONDS
        inputs = Inputs(options.paths, options.exclude)
        check_inputs(inputs, options)
        sys.stdout.flush()
        print("Waiting for changes. Press Ctrl+C to stop.", file=sys.stderr, flush=True)
        named = [*options.paths, *inputs.project.sources, *(x.file for x in inputs.syntax_errors)]
        files = {form(path) for path in named for form in (os.path.abspath, os.path.realpath)}
        folders = {*map(os.path.abspath, inputs.folders), *map(os.path.dirname, files)}
        del inputs
        gc.collect()
        _wait(files, folders, started, interrupted)
    raise KeyboardInterrupt


def _wait(files: set[str], folders: set[str], since: float, stop: threading.Event) -> None:
    """Folders are watched in place of files, since many editors save by replacing the file."""

    def matters(_: watchfiles.Change, path: str) -> bool:
        is_hidden = os.path.basename(path).startswith((".", "__pycache__"))
        is_source = path.lower().endswith(_SUFFIXES) or os.path.isdir(path)
        return path in files or (is_source and not is_hidden)

    unwatched = files | folders
    with suppress(FileNotFoundError):  # A folder has just been removed, which is a change too.
        for changes in watchfiles.watch(
            *set(map(_nearest_folder, folders)),
            watch_filter=matters,
            stop_event=stop,
            recursive=False,
            rust_timeout=_TIMEOUT_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            # The watcher knows nothing of what was saved while the check was running.
            if changes or any(_is_newer(path, since) for path in unwatched):
                return
            unwatched = set()


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path) and os.path.dirname(path) != path:
        path = os.path.dirname(path)
    return path


def _is_newer(path: str, since: float) -> bool:
    with suppress(OSError):
        return since <= os.stat(path).st_mtime <= time.time()
    return False
