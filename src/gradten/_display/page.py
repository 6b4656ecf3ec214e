"""The HTML form: the type, statistics, a heat map, a histogram and the values."""

from __future__ import annotations

import math

import numpy as np

from gradten._core.batching import is_batched
from gradten._core.dispatch import has_data
from gradten._core.type_aliases import Tensor
from gradten._display import heat_map, html, text
from gradten._display.heat_map import INFINITE, NAN, NEGATIVE, POSITIVE
from gradten._display.html import Html, tag
from gradten._display.statistics import Statistics, measure
from gradten._spec import dtypes

_HISTOGRAM_FROM = 16
_OPEN_LINES = 8
_WIDTH, _HEIGHT, _CELL = 384, 192, 24
"""The largest width and height of a heat map, and the largest side of a cell, in pixels."""

_STYLE = """
.gradten .gt-row{display:flex;flex-wrap:wrap;gap:2px 16px;margin:2px 0}
.gradten .gt-figures{gap:8px 32px;margin:8px 0;align-items:flex-start;font-size:12px}
.gradten .gt-map{display:grid;grid-template-columns:auto auto;gap:2px 6px;justify-content:start}
.gradten .gt-map img{display:block;margin:0;max-width:none;image-rendering:pixelated;
background:none;outline:1px solid #8886}
.gradten .gt-rows{align-self:center;max-width:12em;text-align:right;overflow-wrap:anywhere}
.gradten .gt-under{grid-column:2;max-width:384px;overflow-wrap:anywhere}
.gradten .gt-key{display:inline-block;width:10px;height:10px;margin:0 4px;outline:1px solid #8886}
.gradten .gt-bars{display:flex;align-items:flex-end;gap:1px;width:192px;height:72px;
border-bottom:1px solid #8889}
.gradten .gt-bars div{flex:1;background:currentColor;opacity:.5}
.gradten .gt-ends{display:flex;justify-content:space-between;gap:8px;min-width:192px}
.gradten summary{cursor:pointer}
.gradten pre.gt-code{margin:2px 0;padding:0;border:0;background:none;color:inherit;white-space:pre}
"""


@np.errstate(all="ignore")
def render(x: Tensor) -> str:
    title = tag("div", "gt-code gt-title", x._describe())
    listing = text.values(x)
    values = tag("pre", "gt-code", listing)
    if not has_data(x) or is_batched(x) or x._meta.size <= 1:
        return html.output(title, values, style=_STYLE)
    statistics = measure(x)
    figures = [_heat_map(x)] if statistics.seen else []
    if statistics.finite >= _HISTOGRAM_FROM and statistics.low < statistics.high:
        figures += [] if x.dtype is dtypes.bool else [_histogram(statistics)]
    opened = {"open": ""} if listing.count("\n") < _OPEN_LINES else {}
    return html.output(
        title,
        _facts(x, statistics),
        tag("div", "gt-row gt-figures", *figures) if figures else "",
        tag("details", "", tag("summary", "gt-muted", "values"), values, **opened),
        style=_STYLE,
    )


def _number(value: float) -> str:
    return f"{value:d}" if isinstance(value, int) else f"{value + 0.0:.4g}"


def _fact(label: str, value: str) -> Html:
    return tag("span", "", tag("span", "gt-muted", label), f" {value}")


def _count(label: str, count: int, colour: str) -> Html:
    if not count:
        return _fact(label, "0")
    return tag("span", "gt-alert", f"{label} {count:,}", style=f"background:{colour}")


