"""Prints what became of the outside suites' samples."""

from collections import Counter, defaultdict


def pytest_terminal_summary(terminalreporter):
    totals = defaultdict(Counter)
    for report in terminalreporter.stats.get("passed", ()):
        for name, value in report.user_properties:
            if name == "counts":
                totals[value[0]].update(value[1], entries=1)
    for suite, counts in sorted(totals.items()):
        terminalreporter.section(suite, "-")
        for label, count in sorted(counts.items()):
            terminalreporter.line(f"{count:7,}  {label}")
