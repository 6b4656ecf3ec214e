"""No file imports a test module. What tests share belongs in a helper module or a conftest.py."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# The text is searched, so that a script within a string is covered too.
IMPORT = re.compile(
    r"^[ \t]*(?:from +[\w.]+ +)?import +(?:\([^)]*\)|.*)|import_module\(.*", re.MULTILINE
)


def imported_tests(source):
    return {name for line in IMPORT.findall(source) for name in re.findall(r"\btest_\w+", line)}


@pytest.mark.parametrize(
    "source",
    [
        "import tests.ops.NAME",
        "from tests.ops import running, NAME as other",
        "def f():\n    from tests.ops.NAME import ROWS",
        "from tests.ops import (\n    running,\n    NAME,\n)",
        "from . import NAME",
        "rows = import_module('tests.ops.NAME').ROWS",
    ],
)
def test_each_form_of_import_is_noticed(source):
    assert imported_tests(source.replace("NAME", "test_values")) == {"test_values"}


def test_no_file_imports_another_test_module():
    folders = "tests", "typing_tests", "benchmarks", "examples", "manual"
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert Path(__file__) in files
    found = {str(path): imported_tests(path.read_text("utf-8")) - {path.stem} for path in files}
    assert {path: names for path, names in found.items() if names} == {}
