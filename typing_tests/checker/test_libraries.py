"""The checker's tables of libraries, with the real libraries as the oracle. See `oracle.py`."""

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
    assert oracle.outcome_of(row) == row.expected, row.code
