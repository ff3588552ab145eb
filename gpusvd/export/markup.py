"""HTML in which every string is text unless it is marked as `Html`."""

import base64
import html
from collections.abc import Iterable, Sequence


class Html(str):
    """Markup."""


def joined(*parts: str) -> Html:
    """The parts in a row."""
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts))


def tag(name: str, /, *parts: str, **attributes: str) -> Html:
    """An element. `kind` is its class."""
    pairs = (("class" if key == "kind" else key, value) for key, value in attributes.items())
    opening = name + "".join(f' {key}="{_escaped(value)}"' for key, value in pairs)
    return Html(f"<{opening}>" + ("" if name in ("img", "meta") else f"{joined(*parts)}</{name}>"))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> Html:
    """A table whose first columns hold words, and the others numbers."""

    def line(cells: Sequence[str], name: str) -> Html:
        kinds = ({"kind": "word"} if place < words else {} for place in range(len(cells)))
        return tag("tr", *(tag(name, c, **kind) for c, kind in zip(cells, kinds, strict=True)))

    body = tag("tbody", *(line(row, "td") for row in rows))
    return tag("div", tag("table", tag("thead", line(headings, "th")), body), kind="scroll")


def figure(png: bytes, name: str, caption: str) -> Html:
    """An image that is part of the page."""
    source = "data:image/png;base64," + base64.b64encode(png).decode()
    return tag("figure", tag("img", src=source, alt=name), tag("figcaption", caption))


def _escaped(text: str) -> str:
    # A file's name may hold bytes that are no text.
    return html.escape(text.encode(errors="replace").decode())
