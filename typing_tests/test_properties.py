"""The checker's three promises, on generated programs. `judging.py` can try many more."""

import pytest

from typing_tests.generating import program
from typing_tests.judging import judge


@pytest.fixture(scope="module")
def judged(tmp_path_factory, warm_cache):
    programs = [program(seed) for seed in range(120)]
    return judge(programs, tmp_path_factory.mktemp("generated"), warm_cache)


def _assert_none(judged, *kinds):
    faults = [text for kind, text in judged[0] if kind in kinds]
    assert not faults, "\n\n".join(faults)


def test_what_is_inferred_is_what_runs(judged):
    assert judged[1]["types"] > 2000
    _assert_none(judged, "inferred", "internal")


def test_a_fully_checked_program_that_passes_raises_no_error_of_a_kind(judged):
    assert judged[1]["passed"] > 40
    _assert_none(judged, "missed")


def test_making_a_kind_unchecked_adds_no_error(judged):
    _assert_none(judged, "gradual")


def test_on_literal_sizes_both_refuse_the_same_line_in_the_same_words(judged):
    assert judged[1]["words"] > 30
    _assert_none(judged, "words", "false alarm")
