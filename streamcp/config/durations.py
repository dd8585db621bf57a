"""Durations as people type them: 90s, 1h30m, 7d."""

import re

from streamcp.errors import InputError

_UNIT_SECONDS = {"y": 31_557_600, "w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|[ywdhms])\s*"


def parse_duration(text: object) -> float:
    """Seconds in a duration. A bare number other than 0 is refused: its unit would be a guess."""
    typed = str(text).strip()
    if typed == "0":
        return 0.0
    # A capital M could be months.
    if "M" in typed or not re.fullmatch(f"(?:{_PART})+", typed.lower()):
        raise InputError(
            f"{typed!r} is not a duration; write a number and a unit (ms, s, m, h, d, w, y), "
            "such as 90s, 1h or 7d"
        )
    return sum(float(n) * _UNIT_SECONDS[unit] for n, unit in re.findall(_PART, typed.lower()))


def format_duration(seconds: float) -> str:
    """The duration in the largest unit that divides it."""
    for unit, size in _UNIT_SECONDS.items():
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:g}s"
