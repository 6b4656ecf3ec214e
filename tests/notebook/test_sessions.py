"""What the extension refuses in a real kernel, and what it lets run."""

import re
from pathlib import Path

import pytest

from gradten import errors

TEXT = Path(__file__).with_name("sessions.txt").read_text("utf-8")
SESSIONS = dict(part.split("\n", 1) for part in TEXT.split("\n=== ")[1:])


@pytest.mark.parametrize("title", SESSIONS)
def test_a_session(title, kernel):
    for cell in re.split(r"^--- ?", SESSIONS[title], flags=re.MULTILINE)[1:]:
        heading, _, code = cell.partition("\n")
        verdict, _, words = heading.partition(" ")
        outcome = kernel.run(code)
        context = f"{code}\n{outcome.message}{outcome.stderr}"
        assert ("gradten:" in outcome.stderr) == (verdict == "warns"), context
        assert verdict != "warns" or words in outcome.stderr, context
        errors_by_verdict = {"": None, "warns": None, "raises": words}
        assert outcome.error == errors_by_verdict.get(verdict, "CellRefused"), context
        if outcome.error == "CellRefused":
            assert words in outcome.message, context
            assert not outcome.stdout
            kernel.passes("_hooks = get_ipython().ast_transformers; _check = _hooks.pop()")
            unchecked = kernel.run(code)
            kernel.passes("_hooks.append(_check)")
            assert unchecked.error in (errors.__all__ if verdict == "refused" else [None]), context
