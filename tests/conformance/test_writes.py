"""Random programs of views, writes and backward passes agree with PyTorch, or are refused.

    python -m tests.conformance.test_writes --programs 100000 --seed 0

runs more programs than the tests do. It prints each kind of fault as a short script, and counts
the refusals. `write_oracle.py` says where the expected results differ from PyTorch's.
"""

import argparse
import gc
import re
import sys
import time
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
import torch

import gradten as gt
from tests.conformance.write_oracle import HELPERS, PRELUDE, compiled, replay
from tests.conformance.write_programs import program

MOST_REFUSED = 0.02
"""The share of programs in which gradten may refuse what PyTorch accepts."""

read = HELPERS["read"]


class Fault(NamedTuple):
    """What went wrong after how many steps, and a line of source that shows it."""

    kind: str
    steps: int
    evidence: str = ""


class Refusal(NamedTuple):
    """A refusal of what PyTorch accepts.

    It is `allowed` where a `reshape` had to copy, and where PyTorch would refuse a backward pass.
    """

    message: str
    allowed: bool


def _summary(error):
    """An error's first line, without the sizes that would make each one unique."""
    return re.sub(r"\d+", "N", str(error).partition("\n")[0])


def _agree(ours, theirs):
    if ours is None or theirs is None:
        return ours is theirs
    if type(ours) is type(theirs) is list and ours == theirs:
        return True
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape:
        return False
    if np.array_equal(ours, theirs):
        return True
    scale = 1 + np.abs(theirs).max()
    return theirs.dtype == float and np.abs(ours - theirs).max() <= 1e-8 * scale


def _assertion(expression, ours, theirs):
    """Source that fails as long as `expression` does not have the values `theirs`."""
    if theirs is None or ours is None:
        return f"assert {expression} is {'' if theirs is None else 'not '}None"
    ours, theirs = np.asarray(ours, float), np.asarray(theirs)
    if ours.shape != theirs.shape:
        return f"assert {expression}.shape == {theirs.shape}"
    if theirs.size <= 16:
        return f"np.testing.assert_allclose(read({expression}), {theirs.tolist()})"
    worst = int(np.abs(ours - theirs).argmax())
    return (
        f"np.testing.assert_allclose(np.ravel(read({expression}))[{worst}], {theirs.flat[worst]})"
    )


def _compare(names, state, steps, refusals):
    """The first difference between the tensors in `names` and the expected `state`, or `None`."""
    for name, expected in state.items():
        x = names[name]
        try:
            values, requires_grad, grad = read(x), x.requires_grad, x.grad
            grad = None if grad is None else read(grad)
        except gt.TensorError as error:
            refusals.add(Refusal(f"on reading, {_summary(error)}", expected.may_refuse))
            continue
        except Exception as error:
            return Fault(f"{type(error).__name__}: {_summary(error)}", steps, f"read({name})")
        if not _agree(values, expected.values):
            return Fault("wrong values", steps, _assertion(name, values, expected.values))
        if requires_grad != expected.requires_grad:
            evidence = f"assert {name}.requires_grad is {expected.requires_grad}"
            return Fault("wrong requires_grad", steps, evidence)
        if expected.grad is not ... and not _agree(grad, expected.grad):
            return Fault("wrong gradient", steps, _assertion(f"{name}.grad", grad, expected.grad))
    return None


def run(steps, watched, refusals):
    """Run a program in gradten, and give its `Fault` or `None`. It ends at a refused statement.

    A `watched` run compares all tensors after each statement. Reading a tensor may bring it up to
    date and so hide a fault, which is why the other run compares them only at the end.
    """
    names, state = dict(HELPERS), {}
    for count, (statement, after, verdict) in enumerate(steps, 1):
        try:
            exec(compiled(statement.source), names)
        except gt.TensorError as error:
            if verdict == "forbidden":
                return Fault(f"refused: {_summary(error)}", count)
            if verdict != "required":
                refusals.add(Refusal(_summary(error), verdict == "allowed"))
            fault = _compare(names, state, count, refusals)
            return fault and fault._replace(kind=f"{fault.kind} after a refusal")
        except Exception as error:
            return Fault(f"{type(error).__name__}: {_summary(error)}", count)
        if verdict == "required":
            return Fault("not refused", count, 'raise AssertionError("that was not refused")')
        state = after
        if (watched or count == len(steps)) and (fault := _compare(names, state, count, refusals)):
            return fault
    return None


