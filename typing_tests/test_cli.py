"""`gradten check` and `gradten show`, run as a user runs them."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import gradten as gt
from gradten._frontends.cli import main
from typing_tests import harness
from typing_tests.projects import python, write

GOOD = "import gradten as gt\n\nx = gt.zeros(batch=2, feature=3)\n"
BAD = GOOD + "x @ x\n"
REFUSAL = "error: matmul: inner dims differ: feature=3 and batch=2  [tensor-shape]"


def notebook(*sources, language="python"):
    cells = [{"cell_type": "code", "source": source} for source in sources]
    return json.dumps({"metadata": {"language_info": {"name": language}}, "cells": cells})


def errors_in(run):
    return [line for line in run.stdout.splitlines() if ": error: " in line]


@pytest.fixture
def gradten(tmp_path, monkeypatch, capsys):
    """Runs the command within this process, which is quicker than starting another."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPY_CACHE_DIR", str(harness.CACHE / "command"))

    def gradten(*words):
        try:
            status = main(words)
        except SystemExit as exit:
            status = exit.code
        return subprocess.CompletedProcess(words, status, *capsys.readouterr())

    return gradten


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_a_correct_file_passes_and_an_ignored_error_too(gradten, tmp_path):
    write(tmp_path, good=GOOD, ignored=GOOD + "x @ x  # type: ignore[tensor-shape]\n")
    run = gradten("check", "good.py", "ignored.py")
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout == "Success: no issues found in 2 source files\n"


def test_a_named_file_is_checked_as_what_it_holds(gradten, tmp_path):
    notebooks, scripts = ["A.IPYNB", "b.ipynb.txt", "c.json", "d", "e.py"], ["F.PY", "g", "h.old"]
    for name in notebooks + scripts:
        (tmp_path / name).write_text(notebook(BAD) if name in notebooks else BAD)
    run = gradten("check", *notebooks, *scripts)
    places = [f"{name}:cell 1:4" for name in notebooks] + [f"{name}:4" for name in scripts]
    assert sorted(errors_in(run)) == sorted(f"{at}: {REFUSAL}" for at in places)


def test_no_source_in_a_folder_is_passed_over(gradten, tmp_path):
    for folder in ("project/train", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "project" / "linked").symlink_to(tmp_path / "elsewhere")
    faulty = ["LOUD.PY", "stubbed.py", "train.py", "NOTES.IPYNB", "linked/far.ipynb"]
    for name in [*faulty, "stubbed.pyi", "train/steps.py", "left_out.PY"]:
        text = GOOD if name in ("stubbed.pyi", "train/steps.py") else BAD
        (tmp_path / "project" / name).write_text(notebook(text) if "ipy" in name.lower() else text)
    run = gradten("check", "project", "--exclude=left_out")
    assert (run.returncode, run.stderr) == (1, "")
    assert run.stdout.count(REFUSAL) == len(errors_in(run)) == len(faulty)
    assert "Success" not in run.stdout
    assert all(f"project/{name}:" in run.stdout for name in faulty)


def test_a_notebook_may_be_asynchronous_at_its_top_level(gradten, tmp_path):
    setup = GOOD + (
        "import asyncio\nfrom collections.abc import AsyncIterator\n"
        "async def stream() -> AsyncIterator[int]:\n    yield 1\n"
    )
    forms = [
        "async for n in \\\n        stream():\n    {}",
        "async with asyncio.timeout(1):  # A comment.\n    {}",
        "[{} async for n in stream()]",
        "{{n: {} async for n in stream()}}",
        "if x.ndim:\n    {{{} async for n in stream()}}",
        "[await asyncio.sleep(0, {}) for n in range(2)]",
    ]
    for name, code in (("good", "x + x"), ("bad", "x @ x")):
        cells = [form.format(code) for form in forms]
        (tmp_path / f"{name}.ipynb").write_text(notebook(setup, *cells))
    plain = ["def f():\n    async for n in stream(): pass", "def g():\n    await stream()"]
    (tmp_path / "plain.ipynb").write_text(notebook(setup, forms[0].format("n"), *plain))
    lines = errors_in(gradten("check", "good.ipynb", "bad.ipynb", "plain.ipynb"))
    assert [line.split(": error")[0] for line in lines if "[syntax]" in line] == [
        "plain.ipynb:cell 3:2",
        "plain.ipynb:cell 4:2",
    ]
    assert [line.split(":")[:2] for line in lines if "[syntax]" not in line] == [
        ["bad.ipynb", f"cell {number + 2}"] for number in range(len(forms))
    ]


