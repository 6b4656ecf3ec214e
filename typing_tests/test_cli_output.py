"""How `gradten check` prints for a terminal and for GitHub, and how it watches files."""

import json
import os
import re
import signal
import subprocess
import sys
import threading

import pytest

from gradten._frontends.cli import main

START = "import gradten as gt\nx = gt.zeros(2, 3)\n"
COLOUR = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "FORCE_COLOR", "TERM"):
        monkeypatch.delenv(name, raising=False)

    def check(text, *options, name="a.py", is_terminal=False, **variables):
        (tmp_path / name).write_bytes(text.encode())
        monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
        for key, value in variables.items():
            monkeypatch.setenv(key, value)
        main(["check", name, *options])
        return capsys.readouterr().out

    return check


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("y = (x + 1) @ x", ["3 | y = (x + 1) @ x", "  |      ~~~~~  ^ ~"]),
        ("gt.matmul(x, x)", ["3 | gt.matmul(x, x)", "  | ^^^^^^^^^ ~  ~"]),
        ("x.view(7)", ["3 | x.view(7)", "  | ~^^^^^ ~"]),
        ("é = '漢'; x @ x", ["3 | é = '漢'; x @ x", "  |           ~ ^ ~"]),
        ("if x.ndim:\r\n\tx @ x\r\n", ["4 |     x @ x", "  |     ~ ^ ~"]),
        ("(x\n  @ x)", ["3 | (x", "  |  ~", "4 |   @ x)", "  |   ^ ~"]),
        ("x @ x  # \x1b[2J", ["3 | x @ x  # \\x1b[2J", "  | ~ ^ ~"]),
    ],
)
def test_a_terminal_gets_the_line_with_its_operands_underlined(check, code, shown):
    printed = check(START + code, is_terminal=True, NO_COLOR="1")
    assert [line[2:] for line in printed.splitlines() if " | " in line] == shown
    assert "\x1b" not in printed


def test_a_line_of_a_notebook_is_numbered_within_its_cell(check):
    cells = [{"cell_type": "code", "source": source} for source in (START, "x @ x")]
    printed = check(json.dumps({"cells": cells}), name="a.ipynb", is_terminal=True, NO_COLOR="1")
    assert printed.startswith("a.ipynb:cell 2:1: error: ")
    assert "  1 | x @ x\n" in printed


@pytest.mark.parametrize(
    ("settings", "has_colour", "has_code"),
    [
        ({}, False, False),
        ({"FORCE_COLOR": ""}, False, False),
        ({"FORCE_COLOR": "1"}, True, True),
        ({"is_terminal": True}, True, True),
        ({"is_terminal": True, "NO_COLOR": ""}, True, True),
        ({"is_terminal": True, "TERM": "dumb"}, False, True),
        ({"FORCE_COLOR": "1", "NO_COLOR": "1"}, False, True),
    ],
)
def test_colour_follows_the_terminal_and_the_environment(check, settings, has_colour, has_code):
    printed = check(START + "x @ x", **settings)
    assert (bool(COLOUR.search(printed)), "x @ x" in printed) == (has_colour, has_code)
    assert COLOUR.sub("", printed).startswith("a.py:3: error: matmul: inner dims differ: 3 and 2")


def test_github_gets_one_escaped_command_for_each_message(check):
    text = START + "x @ x\nreveal_type(x)\n"
    error, note = check(text, "--output=github", name="a,b%.py", FORCE_COLOR="1").splitlines()
    assert error.startswith(
        "::error file=a%2Cb%25.py,line=3,endLine=3,title=gradten (tensor-shape)::"
        "a,b%25.py:3: matmul: inner dims differ: 3 and 2%0A"
    )
    assert note.startswith("::notice file=a%2Cb%25.py,line=4,")


def test_watching_follows_imported_files_replaced_files_and_new_folders(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "sizes.py").write_text("N = 3\n")
    (tmp_path / "code/a.py").write_text(START + "from sizes import N\nx @ gt.zeros(N)\n")
    command = [sys.executable, "-m", "gradten", "check", "--watch", "code"]
    variables = os.environ | {"FORCE_COLOR": ""}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=tmp_path, env=variables, stdout=pipe, stderr=pipe, text=True
    ) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()

        def prints(summary):
            return any(line.startswith(summary) for line in process.stdout)

        try:
            assert prints("Success")
            (tmp_path / "saved").write_text("N = 4\n")
            (tmp_path / "saved").replace(tmp_path / "sizes.py")
            assert prints("Found 1 error")
            (tmp_path / "code/more").mkdir()
            (tmp_path / "code/more/b.py").write_text("def broken(\n")
            assert prints("Found 2 errors")
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130
        finally:
            watchdog.cancel()
            process.kill()
