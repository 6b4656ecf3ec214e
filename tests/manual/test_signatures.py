"""The snapshot of public signatures agrees with the package."""

import difflib
import re

import gradten as gt
from manual import snapshot


def differences():
    stored = snapshot.PATH.read_text("utf-8").splitlines()
    lines = difflib.unified_diff(stored, snapshot.text().splitlines(), n=0)
    return [line for line in lines if re.match(r"[+-](gradten|#)", line)]


def test_the_snapshot_is_up_to_date():
    changed = differences()
    assert not changed, "\n".join([*changed, "If that is intended, run `make signatures`."])


def test_a_changed_default_shows_in_the_function_and_in_the_method(monkeypatch):
    before = set(differences())
    monkeypatch.setattr(gt.tril.__wrapped__, "__defaults__", (7,))
    added = {line for line in set(differences()) - before if line.startswith("+")}
    assert {"+gradten.tril", "+gradten.Tensor.tril"} <= {line.partition("(")[0] for line in added}
    assert all("diagonal: int = 7" in line for line in added)


def test_the_snapshot_names_no_private_module_and_no_address():
    assert not re.findall(r".*(?:\._[a-z]|\b_[a-z]\w*\.| at 0x).*", snapshot.text())
