"""A quick share of the random programs. `programs.py` says how to run more."""

import pytest

from tests.compile import programs


@pytest.mark.parametrize("first", [800, 900])
def test_compiled_agrees_with_plain(first):
    counts = programs.run(range(first, first + 100))
    # A function that ran plainly would agree whatever the replay did.
    assert counts["replayed"] > 0.7 * counts["programs"]
