"""Checking and running generated programs, and holding them to the checker's three promises.

    python -m typing_tests.judging FIRST_SEED COUNT

tries more programs than the tests do, over more operations, and prints each that breaks a property.
"""

import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass

import gradten as gt
from gradten._spec.spec import Axis, Loose, Spec
from typing_tests import harness, inference
from typing_tests.generating import SIZES, WORDS, program
from typing_tests.inference import actual, is_true, spelt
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


@dataclass
class _Version:
    """A program or its twin. Lines count from its own first."""

    lines: list
    types: dict
    errors: list

    @property
    def refused_at(self):
        return min((error.line for error in self.errors), default=len(self.lines) + 1)


def judge(programs, folder, cache):
    """The faults by property, and counts of what was compared."""
    lines, starts = inference.HEADER.splitlines(), []
    for number, text in enumerate(text for own in programs for text in (own.lines, own.twin)):
        starts.append((len(lines), text))
        lines += [re.sub(r"\b(main|[sS]ubject)\b", rf"\g<1>{number}", line) for line in text]
    verdict = inference.infer("\n".join(lines), folder, cache)
    versions = []
    for start, text in starts:
        own = range(start + 1, start + len(text) + 1)
        types = {line - start: verdict.types[line] for line in own if line in verdict.types}
        errors = [
            error._replace(line=line - start, text=re.sub(r"(ubject)\d+", r"\1", error.text))
            for line in own
            for error in verdict.errors.get(line, ())
        ]
        versions.append(_Version(text, types, errors))
    faults, counts = [], Counter()
    for own, first, twin in zip(programs, versions[::2], versions[1::2], strict=True):
        counts["refused" if first.errors else "passed"] += 1
        found = [
            *((first, fault) for fault in _faults(own, first, counts, exact=True)),
            *((twin, fault) for fault in _faults(own, twin, counts, exact=False)),
        ]
        if twin.refused_at < first.refused_at:
            found.append((twin, ("gradual", twin.refused_at, twin.errors[0].text)))
        for version, (kind, line, text) in found[:1]:
            listing = "\n".join(
                f"{'>' if number == line else ' '} {source}"
                for number, source in enumerate(version.lines, 1)
            )
            faults.append((kind, f"{kind}, seed {own.seed}: {text}\n{listing}"))
    return faults, counts


def _faults(own, version, counts, exact):
    for error in version.errors:
        if error.kind == "tensor-internal":
            yield "internal", error.line, error.text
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
            if at < version.refused_at and not is_true(
                claim := version.types[at], fact, dict(bound)
            ):
                yield "inferred", at, f"{spelt(claim)} is {spelt(fact)} {where}"
        if not exact:
            continue
        first = str(raised).partition("\n")[0]
        is_plain = own.form == "literal" and not own.branches
        if raised is None or line > version.refused_at:
            if is_plain and version.errors:
                yield "false alarm", version.refused_at, version.errors[0].text
        elif line == version.refused_at:
            said = [error.text.partition("\n")[0] for error in version.errors if error.line == line]
            if (
                is_plain
                and _all_known(version, line, raised)
                and isinstance(raised, gt.TensorError)
            ):
                counts["words"] += 1
                if first not in said:
                    yield "words", line, f"{said}, but the run time says {first!r}"
        elif _is_of_a_kind(raised) and _all_known(version, line, raised):
            excused = _CONDITION_ON_VALUES.search(f"{first}\n{version.lines[line - 1]}")
            if is_plain or not excused:
                yield "missed", line, f"{raised} {where}"


def _is_of_a_kind(error):
    return isinstance(error, gt.TensorError) and error.code != "tensor-argument"


def _sizes_known(version):
    return all(
        isinstance(spec, Spec)
        and all(getattr(item, "size", None) is not None for item in spec.shape)
        for spec in list(version.types.values())[:-1]
    )


def _all_known(version, line, error):
    """Whether every tensor that is seen before the line is fully checked."""
    before, text = version.lines[line - 2 : line]
    # A loop's variable may differ between the rounds, and a layer's dtype is unchecked.
    if "for _ in" in before or ("nn." in text and isinstance(error, gt.DTypeError)):
        return False
    return all(
        isinstance(spec, Spec)
        and None not in (spec.gradient, spec.layout, spec.device)
        and len(spec.dtype) == 1
        and all(
            isinstance(item, Axis) and item.size is not None and not isinstance(item.name, Loose)
            for item in spec.shape
        )
        for at, spec in version.types.items()
        if at < line
    )


def _runner(lines):
    """A function that runs the program, and tells what was seen, what was raised, and where."""
    observed, module = [], {"__name__": __name__}
    exec(inference.HEADER, module)
    module["seen"] = lambda value: observed.append((sys._getframe(1).f_lineno, actual(value)))
    exec(compile("\n".join(lines), "<program>", "exec"), module)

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
    with tempfile.TemporaryDirectory() as folder:
        programs = [
            program(seed, wider if seed % 2 else TEMPLATES) for seed in range(first, first + count)
        ]
        faults, counts = judge(programs, folder, harness.ROOT / ".mypy_cache" / "generated")
    print(*(text for _, text in faults), dict(counts), sep="\n\n")
    sys.exit(bool(faults))
