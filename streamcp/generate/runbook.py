"""The runbook, which ships in the package so that alerts can link to it without a checkout."""

import re
from functools import cache
from importlib.resources import files


@cache
def text() -> str:
    """The whole runbook, in Markdown."""
    return files(__package__).joinpath("runbook.md").read_text(encoding="utf-8")


@cache
def entries() -> dict[str, str]:
    """Each section's text, by its heading: an alert's name."""
    _, *parts = re.split(r"^## (.+)\n", text(), flags=re.MULTILINE)
    return {name: body.strip() for name, body in zip(parts[::2], parts[1::2], strict=True)}


def panel_number(alert: str) -> int:
    """The id of an alert's entry on the runbook dashboard."""
    return list(entries()).index(alert) + 1
