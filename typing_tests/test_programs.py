"""Each program in `programs/`, and in the docs, checks and runs as its comments say."""

import re
import subprocess
import sys
from itertools import zip_longest

import pytest

import gradten as gt
from tests import emulator
from typing_tests import harness

PAGES = [harness.ROOT / "README.md", *sorted((harness.ROOT / "docs").glob("*.md"))]
PATHS = sorted(harness.PROGRAMS.rglob("*.py"))
# These pages need a device and PyTorch, so they have tests of their own.
PATHS += [harness.program_of(page) for page in PAGES if page.stem not in ("cuda", "interop")]
each_program = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


def _is_strict(path):
    first_line = path.read_text(encoding="utf-8").partition("\n")[0]
    return "--strict" in first_line or path.stem == "page_errors"


@pytest.fixture(scope="module")
def printed():
    found = harness.check(PATHS, "--strict", cache=harness.STRICT_CACHE)
    return {
        path: [m for m in found[path.resolve()] if m.kind != "tensor-unchecked" or _is_strict(path)]
        for path in PATHS
    }


@each_program
def test_the_checker_says_what_the_comments_do(path, printed):
    expected = [m for m in harness.expected_in(path.read_text("utf-8")) if m.kind != "raises"]
    actual = printed[path]
    surplus = [m for m in actual if not any(own.fits(*m[:3]) for own in expected)]
    missing = [own for own in expected if not any(own.fits(*m[:3]) for m in actual)]
    report = [f"{path.name}:{m.line}: printed {m.kind}: {m.text}" for m in surplus]
    report += [f"{path.name}:{m.line}: missing {m.kind}: {m.text}" for m in missing]
    assert not report, "\n" + "\n".join(sorted(report))


@each_program
def test_the_run_time_agrees_with_the_checker(path, printed):
    expected = harness.expected_in(path.read_text("utf-8"))
    for lines, error, revealed in harness.run_statements(path):
        own = [m for m in expected if m.line in lines and m.kind != "is"]
        where = f"{path.name}:{lines[0]}"
        if loud := [m for m in own if not m.static]:
            assert isinstance(error, gt.TensorError), f"{where} gave {error!r}"
            assert loud[0].fits(loud[0].line, loud[0].kind, str(error)), f"{where}: {error}"
            if loud[0].kind != "raises":
                (static,) = (m for m in printed[path] if m[:2] == loud[0][:2])
                assert error.code == static.kind
                assert _is_instance(static.text, str(error)), f"{where}:\n{static.text}\n{error}"
        elif error is not None and not own:
            raise AssertionError(f"{where} raised") from error
        for line, value in revealed:
            for message in (m for m in expected if (m.line, m.kind) == (line, "is")):
                if isinstance(value, gt.Tensor) and " | " not in message.text:
                    assert _describes(message.text, value), f"{where}: {value._describe()}"


@pytest.mark.skipif(not emulator.available(), reason="the emulated GPU needs Linux and g++")
def test_the_page_on_cuda_runs():
    program = harness.program_of(harness.ROOT / "docs" / "cuda.md").read_text("utf-8")
    script = f"import tests.emulator; tests.emulator.install()\n{program}"
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=harness.ROOT, capture_output=True, text=True
    )
    assert run.stdout == "embedding: index 50 is out of range for size 50\n", run.stderr


def _is_instance(static, dynamic):
    """The same words, but for kinds in the operands' lines that only the run time knows."""
    pairs = zip_longest(static.split("\n"), dynamic.split("\n"), fillvalue="")
    loose = re.compile(r"Float\[|Tensor\[|\?|\.\.\.")
    return all(a == b or (line and loose.search(a)) for line, (a, b) in enumerate(pairs))


def _describes(short, tensor):
    """Whether all that a printed type claims is true. A variable may stand for any size."""
    match = re.fullmatch(r"(\w+)(?:\[(.*)\])?( sparse)?( on \S+)?( with gradient)?", short)
    dtype, dims, sparse, _, gradient = match.groups()
    items = dims.split(", ") if dims else []
    if dtype[0].islower() and dtype != tensor.dtype.__name__:
        return False
    if (sparse and tensor.layout is not gt.Sparse) or (gradient and not tensor._meta.requires_grad):
        return False
    if dims is None or any(item == "..." or item[0] == "*" for item in items):
        return True
    claims = [item.rpartition("=") for item in items]
    return len(claims) == tensor.ndim and all(
        name in ("", own_name) and (not size.isdigit() or int(size) == own_size)
        for (name, _, size), own_name, own_size in zip(
            claims, tensor.names, tensor.shape, strict=True
        )
    )