def test_the_cells_after_one_that_stops_are_checked(gradten, tmp_path):
    stops = ["raise SystemExit", "assert False, 'stop'", "import sys\nsys.exit(0)", "x; exit()"]
    (tmp_path / "stops.ipynb").write_text(notebook(GOOD, *stops, "x @ x"))
    run = gradten("check", "stops.ipynb")
    assert errors_in(run) == [f"stops.ipynb:cell 6:1: {REFUSAL}"]


def test_a_folder_is_searched(gradten, tmp_path):
    (deep := tmp_path / "my project" / "models").mkdir(parents=True)
    write(deep, bad=BAD, good=GOOD, misignored=GOOD + "x @ x  # type: ignore[tensor-dtype]\n")
    run = gradten("check", "my project")
    assert (run.returncode, run.stderr) == (1, "")
    assert f"bad.py:4: {REFUSAL}" in run.stdout
    assert f"misignored.py:4: {REFUSAL}" in run.stdout
    assert "Found 2 errors in 2 files (checked 3 source files)" in run.stdout


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "required"),
        ("check", "PATH"),
        ("check absent.py", "absent.py"),
        ("check empty", "no .py[i] files"),
        ("check unfinished.py", "unfinished.py:1: error"),
        ("check --no-such-option good.py", "--no-such-option"),
        ("check --warn-unreachable good.py", "add --mypy"),
        ("check --enable-error-code=truthy-bool good.py", "add --mypy"),
        ("check --exclude=( good.py", "no regular expression"),
        ("check --output=xml good.py", "invalid choice"),
        ("check stray.py", "stray.py:1: error: 'return' outside function  [syntax]"),
        ("show absent.py", "cannot read absent.py"),
        ("show empty", "cannot read empty"),
        ("show unfinished.py", "unfinished.py:1: error"),
        ("show good.py unfinished.py", "unfinished.py"),
        ("check --rules=leaving good.py", "leaving"),
        ("show binary.py", "cannot read binary.py"),
        ("check good.py README.md", "cannot check README.md: it is neither"),
        ("check config.json", "cannot check config.json"),
        ("check good.py statistics", "its language is 'R'"),
        ("show config.json", "cannot show config.json"),
        ("show statistics/one.ipynb", "it is a notebook"),
    ],
)
def test_what_cannot_be_checked_gives_status_2(gradten, tmp_path, words, complaint):
    (tmp_path / "empty").mkdir()
    (tmp_path / "README.md").write_text("# Notes\n")
    (tmp_path / "config.json").write_text('{"width": 3}')
    (tmp_path / "statistics").mkdir()
    (tmp_path / "statistics" / "one.ipynb").write_text(notebook("1", language="R"))
    (tmp_path / "binary.py").write_bytes(b"\n\n\xff\xfe\x00")
    write(tmp_path, unfinished="def f(:\n", good=GOOD, leaving="raise SystemExit(0)")
    write(tmp_path, stray="return 1")
    run = gradten(*words.split())
    assert run.returncode == 2
    assert complaint in run.stdout + run.stderr
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", "[tool.gradten]\nrules = ["),
        ("pyproject.toml", "[tool.gradten]\nrules = 3"),
        ("mypy.ini", "rules = without_a_section"),
    ],
)
def test_malformed_settings_are_named(gradten, tmp_path, name, text):
    write(tmp_path, good=GOOD)
    (tmp_path / name).write_text(text)
    run = gradten("check", "good.py")
    assert run.returncode == 2
    assert name in run.stderr
    assert "Traceback" not in run.stderr


def test_the_version(gradten):
    assert gradten("--version").stdout == f"gradten {gt.__version__}\n"