def _facts(x: Tensor, found: Statistics) -> Html:
    facts = [tag("em", "", "magnitudes")] if x.dtype.is_complex else []
    if x._meta.sparse:
        facts.append(_fact("stored", f"{found.total:,} of {x._meta.size:,}"))
    if x.dtype is dtypes.bool and found.seen:
        true = round(found.mean * found.seen)
        facts += [_fact("true", f"{true:,}"), _fact("false", f"{found.seen - true:,}")]
        facts.append(_fact("mean", _number(found.mean)))
    elif found.finite:
        numbers = {"min": found.low, "max": found.high, "mean": found.mean, "std": found.deviation}
        facts += [_fact(label, _number(value)) for label, value in numbers.items()]
    if x.dtype.is_inexact:
        facts += [_count("NaN", found.nans, NAN), _count("inf", found.infinities, INFINITE)]
    if found.seen < found.total:
        sample = f"in a sample of {found.seen:,} of the {found.total:,} values"
        facts.append(tag("em", "", sample))
    return tag("div", "gt-row", *(Html(f"{fact} ") for fact in facts))


def _label(x: Tensor, axis: int) -> str:
    return x.names[axis] or f"dim {axis}"


def _key(background: str, width: int = 10) -> Html:
    return tag("span", "gt-key", style=f"background:{background};width:{width}px")


def _heat_map(x: Tensor) -> Html:
    axes, cells, sampled = heat_map.from_tensor(x)
    rows, columns = cells.shape
    across = min(_CELL, _WIDTH // columns)
    down = min(_CELL, _HEIGHT // rows)
    # Cells are square, unless that would make the picture a thin sliver.
    side = min(across, down)
    width = max(side * columns, min(across * columns, 4 * _CELL))
    height = max(side * rows, min(down * rows, _CELL * min(rows, 3)))
    *vertical, horizontal = (f"{_label(x, axis)} ({x.shape[axis]:,})" for axis in axes)
    others = [axis for axis, size in enumerate(x.shape) if size > 1 and axis not in axes]
    notes = []
    if others and x._meta.sparse:
        notes.append(f"over all of {', '.join(_label(x, axis) for axis in others)}")
    elif others:
        notes.append(f"at {', '.join(f'{_label(x, axis)} = 0' for axis in others)}")
    if cells.size < math.prod(x.shape[axis] for axis in axes):
        notes.append(f"largest magnitude {'sampled ' * sampled}in each block")
    image = tag(
        "img",
        "",
        src=heat_map.picture(cells),
        alt=f"heat map of {' by '.join((*vertical, horizontal))}",
        style=f"width:{width}px;height:{height}px",
    )
    return tag(
        "div",
        "gt-map",
        tag("div", "gt-rows", *(f"{label}\N{NO-BREAK SPACE}↓" for label in vertical)),
        image,
        tag("div", "gt-under", f"{horizontal}\N{NO-BREAK SPACE}→"),
        tag("div", "gt-under", *_legend(cells, x.dtype is dtypes.bool)),
        tag("div", "gt-under gt-muted", "; ".join(notes)) if notes else "",
    )


def _legend(cells: np.typing.NDArray[np.float64], truth: bool) -> list[str]:
    if truth:
        return [_key(POSITIVE), "true"]
    low, high = heat_map.scale(cells)
    stops = [NEGATIVE, f"{NEGATIVE}00"] * (low < 0) + [f"{POSITIVE}00", POSITIVE] * (high > 0)
    if len(stops) == 4:
        stops[1:3] = (f"{stop} 50%" for stop in stops[1:3])
    bar = _key(f"linear-gradient(to right,{','.join(stops)})", 64)
    legend = [_number(low), bar, f"{_number(high)} "] if stops else []
    if np.isnan(cells).any():
        legend += [_key(NAN), "NaN "]
    if np.isinf(cells).any():
        legend += [_key(INFINITE), "inf"]
    return legend


def _histogram(found: Statistics) -> Html:
    most = max(found.histogram)
    # A bin with anything in it is at least one pixel high.
    bars = (
        tag("div", "", style=f"height:{math.ceil(72 * count / most)}px", title=f"{count:,}")
        for count in found.histogram
    )
    ends = (tag("span", "", _number(end)) for end in (found.low, found.high))
    return tag(
        "div",
        "",
        tag("div", "gt-bars", *bars, role="img", aria_label="histogram of the values"),
        tag("div", "gt-ends", *ends),
    )
