"""HTML in which text stays text, and the style that everything shown in a notebook shares.

No colour of text or background is set. Both come from the page, and lines and fills are
translucent, so the result suits any theme without having to find out which one is on.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

_STYLE = """
.gradten{font:13px/1.45 system-ui,sans-serif;margin:4px 0;overflow-x:auto;text-align:left}
.gradten .gt-code{font:12.5px/1.45 ui-monospace,Menlo,Consolas,monospace}
.gradten .gt-title{font-weight:600;overflow-wrap:anywhere}
.gradten .gt-muted{opacity:.72}
.gradten .gt-alert{background:#c2255c;color:#fff;border-radius:3px;padding:0 5px}
.gradten table.gt-table{border:0;border-collapse:collapse;table-layout:auto;margin:4px 0;
font:inherit;color:inherit}
.gradten table.gt-table tbody tr,.gradten table.gt-table tr{background:none}
.gradten table.gt-table th,.gradten table.gt-table td{border:0;border-bottom:1px solid #8883;
background:none;padding:2px 14px 2px 0;text-align:left;vertical-align:top;white-space:pre}
.gradten table.gt-table th{font-weight:600;border-color:#8889}
.gradten table.gt-table .gt-number{text-align:right;font-variant-numeric:tabular-nums}
.gradten table.gt-table tfoot td{font-weight:600;border-top:1px solid #8889;border-bottom:0}
"""


class Html(str):
    """Markup. Any other string is text, and is escaped wherever it is put."""

    __slots__ = ()


def tag(name: str, classes: str, /, *children: str, **attributes: object) -> Html:
    """An element. In an attribute's name, `_` stands for `-`."""
    pairs = {"class": classes, **attributes} if classes else attributes
    start = name + "".join(f' {k.replace("_", "-")}="{_text(str(v))}"' for k, v in pairs.items())
    if name == "img":
        return Html(f"<{start}>")
    inner = "".join(child if isinstance(child, Html) else _text(child) for child in children)
    return Html(f"<{start}>{inner}</{name}>")


def _text(text: str) -> str:
    # A lone surrogate could not be sent to the browser.
    return escape(text.encode(errors="backslashreplace").decode())


def table(
    head: Sequence[str],
    rows: Iterable[Sequence[str]],
    foot: Sequence[str] = (),
    *,
    numeric: Sequence[int] = (),
) -> Html:
    """A table whose `numeric` columns are set flush right. Cells keep their spaces."""

    def row(kind: str, cells: Sequence[str]) -> Html:
        return tag(
            "tr", "", *(tag(kind, "gt-number" * (i in numeric), c) for i, c in enumerate(cells))
        )

    return tag(
        "table",
        "gt-table",
        tag("thead", "", row("th", head)) if head else "",
        tag("tbody", "", *(row("td", cells) for cells in rows)),
        tag("tfoot", "", row("td", foot)) if foot else "",
    )


def output(*children: str, style: str = "") -> str:
    """What a `_repr_html_` returns. `style` is CSS of the caller's own, within `.gradten`."""
    css = Html((_STYLE + style).replace("\n", ""))
    # The other two classes keep MathJax from reading a `$` in a name as mathematics.
    return str.__str__(
        tag("div", "gradten tex2jax_ignore mathjax_ignore", tag("style", "", css), *children)
    )
