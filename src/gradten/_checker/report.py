"""What an analysis gives its caller: the findings, and the types that it has seen."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from gradten._checker import budgets, listing, modules
from gradten._checker.contracts import divisions, hints, refusals
from gradten._checker.libraries import table
from gradten._checker.run import Problem, Run, Site
from gradten._checker.sources import Source
from gradten._spec.printing import show
from gradten._spec.spec import ANY_NAME, UNCHECKED, Axis, Dims, Spec, join

REVEALED = "reveal"
"""The code of the note that `reveal_type` gives."""

NOTE = "note"
"""The code of any other message that is no error."""

DOUBT = "this fails for some of the values that may reach it: "
"""How `--strict` introduces a refusal that is not sure."""

_MAX_CALLS = 6
_MAX_SHOWN = 3


class Place(NamedTuple):
    """Lines count from 1. Columns count UTF-8 bytes from 0, as in `ast`."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Finding:
    """`message` has the lines of the run-time error. `notes` tell how the line was reached."""

    place: Place
    code: str
    message: str
    notes: tuple[str, ...] = ()
    calls: tuple[Place, ...] = ()
    """The calls that led to the place, innermost first."""
    severity: Literal["error", "note"] = "error"
    is_ignored: bool = False
    """Whether a `# type: ignore` comment covers the finding."""
    is_silent: bool = False
    """Whether the line would run without an error, although it does the wrong thing."""


class Typed(NamedTuple):
    """A variable, an attribute or a `return`, with each type that it has had.

    A type is a tensor's spec, the name of another type, or `None` if nothing is known.
    """

    place: Place
    node: ast.AST
    types: tuple[Spec | str | None, ...]
    """What the function has for all sizes if it was proved alone, and otherwise `in_runs`."""
    in_runs: tuple[Spec | str | None, ...]
    """What it has in the calls that the program makes."""

    def __str__(self) -> str:
        return show_types(self.types)


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    """In the order of files and lines."""
    ignored: list[Finding] = field(default_factory=list)
    """The findings that `# type: ignore` comments cover."""
    caught: list[Finding] = field(default_factory=list)
    """The refused operations whose errors the program catches."""
    types: list[Typed] = field(default_factory=list)
    _expressions: dict[Site, dict[listing.Seen, None]] = field(default_factory=dict)

    def type_of(self, source: Source, node: ast.AST) -> Typed | None:
        """The types of a tensor or a layer that an expression or a parameter in focus has held."""
        seen = self._expressions.get(site := Site(source, node))
        return _typed(site, seen) if seen else None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


def place_of(site: Site) -> Place:
    node, line = site.node, site.line
    column = getattr(node, "col_offset", 0) if line == getattr(node, "lineno", line) else 0
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return Place(site.source.path, line, column, line, column + 1)
    end = getattr(node, "end_lineno", None) or line, getattr(node, "end_col_offset", None) or column
    return Place(site.source.path, line, column, *end)


def show_types(types: Iterable[Spec | str | None]) -> str:
    specs = list(dict.fromkeys(each for each in types if isinstance(each, Spec)))
    shown = [show(spec) if spec != UNCHECKED else "Tensor" for spec in specs]
    if len(set(shown)) > _MAX_SHOWN:
        shown = [show(join(specs))]
    others = (each or "Any" for each in types if not isinstance(each, Spec))
    return " | ".join(dict.fromkeys([*shown, *others]))


