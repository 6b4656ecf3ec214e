"""`gradten check` and `gradten show`, run as a user runs them."""

import json
import os

import pytest

import gradten as gt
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
def gradten(tmp_path, warm_cache):
    return lambda *words: harness.gradten(*words, cwd=tmp_path, MYPY_CACHE_DIR=str(warm_cache))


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
    run = gradten(*words.split())
    assert run.returncode == 2
    assert complaint in run.stdout + run.stderr
    assert "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", "[tool"),
        ("pyproject.toml", "[tool.gradten]\nrules = 3"),
        ("mypy.ini", "no section"),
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
        "sys.exit(main(['check', 'plain.py']))"
    )
    tmp_path.chmod(0o555)
    try:
        run = python(tmp_path, "-c", code)
    finally:
        tmp_path.chmod(0o755)
    assert (run.returncode, run.stderr) == (1, "")
    assert "plain.py:1: error: Incompatible types" in run.stdout
    assert os.listdir(tmp_path) == ["plain.py"]


def test_checking_loads_no_array_library(tmp_path, warm_cache):
    write(tmp_path, bad=BAD + "gt.nn.Linear(3, 4)(x).relu()\n")
    run = harness.gradten(
        "check", "bad.py", cwd=tmp_path, MYPY_CACHE_DIR=str(warm_cache), PYTHONPROFILEIMPORTTIME="1"
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert REFUSAL in run.stdout
    assert "gradten._rules.common.table" in imported
    assert not imported & {"numpy", "numba", "scipy", "beartype", "jaxtyping"}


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


def test_show_escapes_what_the_output_cannot_encode(tmp_path, warm_cache):
    write(tmp_path, accented="# durée\n")
    environment = {"MYPY_CACHE_DIR": str(warm_cache), "PYTHONIOENCODING": "ascii"}
    run = harness.gradten("show", "accented.py", cwd=tmp_path, **environment)
    assert (run.returncode, run.stdout.splitlines()[0]) == (0, "# dur\\xe9e")
