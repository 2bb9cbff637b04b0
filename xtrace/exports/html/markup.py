"""The pieces of the report. Text from a capture enters the page only through `text`."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence

from xtrace.base.wording import duration, percent, printable, shorten
from xtrace.plots import colours

_LONGEST_PATH = 38


def text(value: object) -> str:
    return html.escape(printable(str(value)))


def time(microseconds: float) -> str:
    return duration(float(microseconds))


def share(value: float) -> str:
    return text(percent(float(value), 1))


def name(value: str, hint: str = "") -> str:
    """A name that is cut to its column, and whole on hovering."""
    return f'<span class="name" title="{text(hint or value)}">{text(value)}</span>'


def swatch(colour: str) -> str:
    return f'<i class="swatch" style="background:{colour}"></i>'


def tail(path: str) -> str:
    return shorten(path, _LONGEST_PATH)


def module(path: str) -> str:
    label = swatch(colours.module_colour(path)) + name(tail(path), path)
    return f'<span class="path">{label}</span>'


def bar(parts: Mapping[str, float], palette: Mapping[str, str], full: float) -> str:
    """Times side by side, on a scale where `full` fills the column."""
    whole = sum(value for value in parts.values() if value > 0)
    pieces = "".join(
        f'<i style="width:{100 * value / full:.2f}%;background:{palette[key]}" '
        f'title="{key}: {share(value / whole)}"></i>'
        for key, value in parts.items()
        if value > 0 and full > 0
    )
    return f'<span class="bar">{pieces}</span>'


def legend(palette: Mapping[str, str], keys: Iterable[str] | None = None) -> str:
    items = (f"<span>{swatch(palette[key])}{key}</span>" for key in keys or palette)
    return f'<span class="legend">{"".join(items)}</span>'


def section(title: str, body: str, about: str = "", aside: str = "", anchor: str = "") -> str:
    """All its arguments are markup already."""
    anchor = anchor or title.lower().replace(" ", "-")
    head = f'<header><h2>{title}</h2><span class="about">{about}</span>{aside}</header>'
    return f'<section id="{anchor}">{head}{body}</section>'


def remark(words: str) -> str:
    return f'<p class="remark">{text(words)}</p>'


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are markup already. A heading that ends in `>` marks a column of numbers."""
    kinds = [' class="number"' if h.endswith(">") else "" if h else ' class="wide"' for h in head]

    def row(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(kinds, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in pairs) + "</tr>"

    top = row("th", (heading.removesuffix(">") for heading in head))
    body = "\n".join(row("td", cells) for cells in rows)
    return f'<div class="scroll"><table><thead>{top}</thead><tbody>{body}</tbody></table></div>'
