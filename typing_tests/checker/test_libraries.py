"""The checker's tables of libraries, with the real libraries as the oracle. See `oracle.py`."""

import subprocess
import sys

import pytest

from typing_tests.checker import oracle

ROWS = [row for path in sorted(oracle.ROWS.glob("*.txt")) for row in oracle.read_rows(path)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    oracle.write_data(folder)
    return folder


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_checker_agrees_with_a_real_run(row, data, monkeypatch):
    monkeypatch.chdir(data)
    outcome = oracle.outcome_of(row)
    is_better = outcome == oracle.EXACT and row.expected.startswith("only")
    assert is_better or outcome == row.expected, row.code


@pytest.mark.parametrize("use", ["x", "x[1]"])
def test_the_oracle_notices_a_wrong_inference_and_a_false_alarm(use):
    unseen_change = "import sys; x = [1]; sys._getframe().f_globals['x'].append(2)"
    assert oracle.outcome_of(oracle.Row("", unseen_change, use, "", [])).startswith("wrong")


def test_a_table_is_loaded_only_for_a_program_that_imports_its_library(tmp_path):
    (tmp_path / "plain.py").write_text("import copy\nx = copy.deepcopy([1])\n")
    (tmp_path / "arrays.py").write_text("import numpy\nx = numpy.zeros(3)\n")
    script = """
import sys
from gradten._checker import Project, analyse
for path in ("plain.py", "arrays.py"):
    analyse(project := Project(), [project.source(path)])
    print(*sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    plain, arrays = (set(line.split()) for line in run.stdout.splitlines())
    tables = {
        f"gradten._checker.libraries.{name}"
        for name in ("numpy_", "argparse_", "enum_", "itertools_", "tqdm_", "tensors.namespace")
    }
    assert not tables & plain
    assert tables & arrays == {"gradten._checker.libraries.numpy_"}
    assert "numpy" not in arrays
