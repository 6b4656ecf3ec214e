"""A quick share of the random programs. `programs.py` says how to run more."""

import pytest

from tests.compile import programs


def test_compiled_agrees_with_plain():
    counts = programs.run(range(800, 1000))
    # A function that ran plainly would agree whatever the replay did.
    assert counts["replayed"] > 0.7 * counts["programs"]


RARE = {
    869: "a write through .data",
    5599: "the layout of a written tensor",
    6021: "a view of a snapshot",
    24914: "two tensors on one array",
    32346: "setting .data after a write",
    42529: "a tied view of .data",
    52860: "a sum over a transposed chain",
    60596: "the .data of .data",
    105694: "an older view of a new result",
}


@pytest.mark.parametrize("seed", RARE, ids=RARE.get)
def test_rare_programs(seed):
    assert programs.run([seed])["programs"] == 1