def test_a_folder_that_cannot_be_written_gets_no_cache(tmp_path):
    """Permissions do not bind root, so the test also says what `os.access` answers."""
    write(tmp_path, plain="x: int = 'text'\n")
    code = (
        "import os, sys; from gradten._frontends.cli import main; os.access = lambda *_: False;"
        "sys.exit(main(['check', '--mypy', 'plain.py']))"
    )
    tmp_path.chmod(0o555)
    try:
        run = python(tmp_path, "-c", code)
    finally:
        tmp_path.chmod(0o755)
    assert (run.returncode, run.stderr) == (1, "")
    assert "plain.py:1: error: Incompatible types" in run.stdout
    assert os.listdir(tmp_path) == ["plain.py"]


def imported_by(*words, cwd):
    run = harness.gradten(*words, cwd=cwd, PYTHONPROFILEIMPORTTIME="1")
    return {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}


@pytest.mark.parametrize("command", ["check", "show"])
def test_checking_loads_neither_mypy_nor_an_array_library(tmp_path, command):
    write(tmp_path, bad="import numpy, transformers\n" + BAD + "gt.nn.Linear(3, 4)(x).relu()\n")
    imported = imported_by(command, "bad.py", cwd=tmp_path)
    assert "gradten._rules.common.table" in imported
    heavy = {"mypy", "numpy", "numba", "scipy", "beartype", "jaxtyping", "transformers"}
    assert not imported & heavy


def test_the_version_and_the_help_do_not_load_the_checker(tmp_path):
    for words in (["--version"], ["check", "--help"]):
        imported = imported_by(*words, cwd=tmp_path)
        assert "gradten._frontends.cli" in imported
        assert "gradten._checker" not in imported


def test_checking_runs_none_of_the_users_code(tmp_path):
    """Not even a file that has the name of a module which the checker itself imports."""
    marking = "open('ran', 'w').close()\n"
    write(tmp_path, train="import helper\n" + marking + BAD)
    write(tmp_path, **dict.fromkeys(["helper", "argparse", "dataclasses", "token"], marking))
    assert errors_in(harness.gradten("check", ".", cwd=tmp_path)) == [f"train.py:6: {REFUSAL}"]
    assert not (tmp_path / "ran").exists()


def test_an_error_in_a_called_file_is_printed_with_its_notes(gradten, tmp_path):
    write(tmp_path, layers="def square(x):\n    return x @ x\n")
    write(tmp_path, train=GOOD + "from layers import square\nreveal_type(x)\nsquare(x)\n")
    lines = gradten("check", "./train.py").stdout.splitlines()
    assert lines[:3] == [
        'train.py:5: note: Revealed type is "float32[batch=2, feature=3]"',
        f"layers.py:2: {REFUSAL}",
        "layers.py:2: note:   left   float32[batch=2, feature=3]",
    ]
    assert lines[-2:] == [
        "layers.py:2: note: called from train.py:6",
        "Found 1 error in 1 file (checked 1 source file)",
    ]


def test_json_has_the_fields_of_mypys(gradten, tmp_path):
    write(tmp_path, bad=GOOD + "y = x @ x\n")
    run = gradten("check", "--output=json", "bad.py")
    message = json.loads(run.stdout)
    assert message.pop("hint").startswith("  left   float32[batch=2, feature=3]\n  right ")
    assert message == {
        "file": "bad.py",
        "line": 4,
        "column": 4,
        "end_line": 4,
        "end_column": 9,
        "message": "matmul: inner dims differ: feature=3 and batch=2",
        "code": "tensor-shape",
        "severity": "error",
    }
    assert run.returncode == 1


@pytest.mark.parametrize("option", ["--strict", "--enable-error-code=tensor-unchecked"])
def test_strict_reports_a_lost_shape(gradten, tmp_path, option):
    write(tmp_path, lost=GOOD + "import mystery\nx + mystery.change(x)\n")
    assert gradten("check", "lost.py").returncode == 0
    (error,) = errors_in(gradten("check", option, "lost.py"))
    assert error.startswith("lost.py:5: ")
    assert error.endswith("[tensor-unchecked]")


