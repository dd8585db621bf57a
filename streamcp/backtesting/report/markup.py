"""The page as a tree, so that whatever a user named stays text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from streamcp.backtesting.wording import shortened
from streamcp.terminal import printable

Child = Element | str | None
_LONGEST_NAME = 200


def tag(name: str, classes: str = "", /, *children: Child, **attributes: object) -> Element:
    """An element. In an attribute's name, `_` stands for `-`."""
    element = Element(name, {"class": classes} if classes else {})
    for key, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else str(value)
        element.set(key.replace("_", "-"), text)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child:
            element.text = (element.text or "") + child
    return element


def name_text(name: str, length: int = _LONGEST_NAME) -> str:
    """A group's name, with nothing hidden in it."""
    return shortened(printable(name), length) or '""'


def table(classes: str, headings: Sequence[str], rows: Iterable[Sequence[Child]]) -> Element:
    """A table that scrolls if it is too long or too wide."""
    head = tag("tr", "", *(tag("th", "", heading, scope="col") for heading in headings))
    body = (tag("tr", "", *(tag("td", "", cell) for cell in row)) for row in rows)
    whole = tag("table", classes, tag("thead", "", head), tag("tbody", "", *body))
    return tag("div", "scroll", whole, tabindex=0)


def key(shape: str, text: str) -> Element:
    """One entry of a legend."""
    return tag("span", "key", tag("i", shape), text)


def figure(title: Child, picture: Element, *caption: Child) -> Element:
    heading = tag("figcaption", "", tag("b", "", title), tag("span", "", *caption))
    return tag("figure", "", heading, picture)
