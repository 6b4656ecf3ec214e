"""`gradten check` on notebooks."""

import json

import pytest

from gradten._frontends.cli import main
from typing_tests import harness


def write(path, *cells, language="python"):
    kinds = [("markdown", c[1:]) if c.startswith("*") else ("code", c) for c in cells]
    content = [{"cell_type": kind, "source": text.splitlines(True)} for kind, text in kinds]
    metadata = {"kernelspec": {"language": language}}
    path.write_text(json.dumps({"cells": content, "metadata": metadata, "nbformat": 4}))


def function(size):
    return f'def f(x: Float[Tensor, "{size}"]) -> None: ...'


def test_a_folder_is_reported_by_cell_and_line(tmp_path):
    (tmp_path / "work" / ".ipynb_checkpoints").mkdir(parents=True)
    (tmp_path / "work" / "near.py").write_text("import gradten as gt\nw = gt.zeros(3)\nw.sum(1)\n")
    (tmp_path / "work" / ".ipynb_checkpoints" / "old.ipynb").write_text("{")
    write(tmp_path / "work" / "other.ipynb", "x <- 1", language="R")
    write(
        tmp_path / "work" / "my notes.ipynb",
        "*A title",
        "%load_ext gradten\nimport asyncio, gradten as gt\nfrom gradten import Float, Tensor",
        f"from near import w\n{function(3)}\nf(w)\nfiles = !ls\ndisplay(files)",
        "%%bash\nx @ w",
        f"{function(4)}\nawait asyncio.sleep(0)\nf(gt.zeros(4))\nf(w)",
        f"%%time\nimport gradten as gt\n{function(5)}\n\nn = 4\n%time gt.zeros(n) @ w",
    )
    run = harness.gradten("check", ".", cwd=tmp_path)
    errors = sorted(line for line in run.stdout.splitlines() if ": error: " in line)
    assert [line.replace("\\", "/").split(": ")[:3] for line in errors] == [
        ["work/my notes.ipynb:cell 5:4", "error", "f"],
        ["work/my notes.ipynb:cell 6:6", "error", "matmul"],
        ["work/near.py:3", "error", "sum"],
    ], run.stdout + run.stderr
    assert (run.returncode, run.stderr) == (1, "")
    assert "__" not in run.stdout


def test_a_cell_with_bad_syntax_leaves_the_others_checked(tmp_path):
    write(tmp_path / "a.ipynb", "x = 1\ny = (", "import gradten as gt\ngt.zeros(2).sum(1), y")
    run = harness.gradten("check", ".", "--output=json", cwd=tmp_path)
    found = [json.loads(line) for line in run.stdout.splitlines()]
    assert [(own["file"], own["cell"], own["line"], own["code"]) for own in found] == [
        ("a.ipynb", 1, 2, "syntax"),
        ("a.ipynb", 2, 2, "tensor-shape"),
    ]
    assert run.returncode == 1


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Gives the lines that the command prints for a notebook with these cells."""
    monkeypatch.chdir(tmp_path)

    def check(*cells):
        write(tmp_path / "a.ipynb", *cells)
        main(["check", "--no-error-summary", "a.ipynb"])
        return capsys.readouterr().out.splitlines()

    return check


def test_a_call_is_followed_into_another_cell_which_the_notes_name(check):
    lines = check("import gradten as gt", "*Text", "def f(x):\n    x @ x", "\n\nf(gt.zeros(2, 3))")
    assert lines[0].startswith("a.ipynb:cell 3:2: error: matmul")
    assert lines[-1] == "a.ipynb:cell 3:2: note: called from a.ipynb:cell 4:3"


@pytest.mark.parametrize("unseen", ["%run setup.py", "x = gt.zeros(3, 3", "%store -r"])
def test_unseen_code_may_define_and_change_any_variable(check, unseen):
    cells = "import gradten as gt\nx = gt.zeros(2, 3)", "x @ x\nprint(fresh)"
    assert [line.split()[-1] for line in check(*cells) if ": error: " in line] == [
        "[tensor-shape]",
        "[name-defined]",
    ]
    lines = check(cells[0], unseen, cells[1], "gt.zeros(2).sum(1)")
    places = [
        line.split(": ")[0] for line in lines if ": error: " in line and "[syntax]" not in line
    ]
    assert places == ["a.ipynb:cell 4:1"]


def test_a_timed_cell_is_checked_with_the_variables_of_its_time(check):
    first, second = "import gradten as gt\nx = gt.zeros(2, 3)", "x = gt.zeros(3, 3)"
    lines = check(first, "%%timeit\nx @ x", second, "%%timeit\nx = gt.zeros(1, 2)", "x @ x")
    assert [line.split(": ")[0] for line in lines if ": error: " in line] == ["a.ipynb:cell 2:2"]


def test_an_error_may_be_ignored_in_a_cell(check):
    assert check("import gradten as gt", "gt.zeros(2).sum(1)  # type: ignore[tensor-shape]") == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "it is not JSON"),
        (b'{"cells": [\n<<<<<<< HEAD', "it is not JSON: Expecting value: line 2"),
        (b'{"cells": "\xff"}', "it is not JSON"),
        (b"[" * 100_000, "it is not JSON"),
        (b"[]", "it has no list of cells"),
        (b'{"cells": {}}', "it has no list of cells"),
        (b'{"worksheets": []}', "its format is older than 4"),
        (b'{"cells": [3]}', "cell 1 is no code, markdown or raw cell"),
        (b'{"cells": [{"cell_type": "code"}]}', "cell 1 has no text"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 has no text"),
        (b'{"metadata": {"language_info": {"name": "julia"}}}', "its language is 'julia'"),
        (None, "No such file"),
    ],
    ids=range(12),
)
def test_a_malformed_notebook_is_named(tmp_path, capsys, content, reason):
    path = tmp_path / "bad.ipynb"
    if content is not None:
        path.write_bytes(content)
    assert main(["check", str(path)]) == 2
    assert f"gradten: cannot read {path}: {reason}" in capsys.readouterr().err
