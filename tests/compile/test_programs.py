"""A quick share of the random programs. `programs.py` says how to run more."""

import pytest

from tests.compile import programs


def test_compiled_agrees_with_plain():
    counts = programs.run(range(800, 1000))
    # A function that ran plainly would agree whatever the replay did.
    assert counts["replayed"] > 0.7 * counts["programs"]


@pytest.mark.parametrize(
    "seed",
    [869, 5599, 6021, 24914, 32346, 42529],
    ids=[
        "the data of a tensor",
        "layout",
        "a view of a snapshot",
        "one array",
        "set data",
        "tied data",
    ],
)
def test_rare_programs(seed):
    assert programs.run([seed])["programs"] == 1
