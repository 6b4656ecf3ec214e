"""Checking and running the programs of `generating.py`, and holding them to the checker's promises.

    python -m typing_tests.judging FIRST_SEED COUNT

tries more programs than the tests do, over more operations, and prints each that breaks a property.
"""

import re
import sys
import traceback
import warnings
from collections import Counter

import gradten as gt
from gradten._spec.spec import Axis, Loose, Spec
from typing_tests import inference
from typing_tests.generating import SIZES, WORDS, program
from typing_tests.inference import fact_of, is_true, spell
from typing_tests.templates import TEMPLATES, from_table

# What depends on the value of a variable, which no type tells.
_CONDITION_ON_VALUES = re.compile(
    r"divi|multiple|out of range|negative|empty|at least|at most|larger|exceeds|positive"
    r"|is odd|equal chunks|elements from|cannot be split"
    r"|a window that|holds only|any length|cannot be cut from|a window of|any size"
    r"|no diagonal|selected twice|more than 1 value|no elements"
    r"|cannot draw|nothing to pick"
    # The line is matched too: here a size serves as the index of a dim.
    r"|(no dim -?\d|cannot go at).*\n.*(size|shape|[^'](batch|seq|width))"
)
# The sizes that a program was drawn for, then equal ones, ones of 1, and larger ones.
_RUNS = [(True, SIZES), (False, SIZES), (True, (2, 2, 2)), (False, (1, 3, 1)), (True, (5, 7, 6))]


class _Version:
    """A program or its twin, with the checker's types and errors by line."""

    def __init__(self, lines):
        self.lines, start = lines, inference.HEADER.count("\n")
        report = inference.check(inference.HEADER + "\n".join(lines))
        shown = (each for each in report.types if getattr(each.node, "id", "") == "seen")
        self.types = dict(sorted((each.place.line - start, each.types) for each in shown))
        self.errors = [(error.place.line - start, error) for error in report.errors]
        self.refused_at = min((line for line, _ in self.errors), default=len(lines) + 1)
        self.refusal = self.errors[0][1].message if self.errors else ""


def judge(programs):
    """The faults by property, and counts of what was compared."""
    faults, counts = [], Counter()
    for own in programs:
        first, twin = _Version(own.lines), _Version(own.twin)
        counts["refused" if first.errors else "passed"] += 1
        found = [
            *((first, fault) for fault in _faults(own, first, counts, exact=True)),
            *((twin, fault) for fault in _faults(own, twin, counts, exact=False)),
        ]
        if twin.refused_at < first.refused_at:
            found.append((twin, ("gradual", twin.refused_at, twin.refusal)))
        for version, (kind, line, text) in found[:1]:
            listing = "\n".join(
                f"{'>' if number == line else ' '} {source}"
                for number, source in enumerate(version.lines, 1)
            )
            faults.append((kind, f"{kind}, seed {own.seed}: {text}\n{listing}"))
    return faults, counts


def _faults(own, version, counts, exact):
    for line, error in version.errors:
        if error.code == "tensor-internal":
            yield "internal", line, error.message
    run = _runner(version.lines)
    runs = _RUNS[: 2 if own.form == "literal" or not exact else None]
    for flag, sizes in runs[: None if own.branches or len(runs) > 2 else 1]:
        observed, raised, line = run(flag, sizes)
        where = f"with {flag} and {sizes}"
        bound = dict(zip(WORDS, sizes, strict=True))
        if own.form == "plain" and raised is None and not _sizes_known(version):
            observed.pop()  # Nothing verifies an unchecked result against the signature.
        for at, fact in observed:
            counts["types"] += 1
            claims = version.types.get(at, ())
            if at < version.refused_at and not any(is_true(x, fact, bound) for x in claims):
                yield "inferred", at, f"{spell(*claims)} is {spell(fact)} {where}"
        if not exact:
            continue
        first = str(raised).partition("\n")[0]
        is_plain = own.form == "literal" and not own.branches
        if raised is None or line > version.refused_at:
            if is_plain and version.errors:
                yield "false alarm", version.refused_at, version.refusal
        elif line == version.refused_at:
            said = [error.message.partition("\n")[0] for at, error in version.errors if at == line]
            if is_plain and _all_known(version, line) and isinstance(raised, gt.TensorError):
                counts["words"] += 1
                if first not in said:
                    yield "words", line, f"{said}, but the run time says {first!r}"
        elif _is_of_a_kind(raised) and _all_known(version, line):
            excused = _CONDITION_ON_VALUES.search(f"{first}\n{version.lines[line - 1]}")
            if is_plain or not excused:
                yield "missed", line, f"{raised} {where}"


def _is_of_a_kind(error):
    return isinstance(error, gt.TensorError) and error.code != "tensor-argument"


def _sizes_known(version):
    return all(
        isinstance(spec, Spec)
        and all(getattr(item, "size", None) is not None for item in spec.shape)
        for specs in list(version.types.values())[:-1]
        for spec in specs
    )


def _all_known(version, line):
    """Whether every tensor that is seen before the line is fully checked."""
    # A loop's variable may differ between the rounds.
    if "for _ in" in version.lines[line - 2]:
        return False
    return all(
        isinstance(spec, Spec)
        and None not in (spec.gradient, spec.layout, spec.device)
        and len(spec.dtype) == 1
        and all(
            isinstance(item, Axis) and item.size is not None and not isinstance(item.name, Loose)
            for item in spec.shape
        )
        for at, specs in version.types.items()
        for spec in specs
        if at < line
    )


def _runner(lines):
    """A function that runs the program, and tells what was seen, what was raised, and where."""
    observed, module = [], {"__name__": __name__}
    exec(inference.HEADER, module)
    module["show"] = lambda value: observed.append((sys._getframe(1).f_lineno, fact_of(value)))
    text = re.sub(r"seen = (\w+)", r"show(\1)", "\n".join(lines))
    exec(compile(text, "<program>", "exec"), module)

    def run(flag, sizes):
        observed.clear()
        try:
            with warnings.catch_warnings(action="ignore"):
                module["main"](flag, *sizes)
        except (gt.TensorError, IndexError, ValueError, ZeroDivisionError) as error:
            frames = traceback.extract_tb(error.__traceback__)
            line = [frame.lineno for frame in frames if frame.filename == "<program>"][-1]
            if "result does not fit" in str(error):
                line = next(n for n, text in enumerate(lines, 1) if " return " in text)
            return observed, error, line
        return observed, None, None

    return run


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    wider = from_table()
    seeds = range(first, first + count)
    faults, counts = judge(program(seed, wider if seed % 2 else TEMPLATES) for seed in seeds)
    print(*(text for _, text in faults), dict(counts), sep="\n\n")
    print(dict(Counter(kind for kind, _ in faults)))
    sys.exit(bool(faults))
