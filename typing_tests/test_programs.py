"""Each program in `programs/`, and in the docs, checks and runs as its comments say."""

import subprocess
import sys
from functools import cache

import pytest

from tests import emulator
from typing_tests import expectations, harness

PAGES = [harness.ROOT / "README.md", *sorted((harness.ROOT / "docs").glob("*.md"))]
PATHS = sorted(harness.PROGRAMS.rglob("*.py"))
# These pages need a device and PyTorch, so they have tests of their own.
PATHS += [harness.program_of(page) for page in PAGES if page.stem not in ("cuda", "interop")]
each_program = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


def _is_strict(path):
    first_line = path.read_text(encoding="utf-8").partition("\n")[0]
    return "--strict" in first_line or path.stem == "page_errors"


@cache
def _findings(path):
    found = harness.findings(path, strict=True)
    return [own for own in found if own.kind != "tensor-unchecked" or _is_strict(path)]


@each_program
def test_the_checker_says_what_the_comments_do(path):
    expectations.assert_checks_as_commented(path, _findings(path))


@each_program
def test_the_run_time_agrees_with_the_checker(path):
    expectations.assert_runs_as_checked(path, _findings(path))


@pytest.mark.skipif(not emulator.available(), reason="the emulated GPU needs Linux and g++")
def test_the_page_on_cuda_runs():
    program = harness.program_of(harness.ROOT / "docs" / "cuda.md").read_text("utf-8")
    script = f"import tests.emulator; tests.emulator.install()\n{program}"
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=harness.ROOT, capture_output=True, text=True
    )
    assert run.stdout == "embedding: index 50 is out of range for size 50\n", run.stderr
