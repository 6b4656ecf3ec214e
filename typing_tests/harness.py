"""Checking and running the programs in `programs/`, whose comments say what must come out.

    reveal_type(x.mT)  # is: float32[8, batch=32]
    x @ x  # tensor-shape: matmul: inner dims differ: 8 and batch=32

The checker must give just these, and nothing else. Each top-level statement is then run. A revealed
type must be true of the value, and a refusal must be raised with all of the checker's words. One
that only the checker makes, or that stands within a function, is marked `# static tensor-shape:
...`. The comment `# raises: ...` marks what only the run time can find, or names one of Python's
own exceptions. A line that ends in `...` gives the start of the text. A file whose first line has
`--strict` is also checked for `tensor-unchecked`.
"""

import ast
import io
import os
import re
import subprocess
import sys
import tokenize
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from gradten._checker import Project, analyse

ROOT = Path(__file__).parent.parent
PROGRAMS = Path(__file__).parent / "programs"
CACHE = ROOT / ".mypy_cache" / "typing_tests"
_COMMENT = re.compile(r"# (static )?(is|raises|[a-z]+(?:-[a-z]+)+|index|misc|operator): (.*)")


class Message(NamedTuple):
    line: int
    kind: str
    text: str
    static: bool = False

    def fits(self, line, kind, text):
        wanted = self.text.removesuffix("...")
        same = text.startswith(wanted) if wanted != self.text else text.split("\n")[0] == wanted
        return (line, kind) == (self.line, self.kind) and same


def expected_in(source):
    return [
        Message(token.start[0], match[2], match[3], bool(match[1]))
        for token in tokenize.generate_tokens(io.StringIO(source).readline)
        if token.type == tokenize.COMMENT
        for part in re.split(r"  (?=# )", token.string)
        if (match := _COMMENT.fullmatch(part))
    ]


def program_of(page):
    """A file with the Python blocks of a Markdown page, each line at its own number."""
    lines, inside = [], False
    for line in page.read_text(encoding="utf-8").splitlines():
        lines.append(line if inside and line != "```" else "")
        inside = line == "```python" if line.startswith("```") else inside
    path, text = CACHE / "pages" / f"page_{page.stem.lower()}.py", "\n".join(lines)
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Several test processes may do this at once.
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    return path


def gradten(*arguments, cwd=ROOT, **environment):
    """Run the command, as a user does."""
    return subprocess.run(
        [sys.executable, "-m", "gradten", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        encoding="utf-8",
    )


def findings(path, strict=False):
    """What the checker finds in one file, in this process. A report of its own fault is kept."""
    project = Project([str(path.parent)])
    report = analyse(project, [project.source(str(path))], strict=strict)
    return [
        Message(own.place.line, "is", revealed[1])
        if (revealed := re.fullmatch(r'Revealed type is "(.*)"', own.message))
        else Message(own.place.line, own.code, own.message)
        for own in report.findings
    ]


def parse(output, cwd=ROOT):
    found = defaultdict(list)
    for file, line, text in re.findall(r"^(.+?):(\d+): (.*)$", output, re.MULTILINE):
        messages = found[(Path(cwd) / file).resolve()]
        if error := re.fullmatch(r"error: (.*?)(?:  \[([a-z-]+)\])?", text):
            messages.append(Message(int(line), error[2], error[1]))
        elif revealed := re.fullmatch(r'note: Revealed type is "(.*)"', text):
            messages.append(Message(int(line), "is", revealed[1]))
        elif text.startswith("note:   ") and messages:
            joined = f"{messages[-1].text}\n{text.removeprefix('note: ')}"
            messages[-1] = messages[-1]._replace(text=joined)
    return found


def run_statements(path):
    """For each top-level statement its lines, what it raised, and what it revealed by line."""
    name = f"program_{path.stem}"
    module = sys.modules[name] = type(sys)(name)
    revealed = []

    def reveal_type(value):
        revealed.append((sys._getframe(1).f_lineno, value))
        return value

    tree = ast.parse(path.read_text(encoding="utf-8"))
    lazy = any(getattr(node, "module", "") == "__future__" for node in tree.body)
    flags = __import__("__future__").annotations.compiler_flag if lazy else 0
    for node in tree.body:
        code = compile(ast.Module([node], []), str(path), "exec", flags)
        module.reveal_type, error = reveal_type, None
        try:
            exec(code, vars(module))
        except Exception as raised:
            error = raised
        yield range(node.lineno, node.end_lineno + 1), error, list(revealed)
        revealed.clear()
