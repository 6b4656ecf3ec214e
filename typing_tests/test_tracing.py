"""Real runs of the test programs, compared with the checker's type for each of their tensors."""

from functools import cache

import pytest

from typing_tests import harness
from typing_tests.tracing import main, trace

PAGES = ("tour", "types", "errors", "training", "writes")
PATHS = sorted(harness.PROGRAMS.rglob("*.py"))
PATHS += [harness.program_of(harness.ROOT / "docs" / f"{page}.md") for page in PAGES]
traced = cache(trace)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_no_tensor_contradicts_the_checker(path):
    assert not traced(path).contradictions


def test_nearly_every_tensor_has_a_known_shape():
    tensors = sum(traced(path).tensors for path in PATHS)
    unknown = [text for path in PATHS for text in traced(path).unknown]
    assert tensors > 1400
    assert len(unknown) <= 0.05 * tensors, "\n".join(unknown)


def test_the_command_finds_a_wrong_type_and_an_unknown_shape(tmp_path, capsys):
    # The script changes a variable in a way that the checker does not see.
    (tmp_path / "parts.py").write_text("import gradten as gt\nkept = gt.ones(3).nonzero()\n")
    (tmp_path / "main.py").write_text(
        "import gradten as gt\nimport parts\nsize = 2\n"
        "getattr(__import__('__main__'), '__dict__')['size'] = 3\n"
        "x = gt.ones(size)\ny = gt.ones(4)\n"
    )
    assert main([str(tmp_path / "main.py")])
    printed = capsys.readouterr().out
    assert "main.py:5: x is float32[3], not float32[2]" in printed
    assert "parts.py:2: kept is int64[3, 1], and inferred: int64[?, 1]" in printed
    assert "1 contradicted; 2 of 3 known" in printed
