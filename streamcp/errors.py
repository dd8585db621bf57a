"""Errors whose message is written for the user, and is shown without a traceback."""

import re
from collections.abc import Iterable


class StreamcpError(Exception):
    """The command cannot go on; the message names the cause and what would work."""


class InputError(StreamcpError, ValueError):
    """A setting, an argument or a data file is wrong, and running again will not help."""


class BrokerError(StreamcpError):
    """Kafka cannot be used right now; trying again may help."""


def masked(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret where it is a word of its own: a password "a" must not garble the text."""
    for secret in secrets:
        text = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w)", "***", text)
    return text
