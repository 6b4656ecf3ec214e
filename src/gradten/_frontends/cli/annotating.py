"""`gradten annotate`: print the inferred shape strings as a diff, or write them to the files."""

from __future__ import annotations

import argparse
import difflib
import os
import sys
from collections.abc import Iterator

from gradten._atomic import replace_file
from gradten._checker.project import read_file
from gradten._checker.sources import Source, encoding_of
from gradten._frontends.annotate import EditingError, annotate_files
from gradten._frontends.cli.checking import Inputs
from gradten._frontends.cli.messages import count_of

_WRITE_BITS = 0o222


def annotate(options: argparse.Namespace) -> int:
    """The exit status is 2 if some file could not be read or written."""
    inputs = Inputs(options.paths, options.exclude)
    sources = inputs.runnable
    problems = [*inputs.problems, *(error.as_text() for error in inputs.syntax_errors)]
    if inputs.notebooks and not sources:
        problems.append("a notebook is not annotated; name the .py files that it imports too")
    texts: dict[str, str] = {}
    try:
        if not problems:
            texts = annotate_files(inputs.project, sources, list(inputs.notebooks.values()))
    except EditingError as error:
        problems.append(str(error))
    for problem in dict.fromkeys(problems):
        print(f"gradten: {problem}", file=sys.stderr)
    if problems:
        # A file that is left out may hold calls which the new signatures would refuse.
        print("gradten: nothing was annotated", file=sys.stderr)
        return 2
    status = changed = 0
    for source in sources:
        if (text := texts.get(os.path.abspath(source.path))) is None:
            continue
        try:
            old, new = _contents(source, text)
            if options.write:
                _write(source.path, new)
            else:
                sys.stdout.flush()
                sys.stdout.buffer.writelines(_diff(source.path, old, new))
            changed += 1
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            print(f"gradten: cannot change {source.path}: {reason}", file=sys.stderr)
            status = 2
    sys.stdout.flush()
    files = count_of(changed, "file")
    if changed:
        done = f"Annotated {files}" if options.write else f"Add --write to change {files}"
        print(done, file=sys.stderr)
    elif not status:
        print("Nothing to add. Shapes come from the calls in the given files", file=sys.stderr)
    return status


def _contents(source: Source, text: str) -> tuple[bytes, bytes]:
    """The bytes of the file, and those of its new text in the same encoding."""
    old = read_file(source.path)
    encoding = encoding_of(old)
    if old.decode(encoding, "surrogateescape") != source.text:
        raise OSError("it was changed while gradten was reading it")
    if source.text.encode(encoding, "surrogateescape") != old:
        raise OSError(f"writing it as {encoding} would change other characters too")
    return old, text.encode(encoding, "surrogateescape")


def _diff(path: str, old: bytes, new: bytes) -> Iterator[bytes]:
    """A diff in the file's own encoding and line ends, so that `patch` and git can apply it."""
    name = os.fsencode(path) + b"\t" * (" " in path)
    lines = (content.splitlines(keepends=True) for content in (old, new))
    for line in difflib.diff_bytes(difflib.unified_diff, next(lines), next(lines), name, name):
        yield line if line.endswith((b"\n", b"\r")) else line + b"\n\\ No newline at end of file\n"


def _write(path: str, content: bytes) -> None:
    """The file has either its old content or its new one, whenever the process is killed."""
    # Root may write to any file, so the mode is tested too.
    if not (os.access(path, os.W_OK) and os.stat(path).st_mode & _WRITE_BITS):
        raise OSError("it is read-only")
    with replace_file(path) as file:
        file.write(content)
