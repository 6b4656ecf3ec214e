"""The checker's four promises, on generated programs. The two judges' commands can try many more.

The programs of `generating.py` cover the operations, and the scripts of `flows.py` cover Python.
"""

import pytest

from typing_tests import judging, judging_flows
from typing_tests.generating import program
from typing_tests.inference import HEADER, check

# Each of these scripts has shown a fault in the checker.
REVEALING = [39, 49, 131, 251, 496, 649, 989, 1088, 1288, 2031, 5187, 5854]


@pytest.fixture(scope="module")
def operations():
    return judging.judge(map(program, range(100)))


@pytest.fixture(scope="module")
def flows():
    return judging_flows.judge([*range(30), *REVEALING])


def _assert_none(kinds, *judged):
    faults = [text for own, _ in judged for kind, text in own if kind in kinds]
    assert not faults, "\n\n".join(faults)


def test_what_is_inferred_is_what_runs(operations, flows):
    assert operations[1]["types"] > 2000
    assert flows[1]["known shapes"] > 400
    _assert_none(("inferred", "internal"), operations, flows)


def test_a_correct_program_is_not_refused(operations, flows):
    assert flows[1]["correct"] > 20
    _assert_none(("false alarm",), operations, flows)


def test_making_a_kind_unchecked_adds_no_error(operations, flows):
    _assert_none(("gradual",), operations, flows)


def test_a_fully_checked_program_that_passes_raises_no_tensor_error(operations, flows):
    assert operations[1]["passed"] > 30
    assert flows[1]["silent under --strict"] > 10
    assert flows[1]["wrong"] > 5
    _assert_none(("missed",), operations, flows)


def test_on_literal_sizes_both_refuse_the_same_line_in_the_same_words(operations):
    assert operations[1]["words"] > 25
    _assert_none(("words",), operations)


def test_strict_points_out_a_dtype_that_depends_on_the_path():
    start = HEADER + "x = gt.ones(2)\nif input():\n    x = x.to(gt.float64)\n"
    (error,) = check(start + "x + gt.ones(2)", strict=True).errors
    assert "dtype differs between branches" in error.message
    for remedy in (".to(gt.float32)", '.unchecked("dtype")'):
        assert not check(start + f"x{remedy} + gt.ones(2)", strict=True).errors