def test_the_options_of_mypy_that_need_no_mypy(gradten, tmp_path):
    write(tmp_path, bad=BAD)
    options = "--disable-error-code tensor-shape --no-error-summary --ignore-missing-imports"
    run = gradten("check", *options.split(), "bad.py")
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
    assert gradten("check", "--disable-error-code=tensor-dtype", "bad.py").returncode == 1


def test_mypy_adds_its_own_errors_once(gradten, tmp_path):
    text = BAD + "n: int = 'text'\nreveal_type(x)\nx.no_such_method()\n"
    cells = notebook(GOOD + "def f(n: int): ...", "def f(n: str): ...\nf('')\nx @ x\nf(1)")
    lay_out(tmp_path, {"a/train.py": text, "b/train.py": text, "c.ipynb": cells})

    def places(run):
        assert (run.returncode, run.stderr) == (1, "")
        assert run.stdout.count("Revealed type") == 2
        return [(line.partition(": ")[0], line.split()[-1]) for line in errors_in(run)]

    own = places(gradten("check", "."))
    lines = [(4, "[tensor-shape]"), (7, "[attr-defined]")]
    assert own == [
        *((f"{folder}/train.py:{line}", code) for folder in "ab" for line, code in lines),
        ("c.ipynb:cell 2:3", "[tensor-shape]"),
    ]
    added = [(f"{folder}/train.py:5", "[assignment]") for folder in "ab"]
    added.append(("c.ipynb:cell 2:4", "[arg-type]"))
    for _ in ("fresh", "cached"):
        assert places(gradten("check", "--mypy", ".")) == sorted(own + added)


def test_other_options_go_to_mypy(gradten, tmp_path):
    write(tmp_path, plain="def f(x): ...\n")
    run = gradten("check", "--mypy", "--disallow-untyped-defs", "--cache-dir=own", "plain.py")
    assert [line.split()[-1] for line in errors_in(run)] == ["[no-untyped-def]"]
    run = gradten("check", "--mypy", "--no-such-option", "plain.py")
    assert (run.returncode, run.stdout) == (2, "")
    assert "--no-such-option" in run.stderr


def test_a_folder_is_checked_as_it_is(gradten, tmp_path):
    train = "import uninstalled.part\nfrom model import w\nw @ w\n"
    square, oblong = (f"import gradten as gt\nw = gt.zeros(2, {n})\n" for n in (2, 3))
    files = {
        "first try/train.py": train,
        "first try/model.py": square,
        "second-try/train.py": train,
        "second-try/model.py": oblong,
        "src/lib/model.py": oblong,
        "tests/test_lib.py": train.replace("from model", "from lib.model"),
        "tools/pyvenv.cfg": "",
        "tools/bin/script.py": BAD,
        "more tools/conda-meta/history": "",
        "more tools/lib/python3.11/os.py": BAD,
        ".hidden/bad.py": BAD,
    }
    lay_out(tmp_path / "project", files)
    lay_out(tmp_path, {"outside.py": BAD})
    links = {"alias": "second-try", "tests/up": "..", "out": "..", "knot": "knot"}
    for name, target in links.items():
        (tmp_path / "project" / name).symlink_to(target)
    run = gradten("check", "project", "project/tests")
    assert [line.partition(": ")[0] for line in errors_in(run)] == [
        "project/second-try/train.py:3",
        "project/tests/test_lib.py:3",
    ]
    assert run.stdout.endswith("Found 2 errors in 2 files (checked 6 source files)\n")
    assert (run.returncode, run.stderr) == (1, "")


