"""The demo fails when the checker does. `typing_tests/` runs it with the real one."""

import subprocess
import sys

import demo
import pytest

REFUSED, PASSED = (1, "error: ...  [tensor-shape]"), (0, "Success")


@pytest.mark.parametrize(
    ("faulty", "correct", "message"),
    [
        (PASSED, PASSED, "did not refuse the faulty model"),
        ((1, "error: ...  [import-not-found]"), PASSED, "did not refuse the faulty model"),
        (REFUSED, REFUSED, "did not pass the correct model"),
    ],
)
def test_a_wrong_verdict_stops_the_demo(faulty, correct, message, monkeypatch):
    def check(file):
        return subprocess.CompletedProcess([], *(correct if file == demo.MODEL else faulty))

    monkeypatch.setattr(demo, "check", check)
    monkeypatch.setattr(sys, "argv", ["demo", "--steps", "1"])
    with pytest.raises(SystemExit, match=message):
        demo.main()
