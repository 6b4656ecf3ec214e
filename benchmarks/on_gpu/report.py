"""What was measured, its verdict, and the table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

BANDWIDTH = 0.85
"""The share of a copy's bandwidth that a pointwise operation must reach."""


@dataclass
class Row:
    """Times are in milliseconds."""

    group: str
    name: str
    target: float | None
    """The most that our time may be, divided by eager PyTorch's."""
    ours: float | None = None
    eager: float | None = None
    compiled: float | None = None
    bandwidth: float | None = None
    memory: float | None = None
    """Ours, divided by eager PyTorch's."""
    error: str = "out of time"
    """Why there is no time."""

    @property
    def ratio(self) -> float:
        return float("inf") if self.ours is None or self.eager is None else self.ours / self.eager

    @property
    def misses(self) -> list[str]:
        if self.ours is None:
            return [self.error]
        found = []
        if self.target is not None and self.ratio > self.target:
            found.append("too slow")
        if self.bandwidth is not None and self.bandwidth < BANDWIDTH:
            found.append(f"under {BANDWIDTH:.0%} of a copy")
        if self.memory is not None and self.memory > 1:
            found.append("more memory")
        return found


def worst_of_each_group(rows: Sequence[Row]) -> list[Row]:
    groups = dict.fromkeys(row.group for row in rows)
    return [
        max((row for row in rows if row.group == group), key=lambda r: (bool(r.misses), r.ratio))
        for group in groups
    ]


def table(rows: Sequence[Row]) -> str:
    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    head = "gradten", "PyTorch", "compiled", "ratio", "target", "of copy", "memory"
    cells = [("", *head, "")] + [
        (
            row.name,
            *(shown(time, ".3f") for time in (row.ours, row.eager, row.compiled)),
            shown(None if row.ours is None else row.ratio, ".2f"),
            shown(row.target, ".2f"),
            shown(row.bandwidth, ".0%"),
            shown(row.memory, ".2f"),
            ", ".join(row.misses),
        )
        for row in rows
    ]
    width = max(len(name) for name, *_ in cells)
    return "\n".join(
        f"{name:<{width}}{''.join(f'{cell:>9}' for cell in figures)}  {note}".rstrip()
        for name, *figures, note in cells
    )