UNREADABLE = {
    "unfinished": (b"x = 1\ndef f(:\n", "odd.py:2: error: "),
    "python 2": (b"print 'text'\n", "odd.py:1: error: Missing parentheses"),
    "binary": (bytes(range(256)), "odd.py:1: error: source code"),
    "latin-1": ("x = 'dur\xe9e'".encode("latin-1"), "odd.py:1: error: "),
    "utf-16": (GOOD.encode("utf-16"), "odd.py:1: error: "),
    "unknown encoding": (b"# coding: runes\n", "odd.py:1: error: unknown encoding"),
    "no text encoding": (b"# coding: hex\n", "odd.py:1: error: "),
    "nested": (b"x = " + b"-" * 100_000 + b"1", "odd.py:1: error: "),
    "huge": (b"#" * 10_000_001, "cannot read odd.py: it is larger than 10,000,000 bytes"),
    "broken link": (lambda path: path.symlink_to("gone.py"), "cannot read odd.py: No such file"),
    "link to itself": (lambda path: path.symlink_to(path), "cannot read odd.py: Too many levels"),
    "pipe": (lambda path: os.mkfifo(path), "cannot read odd.py: it is not a regular file"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_cannot_be_read_is_named_and_the_rest_are_checked(gradten, tmp_path, name):
    content, complaint = UNREADABLE[name]
    (content if callable(content) else lambda path: path.write_bytes(content))(tmp_path / "odd.py")
    write(tmp_path, user="from odd import anything\n" + BAD)
    run = gradten("check", ".")
    assert complaint in run.stdout + run.stderr
    assert f"user.py:5: {REFUSAL}" in run.stdout
    assert run.returncode == gradten("show", "odd.py").returncode == 2


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_an_interrupt_stops_a_long_check(gradten, tmp_path):
    statement = "for i in [1] * 8:\n" + "".join(f"{' ' * n}for i in [1] * 8:\n" for n in (1, 2, 3))
    write(tmp_path, long=GOOD + (statement + "    x = (x + i).relu()\n") * 200)
    before, sent = set(threading.enumerate()), []

    def interrupt():
        while not any(thread.name == "gradten checker" for thread in threading.enumerate()):
            time.sleep(0.01)
        time.sleep(0.1)
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    # A test run in the background starts with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        run = gradten("check", "long.py")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert (run.returncode, run.stdout, run.stderr) == (130, "", "gradten: interrupted\n")
    assert time.monotonic() - sent[0] < 3
    for thread in set(threading.enumerate()) - before:
        thread.join(1)
        assert not thread.is_alive()


def test_show_prints_the_types_their_share_and_the_errors(gradten, tmp_path):
    write(tmp_path, shown=GOOD + "a, b = x.unbind(0)\ny = x[x > 0]\nn = 3\nassert (x @ x).ndim\n")
    run = gradten("show", "shown.py")
    assert [" ".join(line.split()) for line in run.stdout.splitlines()] == [
        "import gradten as gt",
        "",
        "x = gt.zeros(batch=2, feature=3) # x: float32[batch=2, feature=3]",
        "a, b = x.unbind(0) # a: float32[feature=3]; b: float32[feature=3]",
        "y = x[x > 0] # y: float32[?]",
        "n = 3",
        "assert (x @ x).ndim",
        "",
        "3 of 4 tensors have a fully checked shape (75%)",
    ]
    assert run.returncode == 1
    assert f"shown.py:7: {REFUSAL}" in run.stderr


def test_show_counts_what_a_tensor_has_become_in_unknown_code(gradten, tmp_path):
    write(tmp_path, lost=GOOD + "import mystery\ny = mystery.change(x)\nz = mystery.path()\n")
    assert [" ".join(line.split()) for line in gradten("show", "lost.py").stdout.splitlines()][
        4:
    ] == [
        "y = mystery.change(x) # y: Any",
        "z = mystery.path()",
        "",
        "1 of 2 tensors have a fully checked shape (50%)",
    ]


def test_sources_in_other_encodings(gradten, tmp_path):
    text = "import gradten as gt\n\nx = gt.zeros(2).named('durée')\nreveal_type(x)\n"
    sources = {
        "windows.py": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "latin.py": f"# coding: latin-1\n{text}".encode("latin-1"),
    }
    for name, content in sources.items():
        (tmp_path / name).write_bytes(content)
    assert gradten("check", *sources).stdout.count("float32[durée=2]") == 2
    for name in sources:
        run = gradten("show", name)
        (line,) = (line for line in run.stdout.splitlines() if line.startswith("x = "))
        assert " ".join(line.split()) == "x = gt.zeros(2).named('durée') # x: float32[durée=2]"
        assert run.returncode == 0


def test_show_escapes_what_the_output_cannot_encode(tmp_path):
    write(tmp_path, accented="# durée\n")
    run = harness.gradten("show", "accented.py", cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert (run.returncode, run.stdout.splitlines()[0]) == (0, "# dur\\xe9e")
