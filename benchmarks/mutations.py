"""Plant mistakes in the examples: of those that raise, how many does `gradten check` find first?

Each mutant is run for two steps, at tiny sizes that all differ, and is checked without `--strict`.
"""

import argparse
import hashlib
import io
import json
import multiprocessing
import re
import runpy
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from mutators import Mutant, mutants
from tqdm import tqdm

from gradten._checker import Finding, Project, analyse

TARGET = 0.95
SECONDS = 60
ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
OPTIONS = {
    "char_model": "text.txt --batch 5 --context 7 --width 11 --hidden 17 --sample 2",
    "gpt": "text.txt --batch 5 --context 17 --width 91 --heads 7 --layers 2 --sample 4",
    "convnet": "--batch 11 --height 25 --width 17 --channels 7",
    "graphnet": "--communities 5 --members 7 --edges 53 --labelled 13 --features 11 --hidden 17",
}
# The modules that the models share are run and checked through one of them.
SHARED = {"text": "char_model", "training": "char_model"}
# Two conditions that may depend on a program's data: an index's range, and divisibility.
ON_VALUES = re.compile(r"OutOfRangeError|ShapeError: .*does not divide")
TEXT = "abcdefghijklmnopqrstuvw" * 20


@dataclass
class Trial:
    example: str
    mutant: Mutant
    raised: str | None = None
    codes: frozenset[str] = frozenset()

    @property
    def key(self) -> str:
        return f"{self.example} {hashlib.sha256(self.mutant.source.encode()).hexdigest()}"

    @property
    def refused(self) -> bool:
        return bool(self.codes - {"tensor-internal", "tensor-unchecked"})

    def __str__(self) -> str:
        mutant = self.mutant
        where = f"{self.example}.py:{mutant.line}"
        return f"{where}: {mutant.operator}: {mutant.before}  =>  {mutant.after}"


def source_of(example: str) -> str:
    return (EXAMPLES / f"{example}.py").read_text("utf-8")


def trials_of(example: str) -> list[Trial]:
    return [Trial(example, mutant) for mutant in mutants(source_of(example))]


def write(trial: Trial, prefix: str, folder: Path) -> Path:
    """Write a mutant under a name of its own, and give the program that runs it."""
    name = f"{prefix}_{trial.example}"
    file = folder / f"{name}.py"
    file.write_text(trial.mutant.source, "utf-8")
    if model := SHARED.get(trial.example):
        source = source_of(model).replace(f"from {trial.example} ", f"from {name} ")
        source = source.replace(f"import {trial.example}\n", f"import {name} as {trial.example}\n")
        file = folder / f"{prefix}_{model}.py"
        file.write_text(source, "utf-8")
    return file


def run(program: Path, example: str, folder: Path) -> str | None:
    """What a program raises, if anything."""
    sys.argv = [str(program), "--steps", "2", *OPTIONS[SHARED.get(example, example)].split()]
    sys.path[:0] = {str(folder), str(EXAMPLES)} - set(sys.path)
    quiet = io.StringIO()
    try:
        with chdir(folder), redirect_stdout(quiet), redirect_stderr(quiet):
            runpy.run_path(str(program), run_name="__main__")
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}".partition("\n")[0][:100]
    return None


def run_all(programs: list[Path], trials: list[Trial], folder: Path) -> None:
    """Run each mutant in a process of its own, which is forked after the imports if it can be."""
    for model in {SHARED.get(trial.example, trial.example) for trial in trials}:
        if error := run(EXAMPLES / f"{model}.py", model, folder):
            sys.exit(f"{model}.py raises before any mutation: {error}")
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    for program, trial in zip(tqdm(programs, "running", disable=None), trials, strict=True):
        with context.Pool(1) as pool:
            try:
                trial.raised = pool.apply_async(run, (program, trial.example, folder)).get(SECONDS)
            except multiprocessing.TimeoutError:
                trial.raised = "it hangs or crashes"


