"""Judging a sample: it agrees, or a difference of `docs/pytorch.md` says how it does not."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch

import gradten as gt
from tests.conformance.samples import assert_alike, assert_same, run_ours, run_theirs

COMPARED = "compared"
ROUNDED = "compared, allowing for their rounding"
REFUSED = "refused by both"
REWRITTEN = "different, and agreeing once rewritten"
EXCUSED = "different, as promised"


@dataclass(frozen=True, eq=False)
class Excuse:
    """Samples of the operations `names`, between spaces, meet the difference `key` if `when`."""

    key: str
    names: str
    when: Callable

    def __repr__(self):
        return f"{self.key}: {' '.join(self.names.split()[:3])}"


@dataclass(frozen=True, eq=False, repr=False)
class Refuses(Excuse):
    """We raise `error` with these `words`. What `remedy` makes of the sample is judged next."""

    error: type
    words: str
    remedy: Callable | None = None

    def is_raised(self, error):
        return isinstance(error, self.error) and re.search(self.words, str(error))


@dataclass(frozen=True, eq=False, repr=False)
class Differs(Excuse):
    """We may differ, but then agree on the sample that `instead` makes, which says how."""

    instead: Callable


@dataclass(frozen=True, eq=False, repr=False)
class Draws(Excuse):
    """We give other numbers of the same shape and dtype, and `holds(sample, result)`."""

    holds: Callable


def judge(sample, excuses, device):
    """The excuses that the sample needed, and its verdict, which a bare refusal lacks."""

    def next_judge(excuse, rewrite):
        rest = [other for other in excuses if other is not excuse]
        others, verdict = judge(rewrite(sample), rest, device) if rewrite else ([], None)
        return [excuse, *others], verdict

    ours = run_ours(sample, device)
    covering = [excuse for excuse in excuses if excuse.when(sample)]
    refusals, differences, draws = (
        [excuse for excuse in covering if isinstance(excuse, kind)]
        for kind in (Refuses, Differs, Draws)
    )
    for excuse in refusals:
        if excuse.is_raised(ours.error):
            return next_judge(excuse, excuse.remedy)
    # An invalid sample may be refused for its other fault first.
    assert not refusals or (sample.invalid and ours.error), (
        f"expected the refusal of {refusals[0]}, got {ours.error!r}"
    )
    theirs = run_theirs(sample)
    try:
        if draws and not (ours.error or theirs.error):
            assert_alike(ours, theirs)
            assert draws[0].holds(sample, ours.values["result 0"]), f"it breaks {draws[0]}"
            return [draws[0]], None
        return [], _verdict(sample, ours, theirs)
    except AssertionError:
        if not differences:
            raise
    return next_judge(differences[0], differences[0].instead)


def _verdict(sample, ours, theirs):
    if theirs.error:
        assert ours.error, f"accepted, but they raise {theirs.error!r}"
        assert isinstance(ours.error, gt.TensorError), f"refused by a stray {ours.error!r}"
        return REFUSED
    assert not ours.error, f"refused with {ours.error!r}"
    try:
        assert_same(ours, theirs, sample.tolerance)
    except AssertionError:
        # Where a float is narrow, the error may be theirs.
        wide = sample.converted(torch.float64, torch.is_floating_point)
        exact = run_theirs(wide.converted(torch.complex128, torch.is_complex))
        if exact.error:
            raise
        assert_same(ours, theirs, sample.tolerance, exact)
        return ROUNDED
    return COMPARED


@dataclass(frozen=True, repr=False)
class Suite:
    """`samples(name)` gives those of the operation, layer or operator `name`."""

    title: str
    names: Collection
    samples: Callable
    excuses: list

    def judge(self, name, device):
        """Count the verdicts. Fail on a sample that has none, or an excuse that none needs."""
        excuses = [excuse for excuse in self.excuses if name in excuse.names.split()]
        counts, failures, met = Counter(), [], set()
        for sample in self.samples(name):
            try:
                needed, verdict = judge(sample, excuses, device)
            except AssertionError as failure:
                failures.append(f"{sample}: {failure}")
                continue
            met.update(needed)
            counts.update({"samples", *(f"excused by: {excuse.key}" for excuse in needed)})
            counts[(REWRITTEN if verdict else EXCUSED) if needed else verdict] += 1
        failures += [f"no sample needs {excuse}" for excuse in excuses if excuse not in met]
        assert not failures, "\n".join(failures)
        assert counts["samples"], "there is no sample"
        return counts
