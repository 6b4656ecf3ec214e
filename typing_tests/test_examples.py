"""The examples pass each checker with no escape, and the demo and a few mutants do not.

`test_strict_mypy.py` checks the examples with mypy.
"""

import ast
import json
import os
import re
import subprocess
import sys

import pytest

from gradten._checker import Project, analyse
from typing_tests import harness

EXAMPLES = harness.ROOT / "examples"


def python(*arguments, cwd=harness.ROOT, **environment):
    """What a program prints. It must succeed."""
    command = [sys.executable, *map(str, arguments)]
    env = {**os.environ, **environment}
    run = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_gradten_check_strict_reports_nothing():
    assert python("-m", "gradten", "check", "--strict", EXAMPLES).startswith("Success")


def test_pyright_reports_nothing():
    # With `--outputjson`, the wrapper does not ask the network for a newer release.
    printed = python("-m", "pyright", "--outputjson", "--pythonpath", sys.executable, EXAMPLES)
    report = json.loads(printed)
    assert report["generalDiagnostics"] == []
    assert report["summary"]["filesAnalyzed"] == len(list(EXAMPLES.glob("*.py")))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_no_example_evades_the_checker(path):
    source = path.read_text("utf-8")
    nodes = ast.walk(ast.parse(source))
    used = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "name")}
    assert not used & {"cast", "Any", "TypeVar", "no_type_check", "unchecked", "unchecked_dim"}
    assert not re.search(r"#\s*(type|mypy|pyright|pyrefly|ty):", source)


def test_the_demo_refuses_checks_and_trains():
    options = ["--steps=2", "--batch=2", "--hidden=8", "--sample=200"]
    printed = python(EXAMPLES / "demo.py", *options, PYTHONIOENCODING="ascii")
    stages = r"faulty_model\.py:\d+: error: .*\[tensor-shape\].*Success.*held-out loss: \d"
    assert re.search(stages, printed, re.DOTALL)


HANDFUL = """
import json, sys, mutations

planted = json.loads(sys.argv[1])
trials = [t for example in ("gpt", "text") for t in mutations.trials_of(example)]
trials = [next(t for t in trials if [t.mutant.before, t.mutant.after] == p) for p in planted]
mutations.measure(trials)
print(json.dumps([[bool(trial.raised), trial.refused] for trial in trials]))
"""


def test_a_handful_of_mutants_raise_and_are_refused():
    outcomes = {
        ("k.mT", "k"): [True, True],
        ("'key'", "'keyx'"): [True, True],
        ("gt.bool", "gt.float32"): [True, True],
        ("(:, None)", "(None, :)"): [True, True],
        ("16", "17"): [False, False],
    }
    command = ["-c", HANDFUL, json.dumps(list(outcomes))]
    printed = python(*command, cwd=harness.ROOT / "benchmarks")
    assert json.loads(printed) == list(outcomes.values())


PRETRAINED_MISTAKES = {
    "gpt2": ("gt.cat([cache[1], v], 2)", "gt.cat([cache[1], v], 3)"),
    "bert": ("mask[:, None, None]", "mask[:, None]"),
    "t5": ("self.table(bucket).permute(2, 0, 1)", "self.table(bucket).permute(2, 1, 0)"),
    "llama": ("self.v_proj = nn.Linear(width, keys", "self.v_proj = nn.Linear(width, queries"),
    "whisper": ("stride=2, padding=1", "stride=2, padding=0"),
    "resnet": ("Stage(width, 2 * width, 2", "Stage(width, 4 * width, 2"),
}


@pytest.mark.parametrize("name", PRETRAINED_MISTAKES)
def test_a_mistake_in_a_pretrained_model_is_refused(name):
    path, (right, wrong) = EXAMPLES / f"{name}.py", PRETRAINED_MISTAKES[name]
    source = path.read_text("utf-8")
    assert source.count(right) == 1
    project = Project([str(EXAMPLES)], {str(path): source.replace(right, wrong)})
    errors = analyse(project, [project.source(str(path))]).errors
    assert (str(path), "tensor-shape") in {(error.place.path, error.code) for error in errors}
