"""The chart of `jobs.py`. It has no background, and its colours show on light and dark pages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from whole.worker import COMPILED, JAX, ONNX, OURS, TORCH_COMPILE

Ratios = Mapping[str, Mapping[str, Sequence[float]]]
"""By the job's title and then by side, each round's time divided by eager PyTorch's."""

_INK = "#7d8590"
_COLOURS = {
    OURS: "#4c9be8",
    COMPILED: "#2563c9",
    TORCH_COMPILE: "#e8743b",
    JAX: "#8fa01f",
    ONNX: "#a371d9",
}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gradten",
    "font.family": "sans-serif",
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], _INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], _INK),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "ytick.left"], False),
}


@matplotlib.rc_context(_STYLE)
def draw(by_threads: Mapping[int, Ratios], path: Path) -> None:
    """A panel for each number of threads, with a bar for the median and a line for the range."""
    rows = sum(len(sides) + 1 for sides in next(iter(by_threads.values())).values())
    figure = Figure((3 + 3 * len(by_threads), 1.3 + 0.2 * rows), layout="constrained")
    panels = figure.subplots(1, len(by_threads), sharex=True, sharey=True, squeeze=False)[0]
    keys = {}
    for panel, (threads, jobs) in zip(panels, by_threads.items(), strict=True):
        row, middles = 0, []
        for sides in jobs.values():
            middles.append(row + (len(sides) - 1) / 2)
            for side, ratios in sides.items():
                keys[side] = panel.barh(row, median(ratios), 0.85, color=_COLOURS[side])
                panel.hlines(row, min(ratios), max(ratios), _INK, lw=1)
                label, end = f"{median(ratios):.2f}", (max(ratios), row)
                panel.annotate(label, end, (3, 0), textcoords="offset points", va="center", size=8)
                row += 1
            row += 1
        panel.axvline(1, color=_INK, lw=1, ls="--")
        panel.set_yticks(middles, list(jobs))
        panel.set(ylim=(row - 1, -1), xmargin=0.15, xlabel="time ÷ eager PyTorch's")
        panel.set_title(f"{threads} thread{'s' * (threads > 1)}", size=10)
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=len(keys), frameon=False)
    figure.savefig(path, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
