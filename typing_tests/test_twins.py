"""Each program in `twins/` is correct, and each of its comments makes a faulty twin.

    y = layer(x.flatten(1))  # bug: y = layer(x)

The twin has the comment's code in place of the line's. It must be refused, and must raise when it
runs. A twin that is marked `# silent bug:` must be refused although it runs. A folder with a
`main.py` is one program. The programs in `twins/research/` were written by a language model that
had seen only the manual. Their twins are not run here, and `# missed bug:` marks those that the
checker does not find.
"""

import os
import re
import sys
import warnings
from contextlib import chdir
from pathlib import Path

import pytest

from gradten._checker import Project, analyse

TWINS = Path(__file__).parent / "twins"
PROGRAMS = [
    path
    for path in sorted(TWINS.glob("*/*"))
    if path.suffix == ".py" or (path / "main.py").exists()
]
_BUG = re.compile(r"(\s*)\S.*  # (silent )?bug: (.*)")
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)


def _files(program):
    return sorted(program.rglob("*.py")) if program.is_dir() else [program]


def _errors(program, texts):
    """What `--strict` finds, but for the places at which a shape becomes unchecked."""
    files = _files(program)
    project = Project([str(program if program.is_dir() else program.parent)], texts)
    is_strict = not texts or "--strict" in files[0].read_text("utf-8")
    report = analyse(project, [project.source(str(file)) for file in files], strict=is_strict)
    return [error for error in report.errors if error.code != "tensor-unchecked"]


def _twins(program):
    for file in _files(program):
        lines = file.read_text("utf-8").split("\n")
        for index, line in enumerate(lines):
            if match := _BUG.fullmatch(line):
                text = "\n".join([*lines[:index], match[1] + match[3], *lines[index + 1 :]])
                yield f"{file.name}:{index + 1}", {str(file): text}, bool(match[2])


def _raises(path, text, monkeypatch):
    """Run a script, and give the exception that ends it, if one does."""
    script = type(sys)("__main__")
    script.__file__ = str(path)
    with monkeypatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(sys, "argv", [path.name])
        patch.setitem(sys.modules, "__main__", script)
        patch.syspath_prepend(path.parent)
        try:
            exec(compile(text, path, "exec"), vars(script))
        except Exception as error:
            return error
        finally:
            for name, module in list(sys.modules.items()):
                is_own = (vars(module).get("__file__") or "").startswith(f"{path.parent}{os.sep}")
                if is_own and module is not script:
                    del sys.modules[name]
    return None


@each_program
def test_a_correct_program_is_accepted_and_runs(program, tmp_path, monkeypatch):
    assert not _errors(program, {})
    main = program / "main.py" if program.is_dir() else program
    with chdir(tmp_path):
        assert _raises(main, main.read_text("utf-8"), monkeypatch) is None


@each_program
def test_each_twin_is_refused(program, monkeypatch):
    twins = list(_twins(program))
    assert twins
    for where, texts, is_silent in twins:
        codes = {error.code for error in _errors(program, texts)}
        assert codes, f"{where} is not refused"
        assert "tensor-internal" not in codes, where
        if program.parent.name != "research":
            error = _raises(program, texts[str(program)], monkeypatch)
            assert (error is None) == is_silent, f"{where} gave {error!r}"
