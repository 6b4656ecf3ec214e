"""Checking and running the scripts of `flows.py`, and holding them to the checker's promises.

    python -m typing_tests.judging_flows FIRST_SEED COUNT

tries more scripts than the tests do, and prints each that breaks a promise.
"""

import sys
import traceback
import warnings
from collections import Counter

import gradten as gt
from gradten._spec.spec import Spec
from typing_tests.flows import script
from typing_tests.inference import PATH, check, fact_of, spell
from typing_tests.recording import NOTE, Recorder
from typing_tests.tracing import claims_by_place, contradiction, is_known


def _run(own):
    """The types that each place held, and each run's error with its line."""
    facts, errors = {}, []
    recorder = Recorder(
        lambda place, value: facts.setdefault(place, {}).update({fact_of(value): 0})
    )
    code = compile(recorder.rewrite(own.text, PATH), PATH, "exec")
    for answers in own.answers:
        try:
            with warnings.catch_warnings(action="ignore"):
                exec(code, {NOTE: recorder, "input": iter(answers).__next__})
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            errors.append((error, [each.lineno for each in frames if each.filename == PATH][-1]))
    return facts, errors


def _has_run(own, place):
    """Whether some run gets as far as the call or the operator that was refused."""
    spans = set()

    def note(frame, event, _):
        if frame.f_code.co_filename != PATH:
            return None
        frame.f_trace_opcodes = True
        if event == "opcode":
            spans.add((frame.f_code, frame.f_lasti))
        return note

    code, outer = compile(own.text, PATH, "exec"), sys.gettrace()
    sys.settrace(note)
    try:
        for answers in own.answers:
            with warnings.catch_warnings(action="ignore"):
                exec(code, {"input": iter(answers).__next__})
    finally:
        sys.settrace(outer)
    positions = {each: list(each.co_positions()) for each in {each for each, _ in spans}}
    ran = (positions[each][offset // 2] for each, offset in spans)
    return (place.line, place.end_line, place.column, place.end_column) in ran


def faults_of(own, counts):
    """Give the promise, the line and the details of each fault, and count what was compared."""
    facts, raised = _run(own)
    report, twin, strict = check(own.text), check(own.twin), check(own.text, strict=True)
    for error in (*report.errors, *twin.errors, *strict.errors):
        if error.code == "tensor-internal":
            yield "internal", error.place.line, error.message
    for version in (report, twin):
        # A twin's columns differ on one line.
        changed = {n for n, pair in enumerate(_line_pairs(own), 1) if len(set(pair)) > 1}
        claims = claims_by_place(version)
        for place, seen in facts.items():
            typed = claims.get(place)
            if version is twin and place.line in changed:
                continue
            if typed is None and place.line >= own.drawn.stop and not version.errors:
                yield "inferred", place.line, "the checker takes this line to be dead"
            for fact in seen:
                if wrong := contradiction(typed, fact):
                    yield "inferred", place.line, f"{spell(fact)} is not {spell(*wrong)}"
            if version is report and any(isinstance(fact, Spec) for fact in seen):
                counts["tensors"] += 1
                counts["known shapes"] += is_known(typed)
    counts["wrong" if raised else "correct"] += 1
    counts["found"] += bool(raised and report.errors)
    for error in () if raised else report.errors[:1]:
        if _has_run(own, error.place):
            yield "false alarm", error.place.line, error.message
        else:
            counts["refused in code that never runs"] += 1
    for error in () if report.errors else twin.errors[:1]:
        yield "gradual", error.place.line, error.message
    if all(error.place.line >= own.drawn.stop for error in strict.errors):
        counts["silent under --strict"] += 1
        for error, line in raised[:1]:
            if isinstance(error, gt.TensorError) and line < own.drawn.stop:
                yield "missed", line, str(error)


def _line_pairs(own):
    return zip(own.text.splitlines(), own.twin.splitlines(), strict=True)


def judge(seeds):
    """The first fault of each script with its listing, and counts of what was compared."""
    faults, counts = [], Counter()
    for own in map(script, seeds):
        for kind, line, text in list(faults_of(own, counts))[:1]:
            listing = "\n".join(
                f"{'>' if number == line else ' '} {twin}"
                for number, (source, twin) in enumerate(_line_pairs(own), 1)
                if number == line or source != twin or number in own.drawn or "rounds =" in source
            )
            faults.append((kind, f"{kind}, seed {own.seed}: {text}\n{listing}"))
    return faults, counts


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    faults, counts = judge(range(first, first + count))
    print(*(text for _, text in faults), dict(counts), sep="\n\n")
    print(dict(Counter(kind for kind, _ in faults)))
    sys.exit(bool(faults))