def make_report(run: Run, sources: Sequence[Source]) -> Report:
    types = [_typed(site, seen) for site, seen in run.state(listing.visits).items()]
    report = Report(types=types, _expressions=run.state(listing.expression_visits))
    run.problems += run.state(modules.import_problems)
    problems = [*run.problems, *run.state(hints.malformed), *run.state(budgets.faults)]
    problems += [*run.state(table.notices), *divisions.problems(run)]
    if run.strict:
        problems = [_as_doubt(problem) for problem in problems]
    chosen: dict[object, Problem] = {}
    # A proof's message is in the words of the function, and holds for every caller.
    for problem in sorted(
        problems, key=lambda problem: not problem.in_proof or bool(problem.calls)
    ):
        is_asked = any(site.source in sources for site in (problem.site, *problem.calls))
        if problem.is_sure and (is_asked or problem.site.source.is_library):
            key = (
                problem.site.source,
                problem.site.line,
                getattr(problem.site.node, "col_offset", 0),
            )
            chosen.setdefault(
                (*key, problem.is_caught, problem.code in ("tensor-unchecked", NOTE)), problem
            )
    for problem in chosen.values():
        finding = _finding(problem)
        is_ignored = not problem.is_caught and finding.is_ignored
        (
            report.caught
            if problem.is_caught
            else report.ignored
            if is_ignored
            else report.findings
        ).append(finding)
    paths = [source.path for source in sources]
    report.findings += [
        Finding(typed.place, REVEALED, f'Revealed type is "{typed}"', severity="note")
        for typed in report.types
        if isinstance(typed.node, ast.Call) and typed.place.path in paths
    ]
    order = {path: place for place, path in enumerate(paths)}
    report.findings.sort(key=lambda each: (order.get(each.place.path, len(order)), each.place))
    return report


def _as_doubt(problem: Problem) -> Problem:
    """Under `--strict`, a tensor operation that is refused only for some values is not checked."""
    if problem.is_sure or problem.is_caught or not problem.code.startswith("tensor-"):
        return problem
    message = problem.message
    if problem.code != "tensor-unchecked":
        message = DOUBT + message
    return replace(problem, code="tensor-unchecked", message=message, is_sure=True)


def _typed(site: Site, visits: Iterable[listing.Seen]) -> Typed:
    found: dict[bool, list[Spec | str | None]] = {True: [], False: []}
    others: list[Spec] = []
    for seen in visits:
        if not seen.in_other_case:
            found[seen.in_proof].append(refusals.without_unnamed(seen.type))
        elif isinstance(seen.type, Spec):
            others.append(refusals.without_unnamed(seen.type))
    specs = [each for each in found[True] if isinstance(each, Spec)]
    proved = [
        *(_with_other_cases(join(specs), others) if specs else []),
        *(x for x in found[True] if not isinstance(x, Spec)),
    ]
    in_runs = tuple(dict.fromkeys(found[False]))
    return Typed(place_of(site), site.node, tuple(proved) or in_runs, in_runs)


def _with_other_cases(first: Spec, others: list[Spec]) -> list[Spec]:
    """A proof's type, which also covers the kinds and the names that its other cases have.

    Each case has variables of its own. A size such as `past+t` covers the case without a past.
    """
    shape = first.shape
    further: list[Dims] = []
    for other in (spec.shape for spec in others):
        if list(map(type, other)) == list(map(type, shape)):
            shape = tuple(
                replace(a, name=ANY_NAME)
                if isinstance(a, Axis) and isinstance(b, Axis) and a.name != b.name
                else a
                for a, b in zip(shape, other, strict=True)
            )
        else:
            further.append(other)
    kinds = join([spec.shaped(()) for spec in (first, *others)])
    return [kinds.shaped(each) for each in (shape, *further)]


def _finding(problem: Problem) -> Finding:
    calls = list(dict.fromkeys(map(str, problem.calls)))
    if len(calls) > _MAX_CALLS:
        calls[_MAX_CALLS - 2 : -1] = ["..."]
    notes = (*problem.notes, *([f"called from {', from '.join(calls)}"] if calls else []))
    is_ignored = any(
        site.source.is_ignored(line, problem.code)
        for site in (problem.site, *problem.calls)
        for line in (site.line, getattr(site.node, "lineno", 0))
    )
    return Finding(
        place_of(problem.site),
        problem.code,
        problem.message,
        notes,
        tuple(map(place_of, problem.calls)),
        "note" if problem.code == NOTE else "error",
        is_ignored,
        problem.is_silent,
    )