def _shrunk(steps, watched, fault):
    """The program without each statement that a fault of this kind does not need."""
    steps = steps[: fault.steps]
    place = len(steps)
    while place:
        place -= 1
        shorter = replay([step.statement for i, step in enumerate(steps) if i != place])
        if shorter and (found := run(shorter, watched, set())) and found.kind == fault.kind:
            steps, fault = shorter[: found.steps], found
            place = len(steps)
    return steps, fault


def script(steps, watched, fault):
    """The source of a shrunk program that shows the fault. It runs after `PRELUDE`."""
    steps, fault = _shrunk(steps, watched, fault)
    if watched and (found := run(steps, False, set())) and found.kind == fault.kind:
        return script(steps, False, found)
    lines = []
    for step in steps:
        lines.append(step.statement.source)
        if watched:
            lines.append(", ".join(f"read({name}), {name}.grad" for name in step.state))
    if fault.kind.endswith("after a refusal"):
        lines[-1 - watched :] = ["try:", f"    {steps[-1].statement.source}"]
        lines += ["except gt.TensorError:", "    pass"]
    return "\n".join([*lines, fault.evidence]).strip()


class Outcome(NamedTuple):
    scripts: dict[str, str]
    """For some of the faults, a title and a script."""
    refusals: Counter
    counts: Counter

    def report(self):
        faults = [f"# {title}\n{source}\n" for title, source in self.scripts.items()]
        refusals = [
            f"{count:9,}  {'(allowed) ' * allowed}{message}"
            for (message, allowed), count in self.refusals.most_common()
        ]
        counts = [f"{count:9,}  {label}" for label, count in sorted(self.counts.items())]
        prelude = [f"# Each script runs after these lines.\n{PRELUDE}\n"] * bool(faults)
        return "\n".join([*prelude, *faults, *counts, "Refusals, by message:", *refusals])

    @property
    def passes(self):
        most = MOST_REFUSED * self.counts["programs"]
        return not self.scripts and self.counts["programs with a refusal that counts"] <= most


def judge(seeds, examples=3):
    """Run the programs with these seeds. Up to `examples` faults of each kind get a script."""
    scripts, refusals, counts = outcome = Outcome({}, Counter(), Counter())
    for seed in seeds:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "grad and param do not obey the gradient layout")
            warnings.filterwarnings("ignore", ".*\\.grad", module=__name__)
            steps, own = program(seed), set()
            for watched in (True, False):
                if fault := run(steps, watched, own):
                    counts[label := f"faults: {fault.kind}"] += 1
                    if counts[label] <= examples:
                        scripts[f"Seed {seed}: {fault.kind}"] = script(steps, watched, fault)
                    break
        refusals.update(own)
        counts.update(f"statements: {step.statement.kind}" for step in steps)
        counts["programs"] += 1
        counts["programs with a refusal that counts"] += any(not each.allowed for each in own)
        counts["programs with a write that must be refused"] += steps[-1].refusal == "required"
        sizes = [np.size(x.values) for x in steps[1].state.values()]
        counts["programs with 16,384 elements or more"] += max(sizes) >= 1 << 14
    return outcome


def test_programs_agree_with_pytorch_or_are_rarely_refused():
    outcome = judge(range(400))
    assert outcome.passes, outcome.report()
    assert outcome.counts["programs with 16,384 elements or more"] > 20
    assert outcome.counts["statements: write"] > 1000
    assert outcome.counts["statements: backward"] > 300


def test_a_lost_write_is_found_and_printed_as_a_short_script(monkeypatch):
    monkeypatch.setattr(gt.Tensor, "__iadd__", gt.Tensor.__add__)
    outcome = judge(range(1, 12 * 8, 2), examples=1)
    (source,) = (text for title, text in outcome.scripts.items() if title.endswith("wrong values"))
    assert "+=" in source
    assert len(source.splitlines()) < 8
    with pytest.raises(AssertionError):
        exec(source, dict(HELPERS))
    monkeypatch.undo()
    exec(source, dict(HELPERS))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=10_000, help="how many to run")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first program")
    parser.add_argument("--examples", type=int, default=3, help="scripts for each kind of fault")
    options = parser.parse_args()
    torch.set_num_threads(1)
    gt.set_num_threads(1)
    # Otherwise each collection walks all of PyTorch's objects.
    gc.freeze()
    gc.set_threshold(20_000)
    outcome = judge(range(options.seed, options.seed + options.programs), options.examples)
    print(outcome.report(), f"{time.process_time():9,.0f}  seconds of processor time", sep="\n")
    return 0 if outcome.passes else 1


if __name__ == "__main__":
    sys.exit(main())