def run_unknown(trials: list[Trial], record: Path | None) -> None:
    """Fill in what each mutant raises. Those whose outcome is in the `record` are not run again."""
    outcomes = json.loads(record.read_text("utf-8")) if record and record.exists() else {}
    unknown = [trial for trial in trials if trial.key not in outcomes]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "text.txt").write_text(TEXT)
        programs = [write(trial, f"m{i}", folder) for i, trial in enumerate(unknown)]
        run_all(programs, unknown, folder)
    outcomes |= {trial.key: trial.raised for trial in unknown}
    if record:
        record.write_text(json.dumps(outcomes, indent=0), "utf-8")
    for trial in trials:
        trial.raised = outcomes[trial.key]


def check(example: str, source: str) -> list[Finding]:
    """The errors that `gradten check` gives for an example with this text, and for its user."""
    project = Project([str(EXAMPLES)], texts={str(EXAMPLES / f"{example}.py"): source})
    names = dict.fromkeys([SHARED.get(example, example), example])
    return analyse(project, [project.source(str(EXAMPLES / f"{name}.py")) for name in names]).errors


def measure(trials: list[Trial], record: Path | None = None) -> None:
    """Fill in what each mutant raises, and what the checker says of it."""
    run_unknown(trials, record)
    for example in {trial.example for trial in trials}:
        if errors := check(example, source_of(example)):
            sys.exit(f"{example}.py is refused before any mutation: {errors[0].message}")
    for trial in tqdm(trials, "checking", disable=None):
        trial.codes = frozenset(error.code for error in check(trial.example, trial.mutant.source))


def row(label: str, trials: list[Trial]) -> str:
    loud = [trial.refused for trial in trials if trial.raised]
    silent = [trial.refused for trial in trials if not trial.raised]
    share = f"{sum(loud) / len(loud):.1%}" if loud else "-"
    return f"{label:<20}{len(loud):7}{sum(loud):7}{share:>8}{len(silent):9}{sum(silent):9}"


GROUPINGS = {
    "operator": lambda trial: trial.mutant.operator,
    "example": lambda trial: trial.example,
    "exception": lambda trial: (trial.raised or "none").partition(":")[0],
}


def report(trials: list[Trial], verbose: bool) -> bool:
    """Print the misses and the totals, and say whether the target is met."""
    loud = [trial for trial in trials if trial.raised]
    missed = [trial for trial in loud if not trial.refused]
    print("Raised, but not found:")
    for trial in missed:
        print(f"  {trial}\n      {trial.raised}")
    for refused in (True, False) if verbose else ():
        print(f"\nRan silently, and {'refused' if refused else 'passed'}:")
        for trial in trials:
            if not trial.raised and trial.refused == refused:
                print(f"  {trial}  {' '.join(sorted(trial.codes))}")
    for trial in trials:
        if "tensor-internal" in trial.codes:
            print(f"\nThe checker failed on {trial}")

    for heading, key in GROUPINGS.items():
        print(f"\n{heading:<20}{'raise':>7}{'found':>7}{'share':>8}{'silent':>9}{'refused':>9}")
        for label in sorted({key(trial) for trial in trials}):
            print(row(label, [trial for trial in trials if key(trial) == label]))
    print(f"\n{row(f'all {len(trials)}', trials)}")
    others = [trial for trial in trials if not ON_VALUES.match(trial.raised or "")]
    print(f"{row('but those on values', others)}   (an index's range, divisibility)")
    own = sum(any(code.startswith("tensor-") for code in t.codes) for t in loud if t.refused)
    print(f"Of those found, {own} have a tensor error, and the rest one of Python's own.")
    met = len(loud) - len(missed) >= TARGET * len(loud)
    print(f"target, {TARGET:.0%} of all that raise: {'met' if met else 'MISSED'}")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*OPTIONS, *SHARED]
    parser.add_argument("--examples", nargs="+", choices=names, default=names)
    parser.add_argument("--verbose", action="store_true", help="list the silent mutants too")
    parser.add_argument(
        "--record",
        type=Path,
        metavar="FILE",
        help="keep what each mutant raises here, so that the next run only has to check them",
    )
    options = parser.parse_args()
    trials = [trial for example in options.examples for trial in trials_of(example)]
    measure(trials, options.record)
    return 0 if report(trials, options.verbose) else 1


if __name__ == "__main__":
    sys.exit(main())
